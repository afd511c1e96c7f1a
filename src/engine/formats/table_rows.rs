//! Reads a file as batches that have the columns of its whole input.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::{
    BadRow, Open, Position, Rows, bad_input,
    csv::{Csv, as_text},
    hive::FolderColumn,
};
use crate::engine::table::{
    batch_json::{BatchJson, JsonRules},
    builder::{BatchBuilder, Misfit},
    lines::too_long,
};

/// After a [`BadRow`] it goes on with the next row.
pub trait TableRows: Send {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>>;

    /// Where a row of the latest batch is in its file.
    fn position(&self, row: usize) -> Position;
}

/// What is wanted of one file.
pub struct Wanted {
    pub schema: SchemaRef,
    /// The values of the columns that the file lacks, from the folders that it is in.
    pub folders: Vec<FolderColumn>,
    /// Whether a field that is not among the columns is passed over. Otherwise its row is bad.
    pub ignores_others: bool,
}

impl Wanted {
    /// It is an error if a folder's value does not fit its column.
    pub(super) fn builder(&self) -> io::Result<BatchBuilder> {
        let mut builder = BatchBuilder::new(self.schema.clone());
        self.folders.iter().for_each(|(name, value)| builder.set_default(name, value.as_deref()));
        let advice = "rename the folder, or check input.schema";
        let tried = builder.push_fields([].into_iter());
        tried.map_err(|misfit| bad_input(format!("by the name of its folder, {misfit}; {advice}")))?;
        builder.finish().map(|_| builder)
    }
}

/// What follows "line 7" in a message.
pub(super) fn explain(misfit: &Misfit) -> String {
    match misfit {
        Misfit::Value { .. } => format!("does not fit: {misfit}; check input.schema, or set input.maxBadRecords"),
        Misfit::UnknownField(_) => format!("does not fit: {misfit}; add it to input.schema, or set input.columns"),
        Misfit::NoObject => {
            "is not a JSON object, as a table's rows must be; mend it, or set input.maxBadRecords".into()
        }
    }
}

/// Rows of text, which are added to a batch one by one.
pub trait TextRows: Send {
    /// Adds the next row, if there is one, and says where it was.
    fn add_row(&mut self, builder: &mut BatchBuilder, ignores_others: bool) -> io::Result<Option<Position>>;
}

pub struct Built<R> {
    /// `None` once they have ended.
    rows: Option<R>,
    builder: BatchBuilder,
    ignores_others: bool,
    positions: Vec<Position>,
}

impl<R> Built<R> {
    pub fn new(rows: R, wanted: &Wanted) -> io::Result<Self> {
        let builder = wanted.builder()?;
        Ok(Self { rows: Some(rows), builder, ignores_others: wanted.ignores_others, positions: Vec::new() })
    }
}

impl<R: TextRows> TableRows for Built<R> {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        self.positions.truncate(self.builder.rows());
        while let Some(rows) = &mut self.rows
            && !self.builder.is_full()
        {
            match rows.add_row(&mut self.builder, self.ignores_others)? {
                Some(position) => self.positions.push(position),
                None => self.rows = None,
            }
        }
        (self.builder.rows() > 0 || self.rows.is_some()).then(|| self.builder.finish()).transpose()
    }

    fn position(&self, row: usize) -> Position {
        self.positions[row]
    }
}

pub struct CsvRows<'a, O> {
    csv: Csv<'a, O>,
    /// For each field of a row, the place of its column if it is wanted.
    places: Vec<Option<usize>>,
    /// The names of the first columns of a file with no header.
    given_names: Vec<String>,
    /// Whether a field with nothing in it, not even quotes, is null in a column of strings too.
    empty_is_null: bool,
}

impl<'a, O: Open<'a>> CsvRows<'a, O> {
    pub fn new(csv: Csv<'a, O>, given_names: Vec<String>, empty_is_null: bool) -> Self {
        Self { csv, places: Vec::new(), given_names, empty_is_null }
    }

    fn name_at(&self, index: usize) -> String {
        let names = self.csv.names().unwrap_or(&self.given_names);
        names.get(index).cloned().unwrap_or_else(|| format!("_c{index}"))
    }

    /// Those of the file's first row.
    pub fn names(&self) -> Vec<String> {
        (0..self.csv.width()).map(|index| self.name_at(index)).collect()
    }

    #[cold]
    fn find_places(&mut self, builder: &BatchBuilder, ignores_others: bool) -> Result<(), Misfit> {
        for index in self.places.len()..self.csv.row_width() {
            let name = self.name_at(index);
            match builder.place_of(name.as_bytes()) {
                None if !ignores_others => return Err(Misfit::UnknownField(name)),
                place => self.places.push(place),
            }
        }
        Ok(())
    }

    #[cold]
    fn bad_row(&self, misfit: &Misfit) -> io::Error {
        let flaw = self.csv.fields().find_map(|field| as_text(field).err());
        self.csv.bad_row(&flaw.map_or_else(|| explain(misfit), str::to_owned))
    }
}

