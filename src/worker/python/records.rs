//! Sends a mapper's input to a Python host.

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
            Form, tokens_of,
            value::{Token, Tokens},
        },
    },
    worker::host::FrameWriter,
};

/// A list for `batchSize` ends with the record that takes it to this size.
const FULL_LIST: usize = 8 << 20;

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

    fn send(&mut self, frames: &mut FrameWriter) -> io::Result<()> {
        if self.count > 0 {
            frames.send(b'R', &[&[self.writer.flags()], &header(b'[', self.count), &self.writer.bytes])?;
            self.writer.clear();
            self.count = 0;
        }
        Ok(())
    }
}

pub fn send(step: &PythonStep, input: &mut dyn Source, frames: &mut FrameWriter) -> io::Result<()> {
    let batch_size = step.python.call.batch_size.unwrap_or(1);
    let key = if step.attempt.input.sends_key { step.attempt.input.records.key } else { InputKey::None };
    let mut records = Items::default();
    let mut piece = None;
    // These are how many records and bytes the frame had before the current list.
    let mut before_list = [0, 0];
    while let Some(batch) = input.next()? {
        if piece.replace(batch.piece) != piece {
            records.send(frames)?;
            before_list = [0, 0];
            frames.send_json(b'I', &json!({"index": batch.piece, "url": step.url_of(batch.piece)}))?;
        }
        for record in batch.records {
            write_record(&mut records.writer, record, step.form, key);
            records.count += 1;
            let is_list_whole = records.count - before_list[0] == batch_size;
            if is_list_whole && records.size() >= Writer::FULL_FRAME || records.size() - before_list[1] >= FULL_LIST {
                records.send(frames)?;
                before_list = [0, 0];
            } else if is_list_whole {
                before_list = [records.count, records.size()];
            }
        }
    }
    records.send(frames)
}

#[inline]
fn write_record(writer: &mut Writer, record: Record, form: Form, key: InputKey) {
    match (form, key) {
        (Form::Text | Form::Table, InputKey::None) => writer.text(record.value),
        (Form::Text | Form::Table, _) => {
            writer.header(b'(', 2);
            writer.text(record.key);
            writer.text(record.value);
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
