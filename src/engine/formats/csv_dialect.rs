//! What a job says about its CSV, and the signs that a file is written in another way.

use std::io;

use super::csv_rows::{Found, Row, RowReader, Syntax, TextAfterQuote};
use crate::engine::input::{BYTE_ORDER_MARK, Bytestream};

/// The delimiters that are usual, apart from the comma.
pub const OTHER_DELIMITERS: &[u8] = b";\t|";
/// How much of a file's start may hold a `sep=` line, which a spreadsheet pads to the width of the table.
pub const SEP_LINE_ROOM: usize = 1 << 10;
const COMPARED_ROWS: usize = 16;
const LONGEST_COMPARED_ROW: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// `None` if the job names no delimiter.
    pub delimiter: Option<u8>,
    /// `None` if fields are never quoted.
    pub quote: Option<u8>,
    pub is_quote_named: bool,
    pub escape: Option<u8>,
    pub has_header: bool,
    /// Whether the job says how many lines are above the header.
    pub is_header_placed: bool,
    pub is_ragged: bool,
    pub renames_duplicates: bool,
    /// Version 0.1 knew no `sep=` line, and saw fewer signs of another dialect.
    pub reads_as_0_1: bool,
}

impl Dialect {
    pub fn syntax(&self, skips_bad_rows: bool) -> Syntax {
        Syntax {
            delimiter: self.delimiter.unwrap_or(b','),
            quote: self.quote,
            escape: self.escape,
            text_after_quote: match skips_bad_rows {
                _ if self.reads_as_0_1 => TextAfterQuote::Allowed,
                true => TextAfterQuote::Noted,
                false => TextAfterQuote::Refused,
            },
        }
    }

    /// Whether a row of several lines may as well be a row on each line, in a TSV file that has no quoting.
    #[inline]
    pub fn may_have_swallowed_rows(&self, row: &Row) -> bool {
        row.has_quotes
            && self.delimiter == Some(b'\t')
            && !self.is_quote_named
            && !self.reads_as_0_1
            && row.bytes().contains(&b'\t')
            && has_full_row_on_each_line(row)
    }
}

#[cold]
fn has_full_row_on_each_line(row: &Row) -> bool {
    let text = Vec::from_iter(row.fields()).join(&b'\t');
    let mut lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    lines.clone().nth(1).is_some() && lines.all(|line| line.split(|&byte| byte == b'\t').count() == row.width())
}

/// A first line such as `sep=;`, which tells Excel the delimiter.
pub struct SepLine {
    pub delimiter: char,
    /// Where its text ends in the file.
    pub end: u64,
}

impl SepLine {
    pub fn find(head: &[u8]) -> Option<Self> {
        let end = memchr::memchr2(b'\n', b'\r', head).unwrap_or(head.len());
        let line = str::from_utf8(&head[..end]).ok().filter(|_| end < SEP_LINE_ROOM)?;
        let line = if head.starts_with(BYTE_ORDER_MARK) { &line[BYTE_ORDER_MARK.len()..] } else { line };
        let line = line.replace('"', "").replace("\\t", "\t").to_ascii_lowercase();
        let mut rest = line.strip_prefix("sep=")?.chars();
        let delimiter = rest.next().filter(|delimiter| !delimiter.is_alphanumeric())?;
        rest.all(|padding| padding == delimiter || padding == ' ').then_some(Self { delimiter, end: end as u64 })
    }
}

/// A delimiter that fits the file's first rows as well as the comma, with which `first` was cut.
pub fn rival_delimiter<'a>(
    first: &Row,
    syntax: Syntax,
    open: impl Fn() -> io::Result<Bytestream<'a>>,
) -> io::Result<Option<u8>> {
    // A quote that opens and closes at commas shows that they are the delimiter.
    if first.has_quotes {
        return Ok(None);
    }
    for &delimiter in OTHER_DELIMITERS.iter().filter(|other| first.bytes().contains(other)) {
        let mut reader = RowReader::new(open()?, Syntax { delimiter, ..syntax }, LONGEST_COMPARED_ROW)?;
        let mut widths = Vec::new();
        while widths.len() < COMPARED_ROWS && reader.advance()? == Found::Row {
            widths.push(reader.row.width());
        }
        let Some((&width, later)) = widths.split_first() else { continue };
        let is_even = width > 1 && later.iter().all(|&other| other == width);
        if is_even && (has_only_commas_of_prose(first) || !later.is_empty() && width >= first.width()) {
            return Ok(Some(delimiter));
        }
    }
    Ok(None)
}

/// Whether each comma is like that in `12,50` or in `Smith, Ada`.
fn has_only_commas_of_prose(row: &Row) -> bool {
    row.fields().zip(row.fields().skip(1)).all(|(before, after)| {
        matches!((before.last(), after.first()), (Some(b'0'..=b'9'), Some(b'0'..=b'9')) | (_, Some(b' ')))
    })
}
