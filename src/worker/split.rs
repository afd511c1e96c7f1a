//! Reads a map's input.

use std::{
    collections::VecDeque,
    io,
    ops::Range,
    sync::{Arc, Mutex},
};

use super::{attempt::Attempt, content, transfer::ObjectReader};
use crate::{
    engine::{
        Batch, Source,
        formats::{
            File, Open, Position, RowBatches, Rows,
            csv::Csv,
            csv_json::CsvAsJson,
            json_lines::JsonLines,
            json_stream::JsonStream,
            parquet_in::{self, Parquet},
        },
        input::{Bytestream, PieceReader},
        splits::{InputFile, Piece},
    },
    model::{Failure, InputFormat, Reason},
};

/// How many small files of a split are on their way while one is read.
const FILES_AHEAD: usize = 16;

/// The records of a split's pieces, one after another.
pub struct SplitReader<'a> {
    attempt: &'a Attempt<'a>,
    unopened: &'a [(InputFile, Piece)],
    /// How many more pieces the step that is running should get.
    allowance: usize,
    /// For each of the first unopened pieces, its bytes if it is a small file.
    ahead: VecDeque<Option<ObjectReader<'a>>>,
    open: Option<(&'a str, Reader<'a>)>,
    /// The bytes in the pieces opened so far, and in all.
    opened: u64,
    total: u64,
    pub records: u64,
}

#[expect(clippy::large_enum_variant, reason = "there is only one at a time")]
pub enum Reader<'a> {
    Lines(PieceReader<'a>),
    Rows(RowBatches<'a>),
}

impl<'a> Reader<'a> {
    /// `stored` reads the piece's file as it is stored.
    pub fn open(
        attempt: &'a Attempt,
        next: &'a (InputFile, Piece),
        stored: impl Open<'a> + Sync + 'a,
    ) -> io::Result<Self> {
        match attempt.input.format {
            InputFormat::Parquet => Self::open_parquet(attempt, next, Arc::new(stored)),
            _ => Self::open_text(attempt, next, stored),
        }
    }

    fn open_text(
        attempt: &'a Attempt,
        next @ (_, piece): &'a (InputFile, Piece),
        stored: impl Open<'a> + 'a,
    ) -> io::Result<Self> {
        let Attempt { stage, input, .. } = attempt;
        let source = content::text(stage, input, next, stored)?;
        match input.format {
            InputFormat::Csv => {
                Csv::open(source, piece, &input.records, input.csv).map(CsvAsJson::new).map(Self::of_rows)
            }
            InputFormat::JsonLines if input.json.is_streamed(&source, piece) => {
                JsonStream::open(source, &input.records, input.json).map(Self::of_rows)
            }
            InputFormat::JsonLines => JsonLines::open(source, piece, &input.records, input.json).map(Self::of_rows),
            _ => PieceReader::open(piece, source.is_compressed, &input.records, source.open).map(Self::Lines),
        }
    }

    fn open_parquet(
        attempt: &'a Attempt,
        (file, piece): &'a (InputFile, Piece),
        stored: Arc<impl Open<'a> + Sync + 'a>,
    ) -> io::Result<Self> {
        let Attempt { stage, input, workspace, .. } = attempt;
        let options = parquet_in::Options {
            columns: &input.columns,
            binary_as_string: input.parquet_binary_as_string,
            times_as_text: input.parquet_times_as_text,
            max_record_size: input.records.lines.max_length,
            memory: workspace.memory,
        };
        let shared = stored.clone();
        let source = File { size: file.size, is_compressed: false, open: move |range| shared(range) };
        let failure = match Parquet::open(source, piece, options, &workspace.scratch) {
            Ok(rows) => return Ok(Self::of_rows(rows)),
            Err(error) => Failure::from(error),
        };
        // Few Parquet files are compressed as a whole, so only one that does not open is looked into.
        if failure.reason == Reason::BadInput
            && piece.length == file.size
            && let Some(copy) = content::local_copy(stage, file, stored(0..file.size)?, &workspace.scratch)?
        {
            let whole = Piece { length: copy.size, ..*piece };
            return Parquet::open(copy, &whole, options, &workspace.scratch).map(Self::of_rows);
        }
        Err(failure.into())
    }

    /// Passes over one record, and says where it was.
    pub fn skip_record(&mut self) -> io::Result<Option<Position>> {
        match self {
            Self::Lines(lines) => Ok(lines.advance()?.then(|| Position::Offset(lines.offset()))),
            Self::Rows(rows) => rows.skip_row(),
        }
    }

    fn of_rows(rows: impl Rows + 'a) -> Self {
        Self::Rows(RowBatches::new(rows))
    }

    fn advance(&mut self) -> io::Result<bool> {
        match self {
            Self::Lines(lines) => lines.advance(),
            Self::Rows(rows) => rows.advance(),
        }
    }

    fn batch(&mut self) -> Batch<'_> {
        match self {
            Self::Lines(lines) => lines.batch(),
            Self::Rows(rows) => rows.batch(),
        }
    }
}

