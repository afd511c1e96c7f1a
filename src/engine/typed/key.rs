//! Sort keys: bytes that sort as typed keys do, and that are the same for keys that Python finds equal.
//!
//! A number is its sign, its binary exponent and the bits after its first, so that its type leaves no trace. The bits
//! go seven to a byte, whose eighth says whether more follow. Inside a tuple a string ends in a zero byte, and a zero
//! byte of its own is followed by 0xFF.

use std::io;

use num_bigint::{BigInt, Sign};

use super::{
    text,
    value::{Token, Tokens},
};
use crate::{
    engine::numbers::invert,
    model::{Failure, Reason},
};

const END_OF_TUPLE: u8 = 0;
const NONE: u8 = 0x10;
const MINUS_INFINITY: u8 = 0x20;
const NEGATIVE: u8 = 0x21;
const ZERO: u8 = 0x22;
const POSITIVE: u8 = 0x23;
const INFINITY: u8 = 0x24;
const NAN: u8 = 0x25;
pub const TEXT: u8 = 0x30;
const BYTES: u8 = 0x40;
const TUPLE: u8 = 0x50;

/// An exponent of up to this size takes one byte, and any other takes nine.
const SHORT_EXPONENT: i64 = 126;

/// The string that a sort key stands for, if it stands for one.
#[inline]
pub fn as_text(key: &[u8]) -> Option<&[u8]> {
    key.strip_prefix(&[TEXT])
}

#[inline]
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(TEXT);
    out.extend_from_slice(text);
}

/// Appends the sort key of the next value.
pub fn write(tokens: &mut Tokens, out: &mut Vec<u8>) -> io::Result<()> {
    write_item(tokens, false, out)
}

fn write_item(tokens: &mut Tokens, is_in_tuple: bool, out: &mut Vec<u8>) -> io::Result<()> {
    match tokens.read() {
        Token::None => out.push(NONE),
        Token::Bool(is_true) => write_scaled(false, is_true.into(), 0, out),
        Token::Integer(number) => write_scaled(number < 0, number.unsigned_abs(), 0, out),
        Token::BigInteger(bytes) => write_big(&BigInt::from_signed_bytes_le(bytes), out),
        Token::Float(number) => write_float(number, out),
        Token::Text(text) => write_string(TEXT, text, is_in_tuple, out),
        Token::Bytes(bytes) => write_string(BYTES, bytes, is_in_tuple, out),
        Token::Tuple(length) => {
            out.push(TUPLE);
            (0..length).try_for_each(|_| write_item(tokens, true, out))?;
            out.push(END_OF_TUPLE);
        }
        other => {
            let message = format!("a key cannot hold a {}; use numbers, str, bytes and tuples", other.type_name());
            return Err(Failure::new(Reason::BadOutput, message).into());
        }
    }
    Ok(())
}

fn write_string(tag: u8, string: &[u8], is_in_tuple: bool, out: &mut Vec<u8>) {
    out.push(tag);
    if !is_in_tuple {
        return out.extend_from_slice(string);
    }
    for (index, piece) in string.split(|&byte| byte == 0).enumerate() {
        out.extend((index > 0).then_some(0xFF));
        out.extend_from_slice(piece);
        out.push(0);
    }
}

fn write_float(number: f64, out: &mut Vec<u8>) {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    const LOWEST_POWER: i64 = -1074;
    let fraction = number.to_bits() & ((1 << FRACTION_BITS) - 1);
    match (number.abs().to_bits() >> FRACTION_BITS) as i64 {
        _ if number.is_nan() => out.push(NAN),
        _ if number.is_infinite() => out.push(if number < 0.0 { MINUS_INFINITY } else { INFINITY }),
        0 => write_scaled(number < 0.0, fraction, LOWEST_POWER, out),
        biased => write_scaled(number < 0.0, fraction | 1 << FRACTION_BITS, LOWEST_POWER + biased - 1, out),
    }
}

/// For `magnitude` times two to the `power`.
fn write_scaled(is_negative: bool, magnitude: u64, power: i64, out: &mut Vec<u8>) {
    let Some(highest) = magnitude.checked_ilog2() else { return out.push(ZERO) };
    let bits = magnitude << (63 - highest) << 1;
    let groups = (64 - bits.trailing_zeros()).div_ceil(7);
    let group = |index: u64| (bits << (7 * index) >> 57) as u8;
    write_number(is_negative, power + i64::from(highest), groups.into(), group, out);
}

#[cold]
fn write_big(number: &BigInt, out: &mut Vec<u8>) {
    let magnitude = number.magnitude();
    let Some(lowest) = magnitude.trailing_zeros() else { return out.push(ZERO) };
    let highest = magnitude.bits() - 1;
    let bit = |place: u64| highest.checked_sub(place + 1).is_some_and(|at| magnitude.bit(at));
    let group = |index: u64| (0..7).fold(0, |group, place| group << 1 | u8::from(bit(7 * index + place)));
    write_number(number.sign() == Sign::Minus, highest as i64, (highest - lowest).div_ceil(7), group, out);
}

