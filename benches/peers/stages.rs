//! What a stage and a round cost, and what they save over separate jobs.

use serde_json::{Value, json};

use crate::{
    bench::{Bench, compare, manifest, medians},
    cluster, data,
};

/// Where jobs run. In both places, the last job's output ends up in the folder `out`.
#[derive(Clone, Copy)]
enum Place {
    Local,
    Cluster,
}

impl Place {
    fn path(self, name: &str) -> String {
        match self {
            Self::Local => name.to_owned(),
            Self::Cluster => format!("s3://bench/{name}"),
        }
    }

    /// Puts a local file where jobs can read it, and returns that input.
    fn input(self, bench: &Bench, file: &str) -> Value {
        if let Self::Cluster = self {
            cluster::shell(bench, &format!("mc cp -q {file} test/bench/{file}"));
        }
        json!({"paths": [self.path(file)]})
    }

    fn seconds(self, bench: &Bench, jobs: &[Value]) -> f64 {
        match self {
            Self::Local => {
                bench.write_jobs(jobs);
                bench.shell("rm -rf out between");
                bench.time(r#""$KMR" run --workers 2 job.yaml"#).seconds
            }
            Self::Cluster => cluster::run_jobs(bench, jobs),
        }
    }
}

/// The steps of a small job or stage, which sorts its input.
fn sorting(input: &Value) -> Value {
    json!({"input": input, "map": {"builtin": "identity"}, "reduce": {"builtin": "identity"}})
}

/// Times a job that sorts the hundred lines, and checks its output.
fn sort_seconds(bench: &Bench, place: Place, spec: Value) -> f64 {
    let seconds = place.seconds(bench, &[manifest("job", spec)]);
    bench.shell("cat out/part-* | cmp - <(sort hundred-lines)");
    seconds
}

pub fn ten_on_cluster(bench: &Bench) {
    let place = Place::Cluster;
    let input = place.input(bench, data::lines(bench, "hundred-lines", 100));
    let output = json!({"path": place.path("out")});
    let mut one = sorting(&input);
    one["output"] = output.clone();
    let mut stages = Vec::from_iter((0..10).map(|number| {
        let mut stage = match number {
            0 => sorting(&input),
            _ => sorting(&json!({"stage": format!("s{}", number - 1)})),
        };
        stage["name"] = json!(format!("s{number}"));
        stage
    }));
    stages[9]["output"] = output;
    let specs = [one, json!({"stages": stages})];
    let [one, ten] =
        medians(["one job", "ten stages"], 5, || specs.clone().map(|spec| sort_seconds(bench, place, spec)));
    println!("medians: one job {one:.2} s, ten stages {ten:.2} s; ten stages / one job = {:.2}", ten / one);
}

fn round(bench: &Bench, place: Place) {
    let mut stage = sorting(&place.input(bench, data::lines(bench, "hundred-lines", 100)));
    stage["name"] = json!("sort");
    stage["output"] = json!({"path": place.path("out")});
    let [few, many] = medians(["1 round", "51 rounds"], 3, || {
        [1, 51].map(|rounds| {
            stage["repeat"] = json!({"maxRounds": rounds});
            sort_seconds(bench, place, json!({"stages": [stage]}))
        })
    });
    let each = (many - few) / 50.0;
    println!("one more round: {each:.3} s, which is {:.2} of a job with one round", each / few);
}

pub fn local_round(bench: &Bench) {
    round(bench, Place::Local);
}

pub fn cluster_round(bench: &Bench) {
    round(bench, Place::Cluster);
}

/// The example's first two stages with ten rounds, as 11 jobs and as one.
fn pagerank_jobs(place: Place, input: Value, image: &str) -> [Vec<Value>; 2] {
    let example: Value = serde_yaml::from_str(include_str!("../../manifests/examples/pagerank.yaml")).unwrap();
    let example = &example["spec"];
    let shared = json!({"image": image, "files": example["files"], "properties": {"tolerance": "0"}});
    let [mut links, mut rank] = [0, 1].map(|index| example["stages"][index].clone());
    for stage in [&mut links, &mut rank] {
        stage["map"]["parallelism"] = json!(2);
        stage["reduce"]["tasks"] = json!(2);
    }
    links["input"] = input;

    let chain = (0..=10).map(|number| {
        let mut spec = shared.clone();
        let stage = if number == 0 { &links } else { &rank };
        for field in ["input", "map", "reduce"] {
            spec[field] = stage[field].clone();
        }
        if number > 0 {
            spec["input"] = json!({"paths": [place.path(&format!("between/{}", number - 1))]});
            spec["dependsOn"] = json!([{"name": format!("job-{}", number - 1)}]);
        }
        let output = if number == 10 { "out".to_owned() } else { format!("between/{number}") };
        spec["output"] = json!({"path": place.path(&output)});
        manifest(&format!("job-{number}"), spec)
    });
    let chain = chain.collect();

    rank["repeat"] = json!({"maxRounds": 10});
    rank["output"] = json!({"path": place.path("out")});
    let mut spec = shared;
    spec["stages"] = json!([links, rank]);
    [chain, vec![manifest("job", spec)]]
}

fn pagerank(bench: &Bench, place: Place, image: &str, rounds: usize) {
    // The two sides may cut their input differently, and so add a page's shares in another order.
    const AGREE: &str = r#"awk '$1 != $3 || ($2 - $4) / $2 > 1e-9 || ($4 - $2) / $2 > 1e-9 { exit 1 }'"#;
    let [chain, staged] = pagerank_jobs(place, place.input(bench, data::links(bench)), image);
    compare("11 jobs", rounds, || {
        let theirs = place.seconds(bench, &chain);
        bench.shell("cut -f 1,2 out/part-* >expected; [ -s expected ]");
        let ours = place.seconds(bench, &staged);
        bench.shell(&format!("cut -f 1,2 out/part-* | paste expected - | {AGREE} && rm expected"));
        [theirs, ours]
    });
}

pub fn local_pagerank(bench: &Bench) {
    pagerank(bench, Place::Local, "busybox", 3);
}

pub fn cluster_pagerank(bench: &Bench) {
    pagerank(bench, Place::Cluster, cluster::shell(bench, r#"echo "$REGISTRY/busybox""#).trim(), 1);
}
