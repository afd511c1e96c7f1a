//! The partitions that a task writes, and whether it may.

use std::{collections::HashMap, io};

use arrow_schema::FieldRef;

use super::attempt::Attempt;
use crate::{
    engine::{
        formats::cells::respelt,
        table::{refusal, type_names::name_of},
    },
    model::{Failure, NULL_PARTITION, Reason, TASK_GROUP},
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

    pub fn has(&self, folder: &str) -> bool {
        self.numbers.contains_key(folder)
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

/// A value in `output.partitions` that no row could have would leave its rows outside, or its old folder in place.
pub fn check_owned_values(field: &FieldRef, output: &Output) -> io::Result<()> {
    let name = field.name();
    for value in output.settings.owned.get(name).into_iter().flatten().filter(|value| *value != NULL_PARTITION) {
        let advice = match respelt(field, value.as_bytes()) {
            Some(spelt) if spelt == value.as_bytes() => continue,
            Some(spelt) => format!("write it as \"{:.100}\", as kmr names its folder", String::from_utf8_lossy(&spelt)),
            None => "mend the value".into(),
        };
        let kind = name_of(field);
        return Err(refusal(format!("output.partitions has \"{value:.100}\" for {name}, which is {kind}; {advice}")));
    }
    Ok(())
}
