//! Builds batches row by row, from text or JSON. A row that does not fit leaves nothing behind.

use std::io;

use arrow_array::{RecordBatch, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, SchemaRef};
use base64::{Engine, prelude::BASE64_STANDARD};
use hashbrown::{HashMap, HashSet};

use super::{
    BATCH_BYTES, BATCH_ROWS, batch_of,
    extension::Extension,
    from_arrow,
    json_members::{Malformed, Members, unquoted},
    parse::{self, Parser},
    type_names::name_of,
};
use crate::engine::{excerpt, formats::json_lines::is_standard, json_scan::value_length};

/// Why a row does not fit its columns.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("its {column} is {value}, which is no {wanted}")]
    Value { column: String, value: String, wanted: String },
    #[error("its field {0:.80} is not a column")]
    UnknownField(String),
    #[error("it is not a JSON object")]
    NoObject,
}

impl Misfit {
    /// `value` is as a message should show it.
    #[cold]
    pub fn of(field: &FieldRef, value: String) -> Self {
        Self::Value { column: field.name().clone(), value, wanted: name_of(field) }
    }

    #[cold]
    pub fn of_json(field: &FieldRef, json: &[u8]) -> Self {
        let hidden = crate::engine::secrets::known().hide_start(json, json.len().min(80));
        Self::of(field, String::from_utf8_lossy(&hidden).into_owned())
    }
}

impl From<Malformed> for Misfit {
    fn from(Malformed: Malformed) -> Self {
        Self::NoObject
    }
}

/// After a value that does not fit, it must be truncated before it is used again.
pub struct ColumnBuilder {
    field: FieldRef,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    Null,
    Boolean(Vec<bool>),
    Fixed {
        bytes: MutableBuffer,
        width: usize,
        parse: Parser,
    },
    Bytes {
        kind: Text,
        bytes: Vec<u8>,
        offsets: Vec<i32>,
    },
    /// The items of a map are structs of a key and a value.
    List {
        items: Box<ColumnBuilder>,
        offsets: Vec<i32>,
    },
    Struct(Columns),
}

#[derive(Clone, Copy, PartialEq)]
enum Text {
    String,
    Json,
    Base64,
}

impl ColumnBuilder {
    /// The field must have a plain type.
    pub fn new(field: FieldRef) -> Self {
        let bytes = |kind| Values::Bytes { kind, bytes: Vec::new(), offsets: vec![0] };
        let values = match field.data_type() {
            DataType::Boolean => Values::Boolean(Vec::new()),
            DataType::Utf8 if Extension::of(&field) == Some(Extension::Json) => bytes(Text::Json),
            DataType::Utf8 => bytes(Text::String),
            DataType::Binary => bytes(Text::Base64),
            DataType::List(item) | DataType::Map(item, _) => {
                Values::List { items: Self::new(item.clone()).into(), offsets: vec![0] }
            }
            DataType::Struct(fields) => Values::Struct(Columns::new(fields)),
            other => parse::parser_for(&field).map_or(Values::Null, |parse| {
                let width = if let DataType::FixedSizeBinary(it) = other { Some(*it as usize) } else { None };
                let width = width.or(other.primitive_width()).unwrap_or_default();
                Values::Fixed { bytes: MutableBuffer::new(0), width, parse }
            }),
        };
        Self { field, nulls: NullBufferBuilder::new(0), values }
    }

    #[inline]
    fn len(&self) -> usize {
        self.nulls.len()
    }

