//! Input formats, and several inputs at once.

use std::io::Write;

use serde_json::{Value, json};

use crate::folder::{Folder, Outcome, shell};

fn input(mut fields: Value) -> Value {
    fields["paths"] = json!(["in"]);
    json!({"input": fields, "output": {"path": "out", "mode": "Overwrite"}})
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn a_csv_file_gives_the_same_rows_whole_cut_or_gzipped() {
    let folder = Folder::new();
    let rows: String = (100..400).map(|number| format!("{number},\"a\r\n{number},b\"\r\n")).collect();
    let text = format!("\u{feff}Report\r\nid,note\r\n{rows}");
    let expected: Vec<_> =
        (100..400).map(|number| format!(r#"{{"id":"{number}","note":"a\r\n{number},b"}}"#)).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text.as_bytes()).unwrap();
    folder.write("in/a.csv", &text).write("in/b.csv.gz", gzip.finish().unwrap()).write("in/empty.csv", "");
    for (size, least_parts) in [(1 << 20, 1), (500, 10)] {
        folder.job(input(json!({"format": "Csv", "skipHeaderLines": 1, "splitSize": size}))).succeeds();
        assert!(sorted(&folder.output()).into_iter().eq(expected.iter().flat_map(|row| [row, row])));
        assert!(folder.parts("out").len() >= least_parts);
    }
    folder.write("in/a.csv", text + "1,2,3\r\n");
    let job = input(json!({"format": "Csv", "skipHeaderLines": 1, "splitSize": 500}));
    folder.job(job).fails_with(&["a.csv: line 603 has 3 fields"]);
}

#[test]
fn header_lines_are_dropped_wherever_the_splits_fall() {
    let folder = Folder::new();
    folder.write("in/a", "a long title\n\nx\ny\n").write("in/b", "short\n");
    for size in [3, 1000] {
        folder.job(input(json!({"skipHeaderLines": 2, "splitSize": size}))).succeeds();
        assert_eq!(sorted(&folder.output()), ["x", "y"]);
    }
}

#[test]
fn json_lines_may_have_blank_lines_and_nothing_else_that_is_not_json() {
    let folder = Folder::new();
    folder.write("in", "\u{feff}{\"a\": 1}\r\n\r\n [2]\r\n").job(input(json!({"format": "JsonLines"}))).succeeds();
    assert_eq!(folder.output(), "{\"a\": 1}\n[2]\n");
    folder
        .write("in", "1\n\n{\n2\n")
        .job(input(json!({"format": "JsonLines"})))
        .fails_with(&["in: line 3 is not JSON"]);
}

#[test]
fn parquet_is_read_back_and_its_mistakes_are_named() {
    let folder = Folder::new();
    let schema = json!([{"name": "b", "type": "Int32"}, {"name": "a", "type": "String"}]);
    let write = json!({"input": {"paths": ["rows"]}, "output": {"path": "in", "format": "Parquet", "schema": schema}});
    for (row, complaint) in
        [(r#"{"b": 1.5}"#, "no Int32"), (r#"{"c": 1}"#, "c is not in output.schema"), ("x", "JSON object")]
    {
        folder.write("rows", row).job(write.clone()).fails_with(&[complaint]);
    }
    folder.write("rows", "{\"a\": \"x\", \"b\": \"7\"}\n{}\n").job(write).succeeds();
    folder.job(input(json!({"format": "Parquet"}))).succeeds();
    assert_eq!(folder.output(), "{\"b\":7,\"a\":\"x\"}\n{\"b\":null,\"a\":null}\n");
    folder.job(input(json!({}))).fails_with(&["it is Parquet; set input.format"]);
    folder.job(input(json!({"format": "Parquet", "columns": ["z"]}))).fails_with(&["no column z", "b, a"]);
    folder
        .write("in/cut.parquet", "PAR1")
        .job(input(json!({"format": "Parquet"})))
        .fails_with(&["cut.parquet", "cut short"]);
}

#[test]
fn a_whole_file_that_fails_is_named_and_loses_only_its_own_output() {
    let folder = Folder::new();
    folder.write("in/a b.bin", b"\0\xFF").write("in/bad", "").write("in/c.gz", "raw");
    let script = r#"read path; name=${path##*/}; cp "$KMR_INPUT_FILE" "$KMR_OUTPUT_DIR/$name"; echo "$name"
        echo reporter:counter:Files,Seen,1 >&2; test -s "$path""#;
    let job = |tolerated: u8, script: &str| {
        let mut job = input(json!({"format": "WholeFile", "maxFailedFiles": tolerated, "maxFilesPerSplit": 2}));
        job["map"] = shell(script);
        folder.job(job)
    };
    job(0, script).fails_with(&["input: ", "in/bad"]);
    job(3, "no-such-program").fails_with(&["code 127"]);
    job(3, r#"test -s "$KMR_INPUT_FILE" || kill -9 $$"#).fails_with(&["signal 9"]);
    job(2, "false").fails_with(&["maxFailedFiles"]);
    job(0, r#"touch "$KMR_OUTPUT_DIR/same""#).fails_with(&["same", "written twice"]);
    job(1, script).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "a b.bin", "c.gz", "part-00000", "part-00001"]);
    assert_eq!((folder.read("out/c.gz"), sorted(&folder.output())), ("raw".into(), vec!["a b.bin", "c.gz"]));
    let success = folder.success();
    assert_eq!(
        (&success["skipped"][0]["inputs"], &success["counters"]["Files"]["Seen"]),
        (&json!([folder.path("in/bad")]), &json!(2))
    );
}

#[test]
fn each_input_has_its_own_format_step_and_count() {
    let folder = Folder::new();
    folder.write("a.csv", "k\n1\n2\n").write("b.txt", "x\n");
    let inputs = json!([
        {"name": "a", "paths": ["a.csv"], "format": "Csv", "map": {"builtin": "identity"}},
        {"name": "b", "paths": ["b.txt"]},
        {"name": "none", "paths": ["day-*/x"], "allowEmpty": true},
    ]);
    let map = shell(r#"sed "s/^/$KMR_INPUT\t/""#);
    folder.job(json!({"input": null, "inputs": inputs, "map": map, "reduce": {"builtin": "identity"}})).succeeds();
    assert_eq!(folder.output(), "b\tx\n{\"k\":\"1\"}\n{\"k\":\"2\"}\n");
    assert_eq!(folder.success()["counters"]["Inputs"], json!({"a": 2, "b": 1, "none": 0}));
    folder.job(json!({"inputs": inputs})).fails_with(&["exactly one of input and inputs"]);
    folder.job(json!({"input": null, "inputs": inputs, "map": null})).fails_with(&["in the input b, map: set"]);
}

#[test]
fn an_empty_day_succeeds_only_if_it_is_allowed() {
    let folder = Folder::new();
    folder.job(json!({"input": {"paths": ["*.log"]}})).fails_with(&["allowEmpty"]);
    folder.job(json!({"input": {"paths": ["*.log"], "allowEmpty": true}})).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS"]);
}
