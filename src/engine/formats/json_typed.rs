//! Gives rows of JSON with the fields of `input.schema` converted, and the columns of their folders added.

use std::io;

use super::{
    Position, Rows,
    table_rows::{JsonRows, TextRows, Wanted},
};
use crate::engine::table::{
    batch_json::{JsonRules, ValueJson, push_json},
    builder::BatchBuilder,
    json_members::{Members, unquoted},
};

pub struct TypedJson<'a> {
    rows: JsonRows<'a>,
    /// Holds one row at a time, since each row's other fields must go around its values.
    builder: BatchBuilder,
    /// The places of the columns that come from folders.
    folders: Vec<usize>,
}

impl<'a> TypedJson<'a> {
    pub fn new(rows: JsonRows<'a>, wanted: &Wanted) -> io::Result<Self> {
        let builder = wanted.builder()?;
        let folders = wanted.folders.iter().filter_map(|(name, _)| builder.place_of(name.as_bytes())).collect();
        Ok(Self { rows, builder, folders })
    }
}

impl Rows for TypedJson<'_> {
    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        if self.rows.add_row(&mut self.builder, true)?.is_none() {
            return Ok(false);
        }
        let row = self.builder.finish()?;
        let push_value = |json: &mut Vec<u8>, place: usize| {
            let column = ValueJson::new(row.schema_ref().field(place), row.column(place), JsonRules::OF_TABLE);
            column.map(|column| column.push(json, 0))
        };
        let start = json.len();
        let mut lacking = self.folders.clone();
        // The builder has found the row to be an object.
        let mut members = Members::of_object(self.rows.json()).ok();
        while let Some([name, value]) = members.as_mut().and_then(|members| members.next_member().ok()?) {
            json.push(if json.len() == start { b'{' } else { b',' });
            json.extend_from_slice(name);
            json.push(b':');
            let place = unquoted(name).ok().and_then(|name| self.builder.place_of(&name));
            lacking.retain(|&lacked| Some(lacked) != place);
            match place {
                Some(place) => push_value(json, place)?,
                None => json.extend_from_slice(value),
            }
        }
        for place in lacking {
            json.push(if json.len() == start { b'{' } else { b',' });
            push_json(json, row.schema_ref().field(place).name());
            json.push(b':');
            push_value(json, place)?;
        }
        json.extend_from_slice(if json.len() == start { b"{}" } else { b"}" });
        Ok(true)
    }

    fn position(&self) -> Position {
        self.rows.rows().position()
    }
}
