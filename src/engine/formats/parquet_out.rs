//! Writes lines of JSON as Parquet.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
    sync::Arc,
};

use bytes::Bytes;
use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};
use parquet::{
    basic::{self, LogicalType, Repetition, TimeUnit},
    column::writer::ColumnWriter,
    data_type::ByteArray,
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type,
};
use serde_json::value::RawValue;

use super::bad_output;
use crate::model::{Column, ColumnType, Compression};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The size of a row group does not depend on the pod's memory, so that every attempt writes the same bytes.
const ROW_GROUP: usize = 16 << 20;
const DECIMAL_DIGITS: i32 = 18;

/// One column of the row group that is being filled.
#[derive(Default)]
struct Values {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    /// Each value: an integer, the bits of a float, or where it ends in `text`.
    numbers: Vec<i64>,
    text: Vec<u8>,
}

pub struct Writer<'a, W: Write + Send> {
    file: SerializedFileWriter<W>,
    schema: &'a [Column],
    columns: Vec<Values>,
    held: usize,
}

/// Converts the library's error, and keeps the reason of a store's failure inside it.
fn plain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}

fn field(column: &Column) -> Result<Arc<Type>, ParquetError> {
    use basic::Type::*;
    let (physical, logical) = match column.kind {
        ColumnType::String => (BYTE_ARRAY, Some(LogicalType::String)),
        ColumnType::Json => (BYTE_ARRAY, Some(LogicalType::Json)),
        ColumnType::Boolean => (BOOLEAN, None),
        ColumnType::Int32 => (INT32, None),
        ColumnType::Int64 => (INT64, None),
        ColumnType::Double => (DOUBLE, None),
        ColumnType::Decimal => (INT64, Some(LogicalType::decimal(column.scale.unwrap_or(0), DECIMAL_DIGITS))),
        ColumnType::Date => (INT32, Some(LogicalType::Date)),
        ColumnType::Timestamp => (INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
    };
    let mut field = Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
    if column.kind == ColumnType::Decimal {
        field = field.with_precision(DECIMAL_DIGITS).with_scale(column.scale.unwrap_or(0));
    }
    field.with_logical_type(logical).build().map(Arc::new)
}

impl<'a, W: Write + Send> Writer<'a, W> {
    pub fn new(sink: W, schema: &'a [Column], compression: Compression) -> io::Result<Self> {
        let compression = match compression {
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Gzip => basic::Compression::GZIP(Default::default()),
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            _ => basic::Compression::UNCOMPRESSED,
        };
        let fields = schema.iter().map(field).collect::<Result<_, _>>().map_err(plain)?;
        let root = Type::group_type_builder("schema").with_fields(fields).build().map_err(plain)?;
        let properties = WriterProperties::builder().set_compression(compression).build();
        let file = SerializedFileWriter::new(sink, root.into(), properties.into()).map_err(plain)?;
        Ok(Self { file, schema, columns: schema.iter().map(|_| Values::default()).collect(), held: 0 })
    }

    pub fn push(&mut self, line: &[u8]) -> io::Result<()> {
        let row = serde_json::from_slice::<BTreeMap<Cow<str>, &RawValue>>(line);
        let mut row = row.map_err(|error| bad_output(line, format!("it is not a JSON object ({error})")))?;
        for (column, values) in self.schema.iter().zip(&mut self.columns) {
            let json = row.remove(&*column.name).map_or("null", RawValue::get);
            let before = values.text.len();
            let misfit = || {
                bad_output(
                    line,
                    format!("its {} is {json:.80}, which is no {:?}; check output.schema", column.name, column.kind),
                )
            };
            let number = convert(json, column, &mut values.text).ok_or_else(misfit)?;
            values.levels.push(number.is_some().into());
            values.numbers.extend(number);
            self.held += 10 + values.text.len() - before;
        }
        if let Some(name) = row.keys().next() {
            return Err(bad_output(
                line,
                format!("its field {name:.80} is not in output.schema; add it there, or drop it"),
            ));
        }
        if self.held >= ROW_GROUP { self.write_group().map_err(plain) } else { Ok(()) }
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.file.next_row_group()?;
        for Values { levels, numbers, text } in self.columns.iter_mut().map(std::mem::take) {
            let Some(mut column) = group.next_column()? else { break };
            let text = Bytes::from(text);
            let mut numbers = numbers.into_iter();
            let mut start = 0;
            for levels in levels.chunks(1024) {
                let batch = numbers.by_ref().take(levels.iter().filter(|&&level| level > 0).count());
                macro_rules! write_each {
                    ($writer:expr, $convert:expr) => {
                        $writer.write_batch(&Vec::from_iter(batch.map($convert)), Some(levels), None)?
                    };
                }
                match column.untyped() {
                    ColumnWriter::BoolColumnWriter(writer) => write_each!(writer, |number| number != 0),
                    ColumnWriter::Int32ColumnWriter(writer) => write_each!(writer, |number| number as i32),
                    ColumnWriter::Int64ColumnWriter(writer) => write_each!(writer, |number| number),
                    ColumnWriter::DoubleColumnWriter(writer) => write_each!(writer, |bits| f64::from_bits(bits as u64)),
                    ColumnWriter::ByteArrayColumnWriter(writer) => write_each!(writer, |end| {
                        ByteArray::from(text.slice(std::mem::replace(&mut start, end as usize)..end as usize))
                    }),
                    _ => unreachable!("the schema has no other types"),
                };
            }
            column.close()?;
        }
        self.held = 0;
        group.close().map(drop)
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.held > 0 {
            self.write_group().map_err(plain)?;
        }
        self.file.into_inner().map_err(plain)
    }
}

/// Converts one JSON value for `column`. Returns `None` if the value does not fit, and `Some(None)` for null.
fn convert(json: &str, column: &Column, text: &mut Vec<u8>) -> Option<Option<i64>> {
    let value: Cow<str> = match json.as_bytes()[0] {
        b'n' => return Some(None),
        _ if column.kind == ColumnType::Json => json.into(),
        b'"' => serde_json::from_str::<String>(json).ok()?.into(),
        b'{' | b'[' => return None,
        _ => json.into(),
    };
    let word = value.trim();
    Some(Some(match column.kind {
        ColumnType::String | ColumnType::Json => {
            text.extend_from_slice(value.as_bytes());
            text.len() as i64
        }
        // An empty string is null here, as an empty cell of a CSV file is.
        _ if word.is_empty() => return Some(None),
        ColumnType::Boolean => word.to_ascii_lowercase().parse::<bool>().ok()?.into(),
        ColumnType::Int32 => i32::try_from(scaled(word, 0)?).ok()?.into(),
        ColumnType::Int64 => scaled(word, 0)?,
        ColumnType::Double => word.parse::<f64>().ok()?.to_bits() as i64,
        ColumnType::Decimal => scaled(word, column.scale.unwrap_or(0) as usize)
            .filter(|it| it.unsigned_abs() < 10u64.pow(DECIMAL_DIGITS as u32))?,
        ColumnType::Date => {
            word.parse::<Date>().ok().filter(|_| word.len() <= 10)?.duration_since(EPOCH.date()).as_hours() / 24
        }
        ColumnType::Timestamp => {
            let in_utc = word.parse::<Timestamp>().map(|time| Offset::UTC.to_datetime(time));
            let time = in_utc.or_else(|_| word.trim_end_matches('Z').parse::<DateTime>()).ok()?;
            time.duration_since(EPOCH).as_micros() as i64
        }
    }))
}

/// A decimal number times ten to the `scale`, if that is whole.
fn scaled(number: &str, scale: usize) -> Option<i64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let has_digits =
        number.contains(|c: char| c.is_ascii_digit()) && fraction.bytes().all(|byte| byte.is_ascii_digit());
    let fraction = Some(fraction.trim_end_matches('0')).filter(|digits| has_digits && digits.len() <= scale)?;
    format!("{whole}{fraction:0<scale$}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_taken_only_if_nothing_of_it_is_lost() {
        let read = ["12.5", "-.05", "3", "7.000", "1.234", ".", "1e3", ".-5", "9223372036854775807"]
            .map(|text| scaled(text, 2));
        assert_eq!(read, [Some(1250), Some(-5), Some(300), Some(700), None, None, None, None, None]);
    }
}
