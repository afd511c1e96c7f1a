//! Steps that run inside the worker.

use std::io;

use regex::bytes::Regex;

use super::{Sink, Source, Step, cut::Cut, excerpt};
use crate::model::{Failure, Reason};

/// Passes records on: all of them, or those that match a pattern.
#[derive(Default)]
pub struct Identity {
    /// For input that is lines rather than keys and values.
    pub cut: Option<Cut>,
    pub pattern: Option<Regex>,
}

impl Step for Identity {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        while let Some(record) = input.next()? {
            if self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(record.value)) {
                let (key, value) = self.cut.as_ref().map_or((record.key, record.value), |cut| cut.apply(record.value));
                output.push(key, value)?;
            }
        }
        Ok(())
    }
}

/// Emits each word of a value with the count 1.
pub struct Words;

impl Step for Words {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        const BATCH: usize = 16 << 10;
        let mut text = Vec::new();
        while let Some(record) = input.next()? {
            if text.len() + record.value.len() < BATCH {
                text.extend_from_slice(record.value);
                text.push(b' ');
            } else {
                output.push_words(&text)?;
                output.push_words(record.value)?;
                text.clear();
            }
        }
        output.push_words(&text).map(drop)
    }
}

/// Emits each key with the sum of its values.
pub struct Sum;

impl Step for Sum {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        let (mut key, mut total) = (Vec::new(), None);
        let mut emit = |key: &[u8], total: Option<i64>| match total {
            Some(total) => output.push(key, itoa::Buffer::new().format(total).as_bytes()),
            None => Ok(()),
        };
        while let Some(record) = input.next()? {
            if record.starts_group {
                emit(&key, total.take())?;
                record.key.clone_into(&mut key);
            }
            total = Some(add_checked(&key, total.unwrap_or(0), integer_value(&key, record.value)?)?);
        }
        emit(&key, total)
    }
}

#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        _ => str::from_utf8(text).ok()?.parse().ok(),
    }
}

#[inline]
pub fn integer_value(key: &[u8], value: &[u8]) -> io::Result<i64> {
    parse_integer(value).ok_or_else(|| bad_value(key, value, "a 64-bit integer"))
}

#[inline]
pub fn add_checked(key: &[u8], sum: i64, amount: i64) -> io::Result<i64> {
    sum.checked_add(amount).ok_or_else(|| {
        let message = format!("the sum for the key {} does not fit 64 bits; add it up in a command", excerpt(key));
        Failure::new(Reason::BadInput, message).into()
    })
}

#[cold]
pub fn bad_value(key: &[u8], value: &[u8], wanted: &str) -> io::Error {
    let (key, value) = (excerpt(key), excerpt(value));
    let message = format!("the key {key} has the value {value}, which is not {wanted}; emit KEY, a tab and the value");
    Failure::new(Reason::BadInput, message).into()
}