impl<'a> SplitReader<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let unopened = &attempt.assignment.pieces[..];
        let total = unopened.iter().map(|(_, piece)| piece.length).sum();
        Self { attempt, unopened, allowance: 0, ahead: VecDeque::new(), open: None, opened: 0, total, records: 0 }
    }

    /// Passes over whatever the last step left unread, and then yields the records of `count` pieces.
    pub fn next_pieces(&mut self, count: usize) -> &mut Self {
        self.unopened = &self.unopened[self.allowance..];
        self.ahead.drain(..self.allowance.min(self.ahead.len()));
        (self.allowance, self.open) = (count, None);
        self
    }

    fn fetch_ahead(&mut self) -> io::Result<()> {
        let Attempt { staging, live, chunk, input, .. } = self.attempt;
        for (file, piece) in self.unopened.iter().take(FILES_AHEAD).skip(self.ahead.len()) {
            let is_small = input.format != InputFormat::Parquet
                && piece.head
                && piece.length == file.size
                && file.size <= chunk / 4;
            let reader = is_small.then(|| ObjectReader::open(&staging.store, live, file, 0..file.size, *chunk));
            self.ahead.push_back(reader.transpose()?);
        }
        Ok(())
    }

    #[cold]
    fn open_next(&mut self) -> io::Result<bool> {
        self.open = None;
        if self.allowance == 0 {
            return Ok(false);
        }
        self.fetch_ahead()?;
        let Some(next @ (file, piece)) = self.unopened.split_off_first() else { return Ok(false) };
        self.allowance -= 1;
        let attempt = self.attempt;
        let done = self.opened;
        let total = self.total;
        let fetched = Mutex::new(self.ahead.pop_front().flatten());
        attempt.live.set_input(&file.url);
        let open = move |range: Range<u64>| {
            let done = done + range.start.saturating_sub(piece.start);
            let object = match fetched.lock().ok().and_then(|mut whole| whole.take()).filter(|_| range.start == 0) {
                Some(object) => object,
                None => ObjectReader::open(&attempt.staging.store, &attempt.live, file, range, attempt.chunk)?,
            };
            Ok(Box::new(Metered { object, attempt, done, total }) as Bytestream<'a>)
        };
        let reader = Reader::open(attempt, next, open);
        self.open = Some((&file.url, reader.map_err(|error| name_the_file(&file.url, error))?));
        self.opened += piece.length;
        Ok(true)
    }
}

impl Source for SplitReader<'_> {
    /// A batch comes from one file, so that a failure names the right one.
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        loop {
            if let Some((url, reader)) = &mut self.open
                && reader.advance().map_err(|error| name_the_file(url, error))?
            {
                break;
            }
            if !self.open_next()? {
                return Ok(None);
            }
        }
        let piece = self.attempt.assignment.pieces.len() - self.unopened.len() - 1;
        let batch = self.open.as_mut().map(|(_, reader)| Batch { piece, ..reader.batch() });
        Ok(batch.inspect(|batch| self.records += batch.records.len() as u64))
    }
}

#[cold]
pub fn name_the_file(url: &str, error: io::Error) -> io::Error {
    let mut failure = Failure::from(error);
    if matches!(failure.reason, Reason::BadInput | Reason::RecordTooLarge) {
        failure.message = format!("cannot read {url}: {failure}");
    }
    failure.into()
}

/// Reports progress by the stored bytes that have been read, which also works for compressed files.
struct Metered<'a> {
    object: ObjectReader<'a>,
    attempt: &'a Attempt<'a>,
    done: u64,
    total: u64,
}

impl io::Read for Metered<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.object.read(into)?;
        self.done += count as u64;
        self.attempt.live.set_progress(self.done, self.total);
        Ok(count)
    }
}
