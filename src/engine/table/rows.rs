//! Rows as bytes, which is what the sort and the merge move.
//!
//! A row starts with its numbers, times and strings, which are the commonest values, in the order of their columns. A
//! number is the count of its bytes without leading zeros, and those bytes. A string is its length plus one, and its
//! bytes. All other values follow in arrow-row's form, which is about half as large again.

use std::io;

use arrow_array::{Array, RecordBatch, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBufferBuilder, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, RowParser, Rows, SortField};
use arrow_schema::{DataType, Schema, SchemaRef};

use super::{BATCH_BYTES, BATCH_ROWS, batch_of, from_arrow};
use crate::engine::run::{read_length, write_length};

/// Names the bytes of rows and keys, which may change between versions of arrow-row. A test fails when they do.
pub const ROW_ENCODING: u32 = 1;
/// It stands in place of a number's count of bytes.
const NULL_NUMBER: u8 = u8::MAX;

/// One column's values, while they are decoded.
enum Decoded {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
    Bytes { ends: Vec<i32>, bytes: Vec<u8> },
}

impl Decoded {
    /// `None` for a type that is left to arrow-row.
    fn of(data_type: &DataType) -> Option<Self> {
        match (data_type, data_type.primitive_width()) {
            (DataType::Utf8 | DataType::Binary, _) => Some(Self::Bytes { ends: vec![0], bytes: Vec::new() }),
            (_, Some(4)) => Some(Self::Narrow(Vec::new())),
            (_, Some(8)) => Some(Self::Wide(Vec::new())),
            _ => None,
        }
    }

    /// Returns whether the value at `at` is not null, and moves past it.
    #[inline]
    fn push(&mut self, row: &[u8], at: &mut usize) -> bool {
        match self {
            Self::Narrow(numbers) => {
                let number = read_number(row, at);
                numbers.push(number.unwrap_or(0) as u32);
                number.is_some()
            }
            Self::Wide(numbers) => {
                let number = read_number(row, at);
                numbers.push(number.unwrap_or(0));
                number.is_some()
            }
            Self::Bytes { ends, bytes } => {
                let length = read_length(row, at).checked_sub(1);
                bytes.extend_from_slice(&row[*at..][..length.unwrap_or(0)]);
                ends.push(bytes.len() as i32);
                *at += length.unwrap_or(0);
                length.is_some()
            }
        }
    }

    /// Leaves it empty, with room for as much again.
    fn take(&mut self) -> Vec<Buffer> {
        fn take<T: ArrowNativeType>(values: &mut Vec<T>) -> Buffer {
            Buffer::from_vec(std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 8)))
        }
        match self {
            Self::Narrow(numbers) => vec![take(numbers)],
            Self::Wide(numbers) => vec![take(numbers)],
            Self::Bytes { ends, bytes } => {
                let buffers = vec![take(ends), take(bytes)];
                ends.push(0);
                buffers
            }
        }
    }
}

#[inline]
fn write_number(out: &mut Vec<u8>, number: u64) {
    let zeros = number.leading_zeros() as usize / 8;
    let mut stored = [(8 - zeros) as u8; 9];
    stored[1..].copy_from_slice(&number.to_le_bytes());
    // A copy of a fixed size needs no call.
    out.extend_from_slice(&stored);
    out.truncate(out.len() - zeros);
}

#[inline]
fn read_number(row: &[u8], at: &mut usize) -> Option<u64> {
    let length = row[*at];
    let rest = &row[*at + 1..];
    *at += 1;
    if length == NULL_NUMBER {
        return None;
    }
    *at += usize::from(length);
    Some(match rest.first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes) & ((1u128 << (8 * length)) - 1) as u64,
        None => rest[..length.into()].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
    })
}

/// For the columns that are left to arrow-row.
fn converter_of_others(schema: &Schema) -> io::Result<RowConverter> {
    let types = schema.fields().iter().map(|field| field.data_type()).filter(|kind| Decoded::of(kind).is_none());
    RowConverter::new(types.cloned().map(SortField::new).collect()).map_err(from_arrow)
}

enum Values {
    Narrow(ScalarBuffer<u32>),
    Wide(ScalarBuffer<u64>),
    Bytes { ends: ScalarBuffer<i32>, bytes: Buffer },
}

