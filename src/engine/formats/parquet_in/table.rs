//! Gives a piece's rows in the columns and types of its whole input.

use std::io;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, SchemaRef};

use super::{batches::Batches, errors::row_too_large};
use crate::engine::{
    formats::{
        BadRow, Open, Position,
        table_rows::{TableRows, Wanted, explain},
    },
    table::{
        BATCH_BYTES,
        batch_json::JsonRules,
        batch_of,
        builder::Misfit,
        convert::{NotConverted, convert},
        from_arrow,
        lines::for_each_line,
        schema_of,
        sizes::slices,
    },
};

pub struct ParquetTable<O> {
    batches: Batches<O>,
    schema: SchemaRef,
    /// One row, with the values that the file's folders give.
    of_folders: Option<RecordBatch>,
    max_record_size: usize,
    skips_bad_rows: bool,
    /// Slices that are yet to be converted, with the next one last. Each has the number of rows before it in the file.
    waiting: Vec<(u64, RecordBatch)>,
    rows_before: u64,
}

impl<'a, O: Open<'a>> ParquetTable<O> {
    /// `batches` must have the wanted columns, in their order.
    pub fn new(batches: Batches<O>, wanted: &Wanted, max_record_size: usize, skips_bad_rows: bool) -> io::Result<Self> {
        let mut of_folders = None;
        if !wanted.folders.is_empty() {
            let mut builder = wanted.builder()?;
            builder.push_fields([].into_iter()).map_err(io::Error::other)?;
            of_folders = Some(builder.finish()?);
        }
        let schema = wanted.schema.clone();
        Ok(Self { batches, schema, of_folders, max_record_size, skips_bad_rows, waiting: Vec::new(), rows_before: 0 })
    }

    fn with_folders(&self, batch: RecordBatch) -> io::Result<RecordBatch> {
        let Some(row) = &self.of_folders else { return Ok(batch) };
        let mut fields = batch.schema_ref().fields().to_vec();
        let mut columns = batch.columns().to_vec();
        let first_each_time = UInt32Array::from_value(0, batch.num_rows());
        for index in (0..fields.len()).filter(|&index| *batch.column(index).data_type() == DataType::Null) {
            fields[index] = row.schema_ref().fields()[index].clone();
            columns[index] = arrow_select::take::take(row.column(index), &first_each_time, None).map_err(from_arrow)?;
        }
        batch_of(&schema_of(fields), columns, batch.num_rows())
    }

    /// Returns whether there was another batch.
    fn read_more(&mut self) -> io::Result<bool> {
        let Some((mut rows_before, batch)) = self.batches.next_batch()? else { return Ok(false) };
        for (slice, size) in slices(&self.with_folders(batch)?, BATCH_BYTES.min(self.max_record_size)) {
            if size > self.max_record_size {
                return Err(row_too_large(rows_before + 1, self.max_record_size));
            }
            let rows = slice.num_rows() as u64;
            self.waiting.push((rows_before, slice));
            rows_before += rows;
        }
        self.waiting.reverse();
        Ok(true)
    }

    /// Leaves the other rows of `slice` waiting.
    #[cold]
    fn bad_row(&mut self, slice: &RecordBatch, row: usize, misfit: &Misfit) -> io::Result<BadRow> {
        let number = self.rows_before + row as u64 + 1;
        self.waiting.push((number, slice.slice(row + 1, slice.num_rows() - row - 1)));
        self.waiting.push((self.rows_before, slice.slice(0, row)));
        let mut record = Vec::new();
        for_each_line(&slice.slice(row, 1), JsonRules::EXACT, |json| io::Write::write_all(&mut record, json))?;
        Ok(BadRow { position: Position::Row(number), record, problem: explain(misfit) })
    }
}

impl<'a, O: Open<'a>> TableRows for ParquetTable<O> {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        while self.waiting.is_empty() && self.read_more()? {}
        let Some((rows_before, slice)) = self.waiting.pop() else { return Ok(None) };
        self.rows_before = rows_before;
        match convert(&slice, &self.schema) {
            Ok(batch) => Ok(Some(batch)),
            Err(NotConverted::Failed(error)) => Err(error),
            Err(NotConverted::Row(row, misfit)) => match self.bad_row(&slice, row, &misfit)? {
                bad if self.skips_bad_rows => Err(io::Error::other(bad)),
                bad => Err(super::super::bad_input(format!("row {} {}", rows_before + row as u64 + 1, bad.problem))),
            },
        }
    }

    fn position(&self, row: usize) -> Position {
        Position::Row(self.rows_before + row as u64 + 1)
    }
}
