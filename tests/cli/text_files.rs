//! Text, CSV and JSON in other encodings and layouts, whole and cut.

use serde_json::{Value, json};

use crate::{
    files::gzip,
    folder::{Folder, Outcome},
};

pub fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

fn utf32(text: &str) -> Vec<u8> {
    "\u{feff}".chars().chain(text.chars()).map(u32::from).flat_map(u32::to_be_bytes).collect()
}

fn job(mut input: Value) -> Value {
    input["paths"] = json!(["in"]);
    json!({"input": input, "output": {"path": "out", "mode": "Overwrite"}})
}

fn sorted_rows(content: impl AsRef<[u8]>, input: &Value) -> Vec<String> {
    let folder = Folder::new();
    folder.write("in", content).job(job(input.clone())).succeeds();
    let mut rows = Vec::from_iter(folder.output().lines().map(String::from));
    rows.sort();
    rows
}

#[test]
fn each_text_format_reads_the_same_in_any_encoding() {
    let text: String = (0..400).map(|number| format!("\"é {number}\"\r\n")).collect();
    let windows_1252 = Vec::from_iter(text.chars().map(|character| character as u8));
    for format in ["Text", "KeyValue", "Combine", "NLine", "Csv", "JsonLines"] {
        let mut input = json!({"format": format, "skipHeaderLines": 1});
        input[if format == "NLine" { "linesPerSplit" } else { "splitSize" }] =
            json!(if format == "NLine" { 90 } else { 900 });
        let expected = sorted_rows(&text, &input);
        assert_eq!(sorted_rows(utf16(&text), &input), expected, "{format}");
        assert_eq!(sorted_rows(utf32(&text), &input), expected, "{format}");
        if format != "NLine" {
            assert_eq!(sorted_rows(gzip(utf16(&text)), &input), expected, "{format}");
        }
        input["encoding"] = json!("windows-1252");
        assert_eq!(sorted_rows(&windows_1252, &input), expected, "{format}");
    }
}

#[test]
fn hadoops_rules_leave_utf16_as_it_is() {
    let folder = Folder::new();
    let mut spec = job(json!({}));
    spec["hadoopRules"] = json!(true);
    folder.write("in", utf16("a")).job(spec).succeeds();
    assert!(folder.parts("out").values().any(|part| part.starts_with(b"\xFF\xFEa\0")));
}

#[test]
fn total_order_samples_decoded_text() {
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("in", utf16(&String::from_iter((0..30_000).map(|_| format!("{:08}\n", random.u32(..100_000_000))))));
    let reduce = json!({"builtin": "identity", "tasks": 2});
    folder.job(json!({"shuffle": {"partitioner": "TotalOrder"}, "reduce": reduce})).succeeds();
    assert!(folder.output().lines().is_sorted() && folder.parts("out").values().all(|part| part.len() > 100_000));
}

#[test]
fn json_that_is_not_lines_is_never_cut() {
    let rows = vec![r#"{"a": NaN}"#; 1000];
    let input = json!({"format": "JsonLines", "splitSize": 900, "maxRecordSize": 100});
    assert_eq!(sorted_rows(rows.concat(), &input), rows);
    assert_eq!(sorted_rows("{\n  \"a\": NaN\n}\n".repeat(1000), &input), rows);
    let array = json!({"format": "JsonLines", "splitSize": 900, "maxRecordSize": 100, "json": {"array": true}});
    assert_eq!(sorted_rows(format!("[{}]", rows.join(",")), &array), rows);

    let late = rows[1..].join("\n") + "\n{\n\"a\": NaN\n}\n";
    Folder::new().write("in", &late).job(job(input)).fails_with(&["is not JSON", "input.json.multiLine"]);
    assert_eq!(sorted_rows(late, &json!({"format": "JsonLines", "splitSize": 900, "json": {"multiLine": true}})), rows);
}

#[test]
fn the_fields_of_csv_reach_the_reader() {
    let csv = json!({"quote": "'", "escape": "\\", "ragged": true, "renameDuplicates": true});
    let found = sorted_rows("a,a\n'it\\'s'\n", &json!({"format": "Csv", "csv": csv}));
    assert_eq!(found, [r#"{"a":"it's","a_1":null}"#]);
    assert_eq!(sorted_rows("a\n\"b\n", &json!({"format": "Csv", "csv": {"quote": ""}})), [r#"{"a":"\"b"}"#]);
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    for (input, words) in [
        (json!({"encoding": "klingon"}), "input.encoding"),
        (json!({"format": "Parquet", "encoding": "latin1"}), "input.encoding"),
        (json!({"json": {"array": true}}), "input.json"),
        (json!({"parquet": {"binaryAsString": true}}), "input.parquet"),
        (json!({"format": "Csv", "csv": {"quote": ","}}), "also the quote"),
        (json!({"format": "JsonLines", "json": {"array": true}, "skipRecordsFrom": 9}), "skipRecordsFrom"),
    ] {
        Folder::new().write("in", "1\n").job(job(input)).fails_with(&[words]);
    }
}