pub struct RowEncoder {
    converter: RowConverter,
    /// These two hold the latest batch.
    columns: Vec<(ArrayData, Values)>,
    others: Rows,
}

impl RowEncoder {
    pub fn new(schema: &Schema) -> io::Result<Self> {
        let converter = converter_of_others(schema)?;
        Ok(Self { columns: Vec::new(), others: converter.empty_rows(0, 0), converter })
    }

    /// Takes the batch whose rows [`Self::write`] gives.
    pub fn load(&mut self, batch: &RecordBatch) -> io::Result<()> {
        fn first_buffer<T: ArrowNativeType>(data: &ArrayData, count: usize) -> ScalarBuffer<T> {
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), count)
        }
        self.columns.clear();
        self.others.clear();
        let mut others = Vec::new();
        for column in batch.columns() {
            let data = column.to_data();
            let values = match Decoded::of(column.data_type()) {
                Some(Decoded::Narrow(_)) => Values::Narrow(first_buffer(&data, data.len())),
                Some(Decoded::Wide(_)) => Values::Wide(first_buffer(&data, data.len())),
                Some(Decoded::Bytes { .. }) => {
                    Values::Bytes { ends: first_buffer(&data, data.len() + 1), bytes: data.buffers()[1].clone() }
                }
                None => {
                    others.push(column.clone());
                    continue;
                }
            };
            self.columns.push((data, values));
        }
        self.converter.append(&mut self.others, &others).map_err(from_arrow)
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (data, values) in &self.columns {
            match values {
                Values::Bytes { .. } if data.is_null(row) => out.push(0),
                _ if data.is_null(row) => out.push(NULL_NUMBER),
                Values::Narrow(numbers) => write_number(out, numbers[row].into()),
                Values::Wide(numbers) => write_number(out, numbers[row]),
                Values::Bytes { ends, bytes } => {
                    let value = &bytes[ends[row] as usize..ends[row + 1] as usize];
                    write_length(out, value.len() + 1);
                    out.extend_from_slice(value);
                }
            }
        }
        if self.others.num_rows() > 0 {
            out.extend_from_slice(self.others.row(row).data());
        }
    }
}

pub struct RowDecoder {
    schema: SchemaRef,
    columns: Vec<(NullBufferBuilder, Decoded)>,
    converter: RowConverter,
    parser: RowParser,
    others: Rows,
    waiting: usize,
    size: usize,
}

impl RowDecoder {
    pub fn new(schema: SchemaRef) -> io::Result<Self> {
        let converter = converter_of_others(&schema)?;
        let columns = schema.fields().iter().filter_map(|field| Decoded::of(field.data_type()));
        Ok(Self {
            columns: columns.map(|values| (NullBufferBuilder::new(0), values)).collect(),
            schema,
            others: converter.empty_rows(0, 0),
            parser: converter.parser(),
            converter,
            waiting: 0,
            size: 0,
        })
    }

    /// Adds a row to the next batch. Checksums guard what kmr has stored, so it panics on any other bytes.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        let mut at = 0;
        for (nulls, values) in &mut self.columns {
            nulls.append(values.push(row, &mut at));
        }
        if self.columns.len() < self.schema.fields().len() {
            self.others.push(self.parser.parse(&row[at..]));
        }
        self.waiting += 1;
        // In a batch, even a null takes room.
        self.size += row.len() + 8 * self.columns.len();
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn is_full(&self) -> bool {
        self.waiting >= BATCH_ROWS || self.size >= BATCH_BYTES
    }

    /// The rows that have been pushed since the last batch.
    pub fn decode(&mut self) -> io::Result<RecordBatch> {
        let rows = std::mem::take(&mut self.waiting);
        let mut others = self.converter.convert_rows(&self.others).map_err(from_arrow)?.into_iter();
        let mut decoded = self.columns.iter_mut();
        let mut columns = Vec::new();
        for field in self.schema.fields() {
            let Some((nulls, values)) = Decoded::of(field.data_type()).and_then(|_| decoded.next()) else {
                columns.extend(others.next());
                continue;
            };
            let data = ArrayData::builder(field.data_type().clone()).len(rows).nulls(nulls.finish());
            columns.push(make_array(data.buffers(values.take()).build().map_err(from_arrow)?));
        }
        self.others.clear();
        self.size = 0;
        batch_of(&self.schema, columns, rows)
    }
}
