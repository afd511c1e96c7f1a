//! The columns that a table is shuffled by, as bytes that compare as their values do.

use std::{io, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, cast::AsArray, new_null_array, types::Float64Type};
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
        let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
        Self { name: name.to_owned(), options: SortOptions { descending, nulls_first } }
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
        Extension::of(inner) == Some(Extension::Interval)
            || matches!(inner.data_type(), DataType::Map(..))
            || inner.data_type().is_floating() && field.data_type().is_nested()
    };
    match has_any(field, &is_ambiguous) {
        true => Err(refusal(format!(
            "shuffle: the column {} is {}, which cannot be a key; cast it",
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

pub struct KeyEncoder {
    names: Vec<String>,
    types: Vec<FieldRef>,
    converter: RowConverter,
    keys: Rows,
}

impl KeyEncoder {
    /// `types` starts with those of `columns`.
    pub fn new(columns: &[SortColumn], types: &[FieldRef]) -> io::Result<Self> {
        let fields = columns
            .iter()
            .zip(types)
            .map(|(it, field)| SortField::new_with_options(field.data_type().clone(), it.options));
        let converter = RowConverter::new(fields.collect()).map_err(from_arrow)?;
        let names = columns.iter().map(|column| column.name.clone()).collect();
        Ok(Self { names, types: types.to_vec(), keys: converter.empty_rows(0, 0), converter })
    }

    /// Makes the keys that [`Self::key`] gives.
    pub fn encode(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let column = |(name, wanted): (&String, &FieldRef)| match batch.schema_ref().column_with_name(name) {
            Some((index, field)) => convert_column(field, batch.column(index), wanted).map(with_one_zero_and_nan),
            None => Ok(new_null_array(wanted.data_type(), batch.num_rows())),
        };
        let columns = self.names.iter().zip(&self.types).map(column).collect::<Result<Vec<_>, _>>();
        let columns = columns.map_err(|error| cannot_write(error, "give the key one type in all inputs"))?;
        self.keys.clear();
        self.converter.append(&mut self.keys, &columns).map_err(from_arrow)
    }

    #[inline]
    pub fn key(&self, row: usize) -> &[u8] {
        if self.names.is_empty() { &[] } else { self.keys.row(row).data() }
    }
}

fn with_one_zero_and_nan(column: ArrayRef) -> ArrayRef {
    let Some(floats) = column.as_primitive_opt::<Float64Type>() else { return column };
    // Adding zero turns a negative zero into a positive one.
    Arc::new(floats.unary::<_, Float64Type>(|number| if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }))
}
