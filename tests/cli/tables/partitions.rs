//! `output.partitionBy` by column, and runs that replace some partitions.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    column, counter, csv, fails, job, json_lines, output_of, parquet, python, schema, sorted, steps, to, with,
};
use crate::folder::{Folder, Outcome, shell};

#[test]
fn columns_become_folders_and_leave_the_files() {
    let folder = Folder::new();
    folder.write("in", "n,day,hour\n1,2026-01-31,01\n2,,2\n3,2026-01-31,1\n");
    let output = json!({"format": "Csv", "partitionBy": ["day", "hour"]});
    job(&folder, json!({"input": csv("in", &["day Date", "hour Int8"]), "output": output})).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "day=2026-01-31", "day=__HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(folder.read("out/day=2026-01-31/hour=1/part-00000.csv"), "n\n1\n3\n");
    assert_eq!(folder.read("out/day=__HIVE_DEFAULT_PARTITION__/hour=2/part-00000.csv"), "n\n2\n");
}

#[test]
fn odd_values_come_back_from_their_folders_in_kmr_pyarrow_and_duckdb() {
    let folder = Folder::new();
    let values =
        json!(["a/b", "..", "a=b", "50%", "%2F", "a b+c", "é😀", "\"'\\", "a\tb\nc", "*?[x]{y}#:", "_x", null]);
    let row = |(id, key)| format!("{}\n", json!({"id": id, "key": key}));
    folder.write("in", String::from_iter(values.as_array().unwrap().iter().enumerate().map(row)));
    let output = json!({"path": "table", "format": "Parquet", "partitionBy": ["key"]});
    job(&folder, json!({"input": json_lines("in", &["id Int64", "key String"]), "output": output})).succeeds();

    let input = with(parquet("table"), json!({"hivePartitions": true}));
    assert_eq!(column(&output_of(&folder, json!({"input": input, "shuffle": {"orderBy": ["id"]}})), "key"), values);
    python(
        &folder,
        r#"
        import json, duckdb, pyarrow.dataset as ds
        wanted = [json.loads(line)["key"] for line in open("in", encoding="utf-8")]
        got = ds.dataset("table", partitioning="hive").to_table().sort_by("id")["key"].to_pylist()
        assert got == wanted, got
        got = [key for key, in duckdb.sql("select key from 'table/*/*.parquet' order by id").fetchall()]
        assert got == wanted, got
        "#,
    );
}

#[test]
fn dicts_and_lines_of_json_are_partitioned_by_their_fields() {
    let folder = Folder::new();
    steps(
        &folder,
        "
        import json
        def parse(line):
            yield json.loads(line)
        ",
    );
    folder.write("in", "{\"n\":1,\"day\":\"a/b\"}\n{\"day\":7,\"n\":2}\n");
    for map in [shell("cat"), json!({"python": "job.py:parse"})] {
        job(&folder, json!({"map": map, "output": {"format": "JsonLines", "partitionBy": ["day"]}})).succeeds();
        assert_eq!(folder.read("out/day=a%2Fb/part-00000"), "{\"n\":1}\n", "{map}");
        let output = json!({"format": "Csv", "partitionBy": ["day"], "schema": schema(&["day String", "n Int64"])});
        job(&folder, json!({"map": map, "output": output})).succeeds();
        assert_eq!(folder.read("out/day=7/part-00000.csv"), "n\n2\n", "{map}");
    }
}

#[test]
fn columns_that_cannot_name_folders_are_refused() {
    let folder = Folder::new();
    folder.write("in", format!("n,tags,long\n1,[1],{}\n", "x".repeat(300)));
    for (by, words) in [
        (json!(["m"]), "there is no column m; choose from n, tags, long"),
        (json!(["tags"]), "cannot name a folder"),
        (json!(["long"]), "over 255 bytes"),
    ] {
        let output = json!({"format": "Parquet", "partitionBy": by});
        fails(&folder, json!({"input": csv("in", &["tags List<Int8>"]), "output": output}), &[words]);
    }
    let spec = json!({"input": csv("in", &[]), "output": {"format": "Csv", "partitionBy": ["n"]}});
    fails(folder.write("in", "n\n1\n"), spec, &["names every column"]);
}

