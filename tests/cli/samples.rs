//! `kmr run --sample`.

use std::{fs::File, io::Write};

use serde_json::json;

use crate::folder::{Folder, Outcome, numbers, shell, sorted};

#[test]
fn a_sample_takes_the_first_records_of_each_format_and_publishes_nothing() {
    let folder = Folder::new();
    let rows = |range: std::ops::Range<u32>| String::from_iter(range.map(|n| format!("{{\"n\":\"{n}\"}}\n")));
    folder.write("text/a", numbers(0..4)).write("text/b", "").write("text/c", numbers(4..900));
    folder.write("table.csv", format!("n\n{}", numbers(0..900))).write("rows.jsonl", rows(0..900));
    let input = json!({"paths": ["rows.jsonl"], "format": "JsonLines", "schema": [{"name": "n", "type": "String"}]});
    let to = |output| json!({"input": input, "map": null, "output": output});
    folder.job(to(json!({"path": "parquet", "format": "Parquet"}))).succeeds();
    folder.job(to(json!({"path": "gz", "compression": "Gzip"}))).succeeds();
    for count in [1, 2, 7, 300, 5000] {
        for (path, format) in [
            ("text", "Text"),
            ("table.csv", "Csv"),
            ("rows.jsonl", "JsonLines"),
            ("parquet", "Parquet"),
            ("gz", "JsonLines"),
        ] {
            // A command gets a table's rows as lines, and with no step they stay in batches.
            for map in [Some(shell("cat")), None].into_iter().take(if format == "Text" { 1 } else { 2 }) {
                let mut run = folder.job(json!({"input": {"paths": [path], "format": format}, "map": map}));
                let expected = if format == "Text" { numbers(0..count.min(900)) } else { rows(0..count.min(900)) };
                assert_eq!(run.args(["--sample", &count.to_string()]).prints(), expected, "{path} {map:?}");
            }
        }
    }
    assert_eq!(folder.names(""), ["gz", "job.yaml", "parquet", "rows.jsonl", "table.csv", "text", "tmp"]);
    assert_eq!(folder.names("tmp"), [""; 0]);
}

#[test]
fn a_sample_reads_only_the_start_of_a_file() {
    let folder = Folder::new();
    let mut file = File::create(folder.path("in")).unwrap();
    file.write_all(numbers(0..100_000).as_bytes()).unwrap();
    // The rest is one line of NULs, which a job that read it would refuse.
    file.set_len(1 << 40).unwrap();
    assert_eq!(folder.job(json!({})).args(["--sample", "5"]).prints(), numbers(0..5));
}

#[test]
fn a_sample_has_several_maps_and_reducers_in_each_stage() {
    let folder = Folder::new();
    folder.write("in", numbers(0..1000));
    let tasks = |step| shell(&format!("cat; echo reporter:counter:Tasks,{step},1 >&2"));
    let mut run = folder.stages(json!([
        {"name": "one", "input": {"paths": ["in"]}, "map": tasks("first"), "reduce": {"builtin": "identity", "tasks": 1}},
        {"name": "two", "input": {"stage": "one"}, "map": tasks("second"), "reduce": tasks("third"), "output": {"path": "out"}},
    ]));
    let said = run.args(["--sample", "60"]).succeeds();
    assert!(said.contains("first=3") && said.contains("third=3"), "{said}");
    assert!(said.contains("second=3") || said.contains("second=4"), "{said}");
    assert_eq!(sorted(&run.prints()), sorted(&numbers(0..60)));
}

#[test]
fn a_sample_can_stop_at_a_stage_and_passes_over_checks_and_old_output() {
    let folder = Folder::new();
    folder.write("in", numbers(0..50)).write("out/part-00000", "old");
    let checks = json!([{"counter": "Task/MAP_INPUT_RECORDS", "min": 50}]);
    let stages = json!([
        {"name": "one", "input": {"paths": ["in"]}, "map": shell("echo starting >&2; sed s/^/n/"), "checks": checks},
        {"name": "two", "input": {"stage": "one"}, "map": shell("cat; exit 3"), "output": {"path": "out"}},
    ]);
    let run = |words: &str| {
        let mut run = folder.stages(stages.clone());
        run.args(words.split(' '));
        run
    };
    assert_eq!(run("--sample 2 --stage one").prints(), "n0\nn1\n");
    assert!(run("--sample 2 --stage one -v").succeeds().contains("one.m-000001: starting\n"));
    run("--sample 2 --stage uno").fails_with(&["its stages are one, two"]);
    let said = run("--sample 2").fails_with(&["code 3", "kmr run job.yaml --sample 2 --task two.m-00000"]);
    assert!(!said.contains("times"), "{said}");
    assert_eq!(folder.read("out/part-00000"), "old");
}

#[test]
fn an_exception_in_a_sample_names_the_line_in_the_file() {
    let folder = Folder::new();
    folder
        .write("in", numbers(0..50).replace("\n8\n", "\neight\n"))
        .write("job.py", "def f(line):\n    yield int(line), 1\n");
    let mut run = folder.job(json!({"files": [{"url": "job.py"}], "map": {"python": "job.py:f"}}));
    run.args(["--sample", "9"]).fails_with(&["on line 9 of", "eight"]);
}

#[test]
fn a_sample_warns_of_a_task_that_only_a_later_output_lacks() {
    let folder = Folder::new();
    let failing = json!({"command": ["sh", "-c", "exit 1"], "maxFailedPercent": 100});
    let stages = json!([
        {"name": "a", "input": {"paths": ["in"]}, "output": {"path": "first"}},
        {"name": "b", "input": {"paths": ["in"]}, "map": failing, "output": {"path": "second"}},
    ]);
    let said = folder.write("in", "line\n").stages(stages).args(["--sample", "1"]).succeeds();
    assert!(said.contains("warning: b.m-000000 failed and was skipped"), "{said}");
}
