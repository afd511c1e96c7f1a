//! Graphs that are refused by name, before anything runs.

use serde_json::{Value, json};

use super::{files, result_of, run_spec};
use crate::folder::{Folder, Outcome, shell};

/// Adds a stage that could run by itself, and checks that both `run` and `plan` refuse the job without running it.
#[track_caller]
fn assert_refused(stages: Value, words: &[&str]) {
    let folder = Folder::new();
    let sound = json!({
        "name": "sound", "input": files("in"), "map": shell(r#"touch "$ROOT/ran"; cat"#), "output": {"path": "out"},
    });
    let stages = [&[sound][..], stages.as_array().unwrap()].concat();
    let spec = json!({"parameters": {"day": "monday"}, "stages": stages});
    run_spec(folder.write("in", "a\n"), spec, 2).fails_with(words);
    folder.kmr().args(["plan", "job.yaml"]).fails_with(words);
    assert_eq!(folder.names(""), ["in", "job.yaml", "tmp"]);
}

fn stage(name: &str, input: Value, output: &str) -> Value {
    json!({"name": name, "input": input, "output": {"path": output}})
}

#[test]
fn a_cycle_is_refused() {
    let hen = stage("hen", result_of("egg"), "hens");
    assert_refused(json!([hen, {"name": "egg", "input": result_of("hen")}]), &["hen", "egg", "cycle"]);
    let egg = json!({"name": "egg", "input": files("in"), "files": [{"name": "side", "stage": "hen"}]});
    assert_refused(json!([hen, egg]), &["hen", "egg", "cycle"]);
    assert_refused(json!([stage("snake", result_of("snake"), "snakes")]), &["snake"]);
}

#[test]
fn an_unknown_stage_or_parameter_is_refused() {
    assert_refused(json!([stage("reader", result_of("suond"), "read")]), &["reader", "suond"]);
    let mut reader = stage("reader", files("in"), "read");
    reader["files"] = json!([{"name": "side", "stage": "nowhere"}]);
    assert_refused(json!([reader]), &["reader", "nowhere"]);
    assert_refused(json!([stage("dated", files("in"), "by/$(dya)")]), &["dya"]);
    assert_refused(json!([stage("dated", files("in/$(dya)"), "by")]), &["dya"]);
}

#[test]
fn a_stage_with_no_reader_output_or_check_is_refused() {
    assert_refused(json!([{"name": "idle", "input": result_of("sound")}]), &["idle", "output"]);
    assert_refused(json!([{"name": "idle", "input": files("in"), "repeat": {"maxRounds": 2}}]), &["idle", "output"]);
}

#[test]
fn outputs_that_overlap_are_refused() {
    for path in ["out", "out/", "out/$(day)"] {
        assert_refused(json!([stage("rival", files("in"), path)]), &["sound", "rival"]);
    }
    assert_refused(json!([stage("inner", files("in"), "a/b"), stage("outer", files("in"), "a")]), &["inner", "outer"]);
}

#[test]
fn a_stage_may_not_read_another_stages_output_by_its_path() {
    assert_refused(json!([stage("stale", files("out"), "copy")]), &["stale", "out"]);
}

#[test]
fn names_must_be_plain_and_distinct_and_at_most_32() {
    assert_refused(json!([stage("sound", files("in"), "again")]), &["sound"]);
    assert_refused(json!([stage("../up", files("in"), "up")]), &["../up"]);
    let many = (0..32).map(|number| stage(&format!("s{number}"), files("in"), &format!("out{number}")));
    assert_refused(Value::from_iter(many), &["stages", "32"]);
}

#[test]
fn a_repeat_or_check_that_can_mean_nothing_is_refused() {
    for (field, value, word) in [
        ("repeat", json!({"maxRounds": 0}), "maxRounds"),
        ("repeat", json!({"maxRounds": 2, "whileCounter": "NoGroup"}), "NoGroup"),
        ("checks", json!([{"counter": "Rows/Bad"}]), "max"),
        ("checks", json!([{"counter": "Rows/Bad", "min": 2, "max": 1}]), "min"),
    ] {
        let mut odd = stage("odd", files("in"), "odd");
        odd[field] = value;
        assert_refused(json!([odd]), &[word]);
    }
}
