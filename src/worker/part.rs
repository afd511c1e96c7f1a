//! Writes one `part-00000`, in the job's format.

use std::io;

use super::{attempt::Attempt, transfer::ObjectWriter};
use crate::{
    engine::{
        codec::Encoder,
        formats::{bad_output, json_lines, parquet_out},
    },
    model::{OutputFormat, PendingFile},
    plan::Output,
};

const BATCH: usize = 64 << 10;

pub struct Part<'a> {
    name: String,
    format: OutputFormat,
    /// Lines that are not yet written.
    lines: Vec<u8>,
    writer: Writer<'a>,
}

enum Writer<'a> {
    Lines(Box<Encoder<ObjectWriter<'a>>>),
    Parquet(Box<parquet_out::Writer<'a, ObjectWriter<'a>>>),
}

impl<'a> Part<'a> {
    /// `folder` is empty, or ends in a slash.
    pub fn new(attempt: &'a Attempt, output: &'a Output, folder: &str) -> io::Result<Self> {
        let name = format!("{folder}part-{:05}{}", attempt.part_number(), output.suffix);
        let object = attempt.output_file(output, &name, attempt.expected_size());
        let writer = match output.format {
            OutputFormat::Parquet => {
                Writer::Parquet(parquet_out::Writer::new(object, &output.schema, output.compression)?.into())
            }
            OutputFormat::Text | OutputFormat::JsonLines => Writer::Lines(Encoder::new(output.codec(), object)?.into()),
        };
        Ok(Self { name, format: output.format, lines: Vec::new(), writer })
    }

    /// Writes the line that `pieces` make up.
    #[inline]
    pub fn push<const N: usize>(&mut self, pieces: [&[u8]; N]) -> io::Result<()> {
        let start = self.lines.len();
        pieces.iter().for_each(|piece| self.lines.extend_from_slice(piece));
        match &mut self.writer {
            Writer::Parquet(writer) => writer.push(&self.lines).map(|()| self.lines.clear()),
            Writer::Lines(encoder) => {
                if self.format == OutputFormat::JsonLines {
                    let line = self.lines[start..].trim_ascii_end();
                    json_lines::check(line).map_err(|why| bad_output(line, format!("it is not JSON ({why})")))?;
                    self.lines.truncate(start + line.len());
                }
                self.lines.push(b'\n');
                if self.lines.len() >= BATCH {
                    encoder.write_all(&self.lines)?;
                    self.lines.clear();
                }
                Ok(())
            }
        }
    }

    pub fn finish(self) -> io::Result<PendingFile> {
        let object = match self.writer {
            Writer::Lines(mut encoder) => encoder.write_all(&self.lines).and_then(|()| encoder.finish()),
            Writer::Parquet(writer) => writer.finish(),
        };
        object?.leave_pending(self.name)
    }
}
