//! How tables are written.

use serde_json::{Value, json};

use super::{column, csv, fails, job, json_lines, lines, output_of, parquet, parts, python, schema, steps, to, with};
use crate::folder::{Folder, Outcome, shell};

fn as_csv(settings: Value) -> Value {
    json!({"format": "Csv", "csv": settings})
}

#[test]
fn csv_is_quoted_where_it_must_be_and_tells_null_from_an_empty_string() {
    let folder = Folder::new();
    folder.write("in", r#"{"a":"","b":null} {"a":"x,y","b":[1,2]} {"a":"\"\n","b":[]} {"a":"x;y"}"#.replace(' ', "\n"));
    let input = json_lines("in", &["a String", "b List<Int8>"]);
    let written = output_of(&folder, json!({"input": input, "output": to("Csv")}));
    assert_eq!(written, "a,b\n\"\",\n\"x,y\",\"[1,2]\"\n\"\"\"\n\",[]\nx;y,\n");
    assert_eq!(folder.names("out"), ["_SUCCESS", "part-00000.csv"]);
    let written =
        output_of(&folder, json!({"input": input, "output": as_csv(json!({"delimiter": ";", "header": false}))}));
    assert_eq!(written, "\"\";\nx,y;[1,2]\n\"\"\"\n\";[]\n\"x;y\";\n");
}

#[test]
fn text_that_starts_like_a_formula_is_escaped_only_when_asked() {
    let folder = Folder::new();
    let text = "=name,n\n=1+1,-1\n+1,2\n-1,3\n@a,4\n\tx,5\na=b,6\n";
    let spec = |output| json!({"input": csv("in", &["n Int64"]), "output": output});
    assert_eq!(output_of(folder.write("in", text), spec(to("Csv"))), text);
    let written = output_of(&folder, spec(as_csv(json!({"escapeFormulas": true}))));
    assert_eq!(written, "\"'=name\",n\n\"'=1+1\",-1\n\"'+1\",2\n\"'-1\",3\n\"'@a\",4\n\"'\tx\",5\na=b,6\n");
}

#[test]
fn a_schema_converts_and_orders_a_tables_columns_and_must_name_them_all() {
    let folder = Folder::new();
    folder.write("in", "id,cost\n007,1.5\n");
    let spec =
        |columns: &[&str]| json!({"input": csv("in", &[]), "output": {"format": "Csv", "schema": schema(columns)}});
    assert_eq!(output_of(&folder, spec(&["cost Decimal(5, 2)", "id Int8"])), "cost,id\n1.50,7\n");
    fails(&folder, spec(&["id Int8"]), &["cost is not in output.schema"]);
    fails(&folder, spec(&["id Int8", "cost Int64"]), &["cost", "1.5", "no Int64"]);
}

#[test]
fn lines_and_dicts_are_written_with_nested_types() {
    let folder = Folder::new();
    steps(
        &folder,
        "
        import json
        def parse(line):
            yield json.loads(line)
        ",
    );
    folder.write("in", "{\"point\":{\"x\":1,\"tags\":[\"a\"]},\"rates\":{\"k\":0.5}}\n{}\n");
    let columns = schema(&["point Struct<x: Int8, tags: List<String>>", "rates Map<String, Double>"]);
    for (path, map) in [("lines", shell("cat")), ("dicts", json!({"python": "job.py:parse"}))] {
        job(&folder, json!({"map": map, "output": {"path": path, "format": "Parquet", "schema": columns}})).succeeds();
    }
    python(
        &folder,
        r#"
        import pyarrow.parquet as pq
        wanted = [{"point": {"x": 1, "tags": ["a"]}, "rates": [("k", 0.5)]}, {"point": None, "rates": None}]
        for path in "lines", "dicts":
            rows = pq.read_table(path).to_pylist()
            assert rows == wanted, rows
        "#,
    );
}

/// Rows that do not compress well.
fn noisy_rows(count: usize) -> String {
    let noise = |id: usize| fastrand::Rng::with_seed(id as u64).u128(..);
    lines("id,noise", count, |id| format!("{id},{:032x}", noise(id)))
}

/// The ids in `out`, in the order of its files.
#[track_caller]
fn ids(folder: &Folder, format: &str) -> Value {
    let input = json!({"paths": ["out"], "format": format, "schema": schema(&["id Int64"])});
    job(folder, json!({"input": input, "output": {"path": "back"}})).succeeds();
    column(&folder.read("back/part-00000"), "id")
}

#[test]
fn max_rows_per_file_cuts_parts_in_each_format() {
    let folder = Folder::new();
    folder.write("in", noisy_rows(25));
    for (format, suffix) in [("Parquet", ".parquet"), ("JsonLines", ""), ("Csv", ".csv")] {
        let output = json!({"format": format, "maxRowsPerFile": 10});
        job(&folder, json!({"input": csv("in", &["id Int64"]), "output": output})).succeeds();
        let names = Vec::from_iter(folder.parts("out").into_keys());
        assert_eq!(names, [0, 1, 2].map(|number| format!("part-00000-0000{number}{suffix}")));
        assert_eq!(ids(&folder, format), Value::from_iter(0..25), "{format}");
    }
    assert_eq!(Vec::from_iter(parts(&folder).iter().map(|part| part.lines().count())), [11, 11, 6]);

    output_of(folder.write("in", "a\nb\nc\nd\n"), json!({"map": shell("cat"), "output": {"maxRowsPerFile": 2}}));
    assert_eq!(parts(&folder), ["a\nb\n", "c\nd\n"]);
}

#[test]
fn max_file_size_bounds_files_in_each_format_and_fills_them_well() {
    const LIMIT: usize = 32 << 10;
    let folder = Folder::new();
    folder.write("in", noisy_rows(4000));
    for format in ["Parquet", "JsonLines", "Csv"] {
        let output = json!({"format": format, "maxFileSize": LIMIT});
        job(&folder, json!({"input": csv("in", &["id Int64"]), "output": output})).succeeds();
        let sizes = Vec::from_iter(folder.parts("out").values().map(Vec::len));
        let (last, full) = sizes.split_last().unwrap();
        assert!(*last <= LIMIT && full.iter().all(|size| (LIMIT / 2..=LIMIT).contains(size)), "{format}: {sizes:?}");
        assert!(ids(&folder, format) == Value::from_iter(0..4000), "{format}");
    }
}

#[test]
fn a_row_over_max_file_size_gets_a_file_of_its_own() {
    let folder = Folder::new();
    let long = "x".repeat(2000);
    let output = json!({"format": "Csv", "maxFileSize": "1Ki"});
    output_of(
        folder.write("in", format!("text\n{long}\na\n{long}\n")),
        json!({"input": csv("in", &[]), "output": output}),
    );
    assert_eq!(parts(&folder), [format!("text\n{long}\n"), "text\na\n".into(), format!("text\n{long}\n")]);
}

#[test]
fn two_runs_write_the_same_bytes() {
    let folder = Folder::new();
    folder.write("in", noisy_rows(1000));
    let input = with(csv("in", &["id Int64"]), json!({"splitSize": "8Ki"}));
    job(&folder, json!({"input": input, "output": {"path": "table", "format": "Parquet"}})).succeeds();
    let input = with(parquet("table"), json!({"maxFilesPerSplit": 1}));
    let map = json!({"sql": "select id % 7 as k, noise from input"});
    for work in [
        json!({"reduce": {"tasks": 3}}),
        json!({"shuffle": {"orderBy": ["noise"]}, "reduce": {"tasks": 3}}),
        json!({"map": map, "shuffle": {"by": ["k"]}, "reduce": {"sql": "select k, list(noise) from input group by k"}}),
    ] {
        let run = || {
            job(&folder, with(json!({"input": input, "output": to("Parquet")}), work.clone())).succeeds();
            folder.parts("out")
        };
        assert!(run() == run(), "{work}");
    }
}
