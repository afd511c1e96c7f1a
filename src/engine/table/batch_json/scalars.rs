//! The JSON of single values. Times are in ISO 8601.

use std::iter::repeat_n;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{Timestamp, tz::Offset};

use crate::engine::json_scan::value_length;

/// In seconds.
pub const DAY: i64 = 86_400;
pub const BILLION: i64 = 1_000_000_000;
pub const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
pub const DAYS_IN_400_YEARS: i64 = 146_097;

pub fn push_json(json: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(json, value).expect("text and numbers can be written to memory");
}

/// Text that should be JSON goes in as that value, on one line. If it is not JSON, it is a string like any other.
pub fn push_embedded(json: &mut Vec<u8>, text: &str) {
    let value = text.trim_ascii().as_bytes();
    match value_length(value) == Ok(value.len()) {
        true => json.extend(value.iter().map(|&byte| if byte.is_ascii_whitespace() { b' ' } else { byte })),
        false => push_text(json, text),
    }
}

pub fn push_integer(json: &mut Vec<u8>, number: impl itoa::Integer) {
    json.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// JSON has no number for NaN or the infinities.
pub fn push_float(json: &mut Vec<u8>, number: impl Into<f64> + serde::Serialize + Copy) {
    match number.into() {
        f64::INFINITY => push_text(json, "Infinity"),
        f64::NEG_INFINITY => push_text(json, "-Infinity"),
        wide if wide.is_nan() => push_text(json, "NaN"),
        _ => push_json(json, &number),
    }
}

pub fn push_text(json: &mut Vec<u8>, text: &str) {
    // With no early exit, the compiler checks many bytes at once.
    let needs_escapes =
        text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
    if needs_escapes { push_json(json, text) } else { quoted(json, |json| json.extend_from_slice(text.as_bytes())) }
}

pub fn push_base64(json: &mut Vec<u8>, bytes: &[u8]) {
    quoted(json, |json| {
        let start = json.len();
        json.resize(start + bytes.len().div_ceil(3) * 4, 0);
        BASE64_STANDARD.encode_slice(bytes, &mut json[start..]).expect("three bytes take four");
    });
}

pub fn push_uuid(json: &mut Vec<u8>, bytes: &[u8]) {
    quoted(json, |json| {
        for (index, byte) in bytes.iter().enumerate() {
            json.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
            json.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
    });
}

/// `unscaled` is the number without its point. The result is a string, since many parsers would round a number.
pub fn push_decimal(json: &mut Vec<u8>, unscaled: &str, scale: i32) {
    let digits = unscaled.trim_start_matches('-').as_bytes();
    let places = scale.unsigned_abs() as usize;
    quoted(json, |json| {
        json.extend(unscaled.starts_with('-').then_some(b'-'));
        if scale <= 0 {
            json.extend_from_slice(digits);
            return json.extend(repeat_n(b'0', if digits == b"0" { 0 } else { places }));
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        json.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        json.push(b'.');
        json.extend(repeat_n(b'0', places - fraction.len()));
        json.extend_from_slice(fraction);
    });
}

pub fn push_date(json: &mut Vec<u8>, days_since_1970: i64) {
    quoted(json, |json| date(json, days_since_1970));
}

/// `count` is the time since midnight, in the unit that has this many `places` after the point.
pub fn push_time(json: &mut Vec<u8>, count: i64, places: u32) {
    let per_second = 10u64.pow(places);
    quoted(json, |json| {
        json.extend((count < 0).then_some(b'-'));
        clock(json, count.unsigned_abs() / per_second);
        if places > 0 {
            json.push(b'.');
            padded(json, count.unsigned_abs() % per_second, places as usize);
        }
    });
}

pub fn push_timestamp(json: &mut Vec<u8>, seconds_since_1970: i64, nanoseconds: i64, is_utc: bool) {
    quoted(json, |json| {
        date(json, seconds_since_1970.div_euclid(DAY));
        json.push(b'T');
        clock(json, seconds_since_1970.rem_euclid(DAY) as u64);
        fraction(json, nanoseconds as u64);
        json.extend(is_utc.then_some(b'Z'));
    });
}

pub fn push_julian_time(json: &mut Vec<u8>, day: i32, nanoseconds: i64) {
    let seconds = (i64::from(day) - JULIAN_DAY_OF_EPOCH) * DAY + nanoseconds.div_euclid(BILLION);
    push_timestamp(json, seconds, nanoseconds.rem_euclid(BILLION), true);
}

/// Such as `P14M3DT0.5S`. No part is carried into another, since months and days vary in length.
pub fn push_interval(json: &mut Vec<u8>, months: i64, days: i64, nanoseconds: i128) {
    quoted(json, |json| {
        json.push(b'P');
        for (count, unit) in [(months, b'M'), (days, b'D')] {
            if count != 0 {
                push_integer(json, count);
                json.push(unit);
            }
        }
        if nanoseconds != 0 || (months, days) == (0, 0) {
            json.extend_from_slice(if nanoseconds < 0 { b"T-" } else { b"T" });
            push_integer(json, nanoseconds.unsigned_abs() / BILLION as u128);
            fraction(json, (nanoseconds.unsigned_abs() % BILLION as u128) as u64);
            json.push(b'S');
        }
    });
}

fn quoted(json: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>)) {
    json.push(b'"');
    push(json);
    json.push(b'"');
}

fn date(json: &mut Vec<u8>, days_since_1970: i64) {
    // jiff ends at the year 9999, but the calendar repeats every 400 years.
    let second = days_since_1970.rem_euclid(DAYS_IN_400_YEARS) * DAY;
    let date = Offset::UTC.to_datetime(Timestamp::from_second(second).expect("it is before the year 2370"));
    let year = i64::from(date.year()) + days_since_1970.div_euclid(DAYS_IN_400_YEARS) * 400;
    if (0..=9999).contains(&year) {
        json.extend_from_slice(&two_digits(year as u64 / 100));
        json.extend_from_slice(&two_digits(year as u64 % 100));
    } else {
        json.push(if year < 0 { b'-' } else { b'+' });
        padded(json, year.unsigned_abs(), 6);
    }
    for part in [date.month(), date.day()] {
        json.push(b'-');
        json.extend_from_slice(&two_digits(part as u64));
    }
}

fn clock(json: &mut Vec<u8>, seconds: u64) {
    padded(json, seconds / 3600, 2);
    for part in [seconds / 60 % 60, seconds % 60] {
        json.push(b':');
        json.extend_from_slice(&two_digits(part));
    }
}

/// Leaves out the zeros at the end, and the point if nothing else is left.
fn fraction(json: &mut Vec<u8>, nanoseconds: u64) {
    if nanoseconds > 0 {
        json.push(b'.');
        padded(json, nanoseconds, 9);
        while json.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn two_digits(number: u64) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

fn padded(json: &mut Vec<u8>, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    json.extend(repeat_n(b'0', width.saturating_sub(digits.len())));
    json.extend_from_slice(digits.as_bytes());
}
