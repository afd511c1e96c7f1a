//! Sends a task's input to a Python host.

use std::io;

use serde_json::json;

use super::{
    PythonStep,
    marshal::{Writer, header},
};
use crate::{
    engine::{
        Record, Source,
        input::InputKey,
        typed::{
            Form, strings, tokens_of,
            value::{Token, Tokens},
            value_of,
        },
    },
    worker::host::FrameWriter,
};

/// Python's objects for a frame of this size still fit the processor's cache.
const FULL_FRAME: usize = 64 << 10;
/// A list for `batchSize` ends with the record that takes it to this size.
const FULL_LIST: usize = 8 << 20;

const HAS_EXTENSIONS: u8 = 1;
const GROUP_GOES_ON: u8 = 2;

/// The items of a list that is yet to be sent.
#[derive(Default)]
struct Items {
    writer: Writer,
    count: usize,
}

impl Items {
    fn size(&self) -> usize {
        self.writer.bytes.len()
    }

    fn flags(&self) -> u8 {
        if self.writer.has_extensions { HAS_EXTENSIONS } else { 0 }
    }

    fn clear(&mut self) {
        self.writer.bytes.clear();
        self.writer.has_extensions = false;
        self.count = 0;
    }

    fn send_as_records(&mut self, frames: &mut FrameWriter) -> io::Result<()> {
        if self.count > 0 {
            frames.send(b'R', &[&[self.flags()], &header(b'[', self.count), &self.writer.bytes])?;
            self.clear();
        }
        Ok(())
    }
}

#[inline]
fn write_text(writer: &mut Writer, bytes: &[u8]) {
    writer.string(b'u', &strings::from_bytes(bytes));
}

pub fn send_records(step: &PythonStep, input: &mut dyn Source, frames: &mut FrameWriter) -> io::Result<()> {
    let batch_size = step.python.call.batch_size.unwrap_or(1);
    let key = if step.attempt.input.sends_key { step.attempt.input.records.key } else { InputKey::None };
    let mut records = Items::default();
    let mut piece = None;
    // These are how many records and bytes the frame had before the current list.
    let mut before_list = [0, 0];
    while let Some(batch) = input.next()? {
        if piece.replace(batch.piece) != piece {
            records.send_as_records(frames)?;
            before_list = [0, 0];
            frames.send_json(b'I', &json!({"index": batch.piece, "url": step.url_of(batch.piece)}))?;
        }
        for record in batch.records {
            write_record(&mut records.writer, record, step.form, key);
            records.count += 1;
            let is_list_whole = records.count - before_list[0] == batch_size;
            if is_list_whole && records.size() >= FULL_FRAME || records.size() - before_list[1] >= FULL_LIST {
                records.send_as_records(frames)?;
                before_list = [0, 0];
            } else if is_list_whole {
                before_list = [records.count, records.size()];
            }
        }
    }
    records.send_as_records(frames)
}

#[inline]
fn write_record(writer: &mut Writer, record: Record, form: Form, key: InputKey) {
    match (form, key) {
        (Form::Text, InputKey::None) => write_text(writer, record.value),
        (Form::Text, _) => {
            writer.header(b'(', 2);
            write_text(writer, record.key);
            write_text(writer, record.value);
        }
        (Form::Typed, _) if !record.key.is_empty() => {
            let mut tokens = tokens_of(record.key, record.value);
            writer.header(b'(', 2);
            writer.value(&mut tokens);
            writer.value(&mut tokens);
        }
        (Form::Typed, InputKey::Before(separator)) if let Token::Text(line) = Tokens::new(record.value).read() => {
            let end = memchr::memchr(separator, line).unwrap_or(line.len());
            writer.header(b'(', 2);
            writer.string(b'u', &line[..end]);
            writer.string(b'u', line.get(end + 1..).unwrap_or_default());
        }
        (Form::Typed, _) => writer.value(&mut Tokens::new(record.value)),
    }
}

/// A frame of groups that is yet to be sent.
#[derive(Default)]
struct Groups {
    keys: Items,
    /// A list for each key.
    values: Items,
    /// Where the last key is in `keys`, and its list in `values`.
    key_start: usize,
    list_start: usize,
    list_length: usize,
}

impl Groups {
    fn end_group(&mut self) {
        if self.keys.count > 0 {
            self.values.writer.bytes[self.list_start..][..5].copy_from_slice(&header(b'[', self.list_length));
        }
    }

    /// The key is then to be written.
    fn start_group(&mut self) {
        self.end_group();
        self.keys.count += 1;
        self.key_start = self.keys.size();
        self.list_start = self.values.size();
        self.list_length = 0;
        self.values.writer.header(b'[', 0);
    }

    /// A frame is full only if most of it is new, since a long key is repeated in each.
    fn is_full(&self) -> bool {
        self.key_start + self.values.size() >= FULL_FRAME
    }

    fn send(&mut self, goes_on: bool, frames: &mut FrameWriter) -> io::Result<()> {
        self.end_group();
        let flags = self.values.flags() | if goes_on { GROUP_GOES_ON } else { 0 };
        let list = header(b'[', self.keys.count);
        frames.send(
            b'G',
            &[&[flags], &header(b'(', 2), &list, &self.keys.writer.bytes, &list, &self.values.writer.bytes],
        )?;
        let key = self.keys.writer.bytes.split_off(self.key_start);
        self.keys.clear();
        self.values.clear();
        if goes_on {
            self.start_group();
            self.keys.writer.bytes.extend(key);
        }
        Ok(())
    }
}

pub fn send_groups(form: Form, input: &mut dyn Source, frames: &mut FrameWriter) -> io::Result<()> {
    let mut groups = Groups::default();
    while let Some(batch) = input.next()? {
        // The copies of a folded record share their bytes, and are converted once.
        for copies in batch.records.chunk_by(|a, b| std::ptr::eq(a.value, b.value) && !b.starts_group) {
            let record = copies[0];
            if groups.is_full() {
                groups.send(!record.starts_group, frames)?;
            }
            if record.starts_group {
                groups.start_group();
                match form {
                    Form::Text => write_text(&mut groups.keys.writer, record.key),
                    Form::Typed => groups.keys.writer.value(&mut tokens_of(record.key, record.value)),
                }
            }
            let writer = &mut groups.values.writer;
            let start = writer.bytes.len();
            match form {
                Form::Text => write_text(writer, record.value),
                Form::Typed => writer.value(&mut Tokens::new(value_of(record.key, record.value))),
            }
            writer.repeat_from(start, copies.len());
            groups.list_length += copies.len();
        }
    }
    if groups.keys.count > 0 { groups.send(false, frames) } else { Ok(()) }
}
