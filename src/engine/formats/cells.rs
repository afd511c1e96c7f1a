//! A column's values as plain text, for a field of CSV or the name of a folder.

use std::{borrow::Cow, io};

use arrow_array::{Array, ArrayRef, StringArray, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::Field;

use crate::engine::table::{
    batch_json::{JsonRules, ValueJson},
    json_members::unquoted,
};

pub struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Text(StringArray),
    /// Any other value is its JSON, without the quotes if that is a string.
    Json(ValueJson),
}

impl Cells {
    pub fn new(field: &Field, column: &ArrayRef) -> io::Result<Self> {
        let values = match column.as_string_opt::<i32>() {
            Some(text) => Values::Text(text.clone()),
            None => Values::Json(ValueJson::new(field, column, JsonRules::EXACT)?),
        };
        Ok(Self { nulls: column.logical_nulls(), values })
    }

    pub fn are_strings(&self) -> bool {
        matches!(self.values, Values::Text(_))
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
