//! What a user is told about a mistake in a step or in its spec.

use serde_json::json;

use super::{gzip, job, numbers, once, step, step_with, tasks};
use crate::folder::{Folder, Outcome, shell};
use crate::text_files::utf16;

const FRAGILE: &str = "
    def check(value):
        if '4321' in str(value):
            raise ValueError('no good')

    def read(record):
        check(record)
        yield 'fine'

    def pair(line):
        yield f'key-{line}', 1

    def add(key, values):
        check(key)
        yield key, sum(values)
";

#[test]
fn an_exception_names_the_file_and_line_of_its_record() {
    let lines = numbers(5000);
    let array = format!("[\n{}\n]", lines.trim_end().replace('\n', ",\n"));
    for (name, content, input, place) in [
        ("plain.txt", lines.clone().into_bytes(), json!({}), "line 4321"),
        ("cut.txt", lines.clone().into_bytes(), json!({"splitSize": 5000}), "line 4321"),
        ("titled.txt", format!("title\n{lines}").into_bytes(), json!({"skipHeaderLines": 1}), "line 4322"),
        ("packed.gz", gzip(&lines), json!({}), "line 4321"),
        ("spaced.jsonl", format!("\n\n{lines}").into_bytes(), json!({"format": "JsonLines"}), "line 4323"),
        ("sep.csv", format!("sep=;\nn\n{lines}").into_bytes(), json!({"format": "Csv"}), "line 4323"),
        ("wide.txt", utf16(&lines), json!({"splitSize": 5000}), "line 4321"),
        ("array.json", array.into_bytes(), json!({"format": "JsonLines", "json": {"array": true}}), "line 4322"),
        ("quoted.csv", format!("n\n\"a\nb\"\n{lines}").into_bytes(), json!({"format": "Csv"}), "line 4324"),
        ("cut.csv", format!("n\n{lines}").into_bytes(), json!({"format": "Csv", "splitSize": 5000}), "line 4322"),
    ] {
        let folder = Folder::new();
        let neighbour = if name == "array.json" { "[1]" } else { "1\n" };
        folder.write("in/a-neighbour", neighbour).write(&format!("in/{name}"), content);
        job(&folder, FRAGILE, json!({"input": input, "map": once("read")})).fails_with(&[
            name,
            place,
            "ValueError: no good",
        ]);
    }
}

#[test]
fn an_exception_names_the_row_of_a_parquet_file() {
    let folder = Folder::new();
    let output = json!({"path": "table", "format": "Parquet", "schema": [{"name": "n", "type": "Int32"}]});
    folder.write("in", "{\"n\": 1}\n{\"n\": 2}\n{\"n\": 4321}\n").job(json!({"output": output})).succeeds();
    let spec = json!({"input": {"paths": ["table"], "format": "Parquet"}, "map": once("read")});
    job(&folder, FRAGILE, spec).fails_with(&["part-00000.parquet", "row 3"]);
}

#[test]
fn an_exception_in_a_reducer_or_combiner_names_its_key() {
    let folder = Folder::new();
    folder.write("in", numbers(5000).repeat(2));
    for spec in [
        json!({"map": step("pair"), "reduce": once("add")}),
        json!({"map": once("pair"), "combine": step("add"), "reduce": {"builtin": "sum"}}),
    ] {
        job(&folder, FRAGILE, spec).fails_with(&["key-4321", "ValueError: no good"]);
    }
}

#[test]
fn a_traceback_has_only_the_users_frames() {
    let folder = Folder::new();
    let said = job(folder.write("in", "4321\n"), FRAGILE, json!({"map": once("read")})).fails_with(&[
        "line 6, in read",
        "line 3, in check",
        "raise ValueError('no good')",
    ]);
    assert!(said.lines().filter(|line| line.contains("File \"")).all(|line| line.contains("job.py\"")), "{said}");
}

#[test]
fn an_exception_costs_one_attempt_and_the_class_is_made_again() {
    let code = "
        import kmr
        from aids import is_first, note

        class Flaky:
            def __init__(self):
                note('made')
                assert not is_first('failed-early')

            def __call__(self, line):
                kmr.count('Lines', 'Seen')
                yield line
                assert line == '1' or not is_first('failed-late')
    ";
    let folder = Folder::new();
    job(folder.write("in", numbers(3)), code, json!({"map": step("Flaky")})).succeeds();
    assert_eq!(folder.output(), numbers(3));
    assert_eq!(folder.read("made").lines().count(), 3);
    assert_eq!(folder.success()["counters"]["Lines"]["Seen"], 3);
}

