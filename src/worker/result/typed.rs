//! Reads a result for a mapper that takes its records with their types.

use std::io;

use super::{Pieces, ResultText};
use crate::{
    engine::{
        Batch, Record, Source,
        typed::{strings, value::Token},
    },
    worker::{attempt::Attempt, transfer::ObjectReader},
};

pub struct TypedRecords<'a> {
    attempt: &'a Attempt<'a>,
    pieces: Pieces<'a>,
    open: Option<ResultText<'a, ObjectReader<'a>>>,
    /// The batch's keys and payloads, one after another, and the lengths of each.
    bytes: Vec<u8>,
    lengths: Vec<[usize; 2]>,
    /// The size of the records that have been read, and of all.
    done: u64,
    total: u64,
    pub records: u64,
}

impl<'a> TypedRecords<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let pieces = Pieces::new(attempt);
        let total = attempt.expected_size();
        Self { attempt, pieces, open: None, bytes: Vec::new(), lengths: Vec::new(), done: 0, total, records: 0 }
    }
}

impl Source for TypedRecords<'_> {
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        self.bytes.clear();
        self.lengths.clear();
        while Batch::has_room(self.lengths.len(), self.bytes.len()) {
            let Some((key, payload)) = self.open.as_mut().map(ResultText::next_record).transpose()?.flatten() else {
                self.open = self.pieces.next().map(|(_, piece)| piece);
                if self.open.is_none() {
                    break;
                }
                continue;
            };
            let start = self.bytes.len();
            // A stage's other mappers may have written lines of text, which have no payload.
            let key_length = if payload.is_empty() {
                Token::Text(&strings::from_bytes(key)).write(&mut self.bytes);
                0
            } else {
                self.bytes.extend_from_slice(key);
                self.bytes.extend_from_slice(payload);
                key.len()
            };
            self.lengths.push([key_length, self.bytes.len() - start - key_length]);
        }
        self.records += self.lengths.len() as u64;
        self.done += (self.bytes.len() + self.lengths.len()) as u64;
        self.attempt.live.set_progress(self.done, self.total);
        let mut rest = &self.bytes[..];
        let records = self.lengths.iter().map(|lengths| {
            let [key, payload] = lengths.map(|length| rest.split_off(..length).unwrap_or_default());
            Record::new(key, payload)
        });
        Ok(Some(Batch::from_iter(records)).filter(|batch| !batch.records.is_empty()))
    }
}
