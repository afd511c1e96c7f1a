//! Cuts a stream of bytes into lines, holding no more than the longest one.

use std::io::{self, Read};

use memchr::memmem::Finder;

use super::{Batch, Record, scan::find_either};
use crate::model::{Failure, Reason};

const INITIAL_BUFFER: usize = 128 << 10;

#[derive(Clone, Debug)]
pub struct LineRules {
    /// `None` means LF, CRLF or CR.
    pub delimiter: Option<Vec<u8>>,
    /// A longer line is an error.
    pub max_length: usize,
    /// Lines of this size or more, with their terminator, are dropped.
    pub skip_from: Option<u64>,
}

impl LineRules {
    pub fn newlines(max_length: usize) -> Self {
        Self { delimiter: None, max_length, skip_from: None }
    }
}

#[derive(Debug)]
pub struct Line {
    pub offset: u64,
    pub terminated: bool,
    /// Whether [`LineRules::skip_from`] applies to the line, whose bytes may then be incomplete.
    pub skipped: bool,
}

pub struct LineReader<R> {
    source: R,
    delimiter: Option<Finder<'static>>,
    max_length: usize,
    skip_from: u64,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is read and not yet returned.
    start: usize,
    end: usize,
    /// The offset in the stream of `buffer[start]`.
    position: u64,
    exhausted: bool,
    /// Where the line that was last found is in the buffer, and in the stream.
    line: std::ops::Range<usize>,
    line_offset: u64,
}

impl<R: Read> LineReader<R> {
    pub fn new(source: R, position: u64, rules: &LineRules) -> Self {
        Self {
            source,
            delimiter: rules.delimiter.as_ref().map(|delimiter| Finder::new(delimiter).into_owned()),
            max_length: rules.max_length,
            skip_from: rules.skip_from.unwrap_or(u64::MAX),
            buffer: vec![0; INITIAL_BUFFER.min(rules.max_length)],
            start: 0,
            end: 0,
            position,
            exhausted: false,
            line: 0..0,
            line_offset: position,
        }
    }

    /// The offset of the next line.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The line that [`Self::advance`] last found, without its terminator.
    #[inline]
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// The offset of the line that [`Self::advance`] last found.
    pub fn line_offset(&self) -> u64 {
        self.line_offset
    }

    /// Makes records of the line that [`Self::advance`] last found, and of those after it that start before `limit`.
    /// `to_record` gets each line with its offset.
    ///
    /// It takes only lines that have arrived whole, so it never waits, and leaves any that is too long to `advance`.
    #[inline]
    pub fn batch<'a>(&'a mut self, limit: u64, mut to_record: impl FnMut(u64, &'a [u8]) -> Record<'a>) -> Batch<'a> {
        let buffer = &self.buffer[..self.end];
        let mut batch = Batch::within(buffer);
        batch.records.push(to_record(self.line_offset, &buffer[self.line.clone()]));
        while self.position < limit
            && Batch::has_room(batch.records.len(), self.start - self.line.start)
            && let unread = &buffer[self.start..]
            && let Some((length, terminator)) = find_terminator(self.delimiter.as_ref(), unread, self.exhausted)
            && length <= self.max_length
            && ((length + terminator) as u64) < self.skip_from
        {
            batch.records.push(to_record(self.position, &unread[..length]));
            self.start += length + terminator;
            self.position += (length + terminator) as u64;
        }
        batch
    }

    /// Moves to the next line, and reads as much as that takes.
    #[inline]
    pub fn advance(&mut self) -> io::Result<Option<Line>> {
        let offset = self.position;
        let mut searched = 0;
        let (length, terminator) = loop {
            let unsearched = &self.buffer[self.start + searched..self.end];
            if let Some((at, terminator)) = find_terminator(self.delimiter.as_ref(), unsearched, self.exhausted) {
                break (searched + at, terminator);
            }
            let unread = self.end - self.start;
            if self.exhausted {
                if unread == 0 && self.position == offset {
                    return Ok(None);
                }
                break (unread, 0);
            }
            searched = unread.saturating_sub(self.undecided_bytes());
            if self.position - offset + searched as u64 >= self.skip_from {
                self.consume(std::mem::take(&mut searched));
            } else if searched > self.max_length {
                return Err(self.too_long(offset));
            }
            self.fill()?;
        };
        self.line = self.start..self.start + length;
        self.line_offset = offset;
        self.consume(length + terminator);
        let skipped = self.position - offset >= self.skip_from;
        if length > self.max_length && !skipped {
            return Err(self.too_long(offset));
        }
        Ok(Some(Line { offset, terminated: terminator > 0, skipped }))
    }

    /// How many bytes at the end of the buffer could be the start of a terminator.
    fn undecided_bytes(&self) -> usize {
        self.delimiter.as_ref().map_or(1, |delimiter| delimiter.needle().len() - 1)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.start += count;
        self.position += count as u64;
    }

    #[cold]
    fn fill(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        if self.end == self.buffer.len() {
            let enough = self.max_length + self.undecided_bytes() + 1;
            let size = (self.end * 2).min(enough).max(self.end + 1);
            self.buffer.reserve_exact(size - self.end);
            self.buffer.resize(size, 0);
        }
        match self.source.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.exhausted = true,
            Ok(count) => self.end += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    #[cold]
    fn too_long(&self, offset: u64) -> io::Error {
        let message = format!(
            "the record at byte {offset} is longer than the limit of {} bytes; \
             check input.delimiter, or raise input.maxRecordSize and the pods' memory",
            self.max_length
        );
        Failure::new(Reason::RecordTooLarge, message).into()
    }
}

/// The place and length of the first terminator. `is_all` says that no more bytes will follow these.
#[inline(always)]
fn find_terminator(delimiter: Option<&Finder>, bytes: &[u8], is_all: bool) -> Option<(usize, usize)> {
    if let Some(delimiter) = delimiter {
        let at = match delimiter.needle() {
            &[byte] => find_either(byte, byte, bytes),
            _ => delimiter.find(bytes),
        };
        return Some((at?, delimiter.needle().len()));
    }
    let at = find_either(b'\n', b'\r', bytes)?;
    match (bytes[at], bytes.get(at + 1)) {
        (b'\r', Some(b'\n')) => Some((at, 2)),
        (b'\r', None) if !is_all => None,
        _ => Some((at, 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept_lines(bytes: &[u8], rules: &LineRules) -> io::Result<Vec<String>> {
        let mut reader = LineReader::new(bytes, 0, rules);
        let mut lines = Vec::new();
        while let Some(line) = reader.advance()? {
            if !line.skipped {
                lines.push(String::from_utf8_lossy(reader.line()).into_owned());
            }
        }
        Ok(lines)
    }

    #[test]
    fn lf_crlf_and_cr_each_end_a_line() {
        let lines = kept_lines(b"a\nb\r\nc\rd\r\r\ne", &LineRules::newlines(1)).unwrap();
        assert_eq!(lines, ["a", "b", "c", "d", "", "e"]);
    }

    #[test]
    fn skipping_counts_the_terminator_and_outranks_the_limit() {
        let rules = LineRules { skip_from: Some(5), ..LineRules::newlines(8) };
        assert_eq!(kept_lines(b"abc\nabcd\n0123456789012345678\nabcd", &rules).unwrap(), ["abc", "abcd"]);
    }

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let mut reader = LineReader::new(io::repeat(b'x'), 0, &LineRules::newlines(1 << 20));
        assert_eq!(Failure::from(reader.advance().unwrap_err()).reason, Reason::RecordTooLarge);
        assert!(reader.buffer.capacity() < (1 << 20) + 16);
    }
}
