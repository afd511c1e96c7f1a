//! Writes a table's rows as CSV.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};

use super::cells::Cells;
use crate::engine::input::BYTE_ORDER_MARK;

/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

#[derive(Clone, Copy, Debug)]
pub struct CsvStyle {
    pub delimiter: u8,
    pub has_header: bool,
    pub escapes_formulas: bool,
}

impl CsvStyle {
    pub fn header(&self, schema: &Schema) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            line.extend((index > 0).then_some(self.delimiter));
            self.push_field(&mut line, field.name().as_bytes(), true);
        }
        self.has_header.then_some(line)
    }

    /// Gives each row as a line. `is_untyped` picks the columns that are `Json` only for want of a type.
    pub fn write(
        &self,
        batch: &RecordBatch,
        is_untyped: impl Fn(&Field) -> bool,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns
            .map(|(field, column)| Cells::new(field, column, !is_untyped(field)))
            .collect::<io::Result<Vec<_>>>()?;
        let mut line = Vec::new();
        let mut room = Vec::new();
        for row in 0..batch.num_rows() {
            line.clear();
            for (index, column) in columns.iter().enumerate() {
                line.extend((index > 0).then_some(self.delimiter));
                if let Some(text) = column.text(row, &mut room) {
                    self.push_field(&mut line, &text, column.are_strings);
                }
            }
            // Readers drop an empty line, which is what a null alone in its row would be.
            take(if line.is_empty() { b"\"\"" } else { &line })?;
        }
        Ok(())
    }

    fn push_field(&self, line: &mut Vec<u8>, text: &[u8], is_string: bool) {
        match self.escapes_formulas && is_string && text.first().is_some_and(|first| FORMULA_STARTS.contains(first)) {
            true => push_quoted(line, &[b"'", text].concat()),
            false if text.is_empty() => push_quoted(line, text),
            false => push_field(line, text, self.delimiter),
        }
    }
}

/// Quotes only a field that needs it.
#[inline]
pub(super) fn push_field(line: &mut Vec<u8>, text: &[u8], delimiter: u8) {
    // With no early exit, the compiler tests many bytes at once.
    let is_special = |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
    match text.iter().fold(false, |found, &byte| found | is_special(byte)) || text.starts_with(BYTE_ORDER_MARK) {
        true => push_quoted(line, text),
        false => line.extend_from_slice(text),
    }
}

fn push_quoted(line: &mut Vec<u8>, text: &[u8]) {
    line.push(b'"');
    for part in text.split_inclusive(|&byte| byte == b'"') {
        line.extend_from_slice(part);
        line.extend(part.ends_with(b"\"").then_some(b'"'));
    }
    line.push(b'"');
}
