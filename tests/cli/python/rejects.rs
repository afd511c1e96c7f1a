//! `maxFailedRecords`, and the folder `_rejected`.

use serde_json::{Value, json};

use super::{counter, job, numbers, rows, sorted, step, step_with, tasks, text};
use crate::folder::{Folder, Outcome};

/// Each step yields and counts before it fails, on what is not a number.
const PARSE: &str = "
    import os
    import kmr
    from aids import is_first

    def parse(line):
        kmr.count('Lines', 'Seen')
        yield line, 1
        int(line)

    def parse_all(lines):
        for line in lines:
            yield from parse(line)

    def parse_or_die(line):
        if line == '50000' and is_first('died'):
            os._exit(1)
        yield from parse(line)

    def parse_key(key, values):
        kmr.count('Keys', 'Seen')
        yield key, next(values)
        int(key)

    def flood(line):
        for number in range(100_000):
            yield f'{line} {number:030}'
        int(line)

    def unsendable(line):
        yield line, 1 if line.isdigit() else object()
";

fn tolerant(name: &str, limit: u32) -> Value {
    step_with(name, json!({"maxFailedRecords": limit}))
}

fn rejected(folder: &Folder, output: &str) -> Vec<Value> {
    let path = format!("{output}/_rejected");
    folder.names(&path).iter().flat_map(|name| rows(&folder.read(&format!("{path}/{name}")))).collect()
}

fn rejected_records(folder: &Folder, output: &str) -> Vec<String> {
    let mut records =
        Vec::from_iter(rejected(folder, output).iter().map(|row| row["record"].as_str().unwrap().to_owned()));
    records.sort();
    records
}

#[test]
fn a_bad_record_costs_only_itself_and_is_kept_with_its_error() {
    let folder = Folder::new();
    job(folder.write("in/a.txt", "1\nx,y\n3\n"), PARSE, json!({"map": tolerant("parse", 1)})).succeeds();
    assert_eq!(folder.output(), "1\t1\n3\t1\n");
    assert_eq!(counter(&folder, "Lines", "Seen"), 2);
    assert_eq!(counter(&folder, "Task", "REJECTED_RECORDS"), 1);
    assert_eq!(counter(&folder, "Task", "REJECTED_KEYS"), 0);

    let [row] = &rejected(&folder, "out")[..] else { panic!("expected one rejected record") };
    assert_eq!(json!([row["step"], row["line"], row["record"]]), json!(["job.py:parse", 2, "x,y"]));
    assert!(row["input"].as_str().unwrap().ends_with("in/a.txt"), "{row}");
    assert!(row["error"].as_str().unwrap().starts_with("ValueError: "), "{row}");
    assert!(row["traceback"].as_str().unwrap().contains("int(line)"), "{row}");
}

#[test]
fn what_a_rejected_call_yielded_is_dropped_from_a_sum_and_at_any_size() {
    let folder = Folder::new();
    let sum = json!({"builtin": "sum"});
    let spec = json!({"map": tolerant("parse", 2), "combine": sum, "reduce": sum});
    job(folder.write("in", "x\n1\nx\n1\n"), PARSE, spec).succeeds();
    assert_eq!(folder.output(), "1\t2\n");

    job(folder.write("in", "x\n1\ny\n"), PARSE, json!({"map": tolerant("flood", 2)})).succeeds();
    assert!(folder.output() == String::from_iter((0..100_000).map(|number| format!("1 {number:030}\n"))));
}

#[test]
fn a_value_that_cannot_be_sent_rejects_its_record() {
    let folder = Folder::new();
    job(folder.write("in", "1\nx\n3\n"), PARSE, json!({"map": tolerant("unsendable", 1)})).succeeds();
    assert_eq!(folder.output(), "1\t1\n3\t1\n");
    assert_eq!(rejected_records(&folder, "out"), ["x"]);
}

