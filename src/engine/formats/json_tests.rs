//! JSON in each layout gives the same rows however it is cut, or is refused.

use std::{io, ops::Range};

use serde_json::{Value, json};

use super::{
    File, Rows,
    json_lines::{JsonLines, Layout, is_standard},
    json_stream::JsonStream,
};
use crate::engine::json_scan::{Flaw, value_length};
use crate::engine::{
    input::{Bytestream, InputKey, InputRules},
    lines::LineRules,
    splits::{InputFile, Strategy, cut},
};

const MAX_LENGTH: usize = 300_000;
const WHOLE: u64 = u64::MAX;

fn rules() -> InputRules {
    InputRules {
        lines: LineRules::newlines(MAX_LENGTH),
        key: InputKey::None,
        marks_empty_value: false,
        skip_lines: 0,
        skips_bad_rows: false,
    }
}

/// Cuts the file whatever its start shows, as happens when that looks like lines.
fn rows(text: &str, layout: Layout, piece_size: u64) -> io::Result<Vec<String>> {
    let size = text.len() as u64;
    let open = |range: Range<u64>| Ok(Box::new(&text.as_bytes()[range.start as usize..]) as Bytestream);
    let file = File { size, is_compressed: false, open };
    let mut rows = Vec::new();
    for piece in cut(&InputFile { size, ..InputFile::default() }, 0, Strategy::Packed(piece_size)) {
        let mut reader: Box<dyn Rows> = match layout.is_streamed(&file, &piece) {
            true => Box::new(JsonStream::open(file, &rules(), layout)?),
            false => Box::new(JsonLines::open(file, &piece, &rules(), layout)?),
        };
        let mut json = Vec::new();
        while reader.next_row(&mut json)? {
            rows.push(String::from_utf8(std::mem::take(&mut json)).unwrap());
        }
    }
    Ok(rows)
}

fn any_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    match random.usize(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(random.i32(..)),
        1 => json!(["}{", "\"\\", "é\n\u{1}", " NaN ", ""][random.usize(..5)]),
        2 => json!([json!(null), json!(true), json!(false)][random.usize(..3)]),
        3 => json!([0.5, -1e300][random.usize(..2)]),
        4 => (0..random.usize(..3)).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..3)).map(|index| (format!("k{index}"), any_value(random, depth - 1))).collect(),
    }
}

fn any_text(random: &mut fastrand::Rng, parts: &[&str], most: usize) -> String {
    (0..random.usize(1..most)).map(|_| parts[random.usize(..parts.len())]).collect()
}

#[test]
fn the_scanner_takes_what_serde_json_takes() {
    let mut random = fastrand::Rng::with_seed(1);
    let parts = Vec::from_iter(r#"{ } [ ] , : " "a" {"a": 0 1 - . e + true nul \ \u 00e9 n"#.split(' '));
    for _ in 0..200_000 {
        let text = any_text(&mut random, &parts, 7);
        assert_eq!(value_length(text.as_bytes()) == Ok(text.len()), is_standard(text.as_bytes()), "{text}");
    }
}

#[test]
fn the_start_of_a_value_is_unfinished_and_never_invalid() {
    let text = r#"{"a": [NaN, -Infinity, Infinity, -1.5e+3, true, false, null, {}, "\u00e9é\n"]}"#.as_bytes();
    assert!((0..text.len()).all(|length| value_length(&text[..length]) == Err(Flaw::Unfinished)));
    assert_eq!(value_length(text), Ok(text.len()));
}

#[test]
fn values_read_back_whether_joined_indented_or_in_an_array() {
    let mut random = fastrand::Rng::with_seed(2);
    // The last count is enough to refill the buffer.
    for count in (0..200).map(|round| round % 8).chain([20_000]) {
        let values = Vec::from_iter((0..count).map(|_| json!({"v": any_value(&mut random, 3)})));
        let between = ["", " ", "\n", "\r\n"][random.usize(..4)];
        let joined = Vec::from_iter(values.iter().map(Value::to_string)).join(between);
        let indented = Vec::from_iter(values.iter().map(|value| format!("{value:#}"))).join(between);
        for (text, layout) in [
            (joined, Layout::Unstated),
            (indented, Layout::Unstated),
            (format!("\u{feff}{}", json!(values)), Layout::Array),
            (format!("{:#}\n[]", json!(values)), Layout::Array),
        ] {
            let found = rows(&text, layout, WHOLE).unwrap();
            assert!(found.iter().all(|row| !row.contains(['\n', '\r'])));
            assert!(Vec::from_iter(found.iter().map(|row| serde_json::from_str::<Value>(row).unwrap())) == values);
        }
    }
}

#[test]
fn a_cut_file_gives_the_rows_of_the_whole_one_or_asks_not_to_be_cut() {
    let mut random = fastrand::Rng::with_seed(3);
    let parts = ["{}", "[1]", "{\"a\":NaN}", "7", "\"s\"", "{\"a\":\n[2]\n}", "\n", "\n", "\r\n", " ", "]", "-"];
    for _ in 0..5000 {
        let text = any_text(&mut random, &parts, 8);
        let whole = rows(&text, Layout::Unstated, WHOLE).ok();
        match rows(&text, Layout::Unstated, random.u64(1..9)) {
            Ok(found) => assert_eq!(Some(found), whole, "{text:?}"),
            Err(error) => assert!(whole.is_none() || error.to_string().contains("input.json.multiLine"), "{text:?}"),
        }
    }
}

#[test]
fn only_a_file_that_starts_with_lines_may_be_cut() {
    for (head, is_forbidden) in [
        ("{\"a\":1}\r\n\r\n{\"a\":NaN}\r\n{\"a", false),
        ("{}\r{}\r{", false),
        ("\u{feff}{\n  \"a", true),
        ("{}\n{\"a\":\n1", true),
        ("{}{}{\"a", true),
    ] {
        assert_eq!(Layout::Unstated.forbids_cuts(head.as_bytes(), 0), is_forbidden, "{head:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, layout, words) in [
        ("{}\n2026-11-30\n", Layout::Unstated, "line 2 is not JSON (only objects and arrays"),
        ("{}\r\n{\"a\":1\r\n{}\r\n", Layout::Unstated, "line 2 is not JSON (expected a comma"),
        ("{}{\"a\":", Layout::Unstated, "line 1 is not JSON (the file ends"),
        ("{\"a\":nan}", Layout::Unstated, "line 1 is not JSON (expected a value at byte 5"),
        ("[\n{},\n{}\n]", Layout::Unstated, "set input.json.array"),
        ("[1,\n2,]", Layout::Array, "line 2 is not JSON"),
        ("[1,\n2", Layout::Array, "ends inside the array"),
        ("{}", Layout::Array, "other than an array"),
        ("[NaN]", Layout::StrictLines, "each line must be one whole value"),
        ("{}{}", Layout::StrictLines, "each line must be one whole value"),
    ] {
        let error = rows(text, layout, WHOLE).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn an_endless_value_is_refused_at_the_limit() {
    for (byte, layout) in [(b'[', Layout::Unstated), (b'[', Layout::Array), (b'1', Layout::Unstated)] {
        let open = |_| Ok(Box::new(io::repeat(byte)) as Bytestream);
        let file = File { size: u64::MAX, is_compressed: false, open };
        let error = JsonStream::open(file, &rules(), layout).unwrap().next_row(&mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("line 1 starts a value that is over input.maxRecordSize"), "{error}");
    }
}
