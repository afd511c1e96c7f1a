//! Reads a piece's wanted columns as Arrow batches of bounded size.
//!
//! The library reads all the columns side by side, so those of a row group are first copied to a sparse local file.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
    sync::Arc,
    vec,
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::{
    arrow::arrow_reader::ParquetRecordBatchReader,
    file::metadata::{ColumnChunkMetaData, ParquetMetaData},
};

use super::{
    Options,
    errors::{guarded, unreadable},
    footer::Footer,
    pages::{Group, PageError},
    selection::Selection,
    sizes::{self, Limits},
};
use crate::engine::{
    formats::{File, Open},
    splits::Piece,
};

/// Columns this close together are fetched as one.
const GAP: u64 = 256 << 10;
const COPY_BUFFER: usize = 512 << 10;

pub struct Batches<O> {
    file: File<O>,
    metadata: ParquetMetaData,
    selection: Selection,
    limits: Limits,
    copy: Arc<fs::File>,
    /// The index of each row group that is still to come, and the number of rows before it in the file.
    groups: vec::IntoIter<(usize, u64)>,
    /// The current row group, and which of the file's rows it has yet to give.
    group: Option<(ParquetRecordBatchReader, Range<u64>)>,
    page_error: PageError,
}

impl<'a, O: Open<'a>> Batches<O> {
    pub fn open(file: File<O>, piece: &Piece, options: Options, scratch: &Path) -> io::Result<Self> {
        let footer = Footer::read(&file)?;
        let selection = Selection::of(&footer, options)?;
        let groups = groups_of(&footer, piece, file.size)?;
        Ok(Self {
            file,
            metadata: footer.metadata,
            selection,
            limits: Limits { max_record_size: options.max_record_size, memory: options.memory },
            copy: Arc::new(tempfile::tempfile_in(scratch)?),
            groups: groups.into_iter(),
            group: None,
            page_error: PageError::default(),
        })
    }

    /// That of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.selection.schema
    }

    /// The next batch, and the number of rows before it in the whole file.
    pub fn next_batch(&mut self) -> io::Result<Option<(u64, RecordBatch)>> {
        self.advance().map_err(|error| self.page_error.lock().ok().and_then(|mut cause| cause.take()).unwrap_or(error))
    }

    fn advance(&mut self) -> io::Result<Option<(u64, RecordBatch)>> {
        loop {
            if let Some((reader, unread)) = &mut self.group {
                match guarded(|| Ok(reader.next().map(|read| self.selection.complete(&read?))))? {
                    Some(Ok(batch)) if batch.num_rows() as u64 <= unread.end - unread.start => {
                        let rows_before = unread.start;
                        unread.start += batch.num_rows() as u64;
                        return Ok(Some((rows_before, batch)));
                    }
                    Some(Err(error)) => return Err(unreadable(error)),
                    None if unread.is_empty() => self.group = None,
                    _ => return Err(unreadable("a column has more or fewer rows than the file's metadata says")),
                }
            }
            let Some((index, rows_before)) = self.groups.next() else { return Ok(None) };
            self.group = Some(self.open_group(index, rows_before)?);
        }
    }

    fn open_group(&self, index: usize, rows_before: u64) -> io::Result<(ParquetRecordBatchReader, Range<u64>)> {
        let group = Group {
            file: &self.metadata,
            metadata: self.metadata.row_group(index),
            leaves: &self.selection.leaves,
            copy: &self.copy,
            error: &self.page_error,
        };
        fetch(&self.file, group.chunks(), &self.copy)?;
        let rows = sizes::rows_per_batch(&group, rows_before, self.limits)?;
        let reader =
            guarded(|| ParquetRecordBatchReader::try_new_with_row_groups(&self.selection.levels, &group, rows, None))?;
        Ok((reader, rows_before..rows_before.saturating_add(group.metadata.num_rows() as u64)))
    }
}

/// The index of each row group that starts in the piece and has rows, and the number of rows before it in the file.
pub(super) fn groups_of(footer: &Footer, piece: &Piece, file_size: u64) -> io::Result<Vec<(usize, u64)>> {
    let mut groups = Vec::new();
    let mut rows_before = 0u64;
    for (index, start) in footer.group_starts()?.into_iter().enumerate() {
        let rows = u64::try_from(footer.metadata.row_group(index).num_rows());
        let rows = rows.map_err(|_| unreadable("its count of rows is corrupt"))?;
        if rows > 0 && (piece.start..piece.start + piece.length).contains(&start.min(file_size - 1)) {
            groups.push((index, rows_before));
        }
        rows_before = rows_before.saturating_add(rows);
    }
    Ok(groups)
}

/// Leaves `copy` with only these chunks, each at its offset in the file.
pub(super) fn fetch<'a, 'b>(
    file: &File<impl Open<'a>>,
    chunks: impl Iterator<Item = &'b ColumnChunkMetaData>,
    mut copy: &fs::File,
) -> io::Result<()> {
    let mut chunks = guarded(|| Ok(Vec::from_iter(chunks.map(|chunk| chunk.byte_range()))))?;
    chunks.sort_unstable();
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (start, length) in chunks {
        match ranges.last_mut() {
            _ if start + length > file.size => return Err(unreadable("a column lies past the file's end")),
            Some(last) if start < last.end + GAP => last.end = last.end.max(start + length),
            _ => ranges.push(start..start + length),
        }
    }
    copy.set_len(0)?;
    let mut buffer = vec![0; COPY_BUFFER];
    // The next range is on its way while one is copied.
    let mut contents = ranges.into_iter().map(|range| io::Result::Ok(((file.open)(range.clone())?, range))).peekable();
    while let Some((content, range)) = contents.next().transpose()? {
        contents.peek();
        copy.seek(SeekFrom::Start(range.start))?;
        let mut content = content.take(range.end - range.start);
        while let count @ 1.. = content.read(&mut buffer)? {
            copy.write_all(&buffer[..count])?;
        }
    }
    Ok(())
}
