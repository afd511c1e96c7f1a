//! Jobs on the test cluster of `e2e/cluster`, through MinIO.

use std::{fs, process::Command, time::Instant};

use serde_json::{Value, json};

use crate::{
    bench::{Bench, compare, manifest, sort_spec},
    data,
};

const SET_UP: &str = r#"eval "$("$REPOSITORY"/e2e/cluster env)"; "#;

/// Takes the cluster down when it is dropped.
pub struct Cluster;

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/cluster")).arg("down").output());
    }
}

pub fn shell(bench: &Bench, script: &str) -> String {
    bench.cluster.get_or_init(|| {
        let cluster = Cluster;
        bench.shell(r#""$REPOSITORY"/benches/peers/start-cluster"#);
        cluster
    });
    bench.shell(&format!("{SET_UP}{script}"))
}

pub fn timed(bench: &Bench, script: &str) -> f64 {
    shell(bench, "sync");
    let began = Instant::now();
    shell(bench, script);
    began.elapsed().as_secs_f64()
}

fn job(name: &str, input: &str, mut spec: Value) -> Value {
    (spec["input"]["paths"], spec["output"]["path"]) =
        (json!([format!("s3://bench/{input}")]), json!(format!("s3://bench/{name}")));
    manifest(name, spec)
}

/// The time from `kubectl apply` to `Succeeded`. The job's output is then in the folder `out`.
pub fn run(bench: &Bench, input: &str, spec: Value) -> f64 {
    run_jobs(bench, &[job("out", input, spec)])
}

/// The time from `kubectl apply` until the last job succeeds. It must write `s3://bench/out`, which is then copied to
/// the folder `out`. Other jobs may write below `s3://bench/between`.
pub fn run_jobs(bench: &Bench, jobs: &[Value]) -> f64 {
    bench.write_jobs(jobs);
    let last = format!("mrj/{}", jobs.last().unwrap()["metadata"]["name"].as_str().unwrap());
    let seconds = timed(
        bench,
        &format!("kubectl apply -f job.yaml && kubectl wait --for=condition=Finished --timeout=60m {last}"),
    );
    shell(
        bench,
        &format!(
            "kubectl wait --for=condition=Complete --timeout=0 {last} || {{ kubectl get mrj -o wide >&2; false; }}"
        ),
    );
    shell(bench, "rm -rf out; mc cp -q -r test/bench/out/ out/; kubectl delete -f job.yaml");
    shell(bench, "mc rm -r --force test/bench/out/");
    if jobs.len() > 1 {
        shell(bench, "mc rm -r --force test/bench/between/");
    }
    seconds
}

/// The job that sorts `input`. For the gigabyte it has two pods of each kind, as Spark has two cores.
pub fn sort_spec_for(input: &str) -> Value {
    let mut spec = sort_spec();
    if input == "gigabyte" {
        spec["map"]["parallelism"] = json!(2);
        spec["reduce"]["parallelism"] = json!(2);
    }
    spec
}

/// The time from `spark-submit` until its driver has finished. Its output is then in the folder `expected`.
pub fn spark(bench: &Bench, arguments: &str) -> f64 {
    bench.install_peers();
    let script = r#""$REPOSITORY"/benches/peers/spark"#;
    shell(bench, &format!("{script} prepare"));
    let seconds = timed(bench, &format!("{script} {arguments}"));
    shell(bench, "kubectl delete pods --all -n spark");
    seconds
}

fn sort_against_spark(bench: &Bench, input: &str, rounds: usize) {
    shell(bench, &format!("mc cp -q {input} test/bench/{input}"));
    compare("Spark", rounds, || {
        let times = [spark(bench, &format!("sort {input}")), run(bench, input, sort_spec_for(input))];
        bench.shell("cmp <(cat out/part-*) <(cat expected/part-*) && rm -r out expected");
        times
    });
}

pub fn latency(bench: &Bench) {
    sort_against_spark(bench, data::lines(bench, "hundred-lines", 100), 3);
    let pod =
        r#"kubectl run bare --image "$REGISTRY/busybox" --image-pull-policy IfNotPresent --restart Never -- true"#;
    let seconds = timed(bench, &format!("{pod} && kubectl wait --for=jsonpath={{.status.phase}}=Succeeded pod/bare"));
    println!("one bare pod: {seconds:.2} s");
    shell(bench, "kubectl delete pod bare");
}

pub fn sort(bench: &Bench) {
    sort_against_spark(bench, data::gigabyte(bench), 1);
}

/// 1,000 maps and 200 reducers, with and without merging.
pub fn requests(bench: &Bench) {
    let input = data::lines(bench, "hundred-megabytes", 1_000_000);
    shell(bench, &format!("mc cp -q {input} test/bench/{input}"));
    let [(direct, first), (merged, second)] = [Some(false), None].map(|merge| {
        let step = json!({"builtin": "identity", "parallelism": 2});
        let mut spec = json!({"input": {"splitSize": 100_000}, "map": step, "reduce": step, "mergeShuffle": merge});
        spec["reduce"]["tasks"] = json!(200);
        let seconds = run(bench, input, spec);
        let success: Value = serde_json::from_str(&bench.shell("cat out/_SUCCESS")).unwrap();
        println!("mergeShuffle {merge:?}: {seconds:.1} s, {}", success["counters"]["Store"]);
        (success["counters"]["Store"]["GET_REQUESTS"].as_f64().unwrap(), bench.shell("sha256sum out/part-*"))
    });
    assert_eq!(first, second);
    println!("the same parts, with {:.1} times fewer GETs", direct / merged);
}

/// Compares the counters of a sort in large pieces with the formula behind the estimate for 100 TB.
pub fn formula(bench: &Bench) {
    const SPLIT: u64 = 1_000_000_000;
    const MAPS: u64 = 4;
    const MERGES: u64 = 2;
    const REDUCERS: u64 = 2;
    /// The most that a pod of 2Gi moves with one request.
    const PIECE: u64 = 82 << 20;
    let input = data::gigabyte(bench);
    shell(bench, &format!("for copy in $(seq {MAPS}); do mc cp -q {input} test/bench/copies/$copy; done"));
    let step = json!({"builtin": "identity", "parallelism": 1, "resources": {"limits": {"memory": "2Gi"}}});
    let mut spec = json!({"input": {"splitSize": SPLIT}, "map": step, "reduce": step, "mergeShuffle": true});
    spec["reduce"]["tasks"] = json!(REDUCERS);
    run(bench, "copies", spec);
    let success: Value = serde_json::from_str(&bench.shell("cat out/_SUCCESS; rm -r out")).unwrap();
    shell(bench, "mc rm -r --force test/bench/copies/");
    let pieces = |objects: u64| objects * (MAPS * SPLIT / objects).div_ceil(PIECE);
    // Input is read, and any object is written, in about sixteen pieces or more.
    let streamed = |objects: u64| pieces(objects).max(17 * objects);
    let gets = streamed(MAPS) + pieces(MAPS) + pieces(MERGES * REDUCERS);
    let puts = streamed(MAPS) + streamed(MERGES) + streamed(REDUCERS) + 2 * (MAPS + MERGES + REDUCERS);
    println!("the formula gives {gets} GETs and {puts} PUTs, and the job counted {}", success["counters"]["Store"]);
}

pub fn files(bench: &Bench) {
    let input = data::lines(bench, "ten-megabytes", 100_000);
    shell(
        bench,
        &format!(
            "rm -rf files; mkdir files; split -l1 -da5 {input} files/; mc mirror -q files test/bench/files >/dev/null"
        ),
    );
    fs::write(bench.folder.join("job.yaml"), job("job", "files", sort_spec()).to_string()).unwrap();
    let planned = timed(
        bench,
        "kubectl apply -f job.yaml && kubectl wait --for=jsonpath={.status.phase}=Running --timeout=10m mrj/job",
    );
    let seconds = planned + timed(bench, "kubectl wait --for=condition=Complete --timeout=30m mrj/job");
    let history =
        shell(bench, "mc cat $(kubectl get mrj/job -o jsonpath={.status.staging} | sed s,s3:/,test,)history.json");
    let history: Value = serde_json::from_str(&history).unwrap();
    let pods = history["attempts"].as_array().unwrap().iter().map(|attempt| attempt["worker"].to_string());
    let pods = pods.collect::<std::collections::BTreeSet<_>>().len();
    shell(bench, &format!("mc cat test/bench/job/part-00000 | cmp - <(sort {input})"));
    shell(bench, "kubectl delete mrj/job; mc rm -r --force test/bench/job; rm -r files");
    println!("100,000 files: running after {planned:.1} s, done after {seconds:.1} s, in {pods} worker pods");
}

pub fn operator(bench: &Bench) {
    const JOBS: usize = 200;
    let input = data::lines(bench, "hundred-lines", 100);
    let jobs = Vec::from_iter(
        (0..JOBS).map(|number| job(&format!("job-{number}"), input, json!({"map": {"builtin": "identity"}}))),
    );
    fs::write(bench.folder.join("jobs.json"), json!({"apiVersion": "v1", "kind": "List", "items": jobs}).to_string())
        .unwrap();
    shell(bench, &format!("mc cp -q {input} test/bench/{input}"));
    let usage = || -> Vec<f64> {
        let script =
            "cd /proc/$(pgrep -f '^/kmr operator'); awk '{print $14 + $15}' stat; awk '/VmHWM/ {print $2}' status";
        shell(bench, script).lines().map(|number| number.parse().unwrap()).collect()
    };
    let before = usage();
    let wait = "until [ $(kubectl get mrj -o jsonpath={..cleanedUp} | wc -w) = 200 ]; do sleep 5; done";
    let seconds = timed(bench, &format!("kubectl apply -f jobs.json >/dev/null; timeout 30m sh -c '{wait}'"));
    let after = usage();
    let succeeded = shell(bench, "kubectl get mrj -o jsonpath={..phase}").matches("Succeeded").count();
    let cpu = (after[0] - before[0]) * 10.0 / JOBS as f64;
    let peak = after[1] / 1024.0;
    println!(
        "{succeeded} of {JOBS} jobs succeeded in {seconds:.0} s; the operator took {cpu:.0} ms of CPU a job, and {peak:.0} MiB"
    );
    shell(bench, "kubectl delete mrj --all");
}
