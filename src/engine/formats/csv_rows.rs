//! Cuts CSV into rows and fields, holding no more than the limits on a row's length and on its columns allow.
//!
//! The csv-core crate takes any text after a closing quote for data, which hides a file that is quoted in another way.

use std::io::{self, BufRead, BufReader};

use memchr::{memchr, memchr2, memrchr2};

use crate::engine::input::{BYTE_ORDER_MARK, Bytestream, peek};

/// Each column costs a reader about 200 bytes, for its name.
pub const MAX_COLUMNS: usize = 250_000;
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub text_after_quote: TextAfterQuote,
}

/// What becomes of a row that has more than spaces between a closing quote and the field's end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextAfterQuote {
    Refused,
    /// The row is read to its end, and has [`Row::is_flawed`] set.
    Noted,
    Allowed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Row,
    End,
    TooLong,
    TooManyColumns,
    UnclosedQuote,
    /// This byte follows a closing quote.
    TextAfterQuote(u8),
}

#[derive(Clone, Copy)]
enum State {
    RowStart,
    FieldStart,
    Bare,
    BareAfterEscape,
    Quoted,
    QuotedAfterEscape,
    /// The quote closes its field, unless another follows.
    AfterQuote,
    Closed,
}

#[derive(Default)]
pub struct Row {
    /// The fields one after another, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The indexes of the fields that are only two quotes.
    quoted_and_empty: Vec<usize>,
    pub has_quotes: bool,
    pub is_flawed: bool,
}

impl Row {
    /// All the fields, with nothing between them.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }

    pub fn is_quoted_and_empty(&self, index: usize) -> bool {
        self.quoted_and_empty.binary_search(&index).is_ok()
    }

    fn end_field(&mut self) {
        self.ends.push(self.bytes.len());
    }
}

struct Parser {
    syntax: Syntax,
    /// For each byte, whether it is more than data in a field with no quotes.
    is_special: [bool; 256],
    state: State,
}

impl Parser {
    fn new(syntax: Syntax) -> Self {
        let mut is_special = [false; 256];
        for byte in [b'\n', b'\r', syntax.delimiter].into_iter().chain(syntax.escape) {
            is_special[usize::from(byte)] = true;
        }
        Self { syntax, is_special, state: State::RowStart }
    }

    /// Adds to `row`. Returns how many bytes it took, and what it found unless it needs more.
    #[inline]
    fn parse(&mut self, input: &[u8], row: &mut Row) -> (usize, Option<Found>) {
        let Syntax { delimiter, quote, escape, text_after_quote } = self.syntax;
        let mut state = self.state;
        let mut at = 0;
        while let Some(&byte) = input.get(at) {
            state = match state {
                State::RowStart if matches!(byte, b'\n' | b'\r') => {
                    at += 1;
                    State::RowStart
                }
                State::RowStart | State::FieldStart if Some(byte) == quote => {
                    at += 1;
                    row.has_quotes = true;
                    State::Quoted
                }
                State::RowStart | State::FieldStart | State::Bare => {
                    let rest = &input[at..];
                    let length = rest.iter().position(|&byte| self.is_special[usize::from(byte)]).unwrap_or(rest.len());
                    row.bytes.extend_from_slice(&rest[..length]);
                    at += rest.len().min(length + 1);
                    match rest.get(length) {
                        None => State::Bare,
                        Some(&byte) if byte == delimiter => {
                            row.end_field();
                            State::FieldStart
                        }
                        Some(b'\n' | b'\r') => return (at, Some(self.end_row(row))),
                        Some(_) => State::BareAfterEscape,
                    }
                }
                State::BareAfterEscape => {
                    // Spark leaves a backslash as it is in a field that needs no quotes.
                    let is_escaped = quote.map_or(self.is_special[usize::from(byte)], |quote| byte == quote);
                    row.bytes.extend(if is_escaped { Some(byte) } else { escape });
                    at += usize::from(is_escaped);
                    State::Bare
                }
                State::Quoted => {
                    let rest = &input[at..];
                    let length = self.quoted_length(rest);
                    row.bytes.extend_from_slice(&rest[..length]);
                    at += rest.len().min(length + 1);
                    match rest.get(length) {
                        None => State::Quoted,
                        Some(&byte) if Some(byte) == quote => {
                            if length == 0 && row.bytes.len() == row.ends.last().map_or(0, |&end| end) {
                                row.quoted_and_empty.push(row.ends.len());
                            }
                            State::AfterQuote
                        }
                        Some(_) => State::QuotedAfterEscape,
                    }
                }
                State::QuotedAfterEscape => {
                    let is_escaped = Some(byte) == quote || Some(byte) == escape;
                    row.bytes.extend(if is_escaped { Some(byte) } else { escape });
                    at += usize::from(is_escaped);
                    State::Quoted
                }
                State::AfterQuote if Some(byte) == quote => {
                    at += 1;
                    row.bytes.push(byte);
                    State::Quoted
                }
                State::AfterQuote | State::Closed => {
                    at += 1;
                    if byte == delimiter {
                        row.end_field();
                        State::FieldStart
                    } else if matches!(byte, b'\n' | b'\r') {
                        return (at, Some(self.end_row(row)));
                    } else if byte == b' ' && text_after_quote != TextAfterQuote::Allowed {
                        row.bytes.push(byte);
                        State::Closed
                    } else if text_after_quote != TextAfterQuote::Refused {
                        row.bytes.push(byte);
                        row.is_flawed |= text_after_quote == TextAfterQuote::Noted;
                        State::Bare
                    } else {
                        return (at, Some(Found::TextAfterQuote(byte)));
                    }
                }
            };
        }
        self.state = state;
        (at, None)
    }

