//! Python's strings, and the bytes of files.
//!
//! A string is UTF-8 in which surrogates are allowed, so its bytes sort as Python's strings do. A byte of a file that is
//! not UTF-8 is one of the surrogates from U+DC80 to U+DCFF, as with Python's `surrogateescape`.

use std::borrow::Cow;

/// The string that stands for `bytes`.
#[inline]
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.is_ascii() || str::from_utf8(bytes).is_ok() { bytes.into() } else { escape(bytes).into() }
}

#[cold]
fn escape(bytes: &[u8]) -> Vec<u8> {
    let mut string = Vec::new();
    for chunk in bytes.utf8_chunks() {
        string.extend_from_slice(chunk.valid().as_bytes());
        string.extend(chunk.invalid().iter().flat_map(|byte| [0xED, 0xB0 | byte >> 6, 0x80 | byte & 0x3F]));
    }
    string
}

/// Cuts a string after each surrogate. Each piece is UTF-8, and all but the last come with the surrogate that follows.
pub fn pieces(string: &[u8]) -> impl Iterator<Item = (&[u8], Option<u16>)> {
    let mut unread = Some(string);
    std::iter::from_fn(move || {
        let rest = unread.take()?;
        let found = memchr::memchr_iter(0xED, rest).find_map(|at| match rest[at + 1..] {
            [middle @ 0xA0..=0xBF, last, ..] => {
                Some((at, 0xD000 | u16::from(middle & 0x3F) << 6 | u16::from(last & 0x3F)))
            }
            _ => None,
        });
        let Some((at, surrogate)) = found else { return Some((rest, None)) };
        unread = Some(&rest[at + 3..]);
        Some((&rest[..at], Some(surrogate)))
    })
}

/// Appends the bytes that a string stands for. The error is a surrogate that stands for no byte.
#[inline]
pub fn write_bytes(string: &[u8], out: &mut Vec<u8>) -> Result<(), u16> {
    if string.is_ascii() {
        out.extend_from_slice(string);
        return Ok(());
    }
    for (text, surrogate) in pieces(string) {
        out.extend_from_slice(text);
        match surrogate {
            Some(escaped @ 0xDC80..=0xDCFF) => out.push(escaped as u8),
            Some(other) => return Err(other),
            None => {}
        }
    }
    Ok(())
}
