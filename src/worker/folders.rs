//! The partitions that a task writes, and whether it may.

use std::{collections::HashMap, io};

use super::attempt::Attempt;
use crate::{
    model::{Failure, Reason, TASK_GROUP},
    plan::Output,
};

#[derive(Default)]
pub struct Folders {
    /// In the order in which they were first seen.
    names: Vec<String>,
    numbers: HashMap<String, u16>,
    /// The rows of partitions that the run does not own.
    pub dropped: u64,
}

impl Folders {
    /// The number of a folder such as `dt=1/`, or `None` if its rows are to be dropped.
    pub fn number_of(&mut self, folder: &str, output: &Output) -> Result<Option<u16>, Failure> {
        if let Some(&number) = self.numbers.get(folder) {
            return Ok(Some(number));
        }
        if !output.settings.owns(folder) {
            let advice = "add it there, or set output.outside to Drop";
            let message = format!("a row belongs in {folder}, which is not in output.partitions; {advice}");
            return if output.drops_outside { Ok(None) } else { Err(Failure::new(Reason::BadOutput, message)) };
        }
        if self.names.len() == output.settings.max_partitions {
            return Err(Failure::too_many_partitions(output.settings.max_partitions));
        }
        let number = self.names.len() as u16;
        self.names.push(folder.to_owned());
        self.numbers.insert(folder.to_owned(), number);
        Ok(Some(number))
    }

    /// For the big-endian bytes of a folder's number, by which rows are sorted.
    pub fn name_of(&self, key: &[u8]) -> &str {
        &self.names[usize::from(u16::from_be_bytes([key[0], key[1]]))]
    }

    pub fn count_dropped(&self, attempt: &Attempt, output: &Output) -> io::Result<()> {
        match output.drops_outside {
            true => Ok(attempt.live.count(TASK_GROUP, "DROPPED_RECORDS", self.dropped as i64)?),
            false => Ok(()),
        }
    }
}
