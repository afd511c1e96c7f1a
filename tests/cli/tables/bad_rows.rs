//! `input.maxBadRecords`.

use serde_json::{Value, json};

use super::{
    column, counter, csv, fails, job, json_lines, lines, output_of, parquet, rows, schema, steps, to, with,
    write_parquet,
};
use crate::folder::{Folder, Outcome, shell};

const STEPS: &str = "
    def rows(row):
        yield row

    def batches(batch):
        yield batch

    def invert(row):
        yield str(6 // row['id'])
";

fn tolerant(input: Value, limit: u32) -> Value {
    with(input, json!({"maxBadRecords": limit}))
}

fn rejected(folder: &Folder) -> Vec<Value> {
    folder.names("out/_rejected").iter().flat_map(|name| rows(&folder.read(&format!("out/_rejected/{name}")))).collect()
}

/// The input has the ids 1 and 4, with two bad rows between them. Returns those as the last job rejected them.
#[track_caller]
fn rejects_two_rows_with_each_step(folder: &Folder, input: Value) -> Vec<Value> {
    steps(folder, STEPS);
    for step in [
        json!({"map": shell("cat")}),
        json!({"map": {"python": "job.py:rows"}}),
        json!({"map": {"python": "job.py:batches", "protocol": "Arrow"}}),
        json!({"map": {"command": ["cat"], "protocol": "Arrow"}}),
        json!({"map": {"sql": "select id from input"}}),
        json!({"shuffle": {"orderBy": ["id"]}}),
        json!({}),
    ] {
        let spec = with(json!({"input": tolerant(input.clone(), 2), "output": to("JsonLines")}), step.clone());
        assert_eq!(column(&output_of(folder, spec), "id"), json!([1, 4]), "{step}");
        let counts = ["REJECTED_RECORDS", "MAP_INPUT_RECORDS"].map(|name| counter(folder, "Task", name));
        assert_eq!((counts, rejected(folder).len()), ([2, 2], 2), "{step}");
    }
    rejected(folder)
}

fn places(rejected: &[Value]) -> Value {
    rejected.iter().map(|row| json!([row["line"], row["record"]])).collect()
}

#[test]
fn bad_rows_of_csv_are_set_aside_whatever_the_step() {
    let folder = Folder::new();
    folder.write("in.csv", "id,name\n1,\"a\nb\"\ntwo,b\n3\n4,d\n");
    let rejected = rejects_two_rows_with_each_step(&folder, csv("in.csv", &["id Int64"]));
    assert_eq!(places(&rejected), json!([[4, "two,b"], [5, "3"]]));
    assert!(rejected[0]["input"].as_str().unwrap().ends_with("/in.csv"), "{rejected:?}");
    assert!(rejected[0]["error"].as_str().unwrap().contains("its id is \"two\", which is no Int64"), "{rejected:?}");
}

#[test]
fn bad_rows_of_json_lines_are_set_aside_whatever_the_step() {
    let folder = Folder::new();
    folder.write("in", "{\"id\":1}\n{\"id\":2.5}\n{\"id\":\n{\"id\":4}\n");
    let rejected = rejects_two_rows_with_each_step(&folder, json_lines("in", &["id Int64"]));
    assert_eq!(places(&rejected), json!([[2, "{\"id\":2.5}"], [3, "{\"id\":"]]));
}

#[test]
fn rows_of_parquet_that_do_not_fit_the_schema_are_set_aside_whatever_the_step() {
    let folder = Folder::new();
    write_parquet(&folder, "in", &["id Int64"], "id\n1\n128\n-129\n4\n");
    let rejected =
        rejects_two_rows_with_each_step(&folder, with(parquet("in"), json!({"schema": schema(&["id Int8"])})));
    assert!(rejected[1]["record"].to_string().contains("-129"), "{rejected:?}");
}

#[test]
fn by_default_a_bad_row_fails_the_job_with_its_file_and_line() {
    let folder = Folder::new();
    folder.write("in.csv", lines("id", 500, |id| if id == 400 { "x".into() } else { id.to_string() }));
    let spec = json!({"input": csv("in.csv", &["id Int64"]), "output": to("Parquet")});
    fails(&folder, spec, &["in.csv", "line 402", "no Int64", "maxBadRecords"]);
    assert_eq!(folder.names("out"), [""; 0]);
}

#[test]
fn the_limit_is_for_all_of_an_inputs_tasks_together() {
    let folder = Folder::new();
    folder.write("in", lines("id", 400, |id| if id % 100 == 50 { format!("x{id}") } else { id.to_string() }));
    let input = with(csv("in", &["id Int64"]), json!({"splitSize": 200}));
    job(&folder, json!({"input": tolerant(input.clone(), 3)})).fails_with(&["maxBadRecords"]);
    assert_eq!(folder.names("out"), [""; 0]);

    assert_eq!(output_of(&folder, json!({"input": tolerant(input, 4)})).lines().count(), 396);
    let mut records = Vec::from_iter(rejected(&folder).iter().map(|row| row["record"].as_str().unwrap().to_owned()));
    records.sort();
    assert_eq!(records, ["x150", "x250", "x350", "x50"]);
}

#[test]
fn each_input_has_its_own_limit() {
    let folder = Folder::new();
    folder.write("a/1", "id\n1\nx\n").write("a/2", "id\nx\n").write("b", "id\n2\ny\n");
    let spec = |first: u32, second: u32| {
        let input = |name: &str| with(csv(name, &["id Int64"]), json!({"name": name, "maxFilesPerSplit": 1}));
        json!({"inputs": [tolerant(input("a"), first), tolerant(input("b"), second)], "shuffle": {"orderBy": ["id"]}})
    };
    job(&folder, spec(1, 10)).fails_with(&["maxBadRecords"]);
    assert_eq!(column(&output_of(&folder, spec(2, 1)), "id"), json!([1, 2]));
    assert_eq!(rejected(&folder).len(), 3);
}

#[test]
fn a_row_is_rejected_once_although_the_first_attempt_fails() {
    let folder = Folder::new();
    let map = shell(r#"cat; ! mkdir "$ROOT/tried" 2>/dev/null"#);
    let spec = json!({"input": tolerant(csv("in", &["id Int64"]), 1), "map": map});
    assert_eq!(output_of(folder.write("in", "id\nx\n1\n"), spec), "{\"id\":1}\n");
    assert_eq!(counter(&folder, "Job", "NUM_FAILED_MAPS"), 1);
    assert_eq!(counter(&folder, "Task", "REJECTED_RECORDS"), 1);
    assert_eq!(places(&rejected(&folder)), json!([[2, "x"]]));
}

#[test]
fn bad_rows_and_a_steps_failures_have_separate_limits_and_one_folder() {
    let folder = Folder::new();
    steps(&folder, STEPS).write("in", "id\nx\n0\n2\ny\n0\n");
    let spec = |bad: u32, failed: u32| {
        let map = json!({"python": "job.py:invert", "maxFailedRecords": failed});
        json!({"input": tolerant(csv("in", &["id Int64"]), bad), "map": map})
    };
    job(&folder, spec(1, 10)).fails_with(&["maxBadRecords"]);
    job(&folder, spec(10, 1)).fails_with(&["maxFailedRecords"]);
    assert_eq!(output_of(&folder, spec(2, 2)), "3\n");
    assert_eq!((counter(&folder, "Task", "REJECTED_RECORDS"), rejected(&folder).len()), (4, 4));
}

#[test]
fn what_leaves_the_end_of_a_row_in_doubt_still_fails_the_job() {
    let folder = Folder::new();
    let long = format!("id,name\n1,{}\n", "x".repeat(5000));
    for (text, input, cause) in [
        ("id,name\n1,\"a\n2,b\n3,c\n", csv("in", &[]), "quote"),
        ("[{\"id\":1},{\"id\"", with(json_lines("in", &["id Int64"]), json!({"json": {"array": true}})), "cannot read"),
        (&long, with(csv("in", &[]), json!({"maxRecordSize": "1Ki"})), "maxRecordSize"),
    ] {
        fails(folder.write("in", text), json!({"input": tolerant(input, 10), "output": to("Csv")}), &[cause]);
    }
}
