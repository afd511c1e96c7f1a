//! Staged data that is lost or damaged, and a process that is killed.
//!
//! The programs do the damage themselves. With one worker, they do it between two readers of the same object.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{files, result_of, run, run_spec, sorted_lines, success};
use crate::folder::{Folder, Outcome, shell};

const RECORDS: usize = 2000;

/// Scripts that spoil the file `$object`. The second quarter from the end belongs to the second of two reducers.
const DAMAGES: [&str; 3] = [
    r#"rm "$object""#,
    r#"printf damage | dd of="$object" bs=1 seek=$(($(wc -c <"$object") * 3 / 4)) conv=notrunc"#,
    r#"dd if=/dev/null of="$object" bs=1 seek=$(($(wc -c <"$object") / 2))"#,
];

/// Gives each record a random key, with another seed each time that it runs.
fn scatter() -> Value {
    shell(
        r#"echo >>"$ROOT/maps"
           awk -v seed="$(wc -l <"$ROOT/maps")" 'BEGIN { srand(seed) } { print int(rand() * 1000) "\t" $NF }'"#,
    )
}

/// A command that runs `work`, and then damages the staged objects that match `pattern` if none has done so yet.
fn damaging_once(work: &str, pattern: &str, damage: &str) -> Value {
    shell(&format!(
        r#"set -e; {work}; [ ! -e "$ROOT/damaged" ] || exit 0
           for object in "$ROOT"/staging/_local/job/*/shuffle/{pattern}; do {damage}; done; touch "$ROOT/damaged""#
    ))
}

fn folder_with_records() -> Folder {
    let folder = Folder::new();
    folder.write("in", String::from_iter((0..RECORDS).map(|number| format!("{number}\n"))));
    folder
}

#[track_caller]
fn assert_has_each_record_once(folder: &Folder, output: &str) {
    let lines = sorted_lines(folder, output);
    let mut records: Vec<usize> = lines.iter().map(|line| line.split_once('\t').unwrap().1.parse().unwrap()).collect();
    records.sort();
    assert!(records.iter().copied().eq(0..RECORDS), "{output} has {} records", records.len());
}

#[test]
fn a_spoilt_shuffle_object_is_made_again_and_its_two_versions_are_never_mixed() {
    for damage in DAMAGES {
        let folder = folder_with_records();
        let mut reduce = damaging_once("cat", "m-000000-*", damage);
        reduce["tasks"] = json!(2);
        reduce["maxAttempts"] = json!(1);
        let spec = json!({"input": files("in"), "map": scatter(), "reduce": reduce, "output": {"path": "out"}});
        run_spec(&folder, spec, 1).succeeds();
        assert_eq!(folder.read("maps").lines().count(), 2, "{damage}");
        assert_has_each_record_once(&folder, "out");
    }
}

#[test]
fn a_map_that_writes_the_same_again_leaves_finished_reducers_standing() {
    let folder = folder_with_records();
    let mut reduce = damaging_once(r#"cat; echo $mapreduce_task_partition >>"$ROOT/reduces""#, "m-*", DAMAGES[0]);
    reduce["tasks"] = json!(2);
    let map = shell(r#"echo >>"$ROOT/maps"; awk '{ print $1 "\t" $1 }'"#);
    run_spec(&folder, json!({"input": files("in"), "map": map, "reduce": reduce, "output": {"path": "out"}}), 1)
        .succeeds();
    assert_eq!(folder.read("maps").lines().count(), 2);
    assert_eq!(folder.read("reduces"), "0\n1\n");
    assert_has_each_record_once(&folder, "out");
}

#[test]
fn a_spoilt_result_is_made_again_and_all_its_readers_see_one_version() {
    for (damage, rounds, is_side_file) in
        [(DAMAGES[0], 1, false), (DAMAGES[1], 1, false), (DAMAGES[2], 1, true), (DAMAGES[0], 3, false)]
    {
        let folder = folder_with_records();
        let reader = |name: &str| {
            let work = if is_side_file { "cat >/dev/null; cat side" } else { "cat" };
            let map = damaging_once(work, "scatter.*r-000001-*", damage);
            let mut stage = json!({"name": name, "input": result_of("scatter"), "map": map, "output": {"path": name}});
            if is_side_file {
                stage["input"] = files("in");
                stage["files"] = json!([{"name": "side", "stage": "scatter"}]);
            }
            stage
        };
        let mut source = json!({
            "name": "scatter", "input": files("in"), "map": scatter(), "reduce": {"builtin": "identity", "tasks": 2},
            "output": {"path": "scattered"},
        });
        if rounds > 1 {
            source["repeat"] = json!({"maxRounds": rounds});
        }
        run_spec(&folder, json!({"stages": [source, reader("first"), reader("second")]}), 1).succeeds();
        assert!(folder.path("damaged").exists());
        assert_has_each_record_once(&folder, "scattered");
        for output in ["first", "second"] {
            assert!(sorted_lines(&folder, output) == sorted_lines(&folder, "scattered"), "{output} after {damage}");
        }
    }
}

#[test]
fn an_object_that_is_lost_every_time_fails_the_job() {
    let folder = folder_with_records();
    let mut reduce = shell(r#"cat; rm -f "$ROOT"/staging/_local/job/*/shuffle/*"#);
    reduce["tasks"] = json!(2);
    let spec = json!({
        "input": files("in"), "map": scatter(), "reduce": reduce, "output": {"path": "out"}, "activeDeadlineSeconds": 60,
    });
    run_spec(&folder, spec, 1).fails_with(&["m-000000"]);
    assert!((2..10).contains(&folder.read("maps").lines().count()));
    assert_eq!(folder.names("out"), [""; 0]);
}

/// Kills a run once it has begun to publish. Returns `None` if the commit was over before the signal came.
fn killed_while_committing(stages: &Value, days: usize) -> Option<Folder> {
    let folder = Folder::new();
    folder.write("in", String::from_iter((0..days).map(|day| format!("{day}\tx\n"))));
    let mut running = run(&folder, stages.clone()).stderr(Stdio::null()).spawn().unwrap();
    let began = Instant::now();
    let has_begun = || ["one", "two"].iter().any(|output| folder.path(output).join("day=0/part-00000").exists());
    while !has_begun() && running.try_wait().unwrap().is_none() && began.elapsed() < Duration::from_secs(60) {
        std::thread::yield_now();
    }
    running.kill().and_then(|()| running.wait()).unwrap();
    assert!(has_begun());
    let is_marked = |output: &&str| folder.path(output).join("_SUCCESS").exists();
    (!["one", "two"].iter().any(is_marked)).then_some(folder)
}

#[test]
fn the_next_run_finishes_both_outputs_of_a_commit_that_was_killed() {
    const DAYS: usize = 300;
    let by_day = |path| json!({"path": path, "partitionBy": ["day"]});
    let stages = json!([
        {"name": "first", "input": files("in"), "output": by_day("one")},
        {"name": "second", "input": result_of("first"), "output": by_day("two")},
    ]);
    let folder = (0..10).find_map(|_| killed_while_committing(&stages, DAYS)).expect("a kill during the commit");
    run(folder.write("in", "0\tlater\n"), stages).fails_with(&["already exists"]);
    assert_eq!(success(&folder, "one")["run"], success(&folder, "two")["run"]);
    for output in ["one", "two"] {
        assert!(!folder.path(output).join("_COMMITTING").exists());
        assert!((0..DAYS).all(|day| folder.read(&format!("{output}/day={day}/part-00000")) == "x\n"));
    }
}
