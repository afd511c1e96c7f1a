//! Steps in Python under `kmr run`, against other ways to run the same Python. The scripts are in `python/`.

use std::fs;

use serde_json::{Value, json};

use crate::{
    bench::{Bench, Usage, compare, manifest, medians},
    data, local,
};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/python");
const WORKERS: usize = 2;

/// Times a command whose `python3` is the interpreter itself, and not a version manager's script that starts it.
fn time(bench: &Bench, command: &str) -> Usage {
    bench.shell(
        r#"mkdir -p python-bin; ln -sfn "$(python3 -c 'import sys; print(sys.executable)')" python-bin/python3"#,
    );
    bench.time(&format!(r#"env -u PYTHONUNBUFFERED PATH="$PWD/python-bin:$PATH" {command}"#))
}

/// Runs `spec` from `input` to `out`, with the scripts as its files, and returns its seconds.
fn run(bench: &Bench, workers: usize, input: &str, mut spec: Value) -> f64 {
    spec["input"]["paths"] = json!([input]);
    spec["output"] = json!({"path": "out"});
    let names = ["steps", "plain_mapper", "plain_reducer", "tuned_mapper", "tuned_reducer"];
    spec["files"] = json!(names.map(|name| json!({"url": format!("{SCRIPTS}/{name}.py")})));
    bench.write_jobs(&[manifest("bench", spec)]);
    bench.shell("rm -rf out");
    time(bench, &format!(r#""$KMR" run --workers {workers} job.yaml"#)).seconds
}

fn summing_spec() -> Value {
    let mut spec = local::words_spec();
    spec["map"] = json!({"python": "steps.py:words"});
    spec
}

/// Checks that `out` has the lines of the files that `pattern` matches, in any order.
fn assert_same_lines(bench: &Bench, pattern: &str) {
    bench.shell(&format!(
        "sort {pattern} >sorted; [ -s sorted ]; sort out/part-* | cmp - sorted; rm -r sorted expected"
    ));
}

/// The peer is the least that any framework could take: the mapper and a dict in one loop, as if it used both cores.
pub fn words(bench: &Bench) {
    let input = data::words(bench);
    let [bare, ours] = medians(["the bare loop / 2", "kmr"], 3, || {
        let peer = time(bench, &format!(r#"python3 -B "{SCRIPTS}/bare_loop.py" {input} >expected"#));
        let ours = run(bench, WORKERS, input, summing_spec());
        assert_same_lines(bench, "expected");
        [peer.seconds / WORKERS as f64, ours]
    });
    println!("medians: the bare loop / 2 {bare:.2} s, kmr {ours:.2} s; kmr / (the bare loop / 2) = {:.2}", ours / bare);
}

pub fn spark(bench: &Bench) {
    let input = data::words(bench);
    bench.install_peers();
    // The package has py4j in a zip file, which spark-submit puts on the path.
    let submit = format!(
        r#"SPARK_HOME="$PWD/spark/pyspark" SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=python3 \
           spark/pyspark/bin/spark-submit --master 'local[{WORKERS}]' --driver-memory 4g --conf spark.ui.enabled=false \
           --py-files "{SCRIPTS}/steps.py" "{SCRIPTS}/spark_words.py" {input} expected"#
    );
    compare("PySpark", 3, || {
        let peer = time(bench, &submit);
        let ours = run(bench, WORKERS, input, summing_spec());
        assert_same_lines(bench, "expected/part-*");
        [peer.seconds, ours]
    });
}

/// Neither side has a combiner, so all 40 million pairs go through the shuffle.
pub fn streaming(bench: &Bench) {
    let input = data::words(bench);
    let steps = json!({"map": {"python": "steps.py:words"}, "reduce": {"python": "steps.py:total", "tasks": 2}});
    for style in ["plain", "tuned"] {
        let scripts = json!({
            "map": {"command": ["python3", format!("{style}_mapper.py")]},
            "reduce": {"command": ["python3", format!("{style}_reducer.py")], "tasks": 2},
        });
        compare(&format!("{style} scripts"), 3, || {
            let theirs = run(bench, WORKERS, input, scripts.clone());
            bench.shell("mv out expected");
            let ours = run(bench, WORKERS, input, steps.clone());
            assert_same_lines(bench, "expected/part-*");
            [theirs, ours]
        });
    }
}

/// Makes a folder of `count` files of one line each, and returns its name.
fn one_line_files(bench: &Bench, count: usize) -> String {
    let name = format!("files-{count}");
    let folder = bench.folder.join(&name);
    fs::create_dir_all(&folder).unwrap();
    for number in 0..count {
        fs::write(folder.join(format!("{number:04}")), format!("line {number:04}\n")).unwrap();
    }
    name
}

/// One worker runs all the tasks, so that the difference between two jobs is what the added tasks cost.
pub fn task(bench: &Bench) {
    const FEW: usize = 10;
    const MANY: usize = 1010;
    let inputs = [FEW, MANY].map(|count| (count, one_line_files(bench, count)));
    for (name, map) in [("Python", json!({"python": "steps.py:copy"})), ("built-in", json!({"builtin": "identity"}))] {
        let [few, many] = medians([&format!("{FEW} {name} tasks"), &format!("{MANY} {name} tasks")], 5, || {
            inputs.each_ref().map(|(count, input)| {
                let seconds = run(bench, 1, input, json!({"input": {"maxFilesPerSplit": 1}, "map": map}));
                bench.shell(&format!("[ $(ls out/part-* | wc -l) = {count} ]; cat {input}/* >expected"));
                assert_same_lines(bench, "expected");
                seconds
            })
        });
        println!("one more {name} task: {:.2} ms", (many - few) * 1000.0 / (MANY - FEW) as f64);
    }
}
