//! Turns one step's records into the form that the next step or the shuffle takes.

use std::{io, ops::Range};

use super::{
    TypedRecord, key, strings,
    text::Fields,
    tokens_of,
    value::{Token, Tokens},
};
use crate::{
    engine::{
        Batch, Record, Sink, Source,
        cut::{Cut, EMPTY_VALUE},
        excerpt,
    },
    model::{Failure, Reason},
};

/// Takes keys and values of text, and passes on pairs of strings.
pub struct TextToPairs<'a> {
    sink: &'a mut dyn Sink,
    record: TypedRecord,
}

impl<'a> TextToPairs<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, record: TypedRecord::default() }
    }
}

impl Sink for TextToPairs<'_> {
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.record.start_with_text_key(&strings::from_bytes(key));
        let payload = &mut self.record.payload;
        match value {
            [] => Token::Absent.write(payload),
            EMPTY_VALUE => Token::Text(&[]).write(payload),
            _ => Token::Text(&strings::from_bytes(value)).write(payload),
        }
        self.sink.push(&self.record.key, &self.record.payload)
    }
}

/// Takes typed records, and passes on only pairs: it cuts a line or a row at its first tab.
pub struct TypedToPairs<'a> {
    pairs: TextToPairs<'a>,
    /// Whether other mappers' keys are text, which no key but a string could meet.
    needs_text_keys: bool,
    line: Vec<u8>,
}

impl<'a> TypedToPairs<'a> {
    pub fn new(sink: &'a mut dyn Sink, needs_text_keys: bool) -> Self {
        Self { pairs: TextToPairs::new(sink), needs_text_keys, line: Vec::new() }
    }

    fn push_line(&mut self, payload: &[u8]) -> io::Result<()> {
        self.line.clear();
        Fields::of_output(b"\t").write_line(&[], payload, &mut self.line)?;
        match memchr::memchr(b'\t', &self.line) {
            Some(at) if at + 1 == self.line.len() => self.pairs.push(&self.line[..at], EMPTY_VALUE),
            Some(at) => self.pairs.push(&self.line[..at], &self.line[at + 1..]),
            None => self.pairs.push(&self.line, &[]),
        }
    }
}

impl Sink for TypedToPairs<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], payload: &[u8]) -> io::Result<()> {
        match key {
            [] => self.push_line(payload),
            _ if self.needs_text_keys && key::as_text(key).is_none() => Err(mixed_keys(key, payload)),
            _ => self.pairs.sink.push(key, payload),
        }
    }

    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        match batch.records.iter().all(|record| key::as_text(record.key).is_some()) {
            true => self.pairs.sink.push_batch(batch),
            false => batch.records.iter().try_for_each(|record| self.push(record.key, record.value)),
        }
    }
}

#[cold]
fn mixed_keys(key: &[u8], payload: &[u8]) -> io::Error {
    let message = format!(
        "the key {} has the type {}, and another input's keys are text, so the two would never meet in the shuffle; \
         yield str keys, or map every input in Python",
        excerpt(key::describe(key).as_bytes()),
        Tokens::new(payload).read().type_name()
    );
    Failure::new(Reason::BadOutput, message).into()
}

/// Takes typed records, writes each as a line, and passes on the key and value that are cut from that.
pub struct TypedToText<'a> {
    sink: &'a mut dyn Sink,
    cut: &'a Cut,
    line: Vec<u8>,
}

impl<'a> TypedToText<'a> {
    pub fn new(sink: &'a mut dyn Sink, cut: &'a Cut) -> Self {
        Self { sink, cut, line: Vec::new() }
    }
}

impl Sink for TypedToText<'_> {
    fn push(&mut self, key: &[u8], payload: &[u8]) -> io::Result<()> {
        self.line.clear();
        Fields { separator: &self.cut.separator, are_cut_again: true }.write_line(key, payload, &mut self.line)?;
        let (key, value) = self.cut.apply(&self.line);
        self.sink.push(key, value)
    }
}

/// Gives sorted pairs as keys and values of text. Equal keys are all spelled as the first.
pub struct PairsAsText<'a> {
    pairs: &'a mut dyn Source,
    fields: Fields<'a>,
    /// What stands for a value that is there and empty.
    empty_value: &'static [u8],
    /// The latest sort key, and its text.
    sort_key: Vec<u8>,
    key: Vec<u8>,
    text: Vec<u8>,
    /// For each record of the batch, where its key and value are in `text`, and whether it starts a group.
    places: Vec<([Range<usize>; 2], bool)>,
}

impl<'a> PairsAsText<'a> {
    pub fn new(pairs: &'a mut dyn Source, fields: Fields<'a>, marks_empty_value: bool) -> Self {
        let empty_value = if marks_empty_value { EMPTY_VALUE } else { &[] };
        Self { pairs, fields, empty_value, sort_key: Vec::new(), key: Vec::new(), text: Vec::new(), places: Vec::new() }
    }
}

impl Source for PairsAsText<'_> {
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        let Some(batch) = self.pairs.next()? else { return Ok(None) };
        self.text.clear();
        self.places.clear();
        for record in batch.records {
            let mut tokens = tokens_of(record.key, record.value);
            if record.key == self.sort_key {
                tokens.skip_value();
            } else {
                record.key.clone_into(&mut self.sort_key);
                self.key.clear();
                self.fields.write_key(&mut tokens, &mut self.key)?;
            }
            let start = self.text.len();
            self.text.extend_from_slice(&self.key);
            let middle = self.text.len();
            let has_value = !matches!(tokens.peek(), Token::None | Token::Absent);
            self.fields.write_value(&mut tokens, &mut self.text)?;
            if has_value && self.text.len() == middle {
                self.text.extend_from_slice(self.empty_value);
            }
            self.places.push(([start..middle, middle..self.text.len()], record.starts_group));
        }
        let record = |([key, value], starts_group): &([Range<usize>; 2], bool)| Record {
            key: &self.text[key.clone()],
            value: &self.text[value.clone()],
            starts_group: *starts_group,
            copies: 1,
        };
        Ok(Some(self.places.iter().map(record).collect()))
    }
}
