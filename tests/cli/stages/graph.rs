//! How stages pass on their results, and commit their outputs.

use std::fs;

use serde_json::{Value, json};

use super::{files, overwrite, result_of, run, run_spec, sorted_lines, success, text};
use crate::folder::{Folder, Outcome, shell};

const ODD_LINES: &[u8] = b"no tab\nkey\t\n\n\t\n\tvalue\na\tb\tc\t\n\xFF\xFE\t\x80\nnul\0\t\0\n  \nkey\nkey\t1\n";

/// `first` with the fields of `second`.
fn with(first: &Value, second: Value) -> Value {
    let mut fields = first.as_object().unwrap().clone();
    fields.extend(second.as_object().unwrap().clone());
    fields.into()
}

#[test]
fn a_stage_reads_the_bytes_that_a_second_job_would() {
    let identity = json!({"builtin": "identity", "tasks": 2});
    let writers = [
        json!({"map": {"builtin": "identity"}}),
        json!({"map": shell("cat"), "reduce": identity}),
        json!({"reduce": shell("cat"), "shuffle": {"keyFields": 2, "sortBy": "-k2,2r"}}),
    ];
    let readers = [json!({"map": shell("od -An -v -tx1 -w1")}), json!({"reduce": identity})];
    for (writer, reader) in writers.iter().flat_map(|writer| readers.iter().map(move |reader| (writer, reader))) {
        let folder = Folder::new();
        folder.write("in", ODD_LINES).job(with(writer, json!({"output": {"path": "between"}}))).succeeds();
        folder.job(with(reader, json!({"input": files("between"), "output": {"path": "chained"}}))).succeeds();
        let stages = json!([
            with(writer, json!({"name": "write", "input": files("in"), "output": {"path": "written"}})),
            with(reader, json!({"name": "read", "input": result_of("write"), "output": {"path": "staged"}})),
        ]);
        run(&folder, stages).succeeds();
        assert_eq!(folder.parts("written"), folder.parts("between"), "{writer}");
        assert_eq!(folder.parts("staged"), folder.parts("chained"), "{writer} and then {reader}");
    }
}

#[test]
fn a_large_result_is_cut_into_splits_that_hold_each_line_once() {
    let folder = Folder::new();
    let lines = Vec::from_iter((0..40_000).map(|number| format!("{number:0>40}")));
    let stages = json!([
        {"name": "copy", "input": files("in")},
        {"name": "cut", "input": {"stage": "copy", "splitSize": "256Ki"}, "output": {"path": "out"}},
    ]);
    run(folder.write("in", lines.join("\n")), stages).succeeds();
    assert!(folder.parts("out").len() >= 4, "{:?}", folder.names("out"));
    assert!(sorted_lines(&folder, "out") == lines);
}

#[test]
fn total_order_samples_an_earlier_stages_result() {
    let folder = Folder::new();
    let mut lines = Vec::from_iter((0..20_000u64).map(|number| format!("{:x}\n", number * 2_654_435_761 % (1 << 32))));
    let stages = json!([
        {"name": "copy", "input": files("in")},
        {
            "name": "sort", "input": result_of("copy"), "shuffle": {"partitioner": "TotalOrder"},
            "reduce": {"builtin": "identity", "tasks": 4}, "output": {"path": "out"},
        },
    ]);
    run(folder.write("in", lines.concat()), stages).succeeds();
    lines.sort();
    assert!(text(&folder, "out") == lines.concat());
    assert!(folder.parts("out").values().all(|part| part.len() > lines.concat().len() / 8));
}

#[test]
fn all_outputs_are_replaced_or_none_is() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "first", "input": files("in"), "output": overwrite("one")},
        {"name": "second", "input": result_of("first"), "map": shell("grep -v bad"), "output": overwrite("two")},
    ]);
    run(folder.write("in", "bad\n"), stages.clone()).fails_with(&["second.m-000000"]);
    assert_eq!([folder.names("one"), folder.names("two")].concat(), [""; 0]);

    run(folder.write("in", "old\n"), stages.clone()).succeeds();
    let committed = success(&folder, "one")["run"].clone();
    run(folder.write("in", "bad\n"), stages.clone()).fails_with(&["second.m-000000"]);
    for output in ["one", "two"] {
        assert_eq!(text(&folder, output), "old\n");
        assert_eq!(success(&folder, output)["run"], committed);
    }

    run(folder.write("in", "new\n"), stages).succeeds();
    assert_eq!([text(&folder, "one"), text(&folder, "two")], ["new\n", "new\n"]);
    assert_eq!(folder.names(""), ["in", "job.yaml", "one", "tmp", "two"]);
}