/// A job that loads `text` into `out`, partitioned by `day` and `shop`.
fn load(folder: &Folder, text: &str, columns: &[&str], settings: Value) -> Command {
    let output = with(json!({"format": "Parquet", "partitionBy": ["day", "shop"]}), settings);
    job(folder.write("in", text), json!({"input": csv("in", columns), "output": output, "parameters": {"day": "2"}}))
}

fn three_days() -> Folder {
    let folder = Folder::new();
    load(&folder, "day,shop,n\n1,a,1\n2,a,2\n2,b,3\n3,a,4\n", &["n Int64"], json!({})).succeeds();
    folder
}

/// Each row of `out` as its day, shop and `n`.
#[track_caller]
fn table(folder: &Folder) -> String {
    let input = with(parquet("out"), json!({"hivePartitions": true, "columns": ["day", "shop", "n"]}));
    let output = with(to("Csv"), json!({"path": "back", "csv": {"header": false}}));
    job(folder, json!({"input": input, "output": output})).succeeds();
    sorted(&folder.read("back/part-00000.csv")).join(" ")
}

#[test]
fn a_run_replaces_exactly_the_partitions_that_it_owns_even_with_nothing() {
    let folder = three_days();
    load(&folder, "day,shop,n\n2,c,5\n", &["n Int64"], json!({"partitions": {"day": ["$(day)"]}})).succeeds();
    assert_eq!(table(&folder), "1,a,1 2,c,5 3,a,4");
    load(&folder, "day,shop,n\n", &["n Int64"], json!({"partitions": {"day": ["1", "9"]}})).succeeds();
    assert_eq!(table(&folder), "2,c,5 3,a,4");
    load(&folder, "day,shop,n\n4,a,6\n", &["n Int64"], json!({"partitions": {"shop": ["a"]}})).succeeds();
    assert_eq!(table(&folder), "2,c,5 4,a,6");
}

#[test]
fn a_row_outside_those_partitions_fails_the_job_or_is_dropped_and_counted() {
    let folder = three_days();
    let (text, owned) = ("day,shop,n\n2,a,5\n1,a,6\n,a,7\n", json!({"partitions": {"day": ["2"]}}));
    load(&folder, text, &["n Int64"], owned.clone()).fails_with(&["day=1", "output.partitions", "outside"]);
    assert_eq!(table(&folder), "1,a,1 2,a,2 2,b,3 3,a,4");

    load(&folder, text, &["n Int64"], with(owned, json!({"outside": "Drop"}))).succeeds();
    assert_eq!(counter(&folder, "Task", "DROPPED_RECORDS"), 2);
    assert_eq!(table(&folder), "1,a,1 2,a,5 3,a,4");
}

#[test]
fn a_value_that_no_folder_would_have_is_refused_before_it_drops_every_row() {
    let folder = three_days();
    let settings = json!({"partitions": {"day": ["02"]}, "outside": "Drop"});
    load(&folder, "day,shop,n\n02,a,5\n", &["n Int64", "day Int64"], settings).fails_with(&["write it as \"2\""]);
}

#[test]
fn replacing_part_of_a_table_may_add_a_column_but_not_change_a_type() {
    let folder = three_days();
    for settings in [json!({"partitions": {"day": ["2"]}}), json!({"mode": "OverwritePartitions"})] {
        let words = ["cannot replace part of the table", "column n", "String", "Int64"];
        load(&folder, "day,shop,n\n2,a,five\n", &[], settings).fails_with(&words);
        assert_eq!(table(&folder), "1,a,1 2,a,2 2,b,3 3,a,4");
    }
    load(&folder, "day,shop,extra\n2,a,x\n", &[], json!({"partitions": {"day": ["2"]}})).succeeds();
    assert_eq!(table(&folder), "1,a,1 2,a, 3,a,4");
    load(&folder, "day,shop,n\n2,a,five\n", &[], json!({"partitions": {"day": ["1", "2", "3"]}})).succeeds();
    assert_eq!(table(&folder), "2,a,five");
}
