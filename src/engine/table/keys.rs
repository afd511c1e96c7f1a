//! The columns that a table is shuffled by, as bytes that compare as their values do.

use std::{io, sync::Arc};

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, cast::AsArray, new_null_array, types::Float64Type};
use arrow_buffer::ScalarBuffer;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field, FieldRef, Schema, SortOptions};

use super::{
    convert::convert_column,
    extension::Extension,
    from_arrow,
    ipc::cannot_write,
    refusal,
    type_names::{list_names, name_of},
    types::{UTC, column, decimal, has_any, widen},
};

/// As in DuckDB, nulls come last in either direction.
pub const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

#[derive(Clone, Debug, PartialEq)]
pub struct SortColumn {
    pub name: String,
    pub options: SortOptions,
}

impl SortColumn {
    /// From an entry of `orderBy`, such as `cents desc nulls first`.
    pub fn parse(entry: &str) -> Self {
        fn without<'a>(text: &'a str, word: &str) -> Option<&'a str> {
            let (rest, last) = text.rsplit_once(char::is_whitespace)?;
            last.eq_ignore_ascii_case(word).then(|| rest.trim_end())
        }
        let text = entry.trim();
        let before = |place| without(without(text, place)?, "nulls");
        let nulls_first = before("first").is_some();
        let text = before("first").or(before("last")).unwrap_or(text);
        let descending = without(text, "desc").is_some();
        let name = without(text, "desc").or(without(text, "asc")).unwrap_or(text);
        let in_quotes = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        let name = in_quotes.map_or_else(|| name.to_owned(), |name| name.replace("\"\"", "\""));
        Self { name, options: SortOptions { descending, nulls_first } }
    }
}

/// The key of one input's rows, under that input's own names.
#[derive(Clone, Debug, Default)]
pub struct KeyColumns {
    pub by: Vec<SortColumn>,
    /// These come after those of `by`.
    pub order_by: Vec<SortColumn>,
}

impl KeyColumns {
    pub fn all(&self) -> impl Iterator<Item = &SortColumn> {
        self.by.iter().chain(&self.order_by)
    }

    /// Those that choose a row's range under `TotalOrder`.
    pub fn ranged(&self) -> &[SortColumn] {
        if self.by.is_empty() { &self.order_by } else { &self.by }
    }
}

/// The type in which each column of the key is compared, given some or all of a stage's inputs.
///
/// With `is_partial`, other tasks see other inputs. The types are then the widest of their kinds, so that they agree.
pub fn key_types(inputs: &[(&KeyColumns, &Schema)], is_partial: bool) -> io::Result<Vec<FieldRef>> {
    let Some((first, _)) = inputs.first() else { return Ok(Vec::new()) };
    let type_at = |place: usize| {
        let mut widest: Option<Field> = None;
        for (keys, schema) in inputs {
            let name = &keys.all().nth(place).expect("all inputs have as many columns in their keys").name;
            let Ok(field) = schema.field_with_name(name) else {
                // A table whose columns are not known has no rows either.
                let may_lack = schema.fields().is_empty()
                    || place >= keys.by.len() && inputs.iter().any(|(_, other)| other.index_of(name).is_ok());
                if may_lack {
                    continue;
                }
                let names = list_names(schema.fields());
                return Err(refusal(format!("shuffle: there is no column {name:.100}; choose from {names}")));
            };
            check_comparable(field)?;
            let widen_with = |known: Field| widen(&known, field).ok_or_else(|| conflict(&known, field));
            widest = Some(widest.map_or_else(|| Ok(field.clone()), widen_with)?);
        }
        let field = widest.unwrap_or_else(|| column("", DataType::Null));
        Ok(Arc::new(compared_as(field, is_partial)))
    };
    (0..first.all().count()).map(type_at).collect()
}

pub fn conflict(one: &Field, other: &Field) -> io::Error {
    refusal(format!(
        "shuffle: the column {} is {} in one input, and {} is {} in another, so equal values would not meet; \
         give them one type, with input.schema or a cast",
        one.name(),
        name_of(one),
        other.name(),
        name_of(other)
    ))
}

/// Equal values of these types may have different bytes.
fn check_comparable(field: &Field) -> io::Result<()> {
    let is_ambiguous = |inner: &Field| {
        matches!(Extension::of(inner), Some(Extension::Interval | Extension::Json))
            || matches!(inner.data_type(), DataType::Map(..))
            || inner.data_type().is_floating() && field.data_type().is_nested()
    };
    match has_any(field, &is_ambiguous) {
        true => Err(refusal(format!(
            "shuffle: the column {} is {}, which cannot be a key; cast it, or give it a type in input.schema",
            field.name(),
            name_of(field)
        ))),
        false => Ok(()),
    }
}

