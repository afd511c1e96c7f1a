//! Works out how many of a row group's rows fit in a batch, before any of them is decoded.
//!
//! The library reads a fixed number of whole rows, and a few bytes of a file can stand for millions of values. So this
//! looks at the header of each page, and in lists also at where the rows start.

use std::{collections::BTreeMap, io};

use parquet::{
    basic::{Encoding, Type as Physical},
    errors::{ParquetError, Result},
    file::metadata::ColumnChunkMetaData,
};

use super::{
    errors::{explain_in, guarded, row_too_large},
    headers::{PageHeader, page_headers},
    levels,
    pages::Group,
};
use crate::model::{Failure, Reason};

pub const BATCH_BYTES: u64 = 8 << 20;
const BATCH_ROWS: u64 = 4096;
/// Common writers make pages of up to 100Mi, so those are tried with any memory.
const ALWAYS_ALLOWED_PAGE: u64 = 128 << 20;
/// Less than this in one column does not count towards refusing a row, which keeps the list of large rows short.
const LARGE_CELL: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_record_size: usize,
    pub memory: usize,
}

/// Refuses a group that has a row or a page that is too large to decode.
pub fn rows_per_batch(group: &Group, rows_before: u64, limits: Limits) -> io::Result<usize> {
    let mut large_rows = BTreeMap::new();
    let mut row_bytes = 1u64;
    for chunk in group.chunks() {
        let name = || chunk.column_path().string();
        let headers = page_headers(group.copy, chunk).map_err(|error| explain_in(&name(), error.into()))?;
        let largest_page = headers.iter().map(|header| header.size).max().unwrap_or(0);
        if largest_page > ALWAYS_ALLOWED_PAGE.max(limits.memory as u64) {
            return Err(page_too_large(&name(), largest_page));
        }
        let mut cells = Cells { large_rows: &mut large_rows, rows: 0, current: 0, largest: 0 };
        guarded(|| cells.measure(group, chunk, &headers))?;
        row_bytes = row_bytes.saturating_add(cells.largest).saturating_add(shared_prefixes(group, chunk, largest_page));
    }
    // A row may be smaller as JSON than in memory, so one that fits in a batch is judged when it is written.
    let limit = BATCH_BYTES.max(limits.max_record_size as u64);
    match large_rows.into_iter().find(|&(_, bytes)| bytes > limit) {
        Some((row, _)) => Err(row_too_large(rows_before.saturating_add(row), limits.max_record_size)),
        None => Ok((BATCH_BYTES / row_bytes).min(BATCH_ROWS).min(group.metadata.num_rows() as u64).max(1) as usize),
    }
}

fn page_too_large(column: &str, size: u64) -> io::Error {
    let message = format!(
        "the column {column} has a page of {size} bytes, which must be in memory at once; \
         raise the maps' memory, write it with smaller pages or row groups, or leave it out of input.columns"
    );
    Failure::new(Reason::RecordTooLarge, message).into()
}

/// An estimate of what a row gains when values that are stored as differences from the one before are spelled out.
fn shared_prefixes(group: &Group, chunk: &ColumnChunkMetaData, largest_page: u64) -> u64 {
    if !chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY) {
        return 0;
    }
    let rows = group.metadata.num_rows().max(1) as u64;
    chunk.unencoded_byte_array_data_bytes().map_or(largest_page / 16, |bytes| bytes as u64 / rows)
}

/// Measures the memory that each row takes in one leaf column.
struct Cells<'a> {
    /// The bytes in each row's large cells, of all columns so far. Rows are counted from 1.
    large_rows: &'a mut BTreeMap<u64, u64>,
    /// How many rows have started.
    rows: u64,
    current: u64,
    largest: u64,
}

impl Cells<'_> {
    fn measure(&mut self, group: &Group, chunk: &ColumnChunkMetaData, headers: &[PageHeader]) -> Result<()> {
        match chunk.column_descr().max_rep_level() {
            0 => {
                headers.iter().for_each(|page| self.add(page.values, true, value_bytes(chunk, page.size, page.values)))
            }
            max_level => {
                for page in group.pages(chunk) {
                    let page = page?;
                    // Each item of a list also has two levels of two bytes.
                    let bytes = value_bytes(chunk, page.buffer().len() as u64, page.num_values().into()) + 4;
                    levels::for_each_run(&page, max_level, |count, starts_rows| self.add(count, starts_rows, bytes))
                        .ok_or_else(|| {
                            ParquetError::General(format!("the column {} is corrupt", chunk.column_path()))
                        })?;
                }
            }
        }
        self.end_row();
        Ok(())
    }

    #[inline]
    fn add(&mut self, count: u64, starts_rows: bool, bytes_each: u64) {
        if !starts_rows {
            self.current = self.current.saturating_add(count.saturating_mul(bytes_each));
            return;
        }
        // Small rows leave no note, so one of them can stand for the whole run.
        let noted = if bytes_each < LARGE_CELL { count.min(1) } else { count.min(BATCH_ROWS) };
        for _ in 0..noted {
            self.end_row();
            self.rows += 1;
            self.current = bytes_each;
        }
        self.rows += count - noted;
    }

    #[inline]
    fn end_row(&mut self) {
        self.largest = self.largest.max(self.current);
        if self.current >= LARGE_CELL {
            let bytes = self.large_rows.entry(self.rows).or_default();
            *bytes = bytes.saturating_add(self.current);
        }
    }
}

/// The memory for one value of a page.
fn value_bytes(chunk: &ColumnChunkMetaData, page_size: u64, values: u64) -> u64 {
    match chunk.column_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::INT96 => 12,
        Physical::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().max(0) as u64,
        // A view keeps its page in memory.
        Physical::BYTE_ARRAY => 16 + page_size / values.max(1),
    }
}