    /// How many bytes come before the next quote or escape.
    #[inline]
    fn quoted_length(&self, bytes: &[u8]) -> usize {
        let stop = self.syntax.quote.and_then(|quote| match self.syntax.escape {
            Some(escape) => memchr2(quote, escape, bytes),
            None => memchr(quote, bytes),
        });
        stop.unwrap_or(bytes.len())
    }

    fn end_row(&mut self, row: &mut Row) -> Found {
        row.end_field();
        self.state = State::RowStart;
        Found::Row
    }

    fn end_file(&mut self, row: &mut Row) -> Found {
        match self.state {
            State::RowStart => Found::End,
            State::Quoted | State::QuotedAfterEscape => Found::UnclosedQuote,
            State::BareAfterEscape => {
                row.bytes.extend(self.syntax.escape);
                self.end_row(row)
            }
            _ => self.end_row(row),
        }
    }
}

/// `input` starts with a row, and has no escapes.
fn length_of_whole_rows(input: &[u8], Syntax { delimiter, quote, .. }: Syntax) -> usize {
    let next_quote = |from: usize| Some(from + memchr(quote?, input.get(from..)?)?);
    let mut length = 0;
    let mut at = 0;
    loop {
        let found = next_quote(at);
        length = memrchr2(b'\n', b'\r', &input[at..found.unwrap_or(input.len())]).map_or(length, |end| at + end + 1);
        let Some(opening) = found else { return length };
        at = opening + 1;
        let mut is_quoted = opening == 0 || [delimiter, b'\n', b'\r'].contains(&input[opening - 1]);
        while is_quoted {
            let Some(closing) = next_quote(at) else { return length };
            // A doubled quote is data.
            is_quoted = input.get(closing + 1).copied() == quote;
            at = closing + 1 + usize::from(is_quoted);
        }
    }
}

pub struct RowReader<'a> {
    source: BufReader<Bytestream<'a>>,
    parser: Parser,
    max_length: usize,
    /// How many bytes have been parsed.
    pub position: u64,
    pub row: Row,
}

impl<'a> RowReader<'a> {
    /// Drops a byte order mark at the start of `content`.
    pub fn new(content: Bytestream<'a>, syntax: Syntax, max_length: usize) -> io::Result<Self> {
        let (head, content) = peek(content, BYTE_ORDER_MARK.len())?;
        let mut source = BufReader::with_capacity(BUFFER, content);
        let mark = if head == BYTE_ORDER_MARK { head.len() } else { 0 };
        io::Read::read_exact(&mut source, &mut [0; BYTE_ORDER_MARK.len()][..mark])?;
        Ok(Self { source, parser: Parser::new(syntax), max_length, position: mark as u64, row: Row::default() })
    }

    /// Passes over whole rows that end before `limit`, by looking only at their quotes. It may stop short of that.
    pub fn skip_rows_before(&mut self, limit: u64) -> io::Result<()> {
        let syntax = self.parser.syntax;
        while syntax.escape.is_none() && self.position < limit {
            let input = self.source.fill_buf()?;
            let length = length_of_whole_rows(&input[..input.len().min((limit - self.position) as usize)], syntax);
            if length == 0 {
                break;
            }
            self.source.consume(length);
            self.position += length as u64;
        }
        Ok(())
    }

    pub fn advance(&mut self) -> io::Result<Found> {
        let row = &mut self.row;
        row.bytes.clear();
        row.ends.clear();
        row.quoted_and_empty.clear();
        row.has_quotes = false;
        row.is_flawed = false;
        loop {
            let input = self.source.fill_buf()?;
            // An escape at the end of one buffer may be written with the next.
            let most_added = input.len() + 1;
            if row.bytes.capacity() - row.bytes.len() < most_added {
                // Doubling would pass the limit by as much again.
                row.bytes.reserve_exact(most_added + row.bytes.len().min(self.max_length - row.bytes.len()));
            }
            let (parsed, found) =
                if input.is_empty() { (0, Some(self.parser.end_file(row))) } else { self.parser.parse(input, row) };
            self.source.consume(parsed);
            self.position += parsed as u64;
            match found {
                _ if row.bytes.len() > self.max_length => return Ok(Found::TooLong),
                _ if row.width() > MAX_COLUMNS => return Ok(Found::TooManyColumns),
                Some(found) => return Ok(found),
                None => {}
            }
        }
    }
}
