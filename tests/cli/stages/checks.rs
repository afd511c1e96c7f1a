//! Checks on counters, which stand between a finished run and its commit.

use serde_json::{Value, json};

use super::{files, overwrite, result_of, run, run_spec, text};
use crate::folder::{Folder, Outcome, shell};

fn drop_bad_lines() -> Value {
    shell(r#"awk '/bad/ { print "reporter:counter:Rows,Bad,1" > "/dev/stderr"; next } { print }'"#)
}

#[test]
fn a_failed_check_gives_both_numbers_and_leaves_the_old_output_of_a_job_without_stages() {
    let folder = Folder::new();
    let check = json!({"counter": "Rows/Bad", "per": "Task/MAP_INPUT_RECORDS", "max": 0.25});
    let job = json!({"map": drop_bad_lines(), "output": overwrite("out"), "checks": [check]});
    folder.write("in", "a\nb\nc\nbad\n").job(job.clone()).succeeds();
    let words = ["Rows/Bad is 2", "Task/MAP_INPUT_RECORDS is 3", "0.25"];
    folder.write("in", "new\nbad\nbad\n").job(job).fails_with(&words);
    assert_eq!(text(&folder, "out"), "a\nb\nc\n");
}

#[test]
fn a_stage_with_only_checks_guards_the_output_of_another() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "copy", "input": files("in"), "output": overwrite("out")},
        {
            "name": "audit", "input": result_of("copy"), "map": drop_bad_lines(),
            "checks": [{"counter": "Rows/Bad", "max": 0}],
        },
    ]);
    run(folder.write("in", "good\n"), stages.clone()).succeeds();
    run(folder.write("in", "bad\n"), stages).fails_with(&["audit", "Rows/Bad is 1"]);
    assert_eq!(text(&folder, "out"), "good\n");
}

#[test]
fn a_stages_check_sees_its_own_counters_and_the_jobs_sees_those_of_all() {
    let folder = Folder::new();
    let exactly = |count: u32| json!([{"counter": "Task/MAP_INPUT_RECORDS", "min": count, "max": count}]);
    let spec = |in_stage, in_job| {
        let stages = json!([
            {"name": "first", "input": files("in")},
            {"name": "second", "input": result_of("first"), "output": overwrite("out"), "checks": exactly(in_stage)},
        ]);
        json!({"stages": stages, "checks": exactly(in_job)})
    };
    folder.write("in", "a\nb\nc\n");
    run_spec(&folder, spec(6, 6), 2).fails_with(&["second", "is 3", "min of 6"]);
    run_spec(&folder, spec(3, 3), 2).fails_with(&["is 6", "max of 3"]);
    assert_eq!(folder.names("out"), [""; 0]);
    run_spec(&folder, spec(3, 6), 2).succeeds();
}
