//! Tables as Parquet files on the scratch disk, which is how rows get to a query and back.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tempfile::TempPath;

use crate::{
    engine::{
        formats::{
            parquet_in::{Batches, Options},
            parquet_out::Writer,
        },
        splits::Piece,
        table::{BatchSink, ipc, refusal, schema_of, types::plain},
    },
    worker::{attempt::Attempt, content},
};

/// The files are deleted when this is dropped.
pub struct TableFiles {
    pub schema: SchemaRef,
    pub paths: Vec<TempPath>,
}

pub struct LocalTable<'a> {
    attempt: &'a Attempt<'a>,
    /// What the path of each file starts with.
    stem: PathBuf,
    files: TableFiles,
    /// Writes the last of the files.
    writer: Option<Writer<fs::File>>,
}

impl<'a> LocalTable<'a> {
    pub(super) fn new(attempt: &'a Attempt, stem: PathBuf, schema: SchemaRef) -> io::Result<Self> {
        if schema.fields().is_empty() {
            return Err(refusal(
                "the query's input is empty and has no columns; give them in input.schema, or have the step before it \
                 yield an empty batch",
            ));
        }
        Ok(Self { attempt, stem, files: TableFiles { schema, paths: Vec::new() }, writer: None })
    }

    fn new_file(&self) -> io::Result<(fs::File, TempPath)> {
        let path = self.stem.with_extension(format!("{}.parquet", self.files.paths.len()));
        Ok((fs::File::create_new(&path)?, TempPath::try_from_path(path)?))
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.attempt.live.activity.note()?;
        if self.writer.is_none() {
            let (file, path) = self.new_file()?;
            self.writer = Some(Writer::local(file, self.files.schema.clone())?);
            self.files.paths.push(path);
        }
        self.writer.as_mut().map_or(Ok(()), |writer| writer.push(batch))
    }

    /// Adds the file that `write` fills, unless that gives `None`.
    pub fn add_file<T>(&mut self, write: impl FnOnce(&fs::File) -> io::Result<Option<T>>) -> io::Result<Option<T>> {
        let (file, path) = self.new_file()?;
        let Some(written) = write(&file)? else { return Ok(None) };
        self.writer.take().map(Writer::finish).transpose()?;
        self.files.paths.push(path);
        Ok(Some(written))
    }

    pub fn finish(mut self) -> io::Result<TableFiles> {
        if self.files.paths.is_empty() {
            self.push(&RecordBatch::new_empty(self.files.schema.clone()))?;
        }
        self.writer.map(Writer::finish).transpose().map(|_| self.files)
    }
}

/// Passes on the rows that a query has written.
pub fn read(attempt: &Attempt, path: &Path, output: &mut dyn BatchSink) -> io::Result<()> {
    let file = content::of_local_file(fs::File::open(path)?)?;
    let whole = Piece { file: 0, start: 0, length: file.size, head: true };
    let max_record_size = attempt.input.records.lines.max_length;
    let memory = attempt.workspace.memory;
    let options = Options { columns: &[], binary_as_string: false, times_as_text: false, max_record_size, memory };
    let mut batches = Batches::open(file, &whole, options, &attempt.workspace.scratch)?;
    let schema =
        schema_of(plain(batches.schema().fields()).map_err(|why| refusal(format!("in the query's rows, {why}")))?);
    output.push(&RecordBatch::new_empty(schema.clone()))?;
    while let Some((_, batch)) = batches.next_batch()? {
        ipc::push_as(&schema, &batch, max_record_size, output)?;
    }
    Ok(())
}
