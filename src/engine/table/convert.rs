//! Gives a batch other columns and types.
//!
//! The common conversions are direct. Any other goes through each value's JSON, so it follows the rules for text.

use std::{collections::HashMap, io, sync::Arc};

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, FixedSizeBinaryArray, ListArray, MapArray, RecordBatch,
    StringArray, StructArray, builder::GenericByteBuilder, cast::AsArray, make_array, new_null_array, types::*,
};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef, TimeUnit};

use super::{
    batch_json::{BILLION, DAY, JULIAN_DAY_OF_EPOCH, JsonRules, ValueJson},
    batch_of,
    builder::{ColumnBuilder, Misfit},
    extension::Extension,
    from_arrow, types,
};

#[derive(Debug)]
pub enum NotConverted {
    /// The row with this index does not fit. So may others, before it or after it.
    Row(usize, Misfit),
    Failed(io::Error),
}

impl From<io::Error> for NotConverted {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Columns are matched by name, and one that the batch lacks is null. `schema` must have plain types.
pub fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, NotConverted> {
    if batch.schema_ref() == schema {
        return Ok(batch.clone());
    }
    let given = batch.schema_ref().fields().iter().zip(batch.columns());
    let given: HashMap<_, _> = given.map(|(field, column)| (field.name(), (field, column))).collect();
    let columns = schema.fields().iter().map(|wanted| match given.get(wanted.name()) {
        Some((field, column)) => convert_column(field, column, wanted),
        None => Ok(new_null_array(wanted.data_type(), batch.num_rows())),
    });
    Ok(batch_of(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())?)
}

pub fn convert_column(field: &Field, column: &ArrayRef, wanted: &FieldRef) -> Result<ArrayRef, NotConverted> {
    if let Some(converted) = directly(field, column, wanted) {
        return Ok(converted);
    }
    member_by_member(column, wanted).unwrap_or_else(|| value_by_value(field, column, wanted))
}

/// `None` unless both are lists, maps or structs that have the same shape.
fn member_by_member(column: &ArrayRef, wanted: &FieldRef) -> Option<Result<ArrayRef, NotConverted>> {
    let nulls = column.nulls().cloned();
    let failed = |error| NotConverted::Failed(from_arrow(error));
    // An item's error names the row that has it.
    let in_rows = |offsets: &OffsetBuffer<i32>, error| match error {
        NotConverted::Row(item, Misfit::Value { value, wanted: kind, .. }) => {
            let row = offsets.partition_point(|&start| start as usize <= item) - 1;
            NotConverted::Row(row, Misfit::Value { column: format!("item of {}", wanted.name()), value, wanted: kind })
        }
        other => other,
    };
    let as_list = |item: &Field, (offsets, items): (OffsetBuffer<i32>, ArrayRef), wanted_item: &FieldRef| {
        let items = convert_column(item, &items, wanted_item).map_err(|error| in_rows(&offsets, error))?;
        Ok(Arc::new(ListArray::try_new(wanted_item.clone(), offsets, items, nulls.clone()).map_err(failed)?)
            as ArrayRef)
    };
    Some(match (column.data_type(), wanted.data_type()) {
        (DataType::List(item), DataType::List(wanted_item)) => {
            let lists = column.as_list::<i32>();
            as_list(item, used_part(lists.offsets(), lists.values()), wanted_item)
        }
        (DataType::FixedSizeList(item, length), DataType::List(wanted_item)) => {
            let offsets = OffsetBuffer::from_repeated_length(*length as usize, column.len());
            as_list(item, (offsets, column.as_fixed_size_list().values().clone()), wanted_item)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let (offsets, entries) = used_part(column.as_map().offsets(), column.as_map().entries());
            let entries = entries.as_struct();
            let fields = Fields::from(types::children(entry.data_type()));
            let both = (0..2).map(|at| convert_column(&entries.fields()[at], entries.column(at), &fields[at]));
            both.collect::<Result<_, _>>().map_err(|error| in_rows(&offsets, error)).and_then(|both| {
                let entries = StructArray::try_new(fields.clone(), both, None).map_err(failed)?;
                Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false).map_err(failed)?) as _)
            })
        }
        (DataType::Struct(fields), DataType::Struct(members))
            if fields.iter().all(|field| members.find(field.name()).is_some()) =>
        {
            let columns = members.iter().map(|member| match fields.find(member.name()) {
                Some((index, field)) => convert_column(field, column.as_struct().column(index), member),
                None => Ok(new_null_array(member.data_type(), column.len())),
            });
            columns.collect::<Result<_, _>>().and_then(|columns| {
                Ok(Arc::new(StructArray::try_new(members.clone(), columns, nulls).map_err(failed)?) as _)
            })
        }
        _ => return None,
    })
}

