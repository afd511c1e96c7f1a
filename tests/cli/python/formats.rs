//! What a mapper gets from each input format, and what each output format takes.

use std::io::Read;

use serde_json::{Value, json};

use super::{gzip, job, once, output_of, rows, sorted, step, text};
use crate::folder::{Folder, Outcome, shell};

const SHOW: &str = "
    def show(record):
        yield ascii(record)

    def show_both(key, value):
        yield f'{key!a} and {value!a}'
";

#[track_caller]
fn shown(input: Value, content: &str) -> String {
    output_of(SHOW, content, json!({"input": input, "map": step("show")}))
}

#[test]
fn a_mapper_of_text_gets_each_line_without_its_end() {
    for input in [json!({}), json!({"format": "NLine", "linesPerSplit": 2}), json!({"format": "Combine"})] {
        let output = shown(input.clone(), "a b\r\nc\td\n\né");
        assert_eq!(sorted(&output), ["''", r"'\xe9'", "'a b'", r"'c\td'"], "{input}");
    }
}

#[test]
fn a_mapper_of_pairs_gets_two_strings_together_or_apart() {
    let input = json!({"format": "KeyValue"});
    assert_eq!(shown(input.clone(), "1\t2\t3\nalone\n"), "('1', '2\\t3')\n('alone', '')\n");
    assert_eq!(shown(json!({"sendKey": true}), "ab\nc\n"), "('0', 'ab')\n('3', 'c')\n");
    assert_eq!(output_of(SHOW, "1\t2\n", json!({"input": input, "map": step("show_both")})), "'1' and '2'\n");
}

#[test]
fn a_mapper_of_csv_gets_dicts_or_lists_of_strings() {
    let content = "id,note\n7,\"a\nb\"\n";
    assert_eq!(shown(json!({"format": "Csv"}), content), "{'id': '7', 'note': 'a\\nb'}\n");
    assert_eq!(shown(json!({"format": "Csv", "csv": {"header": false}}), content), "['id', 'note']\n['7', 'a\\nb']\n");
}

#[test]
fn a_mapper_gets_floats_for_nan_and_infinity() {
    assert_eq!(shown(json!({"format": "JsonLines"}), "[NaN][-Infinity]"), "[nan]\n[-inf]\n");
}

#[test]
fn a_mapper_of_json_lines_gets_what_json_loads_gives() {
    let content = "{\"b\": 1.0, \"a\": [null, true]}\n\n123456789012345678901234567890\n\"\\u00e9\"\nnull\n";
    let expected = "{'b': 1.0, 'a': [None, True]}\n123456789012345678901234567890\n'\\xe9'\nNone\n";
    assert_eq!(shown(json!({"format": "JsonLines"}), content), expected);
}

#[test]
fn rows_are_written_as_parquet_and_read_back() {
    let code = "
        from datetime import date, datetime, timedelta, timezone
        from decimal import Decimal

        def make(line):
            at = datetime(2026, 1, 2, 4, 4, 5, 678901, timezone(timedelta(hours=1)))
            yield {'id': 2**62, 'price': Decimal('12.50'), 'day': date(2026, 1, 2), 'at': at, 'ok': True, 'share': 0.5}
    ";
    let schema = json!([
        {"name": "id", "type": "Int64"}, {"name": "price", "type": "Decimal", "scale": 2},
        {"name": "day", "type": "Date"}, {"name": "at", "type": "Timestamp"}, {"name": "ok", "type": "Boolean"},
        {"name": "share", "type": "Double"}, {"name": "note", "type": "String"},
    ]);
    let folder = Folder::new();
    let output = json!({"path": "table", "format": "Parquet", "schema": schema});
    job(folder.write("in", "x\n"), code, json!({"map": step("make"), "output": output})).succeeds();
    job(&folder, SHOW, json!({"input": {"paths": ["table"], "format": "Parquet"}, "map": step("show")})).succeeds();
    let expected = "{'id': 4611686018427387904, 'price': '12.50', 'day': '2026-01-02', \
                    'at': '2026-01-02T03:04:05.678901Z', 'ok': True, 'share': 0.5, 'note': None}\n";
    assert_eq!(folder.output(), expected);
}

