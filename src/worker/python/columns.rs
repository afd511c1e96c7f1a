//! Reads a frame of columns: string keys one after another, their lengths, and a list of their values.

use std::io;

use super::marshal::{Reader, garbled};
use crate::engine::{
    Batch, Record,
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

/// Most keys are shorter, and a fixed number of bytes is copied without a call.
const SHORT_KEY: usize = 16;

impl Columns {
    /// `lengths` count characters.
    fn read_keys(&mut self, mut joined: &[u8], lengths: &[u8]) -> Option<()> {
        let is_ascii = joined.is_ascii();
        self.key_ends.clear();
        self.keys.resize(joined.len() + lengths.len() + SHORT_KEY, 0);
        let mut end = 0;
        for length in lengths.iter().map(|&length| usize::from(length)) {
            let size = if is_ascii { length } else { size_of_characters(joined, length) };
            // A string's sort key is a tag and its bytes.
            self.keys[end] = key::TEXT;
            let room = &mut self.keys[end + 1..];
            match joined.first_chunk::<SHORT_KEY>().filter(|_| size <= SHORT_KEY) {
                Some(bytes) => room[..SHORT_KEY].copy_from_slice(bytes),
                None => room.get_mut(..size)?.copy_from_slice(joined.get(..size)?),
            }
            joined = &joined[size..];
            end += 1 + size;
            self.key_ends.push(end);
        }
        joined.is_empty().then_some(())
    }

    pub fn read(&mut self, frame: &mut Reader, mut push: impl FnMut(&Batch) -> io::Result<()>) -> io::Result<()> {
        let (joined, lengths, value_count) = frame.start_of_columns()?;
        self.read_keys(joined, lengths).ok_or_else(garbled)?;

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

/// The size of the first `count` characters of UTF-8.
fn size_of_characters(text: &[u8], count: usize) -> usize {
    let mut starts = text.iter().enumerate().filter(|(_, byte)| !(0x80..0xC0).contains(*byte));
    starts.nth(count).map_or(text.len(), |(at, _)| at)
}
