//! Reads Parquet. A piece owns the row groups that start inside it.
//!
//! [`Batches`] gives the wanted columns as Arrow batches, and [`Parquet`] gives their rows as JSON.

mod batches;
mod errors;
mod extract;
mod footer;
mod headers;
mod levels;
mod pages;
mod schema;
mod selection;
mod sizes;
mod table;
#[cfg(test)]
mod tests;
mod thrift;

use std::{io, ops::Range, path::Path};

use arrow_schema::FieldRef;
pub use batches::Batches;
pub use extract::extract;
use footer::Footer;
pub use footer::{column_names, cuts};
use selection::Selection;
pub use table::ParquetTable;

use super::{File, Open, Position, Rows};
use crate::engine::{
    splits::Piece,
    table::batch_json::{BatchJson, JsonRules, TooLong},
};

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Top-level columns, or all if it is empty. One that the file lacks is null.
    pub columns: &'a [String],
    /// Whether bytes with no annotation are text, as Impala and old versions of Hive and Spark write it.
    pub binary_as_string: bool,
    /// See [`JsonRules::times_as_text`].
    pub times_as_text: bool,
    pub max_record_size: usize,
    /// What the task may use. A page is decompressed whole, so a larger one is refused.
    pub memory: usize,
}

/// The wanted columns that the file has, in the types that [`Batches`] would give.
pub fn columns<'a>(file: &File<impl Open<'a>>, options: Options) -> io::Result<Vec<FieldRef>> {
    Ok(Selection::of(&Footer::read(file)?, options)?.stored_fields())
}

pub struct Parquet<O> {
    batches: Batches<O>,
    rules: JsonRules,
    /// The current batch, and those of its rows that are still to come.
    batch: Option<(BatchJson, Range<usize>)>,
    /// The number of the latest row in the whole file.
    row: u64,
}

impl<'a, O: Open<'a>> Parquet<O> {
    pub fn open(file: File<O>, piece: &Piece, options: Options, scratch: &Path) -> io::Result<Self> {
        let rules =
            JsonRules { max_length: options.max_record_size, times_as_text: options.times_as_text, embeds_json: false };
        Ok(Self { batches: Batches::open(file, piece, options, scratch)?, rules, batch: None, row: 0 })
    }
}

impl<'a, O: Open<'a>> Rows for Parquet<O> {
    fn position(&self) -> Position {
        Position::Row(self.row)
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            if let Some((batch, unread)) = &mut self.batch
                && let Some(index) = unread.next()
            {
                self.row = self.row.saturating_add(1);
                batch
                    .push_row(json, index)
                    .map_err(|TooLong| errors::row_too_large(self.row, self.rules.max_length))?;
                return Ok(true);
            }
            // The old batch goes first, so that two are never in memory.
            self.batch = None;
            let Some((rows_before, batch)) = self.batches.next_batch()? else { return Ok(false) };
            self.row = rows_before;
            self.batch = Some((BatchJson::new(&batch, self.rules)?, 0..batch.num_rows()));
        }
    }
}
