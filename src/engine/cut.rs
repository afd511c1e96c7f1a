//! Cuts a line into key and value.

use memchr::memmem;

use super::scan::find_either;

/// The key is everything before the `key_fields`th separator, or the whole line if there are fewer.
#[derive(Clone, Debug)]
pub struct Cut {
    pub separator: Vec<u8>,
    pub key_fields: usize,
    /// Leaves the separator at the start of the value, so that key and value together are the line again.
    pub keep_separator: bool,
}

impl Cut {
    pub fn new(separator: &str, key_fields: usize) -> Self {
        Self { separator: separator.into(), key_fields, keep_separator: false }
    }

    #[inline]
    pub fn apply<'a>(&self, line: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let mut value_start = 0;
        for _ in 0..self.key_fields {
            match find(&self.separator, &line[value_start..]) {
                Some(at) => value_start += at + self.separator.len(),
                None => return (line, &[]),
            }
        }
        let key_end = value_start - self.separator.len();
        (&line[..key_end], &line[if self.keep_separator { key_end } else { value_start }..])
    }
}

#[inline]
pub fn find(separator: &[u8], bytes: &[u8]) -> Option<usize> {
    match separator {
        [byte] => find_either(*byte, *byte, bytes),
        _ => memmem::find(bytes, separator),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_keeps_earlier_separators_and_a_short_line_is_all_key() {
        let cut = Cut::new("::", 2);
        assert_eq!(cut.apply(b"a::b::c::d"), (&b"a::b"[..], &b"c::d"[..]));
        assert_eq!(cut.apply(b"a::b"), (&b"a::b"[..], &b""[..]));
    }
}