/// `None` if there is no direct way, or if a value does not fit.
fn directly(field: &Field, column: &ArrayRef, wanted: &FieldRef) -> Option<ArrayRef> {
    use DataType::*;
    let is_bare = Extension::of(field).is_none_or(|extension| extension == Extension::Json);
    let keeps_meaning = Extension::of(wanted).map_or(is_bare, |extension| Extension::of(field) == Some(extension));
    Some(match (column.data_type(), wanted.data_type()) {
        (Null, target) => new_null_array(target, column.len()),
        (Dictionary(..), _) => {
            let dictionary = column.as_any_dictionary();
            let values = arrow_select::take::take(dictionary.values(), dictionary.keys(), None).ok()?;
            return directly(field, &values, wanted);
        }
        (_, Timestamp(TimeUnit::Microsecond, _)) if Extension::of(field) == Some(Extension::Int96) => {
            relabelled(&int96_as_microseconds(column)?, wanted)?
        }
        _ if !keeps_meaning => return None,
        (source, target) if source == target => column.clone(),
        (Timestamp(unit, Some(_)), Timestamp(target, Some(_))) if unit == target => relabelled(column, wanted)?,
        (Decimal128(digits, scale), Decimal128(more, same)) if digits <= more && scale == same => {
            relabelled(column, wanted)?
        }
        (Utf8View, Utf8) => {
            let views = column.as_string_view();
            gathered::<Utf8Type>(views.iter(), views.lengths().map(|length| length as usize).sum())
        }
        (LargeUtf8, Utf8) => gathered::<Utf8Type>(column.as_string::<i64>().iter(), 0),
        (BinaryView, Binary) => gathered::<BinaryType>(column.as_binary_view().iter(), 0),
        (LargeBinary, Binary) => gathered::<BinaryType>(column.as_binary::<i64>().iter(), 0),
        // Going through JSON would take the one for the base64 of the other.
        (Utf8View | LargeUtf8 | Utf8, Binary) => {
            let text = directly(field, column, &types::column("", Utf8).into())?;
            Arc::new(BinaryArray::from(text.as_string::<i32>().clone()))
        }
        (Utf8View | LargeUtf8 | Utf8 | BinaryView | LargeBinary | Binary, FixedSizeBinary(length)) => {
            let bytes = directly(field, column, &types::column("", Binary).into())?;
            let values = bytes.as_binary::<i32>().iter();
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, *length).ok()?)
        }
        (FixedSizeBinary(_), Binary) => gathered::<BinaryType>(column.as_fixed_size_binary().iter(), 0),
        (BinaryView | LargeBinary | Binary | FixedSizeBinary(_), Utf8) => {
            let bytes = directly(field, column, &types::column("", Binary).into())?;
            Arc::new(StringArray::try_from_binary(bytes.as_binary::<i32>().clone()).ok()?)
        }
        (Int32, Int64) => widened::<Int32Type, Int64Type>(column),
        (Float32, Float64) => widened::<Float32Type, Float64Type>(column),
        (Float16, Float32) => widened::<Float16Type, Float32Type>(column),
        (Float16, Float64) => widened::<Float16Type, Float64Type>(column),
        _ => return None,
    })
}