#[test]
fn a_module_that_cannot_load_fails_the_job_with_no_second_attempt() {
    for (code, words) in [
        ("def copy(line:\n", &["SyntaxError", "job.py"][..]),
        ("import aids\naids.note('loaded')\nimport no_such_module\n", &["no_such_module"]),
        ("import aids\naids.note('loaded')\ndef cpoy(line): pass\n", &["job.py", "copy"]),
        ("import aids\naids.note('loaded')\ncopy = 7\n", &["job.py", "copy"]),
    ] {
        let folder = Folder::new();
        job(folder.write("in", "a\n").write("loaded", ""), code, json!({"map": step("copy")})).fails_with(words);
        assert!(folder.read("loaded").lines().count() <= 1, "{code}");
    }
    let folder = Folder::new();
    job(folder.write("in", "a\n"), "", json!({"map": {"python": "no_such_module:copy"}}))
        .fails_with(&["no_such_module"]);
    job(&folder, "", json!({"map": {"python": "absent.py:copy"}})).fails_with(&["absent.py"]);
}

#[test]
fn a_misspelt_reducer_fails_the_job_before_any_record_is_mapped() {
    let code = "
        from aids import note

        def words(line):
            note('mapped')
            yield line, 1

        def total(word, counts):
            yield word, sum(counts)
    ";
    let folder = Folder::new();
    let input = tasks(&folder, 3, "a\n");
    let stages = json!([
        {"name": "first", "input": input, "map": step("words")},
        {"name": "second", "input": {"stage": "first"}, "reduce": step("totla"), "output": {"path": "out"}},
    ]);
    for spec in [json!({"input": input, "map": step("words"), "reduce": step("totla")}), json!({"stages": stages})] {
        job(&folder, code, spec).fails_with(&["totla"]);
        assert!(!folder.path("mapped").exists());
    }
}

#[test]
fn a_machine_with_no_python_is_told_so() {
    let folder = Folder::new();
    let mut command = job(folder.write("in", "a\n").write("empty/.keep", ""), FRAGILE, json!({"map": step("read")}));
    command.env("PATH", folder.path("empty")).fails_with(&["python3", "PATH"]);
}

#[test]
fn a_spec_that_misuses_python_is_refused_before_anything_runs() {
    let read = |settings| step_with("read", settings);
    let mut command = shell("cat");
    command["batchSize"] = json!(2);
    let whole_files = json!({"format": "WholeFile"});
    for (spec, word) in [
        (json!({"map": {"python": "job.py"}}), "python"),
        (json!({"map": {"python": "job.py:"}}), "python"),
        (json!({"map": read(json!({"command": ["cat"]}))}), "exactly one"),
        (json!({"map": read(json!({"batchSize": 0}))}), "batchSize"),
        (json!({"map": command}), "batchSize"),
        (json!({"map": step("pair"), "reduce": step_with("add", json!({"batchSize": 2}))}), "batchSize"),
        (json!({"map": {"builtin": "identity", "wholeTask": true}}), "wholeTask"),
        (json!({"map": {"builtin": "identity", "maxFailedRecords": 1}}), "maxFailedRecords"),
        (json!({"map": read(json!({"wholeTask": true, "maxFailedRecords": 1}))}), "maxFailedRecords"),
        (json!({"input": whole_files, "map": read(json!({"maxFailedRecords": 1}))}), "maxFailedRecords"),
        (json!({"input": whole_files, "map": read(json!({"wholeTask": true}))}), "wholeTask"),
        (json!({"map": step("pair"), "shuffle": {"groupFields": 0}, "reduce": step("add")}), "groupFields"),
        (
            json!({"map": step("pair"), "shuffle": {"groupFields": 1, "sortBy": "-k1,1n"}, "reduce": step("add")}),
            "groupFields",
        ),
    ] {
        let folder = Folder::new();
        job(folder.write("in", "a\n"), FRAGILE, spec).fails_with(&[word]);
        folder.kmr().args(["plan", "job.yaml"]).fails_with(&[word]);
    }
}
