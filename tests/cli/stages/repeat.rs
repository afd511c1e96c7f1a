//! Stages that run in rounds.

use serde_json::{Value, json};

use super::{files, overwrite, result_of, run, sorted_lines, text};
use crate::folder::{Folder, Outcome, shell};

/// Halves each number, and counts those that are still above 1.
fn halving(repeat: Value) -> Value {
    let script = r#"awk '{ $1 = int($1 / 2); print } $1 > 1 { print "reporter:counter:Half,Left,1" > "/dev/stderr" }'"#;
    json!([{"name": "halve", "input": files("in"), "map": shell(script), "repeat": repeat, "output": overwrite("out")}])
}

#[test]
fn each_round_reads_the_last_and_only_the_final_one_is_published() {
    let folder = Folder::new();
    let stages = json!([
        {
            "name": "mark", "input": files("in"), "repeat": {"maxRounds": 3}, "output": {"path": "out"},
            "map": shell(r#"sed "s/$/ m$KMR_ROUND/""#),
            "reduce": {"command": ["sh", "-c", r#"sed "s/$/ r$KMR_ROUND/""#], "tasks": 2},
        },
        {"name": "after", "input": result_of("mark"), "output": {"path": "after"}},
    ]);
    run(folder.write("in", "a\t1\nb\t2\n"), stages).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS", "part-00000", "part-00001"]);
    // Hadoop's hash sends a to the first of two reducers, and b to the second.
    assert_eq!(text(&folder, "out"), "a\t1 m1 r1 m2 r2 m3 r3\nb\t2 m1 r1 m2 r2 m3 r3\n");
    assert_eq!(text(&folder, "after"), text(&folder, "out"));
}

#[test]
fn rounds_go_on_while_the_rounds_own_counter_is_above_zero() {
    let folder = Folder::new();
    for max_rounds in [4, 50] {
        let stages = halving(json!({"whileCounter": "Half/Left", "maxRounds": max_rounds}));
        run(folder.write("in", "16\n9\n"), stages).succeeds();
        assert_eq!(text(&folder, "out"), "1\n0\n");
    }
}

#[test]
fn a_stage_that_does_not_converge_fails_and_leaves_the_old_output() {
    let folder = Folder::new();
    let stages = halving(json!({"whileCounter": "Half/Left", "maxRounds": 3}));
    run(folder.write("in", "2\n"), stages.clone()).succeeds();
    run(folder.write("in", "16\n99\n"), stages).fails_with(&["halve", "Half/Left is still 2 after 3 rounds"]);
    assert_eq!(text(&folder, "out"), "1\n");
}

#[test]
fn later_inputs_and_side_files_stay_the_same_in_every_round() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "bonus", "input": files("bonus")},
        {
            "name": "add",
            "inputs": [
                {"name": "total", "paths": ["start"], "map": shell("cat - side")},
                {"name": "step", "paths": ["step"]},
                {"name": "bonus", "stage": "bonus"},
            ],
            "files": [{"name": "side", "stage": "bonus"}],
            "reduce": {"builtin": "sum"}, "repeat": {"maxRounds": 4}, "output": {"path": "out"},
        },
    ]);
    folder.write("start", "n\t1000\n").write("step", "n\t100\n").write("bonus", "n\t1\n");
    run(&folder, stages).succeeds();
    assert_eq!(text(&folder, "out"), "n\t1408\n");
}

#[test]
fn a_failure_names_its_round() {
    let folder = Folder::new();
    let stages = json!([{
        "name": "loop", "input": files("in"), "map": shell(r#"cat; [ "$KMR_ROUND" != 2 ]"#),
        "repeat": {"maxRounds": 3}, "output": {"path": "out"},
    }]);
    run(folder.write("in", "a\n"), stages).fails_with(&["loop.2.m-000000"]);
}

#[test]
fn staging_stays_small_through_200_rounds() {
    let folder = Folder::new();
    let script = r#"
        cd "$ROOT"; find staging -type f 2>/dev/null | grep -v -e /journal/ -e /logs/ | wc -l >>counts
        awk '{ print $1 "\t" $2 + 1 }'"#;
    let stages = json!([{
        "name": "count", "input": files("in"), "map": shell(script), "reduce": {"builtin": "sum"},
        "repeat": {"maxRounds": 200}, "output": {"path": "out"},
    }]);
    run(folder.write("in", "a\t0\nb\t1000\n"), stages).succeeds();
    assert_eq!(sorted_lines(&folder, "out"), ["a\t200", "b\t1200"]);
    let counts: Vec<usize> = folder.read("counts").lines().map(|count| count.trim().parse().unwrap()).collect();
    assert_eq!(counts.len(), 200);
    // Each round writes two objects, and deleting them may lag by a few rounds.
    assert!(counts.iter().all(|count| (1..30).contains(count)), "{counts:?}");
}
