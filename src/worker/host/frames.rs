//! Frames on a host's pipes: a letter, a length and a payload.

use std::io::{self, Read, Write};

use serde::Serialize;

use crate::model::{Failure, Reason};

pub struct FrameWriter<'a>(pub &'a mut (dyn Write + Send));

impl FrameWriter<'_> {
    /// The payload is `pieces`, one after another.
    pub fn send(&mut self, kind: u8, pieces: &[&[u8]]) -> io::Result<()> {
        let length = u32::try_from(pieces.iter().map(|piece| piece.len()).sum::<usize>())
            .map_err(|_| Failure::new(Reason::RecordTooLarge, "a record is over 4Gi on its way to a host"))?;
        self.0.write_all(&[kind])?;
        self.0.write_all(&length.to_le_bytes())?;
        pieces.iter().try_for_each(|piece| self.0.write_all(piece))
    }

    pub fn send_json(&mut self, kind: u8, payload: &impl Serialize) -> io::Result<()> {
        self.send(kind, &[&serde_json::to_vec(payload)?])
    }
}

pub struct FrameReader<'a> {
    source: &'a mut dyn Read,
    max_length: usize,
    payload: Vec<u8>,
}

impl<'a> FrameReader<'a> {
    pub fn new(source: &'a mut dyn Read, max_length: usize) -> Self {
        Self { source, max_length, payload: Vec::new() }
    }

    /// `None` if the source ends before a whole frame has come.
    pub fn receive(&mut self) -> io::Result<Option<(u8, &[u8])>> {
        let mut header = [0; 5];
        if !fill(self.source, &mut header)? {
            return Ok(None);
        }
        let [kind, length @ ..] = header;
        let length = u32::from_le_bytes(length) as usize;
        if length > self.max_length {
            let message = format!("the step gave a record of about {length} bytes; raise input.maxRecordSize");
            return Err(Failure::new(Reason::RecordTooLarge, message).into());
        }
        self.payload.resize(length, 0);
        Ok(fill(self.source, &mut self.payload)?.then_some((kind, &self.payload)))
    }
}

fn fill(source: &mut dyn Read, buffer: &mut [u8]) -> io::Result<bool> {
    match source.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
