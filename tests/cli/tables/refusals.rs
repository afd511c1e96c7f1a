//! Specs that are refused before any task runs.

use serde_json::{Value, json};

use super::{csv, job, schema, steps, to, with};
use crate::folder::{Folder, Outcome, shell};

/// Fields that replace those of a job which reads CSV, and words of the refusal.
type Case = (Value, &'static str);

fn of_steps() -> Vec<Case> {
    let query = json!({"sql": "select * from input"});
    let tolerant = json!({"python": "job.py:step", "protocol": "Arrow", "maxFailedRecords": 1});
    vec![
        (json!({"map": {"command": ["cat"], "partial": true}}), "map.partial needs sql"),
        (json!({"reduce": {"command": ["cat"], "partial": true}}), "reduce.partial needs sql"),
        (json!({"map": {"builtin": "identity", "protocol": "Arrow"}}), "map.protocol needs a command or a python step"),
        (json!({"reduce": with(query.clone(), json!({"protocol": "Arrow"}))}), "reduce.protocol needs a command"),
        (json!({"input": to("WholeFile"), "map": query}), "which format: WholeFile does not give"),
        (json!({"input": to("NLine"), "map": query}), "which format: NLine does not give"),
        (json!({"map": tolerant}), "map.maxFailedRecords does not go with protocol: Arrow"),
        (json!({"reduce": tolerant}), "reduce.maxFailedRecords does not go with protocol: Arrow"),
        (json!({"map": {"sql": "select '$(day)'"}, "parameters": {"day": "1"}}), "$(day) is inside quotes"),
        (json!({"map": {"sql": "select \"$(day)\""}, "parameters": {"day": "1"}}), "$(day) is inside quotes"),
        (json!({"map": {"sql": "select $(day)"}}), "$(day) names no parameter"),
    ]
}

fn of_shuffles() -> Vec<Case> {
    let by = |more: Value| with(json!({"by": ["a"]}), more);
    let named = |name: &str, by: Value| with(csv("in", &[]), json!({"name": name, "by": by}));
    let uneven = [named("x", json!(["a"])), named("y", json!(["a", "b"]))];
    vec![
        (json!({"shuffle": by(json!({"schema": schema(&["a Integer"])}))}), "shuffle.schema: the column a cannot have"),
        (json!({"shuffle": by(json!({})), "combine": shell("cat")}), "combine does not go with a table's shuffle"),
        (json!({"shuffle": by(json!({"sortBy": "-k1,1n"}))}), "remove the fields for lines and pairs"),
        (json!({"shuffle": by(json!({"groupFields": 1}))}), "remove the fields for lines and pairs"),
        (json!({"shuffle": by(json!({})), "reduce": {"builtin": "sum"}}), "not a table's rows; use sql"),
        (json!({"shuffle": {"by": ["a", "a"]}}), "shuffle.by names a column twice"),
        (json!({"shuffle": {"orderBy": ["a", "a desc"]}}), "shuffle.orderBy names a column twice"),
        (json!({"input": null, "inputs": uneven, "shuffle": by(json!({}))}), "must name as many columns"),
        (json!({"map": shell("cat"), "reduce": {"tasks": 2}}), "reduce: set exactly one of"),
        (json!({"map": shell("cat"), "shuffle": by(json!({}))}), "give them in shuffle.schema"),
        (json!({"input": to("JsonLines"), "shuffle": by(json!({}))}), "JSON has no types"),
    ]
}

fn of_outputs() -> Vec<Case> {
    let output = |fields: Value| json!({"output": fields});
    let owning = |more: Value| output(with(json!({"partitionBy": ["a"], "partitions": {"a": ["1"]}}), more));
    let only_folders = json!({"format": "Csv", "schema": schema(&["a String"]), "partitionBy": ["a"]});
    vec![
        (output(json!({"format": "Csv", "schema": schema(&["a Decimal(77, 2)"])})), "output.schema: the column a"),
        (output(json!({"schema": schema(&["a String"])})), "output.schema needs format: Parquet or Csv"),
        (output(json!({"csv": {"header": false}})), "output.csv needs format: Csv"),
        (output(json!({"maxFileSize": 512})), "output.maxFileSize must be at least 1Ki"),
        (output(json!({"outside": "Drop"})), "output.outside needs partitions"),
        (owning(json!({"partitions": {"b": ["1"]}})), "b is not in partitionBy"),
        (owning(json!({"partitions": {"a": []}})), "give a one or more values"),
        (owning(json!({"partitions": {"a": [""]}})), "none of them empty"),
        (owning(json!({"partitions": {"a": ["$(day)"]}, "outside": "Drop"})), "$(day) names no parameter"),
        (owning(json!({"mode": "Overwrite"})), "does not go with mode: Overwrite"),
        (json!({"map": shell("cat"), "output": to("Csv")}), "give the columns in output.schema"),
        (json!({"map": shell("cat"), "output": to("Parquet")}), "give the columns in output.schema"),
        (json!({"map": shell("cat"), "output": only_folders}), "a file needs one more"),
    ]
}

fn of_inputs() -> Vec<Case> {
    let after_lines = |map: Value| {
        let first = json!({"name": "first", "input": {"paths": ["in"]}, "map": shell("cat")});
        let input = json!({"stage": "first", "columns": ["a"]});
        let last = json!({"name": "last", "input": input, "map": map, "output": {"path": "out"}});
        json!({"input": null, "stages": [first, last]})
    };
    let too_deep = format!("a {}Int8{}", "List<".repeat(40), ">".repeat(40));
    let untyped = json!({"name": "x", "paths": ["in"], "format": "JsonLines"});
    let query = json!({"sql": "select * from input"});
    vec![
        (json!({"input": csv("in", &["a List<Int64"])}), "input.schema: the column a cannot have the type"),
        (json!({"input": csv("in", &[&too_deep])}), "input.schema: the column a"),
        (json!({"input": csv("in", &["a Int8", "a Int8"])}), "input.schema"),
        (json!({"input": null, "inputs": [untyped], "map": query}), "in the input x, JSON has no types"),
        (after_lines(shell("cat")), "only where it is read as a table"),
        (after_lines(query), "need format: JsonLines"),
    ]
}

#[test]
fn a_spec_that_cannot_work_is_refused_with_its_cure() {
    let folder = Folder::new();
    steps(folder.write("in", "a,b\n1,2\n"), " pass");
    for (fields, words) in [of_steps(), of_shuffles(), of_outputs(), of_inputs()].concat() {
        let mut spec = with(json!({"input": csv("in", &[])}), fields);
        spec.as_object_mut().unwrap().retain(|_, field| !field.is_null());
        let said = job(&folder, spec).fails_with(&[words]);
        assert!(!said.contains("WARN attempt") && !folder.path("out").exists(), "{said}");
    }
}