fn relabelled(column: &dyn Array, wanted: &Field) -> Option<ArrayRef> {
    column.to_data().into_builder().data_type(wanted.data_type().clone()).build().ok().map(make_array)
}

fn widened<From: ArrowPrimitiveType<Native: Into<To::Native>>, To: ArrowPrimitiveType>(column: &ArrayRef) -> ArrayRef {
    Arc::new(column.as_primitive::<From>().unary::<_, To>(Into::into))
}

fn gathered<'a, T: ByteArrayType>(
    values: impl ExactSizeIterator<Item = Option<&'a T::Native>>,
    size: usize,
) -> ArrayRef {
    let mut builder = GenericByteBuilder::<T>::with_capacity(values.len(), size);
    values.for_each(|value| builder.append_option(value));
    Arc::new(builder.finish())
}

/// A slice of a batch still has the items of all its lists.
fn used_part(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let used = items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
    (OffsetBuffer::from_lengths(offsets.lengths()), used)
}

fn int96_as_microseconds(column: &ArrayRef) -> Option<arrow_array::Int64Array> {
    let convert = |stored: &[u8]| {
        let (nanoseconds, day) = stored.split_first_chunk()?;
        let nanoseconds = Some(i64::from_le_bytes(*nanoseconds)).filter(|nanoseconds| nanoseconds % 1000 == 0)?;
        let days = i64::from(i32::from_le_bytes(day.try_into().ok()?)) - JULIAN_DAY_OF_EPOCH;
        days.checked_mul(DAY * BILLION / 1000)?.checked_add(nanoseconds / 1000)
    };
    let values = column.as_fixed_size_binary().iter().map(|stored| stored.map_or(Some(0), convert));
    let values = Buffer::from_vec(values.collect::<Option<Vec<i64>>>()?);
    Some(arrow_array::Int64Array::new(values.into(), column.nulls().cloned()))
}

fn value_by_value(field: &Field, column: &ArrayRef, wanted: &FieldRef) -> Result<ArrayRef, NotConverted> {
    let source = types::plain(&vec![field.clone()].into()).map_err(super::refusal)?[0].clone();
    let is_text = *source.data_type() == DataType::Utf8 && Extension::of(&source).is_none();
    // These would otherwise lose their nanoseconds, or become their base64.
    let is_int96 = Extension::of(field) == Some(Extension::Int96);
    let is_bytes = matches!(source.data_type(), DataType::Binary | DataType::FixedSizeBinary(_))
        && Extension::of(&source).is_none();
    let is_lossy = match wanted.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, _) => is_int96,
        DataType::Utf8 => is_bytes,
        DataType::FixedSizeBinary(_) => is_text && Extension::of(wanted).is_none(),
        _ => false,
    };
    let is_float = source.data_type().is_floating();
    let values = ValueJson::new(field, column, JsonRules::EXACT)?;
    let mut builder = ColumnBuilder::new(wanted.clone());
    let mut json = Vec::new();
    for row in 0..column.len() {
        json.clear();
        values.push(&mut json, row);
        let fits = match &json[..] {
            _ if is_lossy && directly(field, &column.slice(row, 1), wanted).is_none() => false,
            [b'"', ..] if is_text => super::json_members::unquoted(&json).and_then(|it| builder.push_text(&it)).is_ok(),
            // Whole numbers and decimals are not read with an exponent.
            _ if is_float && json.contains(&b'e') && wanted.data_type().is_numeric() => {
                serde_json::from_slice::<f64>(&json)
                    .is_ok_and(|it| builder.push_text(it.to_string().as_bytes()).is_ok())
            }
            _ => builder.push_json(&json).is_ok(),
        };
        if !fits {
            let mut misfit = Misfit::of_json(wanted, &json);
            if let Misfit::Value { wanted, .. } = &mut misfit
                && is_lossy
                && is_int96
            {
                *wanted += ", since it has nanoseconds, which Timestamp(ns) would keep";
            }
            return Err(NotConverted::Row(row, misfit));
        }
    }
    Ok(make_array(builder.finish().map_err(from_arrow)?))
}
