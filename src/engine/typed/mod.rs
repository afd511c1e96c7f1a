//! Records whose keys and values have types, as a Python step gives them.
//!
//! They are still bytes to the sort and the merge. A pair's key is [its sort key](key), and its payload is the key as
//! it was given, unless that is a string, and then the value. A line or a row has an empty key. No payload is empty.

pub mod convert;
mod decimal;
pub mod key;
pub mod strings;
pub mod sum;
#[cfg(test)]
mod tests;
pub mod text;
pub mod value;

use std::io;

use value::{Token, Tokens};

/// How the records between two steps are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Typed,
    /// Arrow batches, which are not records at all.
    Table,
}

/// Room for one typed record.
#[derive(Default)]
pub struct TypedRecord {
    pub key: Vec<u8>,
    pub payload: Vec<u8>,
}

impl TypedRecord {
    #[inline]
    pub fn clear(&mut self) {
        self.key.clear();
        self.payload.clear();
    }

    /// Starts a pair whose key is a string. The value is then to be appended to the payload.
    #[inline]
    pub fn start_with_text_key(&mut self, text: &[u8]) {
        self.clear();
        key::write_text(text, &mut self.key);
    }

    /// Makes a key of the one value that the payload holds, which must not be a string.
    pub fn make_key_of_payload(&mut self) -> io::Result<()> {
        key::write(&mut Tokens::new(&self.payload), &mut self.key)
    }
}

/// A pair's key and then its value, or else the line or the row.
#[inline]
pub fn tokens_of<'a>(key: &'a [u8], payload: &'a [u8]) -> Tokens<'a> {
    Tokens::after(key::as_text(key).map(Token::Text), payload)
}

/// The part of a pair's payload that is its value.
#[inline]
pub fn value_of<'a>(key: &[u8], payload: &'a [u8]) -> &'a [u8] {
    if key::as_text(key).is_some() {
        return payload;
    }
    let mut tokens = Tokens::new(payload);
    tokens.skip_value();
    tokens.unread()
}
