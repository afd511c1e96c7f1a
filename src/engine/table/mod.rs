//! Tables as Arrow batches: their types, their conversions, and their form in a shuffle.
//!
//! Between a reader and a writer every batch has only [plain types](types::plain), and every column may be null.

pub mod batch_json;
pub mod builder;
pub mod convert;
pub mod extension;
pub mod ipc;
pub mod json_members;
pub mod keys;
pub mod lines;
mod parse;
pub mod rows;
pub mod shuffle;
pub mod sizes;
#[cfg(test)]
mod tests;
pub mod type_names;
pub mod types;

use std::{io, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Fields, Schema, SchemaRef};

use crate::model::{Failure, Reason};

/// A batch that kmr makes ends with the row that takes it to either limit.
pub const BATCH_ROWS: usize = 8192;
pub const BATCH_BYTES: usize = 2 << 20;

pub struct TableBatch {
    pub rows: RecordBatch,
    /// For a map's input from files, which of the task's pieces the rows are from.
    pub piece: usize,
    /// For a reducer, the rows at which a group starts.
    pub group_starts: Vec<u32>,
}

impl From<RecordBatch> for TableBatch {
    fn from(rows: RecordBatch) -> Self {
        Self { rows, piece: 0, group_starts: Vec::new() }
    }
}

pub trait BatchSource: Send {
    fn schema(&self) -> SchemaRef;

    /// The next batch, or `None` at the end.
    fn next(&mut self) -> io::Result<Option<TableBatch>>;
}

/// It learns its columns from the first batch, so a step that has no rows still gives it an empty one.
pub trait BatchSink {
    fn push(&mut self, batch: &RecordBatch) -> io::Result<()>;
}

impl<F: FnMut(&RecordBatch) -> io::Result<()>> BatchSink for F {
    fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self(batch)
    }
}

/// What a stage does in place of a step.
pub fn pass_on(input: &mut dyn BatchSource, output: &mut dyn BatchSink) -> io::Result<()> {
    output.push(&RecordBatch::new_empty(input.schema()))?;
    while let Some(batch) = input.next()? {
        output.push(&batch.rows)?;
    }
    Ok(())
}

pub fn schema_of(fields: impl Into<Fields>) -> SchemaRef {
    Arc::new(Schema::new(fields))
}

/// Unlike Arrow's own constructor, this also works for a table with no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> io::Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(from_arrow)
}

/// Keeps the reason of a failure that came from a reader or writer of ours.
pub fn from_arrow(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, error) => error,
        other => io::Error::other(other),
    }
}

/// For what is wrong with a table's columns, which no other attempt could mend.
pub fn refusal(problem: impl Into<String>) -> io::Error {
    Failure::new(Reason::InvalidSpec, problem).into()
}
