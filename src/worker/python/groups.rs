//! Sends a combiner's or a reducer's input to a Python host.

use std::io;

use super::marshal::{Writer, header};
use crate::{
    engine::{
        Source,
        typed::{Form, tokens_of, value::Tokens, value_of},
    },
    worker::host::FrameWriter,
};

const GROUP_GOES_ON: u8 = 2;
/// A list that only repeats a value of up to this size is sent as that value and a count.
const MAX_REPEATED_SIZE: usize = 16;
/// For a shorter list, Python is quicker to read the copies than to make them.
const MIN_REPEATS: usize = 8;
/// A folded record is added this many copies at a time, so that a frame can end among them.
const MAX_COPIES: u32 = 256;

/// A frame that is yet to be sent.
#[derive(Default)]
struct Groups {
    count: usize,
    keys: Writer,
    /// A list of values for each key.
    lists: Writer,
    /// A tuple for each list that repeats its value: its index and its length.
    repeats: Writer,
    repeat_count: usize,
    /// How many values are not in `lists`, since they are repeats.
    left_out: usize,
    /// Where the last key is in `keys`, and where its values start in `lists`.
    key_start: usize,
    values_start: usize,
    list_length: usize,
    /// Whether the last list's values are all the same, so that only one has been written.
    is_repeating: bool,
}

impl Groups {
    /// The key is then to be written.
    fn start_group(&mut self) {
        self.end_group();
        self.count += 1;
        self.key_start = self.keys.bytes.len();
        self.lists.header(b'[', 0);
        self.values_start = self.lists.bytes.len();
        self.list_length = 0;
        self.is_repeating = true;
    }

    #[inline]
    fn add_value(&mut self, copies: usize, write: impl FnOnce(&mut Writer)) {
        let mut start = self.lists.bytes.len();
        write(&mut self.lists);
        if self.is_repeating {
            let (first, value) = self.lists.bytes[self.values_start..].split_at(start - self.values_start);
            // No two values may share a list or a dict, which a step can change, or a NaN, which equals only itself.
            let may_repeat = value.len() <= MAX_REPEATED_SIZE && !b"([{g".contains(&value[0]);
            if may_repeat && (first.is_empty() || first == value) {
                self.lists.bytes.truncate(self.values_start + value.len());
                self.list_length += copies;
                self.left_out += copies;
                return;
            }
            self.is_repeating = false;
            if self.list_length > 1 {
                let value = self.lists.bytes.split_off(start);
                self.lists.repeat_from(self.values_start, self.list_length);
                start = self.lists.bytes.len();
                self.lists.bytes.extend(value);
            }
        }
        self.lists.repeat_from(start, copies);
        self.list_length += copies;
    }

    fn end_group(&mut self) {
        if self.count == 0 {
            return;
        }
        if self.is_repeating && self.list_length >= MIN_REPEATS {
            self.repeats.header(b'(', 2);
            self.repeats.header(b'i', self.count - 1);
            self.repeats.header(b'i', std::mem::replace(&mut self.list_length, 1));
            self.repeat_count += 1;
        } else if self.is_repeating {
            self.lists.repeat_from(self.values_start, self.list_length);
        }
        let header = header(b'[', self.list_length);
        self.lists.bytes[self.values_start - header.len()..self.values_start].copy_from_slice(&header);
    }

    /// The last key does not count, since a long one is in each frame of its group.
    fn is_full(&self) -> bool {
        self.key_start + self.lists.bytes.len() + self.left_out >= Writer::FULL_FRAME
    }

    fn send(&mut self, goes_on: bool, frames: &mut FrameWriter) -> io::Result<()> {
        self.end_group();
        let flags = [self.lists.flags() | if goes_on { GROUP_GOES_ON } else { 0 }];
        let tuple = header(b'(', 2 + self.repeat_count);
        let list = header(b'[', self.count);
        frames.send(b'G', &[&flags, &tuple, &list, &self.keys.bytes, &list, &self.lists.bytes, &self.repeats.bytes])?;
        let key = self.keys.bytes.split_off(self.key_start);
        [&mut self.keys, &mut self.lists, &mut self.repeats].into_iter().for_each(Writer::clear);
        [self.count, self.repeat_count, self.left_out] = [0; 3];
        if goes_on {
            self.start_group();
            self.keys.bytes.extend(key);
        }
        Ok(())
    }
}

pub fn send(form: Form, input: &mut dyn Source, frames: &mut FrameWriter) -> io::Result<()> {
    let mut groups = Groups::default();
    input.keep_folded();
    while let Some(batch) = input.next()? {
        for mut record in batch.records {
            while record.copies > 0 {
                if groups.is_full() {
                    groups.send(!record.starts_group, frames)?;
                }
                if std::mem::take(&mut record.starts_group) {
                    groups.start_group();
                    match form {
                        Form::Text | Form::Table => groups.keys.text(record.key),
                        Form::Typed => groups.keys.value(&mut tokens_of(record.key, record.value)),
                    }
                }
                let copies = record.copies.min(MAX_COPIES);
                record.copies -= copies;
                groups.add_value(copies as usize, |writer| match form {
                    Form::Text | Form::Table => writer.text(record.value),
                    Form::Typed => writer.value(&mut Tokens::new(value_of(record.key, record.value))),
                });
            }
        }
    }
    if groups.count > 0 { groups.send(false, frames) } else { Ok(()) }
}