#[test]
fn an_output_that_appears_during_the_run_keeps_the_other_from_being_published() {
    for (taken, free) in [("one", "two"), ("two", "one")] {
        let folder = Folder::new();
        let intrude = shell(&format!(r#"cat; mkdir -p "$ROOT/{taken}"; echo mine >"$ROOT/{taken}/notes""#));
        let stages = json!([
            {"name": "first", "input": files("in"), "output": {"path": "one"}},
            {"name": "second", "input": result_of("first"), "map": intrude, "output": {"path": "two"}},
        ]);
        run(folder.write("in", "a\n"), stages).fails_with(&[taken, "already exists"]);
        assert_eq!(folder.names(taken), ["notes"]);
        assert_eq!(folder.names(free), [""; 0]);
    }
}

#[test]
fn each_output_has_its_own_format_and_lists_only_its_own_files() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "days", "input": files("in"), "output": {"path": "days", "partitionBy": ["day"]}},
        {"name": "sum", "input": result_of("days"), "reduce": {"builtin": "sum"}, "output": {"path": "sums"}},
    ]);
    run(folder.write("in", "mon\t1\ntue\t2\nmon\t3\n"), stages).succeeds();
    assert_eq!(folder.read("days/day=mon/part-00000"), "1\n3\n");
    assert_eq!(text(&folder, "sums"), "mon\t4\ntue\t2\n");
    let listed = |output| {
        Value::from_iter(success(&folder, output)["files"].as_array().unwrap().iter().map(|file| file["name"].clone()))
    };
    assert_eq!(listed("days"), json!(["day=mon/part-00000", "day=tue/part-00000"]));
    assert_eq!(listed("sums"), json!(["part-00000"]));
}

#[test]
fn stages_that_do_not_need_each_other_run_at_the_same_time() {
    let folder = Folder::new();
    // Each mapper ends only once the other has begun.
    let meeting = |name: &str, other: &str| {
        let script = format!(r#"touch "$ROOT/{name}"; until [ -e "$ROOT/{other}" ]; do sleep 0.02; done; cat"#);
        json!({"name": name, "input": files("in"), "map": shell(&script)})
    };
    let both = json!({
        "name": "both", "inputs": [{"name": "l", "stage": "left"}, {"name": "r", "stage": "right"}],
        "map": shell(r#"sed "s/^/$KMR_INPUT /""#), "output": {"path": "out"},
    });
    let stages = json!([both, meeting("left", "right"), meeting("right", "left")]);
    run_spec(folder.write("in", "a\n"), json!({"stages": stages, "activeDeadlineSeconds": 60}), 2).succeeds();
    assert_eq!(sorted_lines(&folder, "out"), ["l a", "r a"]);
}

#[test]
fn a_result_is_a_side_file_with_the_bytes_of_its_parts_in_order() {
    let folder = Folder::new();
    let copy = r#"cat >/dev/null; cp side.txt "$ROOT/seen-$mapreduce_task_ismap""#;
    let stages = json!([
        {"name": "odd", "input": files("in"), "reduce": {"builtin": "identity", "tasks": 3}, "output": {"path": "odd"}},
        {
            "name": "use", "input": files("in"), "files": [{"name": "side.txt", "stage": "odd"}],
            "map": shell(copy), "reduce": shell(copy), "output": {"path": "out"},
        },
    ]);
    run(folder.write("in", ODD_LINES), stages).succeeds();
    let parts = Vec::from_iter(folder.parts("odd").into_values().flatten());
    assert_eq!(parts.len(), ODD_LINES.len());
    for seen in ["seen-true", "seen-false"] {
        assert_eq!(fs::read(folder.path(seen)).unwrap(), parts, "{seen}");
    }
}

#[test]
fn an_empty_result_is_an_input_and_a_side_file_like_any_other() {
    let folder = Folder::new();
    let stages = json!([
        {"name": "none", "input": files("in"), "map": {"builtin": "grep", "grep": {"pattern": "absent"}}},
        {"name": "copy", "input": result_of("none"), "repeat": {"maxRounds": 2}, "output": {"path": "copied"}},
        {
            "name": "count", "input": result_of("copy"), "files": [{"name": "side", "stage": "none"}],
            "reduce": shell("wc -l; wc -c <side"), "output": {"path": "counted"},
        },
    ]);
    run(folder.write("in", "a\n"), stages).succeeds();
    assert_eq!(text(&folder, "copied"), "");
    assert_eq!(text(&folder, "counted"), "0\n0\n");
}

#[test]
fn a_stage_merges_its_fields_over_the_jobs_and_replaces_its_lists() {
    let folder = Folder::new();
    let show = shell(r#"cat; echo "$a $b ${E:-unset}" *.txt"#);
    let spec = json!({
        "properties": {"a": "job", "b": "job"},
        "files": [{"name": "job.txt", "content": ""}],
        "map": {"env": [{"name": "E", "value": "job"}]},
        "stages": [
            {"name": "plain", "input": files("in"), "map": show},
            {
                "name": "own", "input": result_of("plain"), "output": {"path": "out"}, "properties": {"b": "stage"},
                "files": [{"name": "own.txt", "content": ""}],
                "map": with(&show, json!({"env": [{"name": "OTHER", "value": ""}]})),
            },
        ],
    });
    run_spec(folder.write("in", "in\n"), spec, 2).succeeds();
    assert_eq!(text(&folder, "out"), "in\njob job job job.txt\njob stage unset own.txt\n");
}
