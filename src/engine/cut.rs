//! Cuts a line into key and value.

use memchr::memmem;

use super::{Batch, scan::find_either};

/// Stands for the value of a line that ends in its separator, to tell it from a line with no separator. Only steps that
/// turn records back into lines are given this value, and no line of text holds these bytes.
pub const EMPTY_VALUE: &[u8] = b"\n\0\xFF\xFE\xFD\xFC\xFB";

/// The separator and the value that follow a key in a line. Under Hadoop's rules a line always has a separator.
#[inline]
pub fn rest_of_line<'a>(separator: &'a [u8], value: &'a [u8], keeps_hadoop_rules: bool) -> [&'a [u8]; 2] {
    match value {
        [] if !keeps_hadoop_rules => [&[], &[]],
        EMPTY_VALUE => [separator, &[]],
        _ => [separator, value],
    }
}

/// The key is everything before the `key_fields`th separator, or the whole line if there are fewer.
#[derive(Clone, Debug)]
pub struct Cut {
    pub separator: Vec<u8>,
    pub key_fields: usize,
    /// Leaves the separator at the start of the value, so that key and value together are the line again.
    pub keep_separator: bool,
    /// Whether a line that ends in its separator gets [`EMPTY_VALUE`].
    pub marks_empty_value: bool,
}

impl Cut {
    pub fn new(separator: &str, key_fields: usize) -> Self {
        Self { separator: separator.into(), key_fields, keep_separator: false, marks_empty_value: false }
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
        self.split(line, value_start)
    }

    /// Cuts each record's key, which holds a whole line.
    pub fn apply_to_batch(&self, batch: &mut Batch) {
        for index in 0..batch.records.len() {
            let line = batch.records[index].key;
            // Searching a fixed number of bytes saves a loop whose length the processor cannot predict.
            let found = match (&self.separator[..], self.key_fields, batch.key_and_beyond::<16>(line)) {
                (&[byte], 1, Some(bytes)) => find_either(byte, byte, bytes).filter(|&at| at < line.len()),
                _ => None,
            };
            let record = &mut batch.records[index];
            (record.key, record.value) = found.map_or_else(|| self.apply(line), |at| self.split(line, at + 1));
        }
    }

    #[inline]
    fn split<'a>(&self, line: &'a [u8], value_start: usize) -> (&'a [u8], &'a [u8]) {
        let key_end = value_start - self.separator.len();
        match &line[if self.keep_separator { key_end } else { value_start }..] {
            [] if self.marks_empty_value => (&line[..key_end], EMPTY_VALUE),
            value => (&line[..key_end], value),
        }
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
    use crate::engine::Record;

    #[test]
    fn a_batch_is_cut_as_its_lines_are_one_by_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let text = Vec::from_iter((0..200).map(|_| b"\t\nabcdefghij"[random.usize(..12)]));
            let lines = Vec::from_iter(text.split(|&byte| byte == b'\n'));
            let cut = Cut {
                keep_separator: random.bool(),
                marks_empty_value: random.bool(),
                ..Cut::new(["\t", "ab"][random.usize(..2)], random.usize(1..3))
            };
            let mut batch =
                Batch { records: lines.iter().map(|line| Record::new(line, &[])).collect(), buffer: &text, piece: 0 };
            cut.apply_to_batch(&mut batch);
            let found = Vec::from_iter(batch.records.iter().map(|record| (record.key, record.value)));
            assert_eq!(found, Vec::from_iter(lines.iter().map(|line| cut.apply(line))));
        }
    }

    #[test]
    fn the_key_keeps_earlier_separators_and_a_short_line_is_all_key() {
        let cut = Cut::new("::", 2);
        assert_eq!(cut.apply(b"a::b::c::d"), (&b"a::b"[..], &b"c::d"[..]));
        assert_eq!(cut.apply(b"a::b"), (&b"a::b"[..], &b""[..]));
    }
}
