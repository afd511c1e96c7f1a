//! A column's values as plain text, for a field of CSV or the name of a folder.

use std::{borrow::Cow, io};

use arrow_array::{Array, ArrayRef, StringArray, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef};

use crate::engine::table::{
    batch_json::{JsonRules, ValueJson},
    builder::ColumnBuilder,
    extension::Extension,
    json_members::unquoted,
};

pub struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
    /// Whether a cell may hold any text.
    pub are_strings: bool,
}

enum Values {
    Text(StringArray),
    /// Any other value is its JSON, without the quotes if that is a string.
    Json(ValueJson),
}

impl Cells {
    /// Without `keeps_json`, a string in a column of `Json` loses its quotes.
    pub fn new(field: &Field, column: &ArrayRef, keeps_json: bool) -> io::Result<Self> {
        let values = match column.as_string_opt::<i32>().filter(|_| keeps_json || Extension::of(field).is_none()) {
            Some(text) => Values::Text(text.clone()),
            None => Values::Json(ValueJson::new(field, column, JsonRules::EXACT)?),
        };
        Ok(Self { nulls: column.logical_nulls(), values, are_strings: column.data_type().is_string() })
    }

    /// `None` for null.
    #[inline]
    pub fn text<'a>(&'a self, row: usize, room: &'a mut Vec<u8>) -> Option<Cow<'a, [u8]>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        match &self.values {
            Values::Text(values) => Some(values.value(row).as_bytes().into()),
            Values::Json(values) => {
                room.clear();
                values.push(room, row);
                if room[0] == b'"' { unquoted(room).ok() } else { Some(room[..].into()) }
            }
        }
    }
}

/// The text that kmr writes for the value that `text` stands for, if that fits the column. Null has an empty text.
pub fn respelt(field: &FieldRef, text: &[u8]) -> Option<Vec<u8>> {
    if *field.data_type() == DataType::Utf8 {
        return Some(text.to_vec());
    }
    let mut builder = ColumnBuilder::new(field.clone());
    builder.push_text(text).ok()?;
    let cells = Cells::new(field, &make_array(builder.finish().ok()?), false).ok()?;
    Some(cells.text(0, &mut Vec::new()).unwrap_or_default().into_owned())
}
