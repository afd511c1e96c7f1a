//! Between batches and the lines that other steps read and write.

use std::{io, ops::Range};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Fields, SchemaRef};

use super::{
    BatchSink, BatchSource, TableBatch,
    batch_json::{BatchJson, JsonRules, TooLong, ValueJson},
    builder::{BatchBuilder, Misfit},
    types::column,
};
use crate::{
    engine::{Batch, Record, Source, cut::EMPTY_VALUE, excerpt},
    model::{Failure, Reason},
};

/// The columns of text that is read as a table.
pub fn text_columns(has_keys: bool) -> Fields {
    let names: &[&str] = if has_keys { &["key", "value"] } else { &["line"] };
    names.iter().map(|name| column(name, DataType::Utf8)).collect()
}

/// Gives each row of a batch as JSON.
pub fn for_each_line(
    batch: &RecordBatch,
    rules: JsonRules,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let rows = BatchJson::new(batch, rules)?;
    let mut line = Vec::new();
    (0..batch.num_rows()).try_for_each(|row| {
        line.clear();
        rows.push_row(&mut line, row).map_err(too_long)?;
        take(&line)
    })
}

pub fn too_long(TooLong: TooLong) -> io::Error {
    Failure::new(Reason::RecordTooLarge, "a row is over input.maxRecordSize as JSON; raise that").into()
}

/// Makes batches of the JSON objects that a step has written.
pub struct JsonToBatches {
    builder: BatchBuilder,
    /// The field of the spec that has the columns.
    schema_field: &'static str,
}

impl JsonToBatches {
    pub fn new(schema: SchemaRef, schema_field: &'static str) -> Self {
        Self { builder: BatchBuilder::new(schema), schema_field }
    }

    pub fn push(&mut self, line: &[u8], output: &mut dyn BatchSink) -> io::Result<()> {
        self.builder.push_object(line, &|_| false).map_err(|misfit| self.explain(line, misfit))?;
        if self.builder.is_full() { self.flush(output) } else { Ok(()) }
    }

    pub fn flush(&mut self, output: &mut dyn BatchSink) -> io::Result<()> {
        output.push(&self.builder.finish()?)
    }

    #[cold]
    fn explain(&self, line: &[u8], misfit: Misfit) -> io::Error {
        let field = self.schema_field;
        let problem = match misfit {
            Misfit::UnknownField(name) => format!("its field {name:.80} is not in {field}; add it there, or drop it"),
            Misfit::Value { .. } => format!("{misfit}; check {field}"),
            Misfit::NoObject => misfit.to_string(),
        };
        Failure::new(Reason::BadOutput, format!("cannot write the line {}: {problem}", excerpt(line))).into()
    }
}

/// Reads records of text as a table.
pub struct RecordsAsTable<S> {
    pub records: S,
    builder: BatchBuilder,
    is_json: bool,
    /// Whether a field of JSON that is not a column is passed over.
    ignores_others: bool,
    /// The piece that the rows in the builder are from.
    piece: usize,
}

impl<S> RecordsAsTable<S> {
    /// `schema` has some of [`text_columns`].
    pub fn of_text(records: S, schema: SchemaRef) -> Self {
        Self { records, builder: BatchBuilder::new(schema), is_json: false, ignores_others: true, piece: 0 }
    }

    pub fn of_json(records: S, schema: SchemaRef, ignores_others: bool) -> Self {
        Self { records, builder: BatchBuilder::new(schema), is_json: true, ignores_others, piece: 0 }
    }
}

impl<S: Source> BatchSource for RecordsAsTable<S> {
    fn schema(&self) -> SchemaRef {
        self.builder.schema().clone()
    }

