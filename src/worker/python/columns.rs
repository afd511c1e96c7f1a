//! Reads a frame of columns: string keys joined by zero bytes, and a list of their values.

use std::io;

use super::marshal::{Reader, garbled};
use crate::engine::{
    Batch, Record,
    scan::each_zero,
    typed::{key, value::Token},
};

/// Room for one frame's records.
#[derive(Default)]
pub struct Columns {
    /// The sort keys, one after another, and then spare bytes that let the last be loaded whole.
    keys: Vec<u8>,
    key_ends: Vec<usize>,
    values: Vec<u8>,
    value_ends: Vec<usize>,
}

impl Columns {
    pub fn read(&mut self, frame: &mut Reader, mut push: impl FnMut(&Batch) -> io::Result<()>) -> io::Result<()> {
        let (joined, value_count) = frame.start_of_columns()?;
        self.key_ends.clear();
        each_zero(joined, |at| self.key_ends.push(at + 1));
        self.key_ends.push(joined.len() + 1);
        // A string's sort key is a tag and its bytes, so each tag takes the place of a separator.
        self.keys.clear();
        self.keys.push(key::TEXT);
        self.keys.extend(joined.iter().map(|&byte| if byte == 0 { key::TEXT } else { byte }));
        self.keys.extend([0; 16]);

        self.values.clear();
        self.value_ends.clear();
        match value_count {
            0 => Token::Integer(1).write(&mut self.values),
            _ if value_count != self.key_ends.len() => return Err(garbled()),
            _ => {
                for _ in 0..value_count {
                    frame.whole_value(&mut self.values)?;
                    self.value_ends.push(self.values.len());
                }
            }
        }

        let mut batch = Batch::within(&self.keys);
        let mut key_start = 0;
        let mut value_start = 0;
        let mut value_ends = self.value_ends.iter();
        for key_ends in self.key_ends.chunks(Batch::MAX_RECORDS) {
            batch.records.clear();
            batch.records.extend(key_ends.iter().map(|&key_end| {
                let key = &self.keys[std::mem::replace(&mut key_start, key_end)..key_end];
                let value = value_ends.next().map(|&end| &self.values[std::mem::replace(&mut value_start, end)..end]);
                Record::new(key, value.unwrap_or(&self.values))
            }));
            push(&batch)?;
        }
        Ok(())
    }
}
