//! Writes the rows of an Arrow batch as JSON objects, with their columns in order.
//!
//! Each column's type is looked at once for a batch, and becomes a closure that writes one of its values.

mod leaves;
mod scalars;
#[cfg(test)]
mod tests;

use std::{io, ops::Range};

use arrow_array::{Array, ArrayRef, GenericListArray, MapArray, OffsetSizeTrait, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, Field, Fields};

pub use scalars::{BILLION, DAY, DAYS_IN_400_YEARS, JULIAN_DAY_OF_EPOCH, push_json};

use super::refusal;

#[derive(Clone, Copy, Debug)]
pub struct JsonRules {
    /// The most bytes that a row may take.
    pub max_length: usize,
    /// Whether durations, and times of day in nanoseconds, are text. Otherwise they are counts of their unit.
    pub times_as_text: bool,
    /// Whether a column of JSON gives its values. Otherwise it gives strings, as it did in version 0.1.
    pub embeds_json: bool,
}

impl JsonRules {
    /// For a table whose types are known.
    pub const OF_TABLE: Self = Self { max_length: usize::MAX / 2, times_as_text: false, embeds_json: true };
    /// With these, a value's JSON is enough to give it another type.
    pub const EXACT: Self = Self { times_as_text: true, ..Self::OF_TABLE };
}

#[derive(Debug, PartialEq)]
pub struct TooLong;

struct Output<'a> {
    json: &'a mut Vec<u8>,
    /// The length that `json` may not pass.
    limit: usize,
}

impl Output<'_> {
    fn check_room(&self, wanted: usize) -> Result<(), TooLong> {
        if self.json.len() + wanted <= self.limit { Ok(()) } else { Err(TooLong) }
    }
}

/// Writes the value at an index of one array.
type Writer = Box<dyn Fn(&mut Output, usize) -> Result<(), TooLong> + Send>;

pub struct BatchJson {
    row: Writer,
    max_length: usize,
}

impl BatchJson {
    pub fn new(batch: &RecordBatch, rules: JsonRules) -> io::Result<Self> {
        Ok(Self { row: object(batch.schema_ref().fields(), batch.columns(), rules)?, max_length: rules.max_length })
    }

    /// Appends a row. It gives up on one that is too long as soon as that shows, and leaves a part of it in `json`.
    pub fn push_row(&self, json: &mut Vec<u8>, row: usize) -> Result<(), TooLong> {
        let mut output = Output { limit: json.len().saturating_add(self.max_length), json };
        (self.row)(&mut output, row)?;
        output.check_room(0)
    }
}

/// Writes the values of one column.
pub struct ValueJson(Writer);

impl ValueJson {
    pub fn new(field: &Field, column: &dyn Array, rules: JsonRules) -> io::Result<Self> {
        writer(field, column, rules).map(Self)
    }

    pub fn push(&self, json: &mut Vec<u8>, row: usize) {
        (self.0)(&mut Output { json, limit: usize::MAX }, row).expect("there is no limit to pass");
    }
}

fn writer(field: &Field, array: &dyn Array, rules: JsonRules) -> io::Result<Writer> {
    let value = match array.data_type() {
        DataType::Struct(fields) => object(fields, array.as_struct().columns(), rules)?,
        DataType::List(item) => list_by_offsets(item, array.as_list::<i32>(), rules)?,
        DataType::LargeList(item) => list_by_offsets(item, array.as_list::<i64>(), rules)?,
        DataType::FixedSizeList(item, length) => {
            let length = *length as usize;
            let item = writer(item, array.as_fixed_size_list().values(), rules)?;
            sequence(*b"[]", item, move |index| index * length..(index + 1) * length)
        }
        DataType::Map(..) => map(array.as_map(), rules)?,
        DataType::Dictionary(..) => dictionary(field, array, rules)?,
        other => leaves::writer(field, array, rules).ok_or_else(|| {
            refusal(format!("the column {} has the type {other}, which has no form in JSON", field.name()))
        })?,
    };
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned() else { return Ok(value) };
    Ok(Box::new(move |output, index| {
        if nulls.is_valid(index) {
            return value(output, index);
        }
        output.json.extend_from_slice(b"null");
        Ok(())
    }))
}

fn object(fields: &Fields, columns: &[ArrayRef], rules: JsonRules) -> io::Result<Writer> {
    let mut members = Vec::with_capacity(columns.len());
    for (field, column) in fields.iter().zip(columns) {
        let mut label = Vec::from_iter((!members.is_empty()).then_some(b','));
        scalars::push_text(&mut label, field.name());
        label.push(b':');
        members.push((label, writer(field, column, rules)?));
    }
    Ok(Box::new(move |output, index| {
        output.json.push(b'{');
        for (label, value) in &members {
            output.json.extend_from_slice(label);
            value(output, index)?;
        }
        output.json.push(b'}');
        Ok(())
    }))
}

fn sequence([open, close]: [u8; 2], item: Writer, items_of: impl Fn(usize) -> Range<usize> + Send + 'static) -> Writer {
    Box::new(move |output, index| {
        output.json.push(open);
        let items = items_of(index);
        for place in items.clone() {
            if place > items.start {
                output.json.push(b',');
            }
            item(output, place)?;
            output.check_room(0)?;
        }
        output.json.push(close);
        Ok(())
    })
}

fn list_by_offsets<O: OffsetSizeTrait>(
    item: &Field,
    lists: &GenericListArray<O>,
    rules: JsonRules,
) -> io::Result<Writer> {
    let offsets = lists.offsets().clone();
    let item = writer(item, lists.values(), rules)?;
    Ok(sequence(*b"[]", item, move |index| offsets[index].as_usize()..offsets[index + 1].as_usize()))
}

fn map(maps: &MapArray, rules: JsonRules) -> io::Result<Writer> {
    let fields = maps.entries().fields();
    let key = writer(&fields[0], maps.keys(), rules)?;
    let value = writer(&fields[1], maps.values(), rules)?;
    let entry: Writer = Box::new(move |output, index| {
        let start = output.json.len();
        key(output, index)?;
        // JSON's keys are strings, so any other key becomes the string of its JSON.
        if output.json[start] != b'"' {
            let name = output.json.split_off(start);
            scalars::push_text(output.json, &String::from_utf8_lossy(&name));
        }
        output.json.push(b':');
        value(output, index)
    });
    let offsets = maps.offsets().clone();
    Ok(sequence(*b"{}", entry, move |index| offsets[index] as usize..offsets[index + 1] as usize))
}

fn dictionary(field: &Field, array: &dyn Array, rules: JsonRules) -> io::Result<Writer> {
    let dictionary = array.as_any_dictionary();
    // With no values every row is null, and the library would panic.
    let keys = if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
    let value = writer(field, dictionary.values(), rules)?;
    Ok(Box::new(move |output, index| value(output, keys[index])))
}
