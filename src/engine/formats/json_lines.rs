//! JSON whose values end with their lines, so that a file can be cut as text is. Blank lines are dropped.

use std::io;

use serde_json::value::RawValue;

use super::{BadRow, File, Open, Position, Rows};
use crate::{
    engine::{
        input::{BYTE_ORDER_MARK, InputRules, PieceReader},
        json_scan::{Flaw, may_be_joined, value_length},
        splits::Piece,
    },
    model::{Failure, Reason},
};

pub const SHARES_A_LINE: &str = "is not JSON (only objects and arrays may share a line); mend it, or read it as Text";
const UNCUT_ADVICE: &str = "set input.json.multiLine, or input.json.array if an array holds the rows";

/// How the values of an input's files are laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Each line is one value of standard JSON, as in version 0.1.
    StrictLines,
    /// No value spans lines.
    Lines,
    /// A file is cut at lines, unless its start shows that it cannot be.
    Unstated,
    /// Values may span lines anywhere, and an array is one row.
    MultiLine,
    /// The rows are the items of arrays.
    Array,
}

impl Layout {
    /// Whether a file that starts with `head` must be read by one task.
    pub fn forbids_cuts(self, head: &[u8], skip_lines: usize) -> bool {
        match self {
            Self::StrictLines | Self::Lines => false,
            Self::MultiLine | Self::Array => true,
            Self::Unstated => shows_other_than_lines(head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head), skip_lines),
        }
    }

    /// Whether the piece is read as a stream of values, and not line by line.
    pub fn is_streamed<O>(self, file: &File<O>, piece: &Piece) -> bool {
        let is_whole = piece.head && (file.is_compressed || piece.length == file.size);
        is_whole && !matches!(self, Self::StrictLines | Self::Lines)
    }
}

/// Whether a value in `head` spans lines, or its last line joins values and so may never end.
fn shows_other_than_lines(head: &[u8], skip_lines: usize) -> bool {
    let newline = if head.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut lines = Vec::from_iter(head.split(|&byte| byte == newline).skip(skip_lines).map(<[u8]>::trim_ascii));
    let last = lines.pop().unwrap_or_default();
    value_length(last).is_ok_and(|length| length < last.len())
        || lines.iter().any(|line| !line.is_empty() && value_length(line) == Err(Flaw::Unfinished))
}

pub struct JsonLines<'a, O> {
    file: File<O>,
    lines: PieceReader<'a>,
    layout: Layout,
    /// How many bytes at the end of the current line hold values that are yet to be given.
    unread: usize,
    skips_bad_rows: bool,
}

impl<'a, O: Open<'a>> JsonLines<'a, O> {
    pub fn open(file: File<O>, piece: &Piece, rules: &InputRules, layout: Layout) -> io::Result<Self> {
        let lines = PieceReader::open(piece, file.is_compressed, rules, &file.open)?;
        Ok(Self { lines, file, layout, unread: 0, skips_bad_rows: rules.skips_bad_rows })
    }

    /// The error for the rest of the current line, after any whole values.
    fn blame(&self, problem: &str) -> io::Error {
        let line = self.lines.line().trim_ascii_end();
        self.bad_row(if self.unread == 0 { line } else { &line[line.len() - self.unread..] }, problem)
    }

    fn next_of_line(&mut self, json: &mut Vec<u8>) -> io::Result<()> {
        let line = self.lines.line().trim_ascii_end();
        let start = line.len() - self.unread;
        let length = value_length(&line[start..]).map_err(|flaw| match flaw {
            Flaw::Invalid(why, at) => self.blame(&not_json(why, &format!("column {}", start + at + 1))),
            Flaw::Unfinished if self.layout == Layout::Lines => self.blame("is not JSON (it ends inside a value)"),
            Flaw::Unfinished => self.blame(&format!(
                "is not JSON (it ends inside a value); mend it or, if values span lines, {UNCUT_ADVICE}"
            )),
        })?;
        let (value, rest) = line[start..].split_at(length);
        let rest = rest.trim_ascii_start();
        if rest.first().is_some_and(|&next| !may_be_joined(value[0]) || !may_be_joined(next)) {
            return Err(self.blame(SHARES_A_LINE));
        }
        json.extend_from_slice(value);
        self.unread = rest.len();
        Ok(())
    }
}

pub fn not_json(why: &str, place: &str) -> String {
    format!("is not JSON ({why} at {place}); mend it or, if the file is not in UTF-8, set input.encoding")
}

/// Whether `line` is one value of standard JSON.
#[inline]
pub fn is_standard(line: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(line).is_ok()
}

/// Says why `line` is not one value of standard JSON.
pub fn check(line: &[u8]) -> Result<(), String> {
    serde_json::from_slice::<&RawValue>(line).map(drop).map_err(|error| error.to_string().replace(" line 1 ", " "))
}

/// As [`check`], but a number may be `NaN` or infinite.
pub fn check_row(line: &[u8]) -> Result<(), String> {
    check(line).or_else(|why| if value_length(line) == Ok(line.len()) { Ok(()) } else { Err(why) })
}

#[cold]
fn advise_on_length(error: io::Error, layout: Layout) -> io::Error {
    let mut failure = Failure::from(error);
    if failure.reason == Reason::RecordTooLarge && layout == Layout::Unstated {
        failure.message += &format!("; if the line holds many rows, {UNCUT_ADVICE}");
    }
    failure.into()
}

impl<'a, O: Open<'a>> Rows for JsonLines<'a, O> {
    fn position(&self) -> Position {
        Position::Offset(self.lines.offset())
    }

    fn bad_row(&self, record: &[u8], problem: &str) -> io::Error {
        match self.skips_bad_rows {
            true => BadRow::at(self.lines.offset(), record, problem),
            false => self.file.blame(self.lines.offset(), Reason::BadInput, problem),
        }
    }

    fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
        while self.unread == 0 {
            if !self.lines.advance().map_err(|error| advise_on_length(error, self.layout))? {
                return Ok(false);
            }
            let line = self.lines.line().trim_ascii();
            if line.is_empty() {
                continue;
            }
            if is_standard(line) {
                json.extend_from_slice(line);
                return Ok(true);
            }
            if self.layout == Layout::StrictLines
                && let Err(why) = check(line)
            {
                return Err(self.blame(&format!("is not JSON ({why}); each line must be one whole value, in UTF-8")));
            }
            self.unread = line.len();
        }
        self.next_of_line(json).map(|()| true).inspect_err(|_| self.unread = 0)
    }
}
