//! The stored form of a typed value: a tag and its content, followed by the items of a tuple, list or dict.
//!
//! Staging holds this form, so a tag never changes its meaning.

use num_bigint::BigInt;

use crate::engine::run::{read_length, write_length};

const NONE: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const ABSENT: u8 = 3;
const INTEGER: u8 = 4;
const BIG_INTEGER: u8 = 5;
const FLOAT: u8 = 6;
const TEXT: u8 = 7;
const BYTES: u8 = 8;
const TUPLE: u8 = 9;
const LIST: u8 = 10;
const DICT: u8 = 11;
const END: u8 = 12;
/// One tag for each [`Extension`].
const FIRST_EXTENSION: u8 = 16;
/// The integers from 0 to 127 are only a tag.
const FIRST_SMALL_INTEGER: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    None,
    /// The value of a line that has no separator. Python sees an empty string, and the line gains no separator.
    Absent,
    Bool(bool),
    Integer(i64),
    /// An integer that does not fit 64 bits, in two's complement with the lowest byte first.
    BigInteger(&'a [u8]),
    Float(f64),
    /// In the encoding of [`super::strings`].
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// This many values follow.
    Tuple(usize),
    List(usize),
    /// Keys and values follow in turns, until [`Token::End`].
    Dict,
    End,
    Extension(Extension, &'a [u8]),
}

/// A type whose values are kept as the text that Python writes for them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extension {
    Decimal,
    Date,
    Time,
    DateTime,
}

impl Extension {
    pub const ALL: [Self; 4] = [Self::Decimal, Self::Date, Self::Time, Self::DateTime];
}

impl Token<'_> {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut with_length = |tag, length, content: &[u8]| {
            out.push(tag);
            write_length(out, length);
            out.extend_from_slice(content);
        };
        match self {
            Self::Integer(small @ 0..128) => out.push(FIRST_SMALL_INTEGER + small as u8),
            Self::Integer(number) => with_length(INTEGER, (number << 1 ^ number >> 63) as usize, &[]),
            Self::BigInteger(bytes) => with_length(BIG_INTEGER, bytes.len(), bytes),
            Self::Text(bytes) => with_length(TEXT, bytes.len(), bytes),
            Self::Bytes(bytes) => with_length(BYTES, bytes.len(), bytes),
            Self::Extension(kind, text) => with_length(FIRST_EXTENSION + kind as u8, text.len(), text),
            Self::Tuple(length) => with_length(TUPLE, length, &[]),
            Self::List(length) => with_length(LIST, length, &[]),
            Self::Float(number) => {
                out.push(FLOAT);
                out.extend_from_slice(&number.to_le_bytes());
            }
            Self::None => out.push(NONE),
            Self::Absent => out.push(ABSENT),
            Self::Bool(is_true) => out.push(if is_true { TRUE } else { FALSE }),
            Self::Dict => out.push(DICT),
            Self::End => out.push(END),
        }
    }

    /// As Python names the type.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::None | Self::End => "None",
            Self::Bool(_) => "bool",
            Self::Integer(_) | Self::BigInteger(_) => "int",
            Self::Float(_) => "float",
            Self::Text(_) | Self::Absent => "str",
            Self::Bytes(_) => "bytes",
            Self::Tuple(_) => "tuple",
            Self::List(_) => "list",
            Self::Dict => "dict",
            Self::Extension(kind, _) => ["Decimal", "date", "time", "datetime"][kind as usize],
        }
    }
}

pub fn write_integer(number: &BigInt, out: &mut Vec<u8>) {
    match i64::try_from(number) {
        Ok(number) => Token::Integer(number).write(out),
        Err(_) => Token::BigInteger(&number.to_signed_bytes_le()).write(out),
    }
}

/// The stored value, if it is an integer of up to 32 bits.
#[inline]
pub fn small_integer(stored: &[u8]) -> Option<i32> {
    match stored {
        [tag @ FIRST_SMALL_INTEGER..=u8::MAX] => Some((tag - FIRST_SMALL_INTEGER).into()),
        [INTEGER, ..] if let Token::Integer(number) = Tokens::new(stored).read() => number.try_into().ok(),
        _ => None,
    }
}

/// Reads values that kmr itself has written. Checksums guard them in staging, so it panics on any other bytes.
#[derive(Clone)]
pub struct Tokens<'a> {
    first: Option<Token<'a>>,
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Tokens<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::after(None, bytes)
    }

    #[inline]
    pub fn after(first: Option<Token<'a>>, bytes: &'a [u8]) -> Self {
        Self { first, bytes, at: 0 }
    }

    pub fn unread(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    pub fn peek(&self) -> Token<'a> {
        self.clone().read()
    }

    #[inline]
    pub fn read(&mut self) -> Token<'a> {
        if let Some(first) = self.first.take() {
            return first;
        }
        let tag = self.take(1)[0];
        match tag {
            FIRST_SMALL_INTEGER.. => Token::Integer((tag - FIRST_SMALL_INTEGER).into()),
            NONE => Token::None,
            FALSE | TRUE => Token::Bool(tag == TRUE),
            ABSENT => Token::Absent,
            INTEGER => {
                let zigzag = self.length() as u64;
                Token::Integer((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            BIG_INTEGER => Token::BigInteger(self.content()),
            FLOAT => Token::Float(f64::from_le_bytes(self.take(8).try_into().expect("eight bytes were taken"))),
            TEXT => Token::Text(self.content()),
            BYTES => Token::Bytes(self.content()),
            TUPLE => Token::Tuple(self.length()),
            LIST => Token::List(self.length()),
            DICT => Token::Dict,
            END => Token::End,
            _ => Token::Extension(Extension::ALL[usize::from(tag - FIRST_EXTENSION)], self.content()),
        }
    }

    /// Inside a dict, whether a key is next. If none is, it reads the dict's end.
    pub fn has_entry(&mut self) -> bool {
        let is_at_end = self.bytes[self.at] == END;
        self.at += usize::from(is_at_end);
        !is_at_end
    }

    pub fn skip_value(&mut self) {
        match self.read() {
            Token::Tuple(length) | Token::List(length) => (0..length).for_each(|_| self.skip_value()),
            Token::Dict => {
                while self.has_entry() {
                    self.skip_value();
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn take(&mut self, count: usize) -> &'a [u8] {
        self.at += count;
        &self.bytes[self.at - count..self.at]
    }

    #[inline]
    fn length(&mut self) -> usize {
        read_length(self.bytes, &mut self.at)
    }

    #[inline]
    fn content(&mut self) -> &'a [u8] {
        let length = self.length();
        self.take(length)
    }
}
