use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::{
    sum::Sum,
    text::{Fields, of_float},
    value::{Extension, write_integer},
    *,
};
use crate::engine::{Batch, Record, Sink, Source, Step};

fn stored(tokens: &[Token]) -> Vec<u8> {
    let mut bytes = Vec::new();
    tokens.iter().for_each(|token| token.write(&mut bytes));
    bytes
}

fn sort_key(stored: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    key::write(&mut Tokens::new(stored), &mut key).unwrap();
    key
}

fn key_of(tokens: &[Token]) -> Vec<u8> {
    sort_key(&stored(tokens))
}

fn key_of_integer(number: &BigInt) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_integer(number, &mut bytes);
    sort_key(&bytes)
}

#[test]
fn floats_sort_by_value_and_meet_the_integers_that_they_equal() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = || match random.u8(..3) {
        0 => f64::from_bits(random.u64(..)),
        1 => (random.i64(..) >> random.u8(..64)) as f64,
        _ => f64::from(random.i8(..)) / 8.0,
    };
    for _ in 0..20_000 {
        let [a, b] = [draw(), draw()];
        let [key_a, key_b] = [a, b].map(|number| key_of(&[Token::Float(number)]));
        assert!(a.partial_cmp(&b).is_none_or(|order| order == key_a.cmp(&key_b)), "{a} and {b}");
        if let Some(whole) = BigInt::from_f64(a).filter(|_| a.fract() == 0.0) {
            assert_eq!(key_of_integer(&whole), key_a, "{a}");
            assert!(key_of_integer(&(&whole - 1)) < key_a && key_a < key_of_integer(&(&whole + 1)), "{a}");
            assert_eq!(key::as_integer(&key_a), i64::try_from(&whole).ok().filter(|&it| it != i64::MIN));
        }
    }
    assert_eq!(key_of(&[Token::Bool(true)]), key_of(&[Token::Float(1.0)]));
    assert_eq!(key_of(&[Token::Float(f64::NAN)]), key_of(&[Token::Float(-f64::NAN)]));
}

#[test]
fn tuples_sort_item_by_item_and_group_by_their_first() {
    use Token::*;
    let ascending: [(&[Token], &str); 10] = [
        (&[None], "None"),
        (&[Float(-2.5)], "-2.5"),
        (&[Text(b"z")], "z"),
        (&[Tuple(0)], "()"),
        (&[Tuple(2), Integer(-300), Text(b"z")], "(-300)"),
        (&[Tuple(1), Text(b"a")], "(\"a\")"),
        (&[Tuple(2), Text(b"a"), Integer(9)], "(\"a\")"),
        (&[Tuple(2), Text(b"a"), Integer(10)], "(\"a\")"),
        (&[Tuple(2), Text(b"a\0"), None], "(\"a\\0\u{FFFD}\")"),
        (&[Tuple(2), Tuple(2), Integer(0), Bytes(b"b"), None], "((0, \"b\"))"),
    ];
    let keys = ascending.map(|(tokens, _)| key_of(tokens));
    assert!(keys.is_sorted_by(|a, b| a < b));
    for (key, (_, group)) in keys.iter().zip(ascending) {
        assert_eq!(key::describe(key::group_of(key, Some(1))), group);
    }
}

#[test]
fn any_bytes_come_back_from_the_string_that_stands_for_them() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let bytes = Vec::from_iter((0..random.usize(..8)).map(|_| b"a\xED\xB2\x80\xA0\xC3\xA9\xFF"[random.usize(..8)]));
        let mut back = Vec::new();
        strings::write_bytes(&strings::from_bytes(&bytes), &mut back).unwrap();
        assert_eq!(back, bytes);
    }
    assert_eq!(strings::write_bytes(b"\xED\xA0\xBD", &mut Vec::new()), Err(0xD83D));
}

#[test]
fn floats_are_written_as_python_prints_them() {
    let numbers = [1.0, -0.0, 0.0001, 0.00001, 1e15, 1e16, 1.5e300, f64::NAN, f64::NEG_INFINITY];
    let printed = ["1.0", "-0.0", "0.0001", "1e-05", "1000000000000000.0", "1e+16", "1.5e+300", "nan", "-inf"];
    assert_eq!(numbers.map(of_float), printed);
}