    fn next(&mut self) -> io::Result<Option<TableBatch>> {
        let Self { records, builder, .. } = self;
        let key = builder.place_of(b"key");
        let value = builder.place_of(b"value").or(builder.place_of(b"line"));
        let mut finished = None;
        while finished.is_none() && !builder.is_full() {
            let Some(batch) = records.next()? else { break };
            let piece = std::mem::replace(&mut self.piece, batch.piece);
            if piece != batch.piece && builder.rows() > 0 {
                finished = Some(TableBatch { piece, ..builder.finish()?.into() });
            }
            for record in batch.records {
                let line = if record.value == EMPTY_VALUE { &[] } else { record.value };
                let pushed = match self.is_json {
                    true => builder.push_object(line, &|_| self.ignores_others),
                    false => {
                        let fields = [(key, record.key), (value, line)].into_iter();
                        builder.push_fields(fields.filter_map(|(place, text)| Some((place?, Some(text)))))
                    }
                };
                pushed.map_err(|misfit| {
                    let message = format!("cannot read the line {}: {misfit}; check input.schema", excerpt(line));
                    Failure::new(Reason::BadInput, message)
                })?;
            }
        }
        if finished.is_none() && builder.rows() > 0 {
            finished = Some(TableBatch { piece: self.piece, ..builder.finish()?.into() });
        }
        Ok(finished)
    }
}

/// Gives a reducer that takes lines its groups: the JSON of their `by` columns, and that of each row.
pub struct GroupsAsJson<'a> {
    batches: &'a mut dyn BatchSource,
    /// The places of the columns that make a key. Several are an array, and none is null.
    by: Vec<usize>,
    rules: JsonRules,
    current: Option<Current>,
    key: Vec<u8>,
    json: Vec<u8>,
    /// For each record of the batch, where its key and value are in `json`, and whether it starts a group.
    places: Vec<([Range<usize>; 2], bool)>,
}

struct Current {
    rows: BatchJson,
    by: Vec<ValueJson>,
    unread: Range<usize>,
    group_starts: std::iter::Peekable<std::vec::IntoIter<u32>>,
}

impl<'a> GroupsAsJson<'a> {
    pub fn new(batches: &'a mut dyn BatchSource, by: Vec<usize>, rules: JsonRules) -> Self {
        Self { batches, by, rules, current: None, key: Vec::new(), json: Vec::new(), places: Vec::new() }
    }

    fn open(&self, TableBatch { rows, group_starts, .. }: TableBatch) -> io::Result<Current> {
        let by =
            self.by.iter().map(|&place| ValueJson::new(rows.schema_ref().field(place), rows.column(place), self.rules));
        Ok(Current {
            by: by.collect::<io::Result<_>>()?,
            rows: BatchJson::new(&rows, self.rules)?,
            unread: 0..rows.num_rows(),
            group_starts: group_starts.into_iter().peekable(),
        })
    }
}

fn write_key(by: &[ValueJson], row: usize, key: &mut Vec<u8>) {
    key.clear();
    match by {
        [] => key.extend_from_slice(b"null"),
        [only] => only.push(key, row),
        _ => {
            for (index, column) in by.iter().enumerate() {
                key.push(if index == 0 { b'[' } else { b',' });
                column.push(key, row);
            }
            key.push(b']');
        }
    }
}

impl Source for GroupsAsJson<'_> {
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        if self.current.as_ref().is_none_or(|current| current.unread.is_empty()) {
            self.current = self.batches.next()?.map(|batch| self.open(batch)).transpose()?;
        }
        let Some(current) = &mut self.current else { return Ok(None) };
        self.json.clear();
        self.places.clear();
        let mut key = 0..0;
        while Batch::has_room(self.places.len(), self.json.len())
            && let Some(row) = current.unread.next()
        {
            let starts_group = current.group_starts.next_if_eq(&(row as u32)).is_some();
            if starts_group {
                write_key(&current.by, row, &mut self.key);
            }
            if starts_group || self.places.is_empty() {
                key = self.json.len()..self.json.len() + self.key.len();
                self.json.extend_from_slice(&self.key);
            }
            let start = self.json.len();
            current.rows.push_row(&mut self.json, row).map_err(too_long)?;
            self.places.push(([key.clone(), start..self.json.len()], starts_group));
        }
        let record = |([key, value], starts_group): &([Range<usize>; 2], bool)| Record {
            key: &self.json[key.clone()],
            value: &self.json[value.clone()],
            starts_group: *starts_group,
            copies: 1,
        };
        Ok(Some(self.places.iter().map(record).collect()))
    }
}
