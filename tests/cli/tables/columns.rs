//! The columns of an input, and what steps get of them.

use serde_json::{Value, json};

use super::{
    column, csv, fails, job, json_lines, output_of, parquet, plan, python, rows, schema, sorted, steps, to, with,
    write_parquet,
};
use crate::folder::{Folder, Outcome, shell, stderr};

#[track_caller]
fn plan_of(folder: &Folder, spec: Value) -> Value {
    let output = plan(folder, spec).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    serde_yaml::from_slice(&output.stdout).unwrap()
}

/// The name and type of each column that `kmr plan` prints for an input.
#[track_caller]
pub fn planned(folder: &Folder, input: Value) -> Vec<String> {
    let plan = plan_of(folder, json!({"input": input, "output": to("Parquet")}));
    let describe =
        |column: &Value| format!("{} {}", column["name"].as_str().unwrap(), column["type"].as_str().unwrap());
    plan["columns"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn as_csv(folder: &Folder, input: Value) -> String {
    output_of(folder, json!({"input": input, "output": to("Csv")}))
}

fn both(first: &str, second: &str) -> Value {
    json!({"paths": [first, second], "format": "Parquet"})
}

#[test]
fn columns_are_those_of_all_files_and_widen_without_loss() {
    let folder = Folder::new();
    python(
        &folder,
        r#"
        import pyarrow as pa, pyarrow.parquet as pq
        def write(name, **columns):
            pq.write_table(pa.table({name: pa.array([value], kind) for name, (value, kind) in columns.items()}), name)
        write("a", id=(1, pa.int32()), old=("x", pa.string()), real=(0.5, pa.float32()), cost=(1, pa.decimal128(5, 2)),
            late=(None, pa.null()), tags=([255], pa.list_(pa.uint8())))
        write("b", new=(True, pa.bool_()), id=(2**40, pa.int64()), real=(0.1, pa.float64()),
            cost=(2, pa.decimal128(6, 4)), late=("y", pa.string()), tags=([-1], pa.list_(pa.int16())))
        "#,
    );
    assert_eq!(
        planned(&folder, both("a", "b")),
        [
            "id Int64",
            "old String",
            "real Double",
            "cost Decimal(7, 4)",
            "late String",
            "tags List<Int16>",
            "new Boolean"
        ]
    );
    assert_eq!(
        as_csv(&folder, both("a", "b")),
        "id,old,real,cost,late,tags,new\n1,x,0.5,1.0000,,[255],\n1099511627776,,0.1,2.0000,y,[-1],true\n"
    );
}

#[test]
fn types_that_conflict_are_refused_until_the_schema_settles_them_or_the_column_is_left_out() {
    let folder = Folder::new();
    write_parquet(&folder, "a", &["id Int64"], "id,name\n9007199254740993,x\n");
    for (other, name) in [("id Double", "Double"), ("id String", "String")] {
        write_parquet(&folder, "b", &[other], "id,name\n7,y\n");
        let spec = json!({"input": both("a", "b"), "output": to("Csv")});
        job(&folder, spec).fails_with(&["column id", "Int64", name, "input.schema"]);
    }
    let typed = with(both("a", "b"), json!({"schema": schema(&["id Int64"])}));
    assert_eq!(as_csv(&folder, typed), "id,name\n9007199254740993,x\n7,y\n");
    assert_eq!(as_csv(&folder, with(both("a", "b"), json!({"columns": ["name"]}))), "name\nx\ny\n");
}

#[test]
fn names_that_differ_only_in_case_or_that_no_file_has_are_refused() {
    let folder = Folder::new();
    folder.write("in/a", "id,n\n1,2\n").write("in/b", "ID,n\n3,4\n");
    for (input, words) in [
        (csv("in", &[]), "differ only in case"),
        (csv("in/a", &["idd Int64"]), "no file has the column idd of input.schema; choose from id, n"),
        (with(csv("in/a", &[]), json!({"columns": ["m"]})), "no file has the column m of input.columns"),
    ] {
        job(&folder, json!({"input": input, "output": to("Csv")})).fails_with(&[words]);
    }
}

#[test]
fn csv_files_are_matched_by_header_and_a_schema_may_type_only_some_columns() {
    let folder = Folder::new();
    folder.write("in/a", "zip,n\n007,01\n").write("in/b", "extra,n,zip\nx,,008\n");
    let input = csv("in", &["n Int64"]);
    assert_eq!(planned(&folder, input.clone()), ["zip String", "n Int64", "extra String"]);
    assert_eq!(as_csv(&folder, input.clone()), "zip,n,extra\n007,1,\n008,,x\n");
    assert_eq!(as_csv(&folder, with(input, json!({"columns": ["n", "zip"]}))), "n,zip\n1,007\n,008\n");
}

#[test]
fn a_schema_names_the_first_columns_of_csv_with_no_header() {
    let folder = Folder::new();
    let input = with(csv("in", &["id Int64", "day Date"]), json!({"csv": {"header": false}}));
    folder.write("in", "01,2026-01-31,x\n2,,y\n");
    assert_eq!(planned(&folder, input.clone()), ["id Int64", "day Date", "_c2 String"]);
    assert_eq!(as_csv(&folder, input), "id,day,_c2\n1,2026-01-31,x\n2,,y\n");
}

#[test]
fn fields_of_json_that_the_schema_leaves_out_are_kept_as_json() {
    let folder = Folder::new();
    folder.write("in", "{\"id\":\"1\",\"more\":{\"a\":[1.50]}}\n{\"more\":\"x\"}\n");
    let input = json_lines("in", &["id Int64"]);
    assert_eq!(planned(&folder, input.clone()), ["id Int64", "more Json"]);
    job(&folder, json!({"input": input, "output": {"path": "table", "format": "Parquet"}})).succeeds();
    let written = output_of(&folder, json!({"input": parquet("table"), "shuffle": {"orderBy": ["id"]}}));
    assert_eq!(written, "{\"id\":1,\"more\":{\"a\":[1.50]}}\n{\"id\":null,\"more\":\"x\"}\n");
}

#[test]
fn a_field_of_json_that_first_comes_late_is_never_dropped_silently() {
    let folder = Folder::new();
    folder.write("in", format!("{}{{\"id\":2,\"late\":1}}\n", "{\"id\":1}\n".repeat(1000)));
    let input = json_lines("in", &["id Int64"]);
    fails(&folder, json!({"input": input, "output": to("Csv")}), &["line 1001", "late", "input.schema"]);
    assert!(as_csv(&folder, with(input, json!({"columns": ["id"]}))).ends_with("\n1\n2\n"));
}

#[test]
fn folders_become_columns_that_are_strings_unless_the_schema_says_otherwise() {
    let folder = Folder::new();
    folder.write("in/day=2026-01-31/hour=01/a.csv", "n\n1\n");
    folder.write("in/day=__HIVE_DEFAULT_PARTITION__/hour=a%2Fb/a.csv", "n\n2\n");
    folder.write("in/day=2026-02-01/hour=03/a.csv", "n,hour\n3,own\n");
    let input = with(csv("in", &["day Date"]), json!({"hivePartitions": true, "columns": ["n", "day", "hour"]}));
    assert_eq!(planned(&folder, input.clone()), ["n String", "day Date", "hour String"]);
    let written = as_csv(&folder, input.clone());
    assert_eq!(sorted(&written), ["1,2026-01-31,01", "2,,a/b", "3,2026-02-01,own", "n,day,hour"]);

    let written = output_of(&folder, json!({"input": input, "map": shell("grep '\"1\"' || true")}));
    assert_eq!(written, "{\"n\":\"1\",\"day\":\"2026-01-31\",\"hour\":\"01\"}\n");

    folder.write("in/day=never/hour=04/a.csv", "n\n4\n");
    job(&folder, json!({"input": input, "output": to("Csv")})).fails_with(&["day=never", "no Date"]);
}

#[test]
fn commands_and_python_steps_get_the_types_of_the_schema() {
    let folder = Folder::new();
    folder.write("in.csv", "id,cost,tags,name\n007,1.5,[1],x\n");
    folder.write("in.json", "{\"id\":\"007\",\"cost\":1.5,\"tags\":[1],\"name\":\"x\"}\n");
    write_parquet(&folder, "table", &[], &folder.read("in.csv"));
    let columns = ["id Int64", "cost Decimal(5, 2)", "tags List<Int8>"];
    steps(
        &folder,
        "
        def show(row):
            yield f'{row[\"id\"]!r} {row[\"cost\"]} {row[\"tags\"]!r} {row[\"name\"]!r}'
        ",
    );
    let stored = with(parquet("table"), json!({"schema": schema(&columns)}));
    for input in [csv("in.csv", &columns), json_lines("in.json", &columns), stored] {
        let written = output_of(&folder, json!({"input": input, "map": shell("cat")}));
        assert_eq!(rows(&written), [json!({"id": 7, "cost": "1.50", "tags": [1], "name": "x"})], "{input}");
        let written = output_of(&folder, json!({"input": input, "map": {"python": "job.py:show"}}));
        assert_eq!(written, "7 1.50 [1] 'x'\n", "{input}");
    }
}

#[test]
fn text_is_a_table_of_lines_or_of_keys_and_values() {
    let folder = Folder::new();
    let inputs = json!([{"name": "a", "paths": ["in"]}, {"name": "b", "paths": ["in"], "format": "KeyValue"}]);
    let reduce = json!({"sql": "select [line, key, value] as cells from a, b"});
    folder.write("in", "k\tv\n");
    for steps in [json!({"map": {"sql": "from input"}, "reduce": reduce}), json!({"reduce": reduce})] {
        let written = output_of(&folder, with(steps, json!({"inputs": inputs})));
        assert_eq!(column(&written, "cells"), json!([["k\tv", "k", "v"]]));
    }
}

#[test]
fn plan_prints_the_columns_of_each_input_and_writes_nothing() {
    let folder = Folder::new();
    folder.write("a", "id,left_only\n1,x\n").write("b", "id,right_only\n1,2\n");
    let inputs = json!([
        with(csv("a", &["id Int32"]), json!({"name": "a"})),
        with(csv("b", &["id Int64", "right_only Decimal(3, 1)"]), json!({"name": "b"})),
    ]);
    let mut printed = plan_of(&folder, json!({"inputs": inputs, "shuffle": {"by": ["id"]}}));
    printed["spec"].take();
    for columns in [["id Int32", "left_only String"], ["id Int64", "right_only Decimal(3, 1)"]] {
        assert!(printed.to_string().contains(&schema(&columns).to_string()), "{printed}");
    }
    assert!(!folder.path("out").exists());
}