fn compared_as(field: Field, is_partial: bool) -> Field {
    let data_type = match field.data_type() {
        float if float.is_floating() => DataType::Float64,
        _ if !is_partial => return field,
        integer if integer.is_integer() && *integer != DataType::UInt64 => DataType::Int64,
        DataType::Decimal128(_, scale) if let Some(widest) = decimal(38, (*scale).into()) => widest,
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(UTC.into())),
        _ => return field,
    };
    field.with_data_type(data_type)
}

/// One column of the latest batch's keys.
enum Encoded {
    /// Integers and times drop their leading zeros, so that a key's first bytes settle most comparisons.
    Integers(Int64Array, SortOptions),
    Others(Rows),
}

pub struct KeyEncoder {
    columns: Vec<(SortColumn, FieldRef)>,
    encoded: Vec<Encoded>,
}

impl KeyEncoder {
    /// `types` starts with those of `columns`.
    pub fn new(columns: &[SortColumn], types: &[FieldRef]) -> Self {
        Self { columns: columns.iter().cloned().zip(types.iter().cloned()).collect(), encoded: Vec::new() }
    }

    /// Takes the batch whose keys [`Self::write`] gives.
    pub fn load(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let encode = |(SortColumn { name, options }, wanted): &(SortColumn, FieldRef)| {
            let column = match batch.schema_ref().column_with_name(name) {
                Some((index, field)) => convert_column(field, batch.column(index), wanted)
                    .map_err(|error| cannot_write(error, "give the key one type in all inputs"))?,
                None => new_null_array(wanted.data_type(), batch.num_rows()),
            };
            if let Some(integers) = as_integers(&column) {
                return Ok(Encoded::Integers(integers, *options));
            }
            let converter = RowConverter::new(vec![SortField::new_with_options(wanted.data_type().clone(), *options)]);
            let rows = converter.and_then(|converter| converter.convert_columns(&[with_one_zero_and_nan(column)]));
            rows.map(Encoded::Others).map_err(from_arrow)
        };
        self.encoded = self.columns.iter().map(encode).collect::<io::Result<_>>()?;
        Ok(())
    }

    #[inline]
    pub fn write(&self, row: usize, key: &mut Vec<u8>) {
        for column in &self.encoded {
            match column {
                Encoded::Integers(all, options) if all.is_null(row) => {
                    key.push(if options.nulls_first { 0 } else { u8::MAX })
                }
                Encoded::Integers(all, options) if options.descending => write_integer(key, !all.value(row)),
                Encoded::Integers(all, _) => write_integer(key, all.value(row)),
                Encoded::Others(rows) => key.extend_from_slice(rows.row(row).data()),
            }
        }
    }

    pub fn key(&self, row: usize) -> Vec<u8> {
        let mut key = Vec::new();
        self.write(row, &mut key);
        key
    }
}

fn as_integers(column: &ArrayRef) -> Option<Int64Array> {
    let kind = column.data_type();
    let data = Some(column.to_data()).filter(|_| kind.is_signed_integer() || kind.is_temporal())?;
    let values = match kind.primitive_width()? {
        1 => data.buffer::<i8>(0).iter().map(|&number| i64::from(number)).collect(),
        2 => data.buffer::<i16>(0).iter().map(|&number| i64::from(number)).collect(),
        4 => data.buffer::<i32>(0).iter().map(|&number| i64::from(number)).collect(),
        _ => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()),
    };
    Some(Int64Array::new(values.slice(0, data.len()), data.nulls().cloned()))
}

/// The first byte has the sign and the count of those that follow.
#[inline]
fn write_integer(key: &mut Vec<u8>, number: i64) {
    let left_out = if number < 0 { !number } else { number }.leading_zeros() / 8;
    let length = 8 - left_out as u8;
    let mut stored = [if number < 0 { 0x7F - length } else { 0x80 + length }; 9];
    stored[1..].copy_from_slice(&(number as u64).unbounded_shl(8 * left_out).to_be_bytes());
    key.extend_from_slice(&stored);
    key.truncate(key.len() - left_out as usize);
}

fn with_one_zero_and_nan(column: ArrayRef) -> ArrayRef {
    let Some(floats) = column.as_primitive_opt::<Float64Type>() else { return column };
    // Adding zero turns a negative zero into a positive one.
    Arc::new(floats.unary::<_, Float64Type>(|number| if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }))
}
