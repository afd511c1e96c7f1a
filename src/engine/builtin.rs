//! The steps that come with kmr.

use std::io;

use regex::bytes::Regex;

use super::{
    cut::{Cut, EMPTY_VALUE},
    excerpt,
    steps::{Mapper, Reducer, Result, Task, Values},
};
use crate::model::{Failure, Reason};

/// Passes records on.
#[derive(Clone, Default)]
pub struct Identity {
    /// Cuts each line into key and value, if the input is lines.
    pub cut: Option<Cut>,
}

impl Mapper for Identity {
    #[inline]
    fn map(&mut self, key: &[u8], value: &[u8], task: &mut Task) -> Result {
        let (key, value) = self.cut.as_ref().map_or((key, value), |cut| cut.apply(value));
        task.emit(key, value)
    }
}

/// Passes on the records whose line matches a pattern.
#[derive(Clone)]
pub struct Grep {
    pub pattern: Regex,
    /// Set if the input has keys and values. Such input is read as whole lines, so that the key is searched too.
    pub input_cut: Option<Cut>,
    pub then: Identity,
}

impl Mapper for Grep {
    #[inline]
    fn map(&mut self, key: &[u8], line: &[u8], task: &mut Task) -> Result {
        if !self.pattern.is_match(if line == EMPTY_VALUE { &[] } else { line }) {
            return Ok(());
        }
        let (key, value) = self.input_cut.as_ref().map_or((key, line), |cut| cut.apply(line));
        self.then.map(key, value, task)
    }
}

/// Emits each word of a value with the count 1.
#[derive(Clone, Default)]
pub struct Words {
    batch: Vec<u8>,
}

impl Mapper for Words {
    #[inline]
    fn map(&mut self, _: &[u8], value: &[u8], task: &mut Task) -> Result {
        const BATCH: usize = 16 << 10;
        if self.batch.len() + value.len() < BATCH {
            self.batch.extend_from_slice(value);
            self.batch.push(b' ');
        } else {
            self.finish(task)?;
            task.sink.push_words(value)?;
        }
        Ok(())
    }

    fn finish(&mut self, task: &mut Task) -> Result {
        task.sink.push_words(&self.batch)?;
        self.batch.clear();
        Ok(())
    }
}

/// Emits each key with the sum of its values.
#[derive(Clone)]
pub struct Sum;

impl Reducer for Sum {
    fn reduce(&mut self, key: &[u8], values: &mut Values, task: &mut Task) -> Result {
        let mut total = 0;
        while let Some(value) = values.next_value()? {
            total = add_checked(key, total, integer_value(key, value)?)?;
        }
        task.emit(key, itoa::Buffer::new().format(total).as_bytes())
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
    let key = excerpt(key);
    let value = excerpt(value);
    let message = format!("the key {key} has the value {value}, which is not {wanted}; emit KEY, a tab and the value");
    Failure::new(Reason::BadInput, message).into()
}
