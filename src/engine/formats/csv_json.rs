//! Writes rows of CSV as JSON: objects if the file has a header, and otherwise arrays.

use std::io;

use super::{
    Open, Position, Rows,
    csv::{Csv, as_text},
};
use crate::engine::table::batch_json::push_json;

pub struct CsvAsJson<'a, O> {
    csv: Csv<'a, O>,
    /// For each column, its name as JSON with a colon.
    labels: Vec<Vec<u8>>,
}

impl<'a, O> CsvAsJson<'a, O> {
    pub fn new(csv: Csv<'a, O>) -> Self {
        Self { csv, labels: Vec::new() }
    }
}

impl<'a, O: Open<'a>> Rows for CsvAsJson<'a, O> {
    fn position(&self) -> Position {
        Position::Offset(self.csv.offset())
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        if !self.csv.advance()? {
            return Ok(false);
        }
        let names = self.csv.names();
        let unlabelled = &names.unwrap_or_default()[self.labels.len()..];
        self.labels.extend(unlabelled.iter().map(|name| format!("{}:", serde_json::Value::from(&**name)).into_bytes()));
        let [open, close] = if names.is_some() { *b"{}" } else { *b"[]" };
        let are_all_plain = is_plain(self.csv.bytes());
        let mut written = 0;
        for field in self.csv.fields() {
            json.push(if written == 0 { open } else { b',' });
            json.extend_from_slice(self.labels.get(written).map_or(&[], Vec::as_slice));
            if are_all_plain || is_plain(field) {
                json.push(b'"');
                json.extend_from_slice(field);
                json.push(b'"');
            } else {
                push_json(json, as_text(field).map_err(|problem| self.csv.bad_row(problem))?);
            }
            written += 1;
        }
        for missing in self.labels.iter().take(self.csv.width()).skip(written) {
            json.push(b',');
            json.extend_from_slice(missing);
            json.extend_from_slice(b"null");
        }
        json.push(close);
        Ok(true)
    }
}

/// Whether it is ASCII that JSON takes with no escape. Having no early exit lets the compiler test many bytes at once.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    text.iter()
        .fold(true, |is_plain, &byte| is_plain & (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\'))
}