    pub fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(values) => values.push(false),
            Values::Fixed { bytes, width, .. } => bytes.extend_zeros(*width),
            Values::Bytes { offsets, .. } | Values::List { offsets, .. } => offsets.push(offsets[offsets.len() - 1]),
            Values::Struct(columns) => columns.builders.iter_mut().for_each(Self::push_null),
        }
    }

    /// Takes a value as a field of CSV has it.
    #[inline]
    pub fn push_text(&mut self, text: &[u8]) -> Result<(), Malformed> {
        let word = text.trim_ascii();
        match &mut self.values {
            Values::Bytes { kind: Text::String, bytes, offsets } => {
                if !text.is_ascii() && str::from_utf8(text).is_err() {
                    return Err(Malformed);
                }
                bytes.extend_from_slice(text);
                offsets.push(bytes.len() as i32);
            }
            Values::Bytes { kind: Text::Base64, bytes, offsets } => {
                BASE64_STANDARD.decode_vec(word, bytes).map_err(|_| Malformed)?;
                offsets.push(bytes.len() as i32);
            }
            _ if word.is_empty() => {
                self.push_null();
                return Ok(());
            }
            Values::Fixed { bytes, parse, .. } => parse(word, bytes).ok_or(Malformed)?,
            Values::Boolean(values) => values.push(parse::boolean(word).ok_or(Malformed)?),
            _ => return self.push_unchecked_json(word),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_unchecked_json(&mut self, json: &[u8]) -> Result<(), Malformed> {
        if value_length(json) == Ok(json.len()) { self.push_json(json) } else { Err(Malformed) }
    }

    /// `json` is one whole value.
    pub fn push_json(&mut self, json: &[u8]) -> Result<(), Malformed> {
        match (json.first(), &mut self.values) {
            (Some(b'n'), _) => {
                self.push_null();
                return Ok(());
            }
            (_, Values::Bytes { kind: Text::Json, bytes, offsets }) => {
                // NaN and Infinity are read as numbers, but other tools would not take them for JSON.
                if memchr::memchr2(b'N', b'I', json).is_some() && !is_standard(json) {
                    return Err(Malformed);
                }
                bytes.extend_from_slice(json);
                offsets.push(bytes.len() as i32);
            }
            (Some(b'"'), _) => return self.push_text(&unquoted(json)?),
            (_, Values::List { items, offsets }) => {
                match self.field.data_type() {
                    DataType::Map(..) => items.push_entries(Members::of_object(json)?)?,
                    _ => items.push_items(Members::of_array(json)?)?,
                }
                offsets.push(items.len() as i32);
            }
            (_, Values::Struct(columns)) => {
                let row = self.nulls.len();
                columns.push_members(json, row, &|_| false).map_err(|_| Malformed)?;
                columns.builders.iter_mut().filter(|column| column.len() == row).for_each(Self::push_null);
            }
            (Some(b'{' | b'['), _) | (_, Values::Null | Values::Bytes { kind: Text::Base64, .. }) => {
                return Err(Malformed);
            }
            _ => return self.push_text(json),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_items(&mut self, mut items: Members) -> Result<(), Malformed> {
        while let Some(item) = items.next_item()? {
            self.push_json(item)?;
        }
        Ok(())
    }

    fn push_entries(&mut self, mut entries: Members) -> Result<(), Malformed> {
        let Values::Struct(Columns { builders, .. }) = &mut self.values else { return Err(Malformed) };
        let [keys, values] = &mut builders[..] else { return Err(Malformed) };
        let mut seen = HashSet::new();
        while let Some([key, value]) = entries.next_member()? {
            let key = unquoted(key)?;
            keys.push_text(&key)?;
            if !keys.nulls.is_valid(keys.len() - 1) || !seen.insert(key) {
                return Err(Malformed);
            }
            values.push_json(value)?;
            self.nulls.append_non_null();
        }
        Ok(())
    }

    /// The bytes of its values, which for sparse lists and structs are far more than those of their JSON.
    fn size(&self) -> usize {
        match &self.values {
            Values::Null | Values::Boolean(_) => self.len(),
            Values::Fixed { bytes, .. } => bytes.len(),
            Values::Bytes { bytes, offsets, .. } => bytes.len() + size_of_val(&offsets[..]),
            Values::List { items, offsets } => items.size() + size_of_val(&offsets[..]),
            Values::Struct(columns) => columns.builders.iter().map(Self::size).sum(),
        }
    }

    fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(values) => values.truncate(rows),
            Values::Fixed { bytes, width, .. } => bytes.truncate(rows * *width),
            Values::Bytes { bytes, offsets, .. } => {
                offsets.truncate(rows + 1);
                bytes.truncate(offsets[rows] as usize);
            }
            Values::List { items, offsets } => {
                offsets.truncate(rows + 1);
                items.truncate(offsets[rows] as usize);
            }
            Values::Struct(columns) => columns.builders.iter_mut().for_each(|column| column.truncate(rows)),
        }
    }

    /// Leaves it empty, with room for as much again.
    pub fn finish(&mut self) -> Result<ArrayData, ArrowError> {
        fn take<T>(values: &mut Vec<T>) -> Vec<T> {
            std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 8))
        }
        fn take_offsets(offsets: &mut Vec<i32>) -> Buffer {
            let taken = take(offsets);
            offsets.push(0);
            Buffer::from_vec(taken)
        }
        let data = ArrayData::builder(self.field.data_type().clone()).len(self.len()).nulls(self.nulls.finish());
        let data = match &mut self.values {
            Values::Null => data.nulls(None),
            Values::Boolean(values) => data.add_buffer(BooleanBuffer::from(take(values)).into_inner()),
            Values::Fixed { bytes, .. } => {
                data.add_buffer(std::mem::replace(bytes, MutableBuffer::new(bytes.len())).into())
            }
            Values::Bytes { bytes, offsets, .. } => {
                data.add_buffer(take_offsets(offsets)).add_buffer(Buffer::from_vec(take(bytes)))
            }
            Values::List { items, offsets } => data.add_buffer(take_offsets(offsets)).add_child_data(items.finish()?),
            Values::Struct(columns) => {
                data.child_data(columns.builders.iter_mut().map(Self::finish).collect::<Result<_, _>>()?)
            }
        };
        data.build()
    }
}

