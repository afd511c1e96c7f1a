//! Takes a JSON object or array apart, and leaves each value as it was written.

use std::borrow::Cow;

use crate::engine::json_scan::value_length;

/// The text is not the JSON that was expected.
#[derive(Debug)]
pub struct Malformed;

/// The text that a JSON string stands for.
#[inline]
pub fn unquoted(json: &[u8]) -> Result<Cow<'_, [u8]>, Malformed> {
    match json {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Ok(text.into()),
        _ => serde_json::from_slice::<String>(json).map(|text| text.into_bytes().into()).map_err(|_| Malformed),
    }
}

/// What is left of an object or an array.
pub struct Members<'a> {
    rest: &'a [u8],
    closer: u8,
    is_at_first: bool,
}

impl<'a> Members<'a> {
    pub fn of_object(json: &'a [u8]) -> Result<Self, Malformed> {
        Self::between(*b"{}", json)
    }

    pub fn of_array(json: &'a [u8]) -> Result<Self, Malformed> {
        Self::between(*b"[]", json)
    }

    fn between([opener, closer]: [u8; 2], json: &'a [u8]) -> Result<Self, Malformed> {
        let mut members = Self { rest: json, closer, is_at_first: true };
        members.take(opener).map(|()| members)
    }

    #[inline]
    fn take(&mut self, mark: u8) -> Result<(), Malformed> {
        self.rest = self.rest.trim_ascii_start().strip_prefix(&[mark]).ok_or(Malformed)?;
        Ok(())
    }

    #[inline]
    fn value(&mut self) -> Result<&'a [u8], Malformed> {
        let text = self.rest.trim_ascii_start();
        let (value, rest) = text.split_at(value_length(text).map_err(|_| Malformed)?);
        self.rest = rest;
        Ok(value)
    }

    #[inline]
    pub fn next_item(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        if self.rest.trim_ascii() == [self.closer] {
            return Ok(None);
        }
        if !std::mem::take(&mut self.is_at_first) {
            self.take(b',')?;
        }
        self.value().map(Some)
    }

    /// A name, still in its quotes, and its value.
    #[inline]
    pub fn next_member(&mut self) -> Result<Option<[&'a [u8]; 2]>, Malformed> {
        let Some(name) = self.next_item()? else { return Ok(None) };
        self.take(b':')?;
        Ok(Some([name, self.value()?]))
    }
}
