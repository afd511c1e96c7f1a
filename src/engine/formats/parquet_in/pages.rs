//! Gives the library the pages of one row group, from a local copy of its wanted columns.

use std::{
    fs, io, iter,
    sync::{Arc, Mutex},
};

use parquet::{
    arrow::arrow_reader::RowGroups,
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData},
        serialized_reader::SerializedPageReader,
    },
};

use super::errors::explain_in;

/// The library keeps only the text of an error, so the error itself waits here.
pub type PageError = Arc<Mutex<Option<io::Error>>>;

pub struct Group<'a> {
    pub file: &'a ParquetMetaData,
    pub metadata: &'a RowGroupMetaData,
    /// The file's index of each leaf column that is read.
    pub leaves: &'a [usize],
    /// Has each of those columns at its offset in the file.
    pub copy: &'a Arc<fs::File>,
    pub error: &'a PageError,
}

impl Group<'_> {
    pub fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.leaves.iter().map(|&leaf| self.metadata.column(leaf))
    }

    pub fn pages(&self, chunk: &ColumnChunkMetaData) -> Pages {
        Pages {
            copy: self.copy.clone(),
            chunk: Some(chunk.clone()),
            reader: None,
            name: chunk.column_path().string(),
            error: self.error.clone(),
        }
    }
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.num_rows() as usize
    }

    fn column_chunks(&self, index: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.pages(self.metadata.column(self.leaves[index]))))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(iter::once(self.metadata))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

/// One column's pages. A decompressor is large and a table may have thousands of columns, so the reader lives only
/// from the first page to the last.
pub struct Pages {
    copy: Arc<fs::File>,
    /// `None` once reading has started.
    chunk: Option<ColumnChunkMetaData>,
    reader: Option<SerializedPageReader<fs::File>>,
    name: String,
    error: PageError,
}

impl Pages {
    /// Gives the default once the pages have ended.
    fn with_reader<T: Default>(&mut self, call: fn(&mut SerializedPageReader<fs::File>) -> Result<T>) -> Result<T> {
        let mut attempt = || {
            if let Some(chunk) = self.chunk.take() {
                // The count of rows matters only to a reader that has an index of the pages.
                self.reader = Some(SerializedPageReader::new(self.copy.clone(), &chunk, 0, None)?);
            }
            let Some(reader) = &mut self.reader else { return Ok(T::default()) };
            let result = call(reader)?;
            if reader.peek_next_page()?.is_none() {
                self.reader = None;
            }
            Ok(result)
        };
        attempt().map_err(|error: ParquetError| {
            let text = error.to_string();
            if let Ok(mut waiting) = self.error.lock() {
                *waiting = Some(explain_in(&self.name, error));
            }
            ParquetError::General(text)
        })
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.with_reader(PageReader::get_next_page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.with_reader(PageReader::peek_next_page)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.with_reader(PageReader::skip_next_page)
    }

    /// Some writers let a row run on into the next page even where the format forbids it.
    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.peek_next_page()?.is_none())
    }
}