fn line(key: &[Token], value: &[Token]) -> Result<String, String> {
    let mut record = TypedRecord { key: Vec::new(), payload: stored(key) };
    match key {
        [] => {}
        [Token::Text(text)] => record.start_with_text_key(text),
        _ => record.make_key_of_payload().unwrap(),
    }
    record.payload.extend(stored(value));
    let mut line = Vec::new();
    let written = Fields::of_output(b"\t").write_line(&record.key, &record.payload, &mut line);
    written.map(|()| String::from_utf8(line).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn a_record_becomes_one_line_or_is_refused() {
    use Token::*;
    assert_eq!(line(&[Tuple(2), Text(b"a"), Bool(true)], &[Text(b"x\ty")]).unwrap(), "a\tTrue\tx\ty");
    assert_eq!(line(&[None], &[Integer(-5)]).unwrap(), "-5");
    assert_eq!(line(&[Integer(7)], &[None]).unwrap(), "7");
    let row = [Dict, Integer(1), List(2), Float(f64::NAN), Bytes(b"\xFF"), Text(b"\n\xED\xA0\xBD"), None, End];
    assert_eq!(line(&[], &row).unwrap(), r#"{"1":["NaN","/w=="],"\n\ud83d":null}"#);
    let decimal = |text| Token::Extension(value::Extension::Decimal, text);
    assert_eq!(line(&[], &[List(2), decimal(b"1E+2"), decimal(b"-0E-8")]).unwrap(), "[100,0.00000000]");
    assert!(line(&[Text(b"a\tb")], &[None]).unwrap_err().contains("holds a tab"));
    assert!(line(&[Text(b"a")], &[Text(b"x\n")]).unwrap_err().contains("holds a newline"));
}

/// The values of one key.
#[derive(Default)]
struct Values {
    payloads: Vec<Vec<u8>>,
    is_read: bool,
}

impl Source for Values {
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        let record = |(index, value)| Record { key: b"\x30k", value, starts_group: index == 0, copies: 1 };
        let batch = self.payloads.iter().map(Vec::as_slice).enumerate().map(record).collect();
        Ok((!std::mem::replace(&mut self.is_read, true)).then_some(batch))
    }
}

impl Sink for Values {
    fn push(&mut self, _: &[u8], payload: &[u8]) -> io::Result<()> {
        self.payloads.push(payload.to_vec());
        Ok(())
    }
}

/// Combines the values `at_once` at a time, and then reduces them.
fn sum(values: &[Token], at_once: usize) -> io::Result<String> {
    let mut combined = Values::default();
    for some in values.chunks(at_once) {
        let payloads = some.iter().map(|value| stored(&[*value])).collect();
        Sum { is_combiner: true }.run(&mut Values { payloads, is_read: false }, &mut combined)?;
    }
    let mut reduced = Values::default();
    Sum { is_combiner: false }.run(&mut combined, &mut reduced)?;
    let mut text = Vec::new();
    Fields::of_output(b"\t").write_line(&[], &reduced.payloads.concat(), &mut text)?;
    Ok(String::from_utf8(text).unwrap())
}

#[test]
fn a_sum_is_exact_however_its_values_are_combined() {
    use Token::{Bool, Float, Integer, Text};
    let decimal = |text: &'static str| Token::Extension(Extension::Decimal, text.as_bytes());
    let cases: [(&[Token], &str); 8] = [
        (&[Integer(i64::MAX), Integer(i64::MAX), Bool(true), Text(b"1")], "18446744073709551616"),
        (&[Float(0.1); 10], "1.0"),
        (&[Float(1e100), Integer(1), Float(-1e100), Float(0.5)], "1.5"),
        (&[Float(1e16), Float(1.0), Float(1e-16)], "1.0000000000000002e+16"),
        (&[Float(f64::INFINITY), Float(1.0), Float(f64::NEG_INFINITY)], "nan"),
        (&[decimal("0.10"), Integer(-1), decimal("1E+1")], "9.10"),
        (&[decimal("-0.05"), decimal("0.02")], "-0.03"),
        (&[decimal("1E-7"), decimal("2.5E-7")], "3.5E-7"),
    ];
    for (values, expected) in cases {
        (1..=values.len()).for_each(|at_once| assert_eq!(sum(values, at_once).unwrap(), expected));
    }
    for (values, words) in [([Float(1.0), decimal("1")], "both floats"), ([Integer(1), Token::None], "one is a None")] {
        assert!(sum(&values, 1).unwrap_err().to_string().contains(words));
    }
}