impl<'a, O: Open<'a>> TextRows for CsvRows<'a, O> {
    #[inline]
    fn add_row(&mut self, builder: &mut BatchBuilder, ignores_others: bool) -> io::Result<Option<Position>> {
        if !self.csv.advance()? {
            return Ok(None);
        }
        if self.csv.row_width() > self.places.len() {
            self.find_places(builder, ignores_others).map_err(|misfit| self.bad_row(&misfit))?;
        }
        if memchr::memchr(0, self.csv.bytes()).is_some() {
            return Err(self.bad_row(&Misfit::NoObject));
        }
        let fields = self.csv.fields().zip(&self.places).enumerate().filter_map(|(index, (field, place))| {
            let is_null = field.is_empty() && self.empty_is_null && !self.csv.is_quoted_and_empty(index);
            Some(((*place)?, (!is_null).then_some(field)))
        });
        builder.push_fields(fields).map_err(|misfit| self.bad_row(&misfit))?;
        Ok(Some(Position::Offset(self.csv.offset())))
    }
}

pub struct JsonRows<'a> {
    rows: Box<dyn Rows + 'a>,
    json: Vec<u8>,
}

impl<'a> JsonRows<'a> {
    pub fn new(rows: Box<dyn Rows + 'a>) -> Self {
        Self { rows, json: Vec::new() }
    }

    /// The latest row, as it was written.
    pub(super) fn json(&self) -> &[u8] {
        &self.json
    }

    pub(super) fn rows(&self) -> &dyn Rows {
        &*self.rows
    }
}

impl TextRows for JsonRows<'_> {
    fn add_row(&mut self, builder: &mut BatchBuilder, ignores_others: bool) -> io::Result<Option<Position>> {
        self.json.clear();
        if !self.rows.next_row(&mut self.json)? {
            return Ok(None);
        }
        let pushed = builder.push_object(&self.json, &|_| ignores_others);
        pushed.map_err(|misfit| self.rows.bad_row(&self.json, &explain(&misfit)))?;
        Ok(Some(self.rows.position()))
    }
}

/// Gives a table's rows to a step that reads JSON.
pub struct TableAsJson<'a> {
    table: Box<dyn TableRows + 'a>,
    rules: JsonRules,
    /// The current batch, how many rows it has, and how many of them have been given.
    batch: Option<(BatchJson, usize)>,
    given: usize,
}

impl<'a> TableAsJson<'a> {
    pub fn new(table: Box<dyn TableRows + 'a>, rules: JsonRules) -> Self {
        Self { table, rules, batch: None, given: 0 }
    }
}

impl Rows for TableAsJson<'_> {
    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            if let Some((batch, _)) = self.batch.as_ref().filter(|(_, rows)| self.given < *rows) {
                self.given += 1;
                return batch.push_row(json, self.given - 1).map(|()| true).map_err(too_long);
            }
            self.batch = None;
            let Some(batch) = self.table.next_batch()? else { return Ok(false) };
            self.batch = Some((BatchJson::new(&batch, self.rules)?, batch.num_rows()));
            self.given = 0;
        }
    }

    fn position(&self) -> Position {
        self.table.position(self.given - 1)
    }
}

/// Passes over bad rows, after it has shown each to `reject`.
pub struct Tolerant<R, F> {
    pub rows: R,
    pub reject: F,
}

impl<R, F: FnMut(BadRow) -> io::Result<()>> Tolerant<R, F> {
    fn next<T>(&mut self, mut read: impl FnMut(&mut R) -> io::Result<T>) -> io::Result<T> {
        loop {
            match read(&mut self.rows) {
                Err(error) => (self.reject)(error.downcast::<BadRow>()?)?,
                found => return found,
            }
        }
    }
}

impl<F: FnMut(BadRow) -> io::Result<()> + Send> Rows for Tolerant<Box<dyn Rows + '_>, F> {
    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        let start = json.len();
        self.next(|rows| rows.next_row(json).inspect_err(|_| json.truncate(start)))
    }

    fn position(&self) -> Position {
        self.rows.position()
    }
}

impl<F: FnMut(BadRow) -> io::Result<()> + Send> TableRows for Tolerant<Box<dyn TableRows + '_>, F> {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        self.next(|rows| rows.next_batch())
    }

    fn position(&self, row: usize) -> Position {
        self.rows.position(row)
    }
}