/// The columns of a table, or the fields of a struct.
struct Columns {
    builders: Vec<ColumnBuilder>,
    places: HashMap<Vec<u8>, usize>,
}

impl Columns {
    fn new(fields: &Fields) -> Self {
        let places = fields.iter().enumerate().map(|(place, field)| (field.name().clone().into_bytes(), place));
        Self { builders: fields.iter().cloned().map(ColumnBuilder::new).collect(), places: places.collect() }
    }

    /// Of two members with one name, the later counts.
    fn push_members(&mut self, json: &[u8], row: usize, ignores: &dyn Fn(&[u8]) -> bool) -> Result<(), Misfit> {
        let mut members = Members::of_object(json)?;
        let mut expected = 0;
        while let Some([name, value]) = members.next_member()? {
            let name = unquoted(name)?;
            let place = match self.builders.get(expected) {
                Some(next) if next.field.name().as_bytes() == &*name => expected,
                _ if let Some(&place) = self.places.get(&*name) => place,
                _ if ignores(&name) => continue,
                _ => return Err(Misfit::UnknownField(String::from_utf8_lossy(&name).into_owned())),
            };
            let column = &mut self.builders[place];
            if column.len() > row {
                column.truncate(row);
            }
            column.push_json(value).map_err(|Malformed| Misfit::of_json(&column.field, value))?;
            expected = place + 1;
        }
        Ok(())
    }
}

pub struct BatchBuilder {
    schema: SchemaRef,
    columns: Columns,
    /// For each column, the text of its value in a row that lacks it. `None` is null.
    defaults: Vec<Option<Vec<u8>>>,
    has_nested: bool,
    rows: usize,
    size: usize,
}

impl BatchBuilder {
    pub fn new(schema: SchemaRef) -> Self {
        let defaults = vec![None; schema.fields().len()];
        let has_nested = schema.fields().iter().any(|field| field.data_type().is_nested());
        Self { columns: Columns::new(schema.fields()), schema, defaults, has_nested, rows: 0, size: 0 }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn place_of(&self, name: &[u8]) -> Option<usize> {
        self.columns.places.get(name).copied()
    }

    pub fn set_default(&mut self, name: &str, text: Option<&[u8]>) {
        if let Some(place) = self.place_of(name.as_bytes()) {
            self.defaults[place] = text.map(<[u8]>::to_vec);
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.size >= BATCH_BYTES
    }

    /// Each field comes with the place of its column, and no two have the same. `None` is null.
    #[inline]
    pub fn push_fields<'a>(
        &mut self,
        mut fields: impl Iterator<Item = (usize, Option<&'a [u8]>)>,
    ) -> Result<(), Misfit> {
        let mut given = 0;
        let pushed = fields.try_for_each(|(place, text)| {
            let column = &mut self.columns.builders[place];
            given += 1;
            let Some(text) = text else {
                column.push_null();
                return Ok(());
            };
            self.size += text.len();
            column.push_text(text).map_err(|Malformed| Misfit::of(&column.field, excerpt(text)))
        });
        self.end_row(pushed, given == self.defaults.len())
    }

    /// `ignores` says whether a field that is not a column may be passed over.
    pub fn push_object(&mut self, json: &[u8], ignores: &dyn Fn(&[u8]) -> bool) -> Result<(), Misfit> {
        self.size += json.len();
        let pushed = self.columns.push_members(json, self.rows, ignores);
        self.end_row(pushed, false)
    }

    #[inline]
    fn end_row(&mut self, pushed: Result<(), Misfit>, is_complete: bool) -> Result<(), Misfit> {
        let completed = pushed.and_then(|()| if is_complete { Ok(()) } else { self.push_defaults() });
        match completed {
            Ok(()) => self.rows += 1,
            Err(_) => self.columns.builders.iter_mut().for_each(|column| column.truncate(self.rows)),
        }
        // Even a null takes room.
        self.size += 8 * self.defaults.len();
        if self.has_nested {
            self.size = self.size.max(self.columns.builders.iter().map(ColumnBuilder::size).sum());
        }
        completed
    }

    fn push_defaults(&mut self) -> Result<(), Misfit> {
        let columns = self.columns.builders.iter_mut().zip(&self.defaults);
        for (column, default) in columns.filter(|(column, _)| column.len() == self.rows) {
            match default {
                Some(text) => column.push_text(text).map_err(|Malformed| Misfit::of(&column.field, excerpt(text)))?,
                None => column.push_null(),
            }
        }
        Ok(())
    }

    /// The rows since the last batch.
    pub fn finish(&mut self) -> io::Result<RecordBatch> {
        let columns = self.columns.builders.iter_mut().map(|column| column.finish().map(make_array));
        let columns = columns.collect::<Result<_, _>>().map_err(from_arrow)?;
        self.size = 0;
        batch_of(&self.schema, columns, std::mem::take(&mut self.rows))
    }
}