fn write_number(is_negative: bool, exponent: i64, groups: u64, group: impl Fn(u64) -> u8, out: &mut Vec<u8>) {
    out.push(if is_negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    if exponent.abs() <= SHORT_EXPONENT {
        out.push((exponent + 128) as u8);
    } else {
        out.push(if exponent < 0 { 0 } else { 0xFF });
        out.extend_from_slice(&exponent.to_be_bytes());
    }
    out.extend((0..groups.max(1)).map(|index| group(index) << 1 | u8::from(index + 1 < groups)));
    if is_negative {
        invert(&mut out[start..]);
    }
}

/// The start of a tuple's sort key, with its first `fields` items. It is all of any other key.
#[inline]
pub fn group_of(key: &[u8], fields: Option<usize>) -> &[u8] {
    let (Some(fields), [TUPLE, items @ ..]) = (fields, key) else { return key };
    let mut rest = items;
    for _ in 0..fields {
        if matches!(rest, [] | [END_OF_TUPLE, ..]) {
            return key;
        }
        skip_item(&mut rest);
    }
    &key[..key.len() - rest.len()]
}

fn skip_item(rest: &mut &[u8]) {
    match rest.split_off_first() {
        Some(&sign @ (NEGATIVE | POSITIVE)) => _ = read_number(sign, rest),
        Some(&(TEXT | BYTES)) => _ = read_string(rest),
        Some(&TUPLE) => {
            while !matches!(rest, [] | [END_OF_TUPLE, ..]) {
                skip_item(rest);
            }
            rest.split_off_first();
        }
        _ => {}
    }
}

fn read_string<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let end = memchr::memchr_iter(0, rest).find(|&at| rest.get(at + 1) != Some(&0xFF)).unwrap_or(rest.len());
    let string = &rest[..end];
    *rest = rest.get(end + 1..).unwrap_or_default();
    string
}

/// A number's exponent, and its first 64 bits.
fn read_number(sign: u8, rest: &mut &[u8]) -> (i64, u64) {
    let mask = if sign == NEGATIVE { 0xFF } else { 0 };
    let mut next = || rest.split_off_first().map_or(0, |byte| byte ^ mask);
    let exponent = match next() {
        0 | 0xFF => i64::from_be_bytes(std::array::from_fn(|_| next())),
        short => i64::from(short) - 128,
    };
    let mut bits = 1 << 63;
    for index in 0u32.. {
        let byte = next();
        bits |= (u64::from(byte >> 1) << 56).unbounded_shr(index.saturating_mul(7));
        if byte & 1 == 0 {
            break;
        }
    }
    (exponent, bits)
}

fn whole_number(sign: u8, (exponent, bits): (i64, u64)) -> Option<i64> {
    let is_whole = (0..63).contains(&exponent) && bits << 1 << exponent == 0;
    is_whole.then(|| (bits >> (63 - exponent)) as i64).map(|size| if sign == NEGATIVE { -size } else { size })
}

/// The integer that a key is, or that is all of a tuple's [`group_of`].
pub fn as_integer(key: &[u8]) -> Option<i64> {
    let mut rest = key.strip_prefix(&[TUPLE]).unwrap_or(key);
    let number = match *rest.split_off_first()? {
        ZERO => Some(0),
        sign @ (NEGATIVE | POSITIVE) => whole_number(sign, read_number(sign, &mut rest)),
        _ => None,
    };
    number.filter(|_| rest.is_empty())
}

/// Roughly as Python would print the key, for a report. The key may be cut short.
pub fn describe(key: &[u8]) -> String {
    match key {
        [TEXT | BYTES, string @ ..] => String::from_utf8_lossy(string).into_owned(),
        mut rest => describe_item(&mut rest),
    }
}

fn describe_item(rest: &mut &[u8]) -> String {
    match rest.split_off_first().copied().unwrap_or(NONE) {
        TEXT | BYTES => format!("{:?}", String::from_utf8_lossy(read_string(rest))),
        TUPLE => {
            let items = std::iter::from_fn(|| (*rest.first()? != END_OF_TUPLE).then(|| describe_item(rest)));
            let items = Vec::from_iter(items).join(", ");
            rest.split_off_first();
            format!("({items})")
        }
        sign @ (NEGATIVE | POSITIVE) => {
            let (exponent, bits) = read_number(sign, rest);
            let size = bits as f64 * (exponent as f64 - 63.0).exp2();
            let float = || text::of_float(if sign == NEGATIVE { -size } else { size });
            whole_number(sign, (exponent, bits)).map_or_else(float, |number| number.to_string())
        }
        ZERO => "0".into(),
        MINUS_INFINITY => "-inf".into(),
        INFINITY => "inf".into(),
        NAN => "nan".into(),
        _ => "None".into(),
    }
}
