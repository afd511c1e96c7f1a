//! Writes a task's `part-00000`.

use std::io;

use super::{attempt::Attempt, rules, transfer::ObjectWriter};
use crate::{
    engine::{Sink, codec::Encoder},
    model::PendingFile,
};

const BATCH: usize = 64 << 10;

pub struct PartWriter<'a> {
    name: String,
    separator: &'a [u8],
    lazy: bool,
    lines: Vec<u8>,
    encoder: Encoder<ObjectWriter<'a>>,
    pub records: u64,
}

impl<'a> PartWriter<'a> {
    pub fn new(attempt: &'a Attempt) -> io::Result<Self> {
        let codec = rules::output_codec(attempt.spec);
        let suffix = codec.map_or("", |codec| codec.suffix());
        let name = format!("part-{:05}{suffix}", attempt.assignment.attempt.task.index);
        Ok(Self {
            encoder: Encoder::new(codec, attempt.output_file(&name))?,
            name,
            separator: rules::output_separator(attempt.spec).as_bytes(),
            lazy: attempt.spec.output.lazy == Some(true),
            lines: Vec::new(),
            records: 0,
        })
    }

    pub fn finish(mut self) -> io::Result<Option<PendingFile>> {
        if self.lazy && self.records == 0 {
            return Ok(None);
        }
        self.encoder.write_all(&self.lines)?;
        self.encoder.finish()?.leave_pending(self.name).map(Some)
    }
}

impl Sink for PartWriter<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.records += 1;
        self.lines.extend_from_slice(key);
        self.lines.extend_from_slice(self.separator);
        self.lines.extend_from_slice(value);
        self.lines.push(b'\n');
        if self.lines.len() >= BATCH {
            self.encoder.write_all(&self.lines)?;
            self.lines.clear();
        }
        Ok(())
    }
}
