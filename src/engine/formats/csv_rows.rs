//! Parses rows of CSV, holding no more than the limits on a row's length and on its columns allow.

use std::io::{self, BufRead, BufReader, Chain, Read};

use csv_core::ReadRecordResult;

use crate::engine::input::Bytestream;

/// Each column costs a reader about 200 bytes, for its name.
pub const MAX_COLUMNS: usize = 250_000;
const BUFFER: usize = 64 << 10;
/// A row that is appended to the content to detect an unclosed quote. The library accepts such a quote at the end of a
/// file, but this row then becomes part of the quoted field.
const END: &[u8] = b"\n\xFF\xFE\xFD\xFC\xFB\xFA\xF9\xF8\n";

#[derive(PartialEq)]
pub enum Found {
    Row,
    End,
    TooLong,
    TooManyColumns,
    UnclosedQuote,
}

pub struct RowReader<'a> {
    source: BufReader<Chain<Bytestream<'a>, &'static [u8]>>,
    parser: csv_core::Reader,
    max_length: usize,
    /// How many bytes have been parsed.
    pub position: u64,
    /// The current row's fields one after another, and where each ends. Both have room to spare.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    pub columns: usize,
}

impl<'a> RowReader<'a> {
    pub fn new(content: Bytestream<'a>, delimiter: u8, max_length: usize) -> Self {
        Self {
            source: BufReader::with_capacity(BUFFER, content.chain(END)),
            parser: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            max_length,
            position: 0,
            bytes: vec![0; 1 << 10],
            ends: vec![0; 64],
            columns: 0,
        }
    }

    pub fn advance(&mut self) -> io::Result<Found> {
        let mut length = 0;
        self.columns = 0;
        loop {
            let (result, parsed, written, ended) = self.parser.read_record(
                self.source.fill_buf()?,
                &mut self.bytes[length..],
                &mut self.ends[self.columns..],
            );
            self.source.consume(parsed);
            self.position += parsed as u64;
            length += written;
            self.columns += ended;
            match result {
                ReadRecordResult::End => return Ok(Found::End),
                ReadRecordResult::Record if self.columns == 1 && self.row() == END.trim_ascii() => {
                    return Ok(Found::End);
                }
                _ if length > self.max_length + END.len() => return Ok(Found::TooLong),
                _ if self.columns > MAX_COLUMNS => return Ok(Found::TooManyColumns),
                ReadRecordResult::Record if self.row().ends_with(END) => return Ok(Found::UnclosedQuote),
                ReadRecordResult::Record if length > self.max_length => return Ok(Found::TooLong),
                ReadRecordResult::Record => return Ok(Found::Row),
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize((2 * length).min(self.max_length + BUFFER), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.columns, 0),
            }
        }
    }

    /// All the current row's fields, with nothing between them.
    pub fn row(&self) -> &[u8] {
        &self.bytes[..self.ends[..self.columns].last().copied().unwrap_or(0)]
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        self.ends[..self.columns].iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}
