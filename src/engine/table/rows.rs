//! Rows as bytes, which is what the sort and the merge move.

use std::io;

use arrow_array::RecordBatch;
use arrow_row::{RowConverter, RowParser, Rows, SortField};
use arrow_schema::SchemaRef;

use super::{BATCH_BYTES, BATCH_ROWS, batch_of, from_arrow};

/// Names the bytes that arrow-row writes, which may change between its versions. A test fails when they do.
pub const ROW_ENCODING: u32 = 1;

pub struct RowCodec {
    schema: SchemaRef,
    converter: RowConverter,
    parser: RowParser,
    /// The latest batch's rows, or those that are yet to be decoded.
    rows: Rows,
    size: usize,
}

impl RowCodec {
    pub fn new(schema: SchemaRef) -> io::Result<Self> {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).map_err(from_arrow)?;
        Ok(Self { schema, rows: converter.empty_rows(0, 0), parser: converter.parser(), converter, size: 0 })
    }

    pub fn encode(&mut self, batch: &RecordBatch) -> io::Result<&Rows> {
        self.rows.clear();
        self.converter.append(&mut self.rows, batch.columns()).map_err(from_arrow)?;
        Ok(&self.rows)
    }

    /// Adds a row to the next batch. Checksums guard what kmr has stored, so it panics on any other bytes.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.size += row.len();
        self.rows.push(self.parser.parse(row));
    }

    pub fn waiting(&self) -> usize {
        self.rows.num_rows()
    }

    pub fn is_full(&self) -> bool {
        self.waiting() >= BATCH_ROWS || self.size >= BATCH_BYTES
    }

    /// The rows that have been pushed since the last batch.
    pub fn decode(&mut self) -> io::Result<RecordBatch> {
        let columns = self.converter.convert_rows(&self.rows).map_err(from_arrow)?;
        let batch = batch_of(&self.schema, columns, self.waiting());
        self.rows.clear();
        self.size = 0;
        batch
    }
}