#[test]
fn a_mapper_of_whole_files_gets_paths_and_may_fail_on_some() {
    let code = "
        from pathlib import Path
        import kmr

        def measure(path):
            content = Path(path).read_bytes()
            kmr.count('Files', 'Seen')
            yield Path(path).name, len(content)
            assert content
    ";
    let folder = Folder::new();
    folder.write("in/a b.bin", b"\0\xFF\n").write("in/empty", "").write("in/z.gz", "raw!");
    let spec = |limit: u32| json!({"input": {"format": "WholeFile", "maxFailedFiles": limit}, "map": once("measure")});
    job(&folder, code, spec(0)).fails_with(&["in/empty", "AssertionError"]);
    job(&folder, code, spec(1)).succeeds();
    assert_eq!(sorted(&folder.output()), ["a b.bin\t3", "z.gz\t4"]);
    assert_eq!(folder.success()["counters"]["Files"]["Seen"], 2);
    assert_eq!(folder.success()["skipped"][0]["inputs"], json!([folder.path("in/empty")]));
}

#[test]
fn compressed_files_are_read_and_written() {
    let folder = Folder::new();
    let spec = json!({"map": step("show"), "output": {"compression": "Gzip"}});
    job(folder.write("in", gzip("a\nb\n")), SHOW, spec).succeeds();
    let mut found = String::new();
    flate2::read::MultiGzDecoder::new(&folder.parts("out")["part-00000.gz"][..]).read_to_string(&mut found).unwrap();
    assert_eq!(found, "'a'\n'b'\n");
}

#[test]
fn pairs_take_the_outputs_separator_and_fill_its_partitions() {
    let code = "
        def by_parity(line):
            yield int(line) % 2, {'n': int(line)}
    ";
    let spec = json!({"map": step("by_parity"), "output": {"separator": "|"}});
    assert!(output_of(code, "3\n", spec).starts_with("1|{"));

    let folder = Folder::new();
    let spec = json!({"map": step("by_parity"), "output": {"format": "JsonLines", "partitionBy": ["odd"]}});
    job(folder.write("in", "1\n2\n3\n"), code, spec).succeeds();
    assert_eq!(rows(&text(&folder, "out/odd=0")), [json!({"n": 2})]);
    assert_eq!(rows(&text(&folder, "out/odd=1")), [json!({"n": 1}), json!({"n": 3})]);
}

#[test]
fn a_line_that_is_not_json_is_refused_by_a_json_lines_output() {
    let folder = Folder::new();
    let spec = json!({"map": once("show"), "output": {"format": "JsonLines"}});
    job(folder.write("in", "a\n"), SHOW, spec).fails_with(&["not JSON"]);
}

#[test]
fn bytes_that_are_not_utf8_pass_through_unchanged() {
    let code = "
        def cut(line):
            assert any('\\udc80' <= character <= '\\udcff' for character in line)
            yield tuple(line.split('\\t'))

        def each(key, values):
            return ((key, value) for value in values)
    ";
    // The second value is how a surrogate would look in UTF-8, and the third is cut short.
    let content = b"a\xFF\t\x80\0\xC3\xA9\nb\t\xED\xB2\x80\nc\xC0\xAF\t\xF0\x9F\x98\n";
    let folder = Folder::new();
    folder.write("in", content);
    for spec in [
        json!({"map": step("cut")}),
        json!({"map": step("cut"), "reduce": step("each")}),
        json!({"map": step("cut"), "reduce": shell("cat")}),
        json!({"map": shell("cat"), "reduce": step("each")}),
    ] {
        job(&folder, code, spec.clone()).succeeds();
        assert_eq!(folder.parts("out")["part-00000"], content, "{spec}");
    }
}