#[test]
fn a_failing_batch_is_halved_down_to_its_bad_records() {
    let folder = Folder::new();
    let input = format!("first\n{}a\nb\n{}last\n", numbers(70), numbers(30));
    let map = step_with("parse_all", json!({"maxFailedRecords": 4, "batchSize": 64}));
    job(folder.write("in", input), PARSE, json!({"map": map})).succeeds();
    assert_eq!(folder.output(), format!("{}{}", numbers(70), numbers(30)).replace('\n', "\t1\n"));
    assert_eq!(counter(&folder, "Lines", "Seen"), 100);
    let places = rejected(&folder, "out").into_iter().map(|row| json!([row["line"], row["record"]]));
    assert_eq!(Value::from_iter(places), json!([[1, "first"], [72, "a"], [73, "b"], [104, "last"]]));
}

#[test]
fn a_reducer_rejects_a_key_with_all_its_values() {
    let folder = Folder::new();
    let spec = json!({"map": {"builtin": "words"}, "reduce": tolerant("parse_key", 1)});
    job(folder.write("in", format!("1 3\n{}", "2bad\n".repeat(200_000))), PARSE, spec).succeeds();
    assert_eq!(folder.output(), "1\t1\n3\t1\n");
    assert_eq!(counter(&folder, "Keys", "Seen"), 2);
    assert_eq!(["REJECTED_RECORDS", "REJECTED_KEYS"].map(|name| counter(&folder, "Task", name)), [1, 1]);
    let [row] = &rejected(&folder, "out")[..] else { panic!("expected one rejected key") };
    assert_eq!(json!([row["step"], row["key"]]), json!(["job.py:parse_key", "2bad"]));
}

#[test]
fn a_record_is_rejected_once_although_its_first_attempt_dies() {
    let folder = Folder::new();
    let spec = json!({"map": tolerant("parse_or_die", 2), "reduce": {"builtin": "sum"}});
    job(folder.write("in", format!("early\n{}late\n", numbers(60_000))), PARSE, spec).succeeds();
    assert_eq!(counter(&folder, "Job", "NUM_FAILED_MAPS"), 1);
    assert_eq!(rejected_records(&folder, "out"), ["early", "late"]);
    assert_eq!(counter(&folder, "Task", "REJECTED_RECORDS"), 2);
    assert_eq!(folder.output().lines().count(), 60_000);
}

#[test]
fn the_limit_is_for_all_of_a_steps_tasks_together() {
    let folder = Folder::new();
    let input = tasks(&folder, 4, "1\nx\n");
    job(&folder, PARSE, json!({"input": input, "map": tolerant("parse", 3)})).fails_with(&["maxFailedRecords"]);
    assert_eq!(folder.names("out"), [""; 0]);
    job(&folder, PARSE, json!({"input": input, "map": tolerant("parse", 4)})).succeeds();
    assert_eq!(rejected_records(&folder, "out"), ["x"; 4]);
}

#[test]
fn a_mapper_and_a_reducer_each_have_their_own_limit() {
    let code = "
        def parse(line):
            yield int(line), 1

        def invert(key, values):
            yield key, 1 / key
    ";
    let folder = Folder::new();
    let spec = json!({"map": tolerant("parse", 1), "reduce": tolerant("invert", 1)});
    job(folder.write("in", "0\nx\n2\n"), code, spec).succeeds();
    assert_eq!(folder.output(), "2\t0.5\n");
    assert_eq!(["REJECTED_RECORDS", "REJECTED_KEYS"].map(|name| counter(&folder, "Task", name)), [2, 1]);
    assert_eq!(rejected(&folder, "out").len(), 2);
}

#[test]
fn a_task_that_passes_the_limit_shows_what_it_rejected() {
    let folder = Folder::new();
    let spec = json!({"map": tolerant("parse", 1)});
    job(folder.write("in", "first-bad\nsecond-bad\n"), PARSE, spec).fails_with(&[
        "maxFailedRecords",
        "first-bad",
        "second-bad",
    ]);
}

