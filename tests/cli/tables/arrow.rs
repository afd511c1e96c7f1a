//! `protocol: Arrow`, for commands and Python steps.

use serde_json::{Value, json};

use super::{column, csv, job, lines, output_of, python, schema, sorted, steps, to, with};
use crate::folder::{Folder, Outcome, shell};

const STEPS: &str = r#"
    import os
    import pyarrow as pa, pyarrow.compute as pc

    def large(batch):
        yield batch.filter(pc.field("n") > 1)

    def size(batch):
        return pa.table({"size": [batch.num_rows]})

    def sizes(batches):
        yield pa.record_batch({"sizes": [[batch.num_rows for batch in batches]]})

    def total(key, batches):
        total = sum(pc.sum(batch["n"]).as_py() for batch in batches)
        yield pa.record_batch({"key": [repr(key)], "total": [total]})

    def guess(batch):
        first = batch["n"][0].as_py()
        yield pa.record_batch({"value": [first if first == 1 else str(first)]})

    def nothing(batch):
        return
        yield

    def not_a_batch(batch):
        yield {"n": 1}

    def crash(batch):
        yield batch
        os._exit(3)
"#;

fn arrow(step: Value) -> Value {
    with(step, json!({"protocol": "Arrow", "maxAttempts": 1}))
}

fn step(name: &str) -> Value {
    arrow(json!({"python": format!("job.py:{name}")}))
}

/// A folder with `STEPS`, and two files of rows.
fn two_files() -> Folder {
    let folder = Folder::new();
    steps(&folder, STEPS).write("in/a", "k,n\nx,1\ny,2\nx,3\n").write("in/b", "k,n\ny,4\n");
    folder
}

fn input() -> Value {
    csv("in", &["n Int64"])
}

#[test]
fn a_command_reads_one_stream_for_each_task_and_writes_one() {
    let folder = two_files();
    let map = arrow(shell(r#"tee -a "$ROOT/mapped""#));
    let reduce = arrow(shell(r#"tee -a "$ROOT/reduced""#));
    let shuffle = json!({"orderBy": ["n desc"]});
    let spec = json!({"input": input(), "map": map, "shuffle": shuffle, "reduce": reduce, "output": to("Csv")});
    assert_eq!(output_of(&folder, spec), "k,n\ny,4\nx,3\ny,2\nx,1\n");
    let seen = python(
        &folder,
        r#"
        import pyarrow as pa
        for name in "mapped", "reduced":
            print(pa.ipc.open_stream(name).read_all()["n"].to_pylist())
        "#,
    );
    assert_eq!(seen, "[1, 2, 3, 4]\n[4, 3, 2, 1]\n");
}

#[test]
fn a_python_mapper_filters_batches_and_a_reducer_is_called_for_each_key() {
    let folder = two_files();
    let reduce = with(step("total"), json!({"tasks": 2}));
    let spec = json!({"input": input(), "map": step("large"), "shuffle": {"by": ["k"]}, "reduce": reduce});
    let written = output_of(&folder, spec);
    assert_eq!(sorted(&written), [r#"{"key":"'x'","total":3}"#, r#"{"key":"'y'","total":6}"#]);
}

#[test]
fn a_batch_ends_at_its_size_or_at_the_end_of_a_file() {
    let folder = two_files();
    let map = with(step("size"), json!({"batchSize": 2}));
    assert_eq!(column(&output_of(&folder, json!({"input": input(), "map": map})), "size"), json!([2, 1, 1]));

    folder.write("in/a", lines("k,n", 9000, |n| format!("x,{n}")));
    let map = with(step("sizes"), json!({"wholeTask": true}));
    assert_eq!(column(&output_of(&folder, json!({"input": input(), "map": map})), "sizes"), json!([[8192, 808, 1]]));
}

#[test]
fn a_python_task_that_gives_no_batch_writes_no_part() {
    let folder = two_files();
    job(&folder, json!({"input": input(), "map": step("nothing"), "output": to("Parquet")})).succeeds();
    assert_eq!(folder.names("out"), ["_SUCCESS"]);
}

#[test]
fn types_that_differ_between_batches_or_tasks_are_refused_unless_the_output_has_a_schema() {
    let folder = two_files();
    let apart = with(input(), json!({"maxFilesPerSplit": 1}));
    for spec in
        [json!({"input": input()}), json!({"input": apart}), json!({"input": apart, "shuffle": {"by": ["value"]}})]
    {
        let spec = with(spec, json!({"map": step("guess"), "output": to("Parquet")}));
        job(&folder, spec).fails_with(&["same columns", "Int64", "String"]);
        assert_eq!(folder.names("out"), [""; 0]);
    }
    let output = json!({"format": "Csv", "schema": schema(&["value Int8"])});
    let written = output_of(&folder, json!({"input": apart, "map": step("guess"), "output": output}));
    assert_eq!(sorted(&written), ["1", "4", "value", "value"]);
}

#[test]
fn a_step_that_crashes_or_gives_something_else_fails_the_job() {
    let folder = two_files();
    for (map, words) in [
        (step("crash"), &["code 3"][..]),
        (step("not_a_batch"), &["dict", "RecordBatch"]),
        (arrow(shell("cat; echo out of luck >&2; exit 3")), &["code 3", "out of luck"]),
        (arrow(shell("cat >/dev/null; echo out of luck >&2; exit 3")), &["code 3", "out of luck"]),
        (arrow(shell("echo starting up; cat")), &["Arrow IPC stream"]),
        (arrow(shell("cat >all; head -c -20 all")), &["Arrow"]),
        (arrow(shell("cat >all; cat all all")), &["write only one"]),
    ] {
        job(&folder, json!({"input": input(), "map": map})).fails_with(words);
        assert_eq!(folder.names("out"), [""; 0]);
    }
}

#[test]
fn a_stream_is_refused_for_its_size_depth_compression_or_types() {
    let folder = two_files();
    python(
        &folder,
        r#"
        import pyarrow as pa
        def write(name, *columns, names=["c"], **options):
            table = pa.table(list(columns), names=names)
            with pa.ipc.new_stream(name, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as stream:
                stream.write(table)
        def nested(depth):
            return pa.array([1]) if depth == 0 else pa.ListArray.from_arrays([0, 1], nested(depth - 1))
        write("long", pa.array(["x" * 200_000]))
        write("deep", nested(40))
        write("packed", pa.array(["x" * 1000]), compression="zstd")
        write("union", pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]))
        write("twice", pa.array([1]), pa.array([2]), names=["c", "c"])
        coded, view = pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.string_view())
        write("plain", coded, view, nested(30), names=list("cde"))
        "#,
    );
    let spec = |name: &str| {
        let map = arrow(shell(&format!("cat >/dev/null; cat \"$ROOT/{name}\"")));
        json!({"input": with(input(), json!({"maxRecordSize": "64Ki"})), "map": map, "output": to("Csv")})
    };
    for (name, words) in [
        ("long", "maxRecordSize"),
        ("deep", "nested over 32 levels"),
        ("packed", "compression"),
        ("union", "cannot store"),
        ("twice", "two columns are named c"),
    ] {
        job(&folder, spec(name)).fails_with(&[words]);
    }
    assert_eq!(output_of(&folder, spec("plain")), format!("c,d,e\na,b,{}1{}\n", "[".repeat(30), "]".repeat(30)));
}
