//! Reads Parquet. A piece owns the row groups that start inside it.
//!
//! The library reads all the columns side by side, so those that are wanted are first copied to a sparse local file.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use parquet::{
    errors::ParquetError,
    file::{
        metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData},
        reader::{FileReader, SerializedFileReader},
    },
    record::reader::{ReaderIter, TreeBuilder},
    schema::types::{SchemaDescriptor, Type},
};

use super::{File, Open, Position, Rows, bad_input, parquet_int96::Int96Times, parquet_json};
use crate::engine::{is_machines_fault, splits::Piece};

const MAX_FOOTER: u64 = 64 << 20;
/// Columns this close together are fetched as one.
const GAP: u64 = 256 << 10;

/// Turns a panic into an error, because the library panics on some files that it cannot read.
fn guarded<T>(call: impl FnOnce() -> parquet::errors::Result<T>) -> io::Result<T> {
    let why = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(ParquetError::External(cause))) => match cause.downcast::<io::Error>() {
            Ok(error) if is_machines_fault(&error) => return Err(*error),
            Ok(error) => format!("{error:.300}"),
            Err(error) => format!("{error:.300}"),
        },
        Ok(Err(error)) => format!("{error:.300}"),
        Err(_) => "it has an unsupported type or is corrupt".to_owned(),
    };
    Err(bad_input(format!("{why}; write it again, or leave that column out of input.columns")))
}

/// The end of the file, from the start of its metadata.
fn footer<'a>(file: &File<impl Open<'a>>) -> io::Result<Vec<u8>> {
    let last = |count: u64| {
        let mut bytes = Vec::new();
        (file.open)(file.size.saturating_sub(count)..file.size)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    let length = match last(8)?[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])) + 8,
        _ => return Err(bad_input("it is cut short, encrypted or not Parquet; replace it, or change input.format")),
    };
    if length > MAX_FOOTER.min(file.size) {
        return Err(bad_input("its metadata is corrupt or over 64Mi; write it again, with fewer row groups"));
    }
    last(length)
}

fn start_of(group: &RowGroupMetaData) -> u64 {
    group.columns().first().map_or(0, |column| column.byte_range().0)
}

/// Offsets of row groups that are at least `distance` apart.
pub fn cuts<'a>(file: &File<impl Open<'a>>, distance: u64) -> io::Result<Vec<u64>> {
    let footer = footer(file)?;
    guarded(|| {
        let mut cuts = Vec::new();
        for start in ParquetMetaDataReader::decode_metadata(&footer[..footer.len() - 8])?
            .row_groups()
            .iter()
            .skip(1)
            .map(start_of)
        {
            if start >= cuts.last().unwrap_or(&0) + distance && start < file.size {
                cuts.push(start);
            }
        }
        Ok(cuts)
    })
}

pub struct Parquet<O> {
    file: File<O>,
    copy: fs::File,
    reader: SerializedFileReader<fs::File>,
    /// Only the columns that are wanted.
    schema: Arc<SchemaDescriptor>,
    groups: std::vec::IntoIter<usize>,
    rows: Option<(ReaderIter, Int96Times)>,
    /// The number of the latest row in the whole file.
    row: u64,
}

impl<'a, O: Open<'a>> Parquet<O> {
    pub fn open(file: File<O>, piece: &Piece, columns: &[String], scratch: &Path) -> io::Result<Self> {
        let footer = footer(&file)?;
        let mut copy = tempfile::tempfile_in(scratch)?;
        copy.seek(SeekFrom::Start(file.size - footer.len() as u64))?;
        io::Write::write_all(&mut copy, &footer)?;
        let reader = guarded(|| SerializedFileReader::new(copy.try_clone()?))?;
        let metadata = reader.metadata();
        let schema = Arc::new(select(reader.metadata(), columns)?);
        let owns = |start: u64| (piece.start..piece.start + piece.length).contains(&start.min(file.size - 1));
        let groups = guarded(|| {
            Ok(Vec::from_iter((0..metadata.num_row_groups()).filter(|&it| owns(start_of(metadata.row_group(it))))))
        })?;
        let earlier = metadata.row_groups().iter().take(groups.first().copied().unwrap_or(0));
        let row = earlier.map(|group| group.num_rows() as u64).fold(0, u64::saturating_add);
        Ok(Self { file, copy, reader, schema, groups: groups.into_iter(), rows: None, row })
    }

    fn fetch(&mut self, group: usize) -> io::Result<(ReaderIter, Int96Times)> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for column in self.reader.metadata().row_group(group).columns() {
            if self.schema.columns().iter().any(|wanted| wanted.path() == column.column_path()) {
                let (start, length) = guarded(|| Ok(column.byte_range()))?;
                match ranges.last_mut() {
                    Some(last) if (last.end..last.end + GAP).contains(&start) => last.end = start + length,
                    _ => ranges.push(start..start + length),
                }
            }
        }
        for range in ranges {
            self.copy.seek(SeekFrom::Start(range.start))?;
            let content = (self.file.open)(range.clone())?.take(range.end - range.start);
            io::copy(&mut io::BufReader::with_capacity(1 << 20, content), &mut self.copy)?;
        }
        guarded(|| {
            let group = self.reader.get_row_group(group)?;
            Ok((TreeBuilder::new().as_iter(self.schema.clone(), &*group)?, Int96Times::of(&*group, &self.schema)?))
        })
    }
}

fn select(metadata: &ParquetMetaData, columns: &[String]) -> io::Result<SchemaDescriptor> {
    let all = metadata.file_metadata().schema().get_fields();
    let find = |name: &String| {
        let names = || Vec::from_iter(all.iter().map(|field| field.name())).join(", ");
        let found = all.iter().find(|field| field.name() == name).cloned();
        found.ok_or_else(|| bad_input(format!("it has no column {name}; choose input.columns from {}", names())))
    };
    let fields = if columns.is_empty() { all.to_vec() } else { columns.iter().map(find).collect::<Result<_, _>>()? };
    guarded(|| Ok(SchemaDescriptor::new(Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?))))
}

impl<'a, O: Open<'a>> Rows for Parquet<O> {
    fn position(&self) -> Position {
        Position::Row(self.row)
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            if let Some((rows, int96)) = &mut self.rows
                && let Some(row) = guarded(|| rows.next().transpose())?
            {
                guarded(|| {
                    parquet_json::push_row(json, &row, Some(self.schema.root_schema()), int96);
                    Ok(())
                })?;
                self.row = self.row.saturating_add(1);
                return Ok(true);
            }
            let Some(group) = self.groups.next() else { return Ok(false) };
            self.rows = Some(self.fetch(group)?);
        }
    }
}