#[test]
fn a_check_can_bound_the_share_of_rejected_records() {
    let folder = Folder::new();
    let check = json!({"counter": "Task/REJECTED_RECORDS", "per": "Task/MAP_INPUT_RECORDS", "max": 0.25});
    let spec = json!({"map": tolerant("parse", 10), "checks": [check]});
    job(folder.write("in", "1\n2\n3\nx\n"), PARSE, spec.clone()).succeeds();
    job(folder.write("in", "1\n2\ny\n"), PARSE, spec).fails_with(&["Task/REJECTED_RECORDS is 1"]);
    assert_eq!(rejected_records(&folder, "out"), ["x"]);
}

#[test]
fn rejects_go_to_their_stages_output_or_else_to_the_jobs_first() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "inner", "input": {"paths": ["a"]}, "map": tolerant("parse", 1)},
        {"name": "copy", "input": {"stage": "inner"}, "output": {"path": "out"}},
        {
            "name": "last", "inputs": [{"name": "b", "paths": ["b"]}, {"name": "copy", "stage": "copy"}],
            "map": tolerant("parse_last", 1), "output": {"path": "last"},
        },
    ]);
    let code = format!("{PARSE}\n    def parse_last(record):\n        assert record != 'y'\n");
    job(folder.write("a", "1\nx\n").write("b", "2\ny\n"), &code, json!({"stages": stages})).succeeds();
    assert_eq!(folder.output(), "1\t1\n");
    assert_eq!(rejected_records(&folder, "out"), ["x"]);
    assert_eq!(rejected_records(&folder, "last"), ["y"]);
}

#[test]
fn the_rejects_of_all_rounds_are_kept_and_share_one_limit() {
    let code = "
        import os

        def sift(line):
            assert line != os.environ['KMR_ROUND']
            yield line
    ";
    let folder = Folder::new();
    let spec = |limit: u32| {
        json!({"stages": [{
            "name": "sift", "input": {"paths": ["in"]}, "map": tolerant("sift", limit), "repeat": {"maxRounds": 3},
            "output": {"path": "out"},
        }]})
    };
    job(folder.write("in", numbers(5)), code, spec(2)).fails_with(&["maxFailedRecords"]);
    job(&folder, code, spec(3)).succeeds();
    assert_eq!(folder.output(), "4\n5\n");
    assert_eq!(rejected_records(&folder, "out"), ["1", "2", "3"]);
}

#[test]
fn each_commit_replaces_the_rejected_records() {
    for output in [json!({"mode": "Overwrite"}), json!({"mode": "OverwritePartitions", "partitionBy": ["n"]})] {
        let folder = Folder::new();
        let mut spec = json!({"input": tasks(&folder, 3, "1\nold\n"), "map": tolerant("parse", 3), "output": output});
        job(&folder, PARSE, spec.clone()).succeeds();
        assert_eq!(rejected_records(&folder, "out"), ["old"; 3]);

        spec["input"] = json!({"paths": ["next"]});
        job(folder.write("next", "2\nnew\n"), PARSE, spec.clone()).succeeds();
        assert_eq!(rejected_records(&folder, "out"), ["new"], "{output}");

        spec["map"] = step("parse");
        job(folder.write("next", "3\n"), PARSE, spec).succeeds();
        assert_eq!(folder.names("out/_rejected"), [""; 0], "{output}");
        assert_eq!(folder.path("out/n=1").exists(), output["mode"] == "OverwritePartitions");
    }
}

#[test]
fn a_job_that_reads_the_output_passes_over_its_rejected_records() {
    let folder = Folder::new();
    job(folder.write("in", "1\nx\n2\n"), PARSE, json!({"map": tolerant("parse", 1)})).succeeds();
    for recursive in [false, true] {
        let input = json!({"paths": ["out"], "recursive": recursive});
        folder.job(json!({"input": input, "output": {"path": "copy", "mode": "Overwrite"}})).succeeds();
        assert_eq!(sorted(&text(&folder, "copy")), ["1\t1", "2\t1"]);
    }
}
