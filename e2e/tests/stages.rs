//! Jobs with `stages`. `tests/cli/stages` has all that needs no cluster.

#[path = "../../tests/answers/mod.rs"]
mod answers;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{
    Fault, Job, Pod, SMALL, Test, merged, repository, resources, setting, text, wait_for, wait_until,
};

/// A spec with these stages and small pods, and with `changes`.
fn spec(stages: Value, changes: Value) -> Value {
    let step = json!({"resources": resources("128Mi")});
    merged(json!({"image": setting("E2E_SHELL_IMAGE"), "map": step, "reduce": step, "stages": stages}), changes)
}

/// Uploads [`SMALL`], and returns the input that reads it.
fn small_input(test: &Test) -> Value {
    test.small_spec(json!({}))["input"].take()
}

fn workers(job: &Job) -> Vec<Pod> {
    job.all_pods().into_iter().filter(|pod| pod.role != "appmaster").collect()
}

/// By the name of each worker, the stages that it served.
fn stages_by_worker(job: &Job) -> BTreeMap<String, BTreeSet<String>> {
    let mut served = BTreeMap::<_, BTreeSet<_>>::new();
    for attempt in job.attempts("succeeded") {
        let (stage, _) = text(&attempt["id"]).split_once('.').unwrap();
        served.entry(text(&attempt["worker"]).to_owned()).or_default().insert(stage.to_owned());
    }
    served
}

fn start_example<'a>(test: &'a Test, name: &str) -> Job<'a> {
    let shipped = fs::read_to_string(repository().join(format!("manifests/examples/{name}.yaml"))).unwrap();
    let example = serde_yaml::from_str(&shipped.replace("s3://", &test.bucket.url(""))).unwrap();
    let step = json!({"resources": resources("128Mi")});
    let changes = json!({"spec": {"image": setting("E2E_SHELL_IMAGE"), "map": step, "reduce": step}});
    Job::new(test, &test.apply(&merged(example, changes)))
}

#[test]
fn the_examples_with_stages_are_right_and_their_pods_serve_several_stages() {
    let test = Test::start();
    let words = answers::top_words(10);
    let revenue = answers::revenue(10);
    let ranks = answers::PageRank::new(0.001);
    for (key, content) in words.files.iter().chain(&revenue.files) {
        test.bucket.put(key, content);
    }
    test.bucket.put("web/links/0.tsv", &ranks.links);
    let jobs = ["top-words", "revenue", "pagerank"].map(|name| start_example(&test, name));
    jobs.iter().for_each(Job::succeeds);

    let (folder, lines) = &words.outputs[0];
    assert_eq!(Vec::from_iter(test.bucket.output_text(folder).lines()), *lines);
    for (folder, lines) in &revenue.outputs {
        let output = test.bucket.output_text(folder);
        let mut found = Vec::from_iter(output.lines());
        found.sort_unstable();
        assert_eq!(found, *lines, "{folder}");
    }
    ranks.assert_is(&test.bucket.output_text("results/pagerank"));

    let pagerank = &jobs[2];
    let status = pagerank.status();
    let lines = status["stages"].as_array().unwrap().iter();
    let lines = lines.map(|stage| json!([stage["name"], stage["state"], stage["round"], stage["reduces"]]));
    let expected = json!([
        ["links", "Succeeded", null, "1/1"],
        ["rank", "Succeeded", ranks.rounds, "2/2"],
        ["order", "Succeeded", null, "1/1"],
    ]);
    assert_eq!(Value::from_iter(lines), expected);
    assert_eq!(status["stages"][0]["counters"]["Task/MAP_INPUT_RECORDS"], ranks.links.lines().count());
    assert!(workers(pagerank).len() <= 4, "{:?}", stages_by_worker(pagerank));
    for job in &jobs {
        assert!(stages_by_worker(job).values().any(|stages| stages.len() > 1), "{}", job.name);
    }
}

#[test]
fn a_round_goes_on_after_a_lost_app_master_and_after_a_suspension() {
    let test = Test::start();
    // Each attempt first asks the proxy for leave to go on, under a name such as `2/r1`.
    let step = |kind: &str| {
        let gate = format!(r#""$PROXY/_gate/$KMR_ROUND/{kind}$mapreduce_task_partition""#);
        let script = format!(r#"until wget -qO /dev/null {gate}; do sleep 1; done; sed "s/$/ {kind}$KMR_ROUND/""#);
        json!({"command": ["sh", "-ec", script], "speculative": false, "maxAttempts": 1})
    };
    test.bucket.put("in/keys", "a\t1\nb\t2\n");
    let stages = json!([
        {"name": "copy", "input": {"paths": [test.bucket.url("in")]}, "output": {"path": test.bucket.url("copy")}},
        {
            "name": "mark", "input": {"stage": "copy"}, "repeat": {"maxRounds": 3},
            "map": step("m"), "reduce": merged(step("r"), json!({"tasks": 2})),
            "output": {"path": test.bucket.url("out")},
        },
    ]);
    let held = ["/_gate/2/r1", "/_gate/3/r1"];
    let [second, third] = held.map(|path| test.proxy.add_rule(Fault::Hold, move |request| request.path == path));
    let job = test.submit("job", spec(stages, json!({"uber": false, "properties": {"PROXY": test.proxy.url()}})));
    let is_half_through =
        |status: &Value, round: u32| status["stages"][1]["round"] == round && status["stages"][1]["reduces"] == "1/2";

    job.wait_until("the middle of round 2", |status| is_half_through(status, 2) && second.holding() == 1);
    test.delete_pod(&job.app_master().name);
    second.lift();
    job.wait_until("the middle of round 3", |status| is_half_through(status, 3) && third.holding() == 1);
    job.edit(json!({"suspend": true}));
    job.wait_for_phase("Suspended");
    job.wait_for_no_pods();
    test.bucket.assert_empty("copy");
    third.lift();
    job.edit(json!({"suspend": false}));
    job.succeeds();

    assert_eq!(test.bucket.output_text("copy"), "a\t1\nb\t2\n");
    assert_eq!(test.bucket.output_text("out"), "a\t1 m1 r1 m2 r2 m3 r3\nb\t2 m1 r1 m2 r2 m3 r3\n");
    let gates = test.proxy.requests().into_iter().filter(|request| request.is_gate());
    let others = Vec::from_iter(gates.map(|request| request.path).filter(|path| !held.contains(&path.as_str())));
    assert_eq!(BTreeSet::from_iter(&others).len(), others.len(), "a finished task ran again: {others:?}");
}

#[test]
fn status_staging_and_replay_stay_small_through_200_rounds() {
    let test = Test::start();
    let late = test.proxy.inject(Fault::Hold, |request| request.path.contains("/shuffle/loop.195."));
    let output = json!({"path": test.bucket.url("out")});
    let stages = json!([{"name": "loop", "input": small_input(&test), "repeat": {"maxRounds": 200}, "output": output}]);
    let job = test.submit("job", spec(stages, json!({})));
    job.wait_until("round 195", |_| late.holding() > 0);
    let results = Vec::from_iter(job.staged().into_iter().filter(|name| name.contains("/shuffle/")));
    assert!((1..10).contains(&results.len()), "{results:?}");

    let before = test.proxy.requests().len();
    test.delete_pod(&job.app_master().name);
    late.lift();
    job.succeeds();
    assert_eq!(test.bucket.output_text("out"), SMALL);
    assert_eq!(job.status()["stages"][0]["round"], 200);
    let largest = job.statuses().iter().map(|status| status.to_string().len()).max().unwrap();
    assert!(largest < 8 << 10, "a status took {largest} bytes");
    // The history, which is written at the end, does read the whole journal.
    let requests = test.proxy.requests().into_iter().skip(before);
    let recovery = requests.take_while(|request| !request.path.contains("/shuffle/loop.200."));
    let reads = recovery.filter(|request| request.method == "GET");
    let entries = BTreeSet::from_iter(reads.map(|request| request.path).filter(|path| path.contains("/journal/")));
    assert!((1..50).contains(&entries.len()), "the new AppMaster read {} entries of the journal", entries.len());
}

#[test]
fn two_jobs_that_share_two_outputs_in_opposite_orders_take_turns() {
    let test = Test::start();
    let input = small_input(&test);
    let claims = test.proxy.inject(Fault::Hold, |request| request.is_write() && request.path.contains("/_claims/"));
    let jobs = [("forth", ["x", "y"]), ("back", ["y", "x"])].map(|(name, outputs)| {
        let stages = outputs.map(|output| {
            json!({"name": output, "input": input, "output": {"path": test.bucket.url(output), "mode": "Overwrite"}})
        });
        test.submit(name, spec(json!(stages), json!({})))
    });
    wait_until("both jobs to ask for a claim", || claims.holding() >= 2);
    claims.lift();
    jobs.iter().for_each(Job::succeeds);

    assert_eq!([test.bucket.output_text("x"), test.bucket.output_text("y")], [SMALL, SMALL]);
    assert_eq!(test.bucket.json("x/_SUCCESS")["run"], test.bucket.json("y/_SUCCESS")["run"]);
}

#[test]
fn a_schedule_gives_its_date_to_the_stages_as_a_parameter() {
    let test = Test::start();
    // The schedule's last time was half a day ago, so that no other comes during the test.
    let last = (Timestamp::now() - SignedDuration::from_hours(12)).round(jiff::Unit::Minute).unwrap();
    let [day, day_before] = [24, 48].map(|hours| (last - SignedDuration::from_hours(hours)).strftime("%F").to_string());
    test.bucket.put(&format!("{day_before}/data"), "row\n");
    let stamp = json!({"command": ["sh", "-c", r#"sed "s/^/$DAY /""#], "env": [{"name": "DAY", "value": "$(day)"}]});
    let stages = json!([
        {"name": "read", "input": {"paths": [test.bucket.url("$(day-1d)")]}},
        {"name": "stamp", "input": {"stage": "read"}, "map": stamp, "output": {"path": test.bucket.url("out/$(day)")}},
    ]);
    let template = spec(stages, json!({"parameters": {"day": "$(scheduledDate-1d)"}}));
    let spec = json!({"schedule": last.strftime("%M %H * * *").to_string(), "jobTemplate": {"spec": template}});
    test.apply(
        &json!({"apiVersion": "kmr.dev/v1", "kind": "CronMapReduceJob", "metadata": {"name": "c"}, "spec": spec}),
    );
    test.kubectl(&["wait", "cmrj/c", "--for=condition=Ready", "--timeout=2m"]);
    let one_night_behind = json!({"status": {"nextScheduleTime": last.to_string()}}).to_string();
    test.kubectl(&["patch", "cmrj/c", "--subresource=status", "--type=merge", "-p", &one_night_behind]);

    wait_for("the job", || test.get("mrj")["items"].get(0).map(|job| Job::new(&test, job))).succeeds();
    assert_eq!(test.bucket.output_text(&format!("out/{day}")), format!("{day} row\n"));
}

#[test]
fn stages_that_need_different_pods_share_a_quota_with_room_for_one_worker() {
    let test = Test::start();
    test.kubectl(&["create", "quota", "two-pods", "--hard=pods=2"]);
    let used = ["get", "quota", "two-pods", "-o", "jsonpath={.status.used.pods}"];
    wait_until("the quota to be counted", || test.kubectl(&used) == "0");
    let input = small_input(&test);
    let upper = json!({"command": ["python3", "-c", "import sys; sys.stdout.write(sys.stdin.read().upper())"]});
    let stages = json!([
        {"name": "shell", "input": input, "map": {"command": ["sed", "s/o/0/"]}},
        {"name": "python", "input": input, "image": setting("E2E_PYTHON_IMAGE"), "map": upper},
        {
            "name": "large", "inputs": [{"name": "a", "stage": "shell"}, {"name": "b", "stage": "python"}],
            "map": {"resources": resources("200Mi")}, "reduce": {"command": ["cat"], "resources": resources("200Mi")},
            "output": {"path": test.bucket.url("out")},
        },
    ]);
    let job = test.submit("job", spec(stages, json!({})));
    job.succeeds();
    job.assert_no_attempt_failed();
    assert_eq!(test.bucket.output_text("out"), "0ne\nONE\nTHREE\nTWO\nthree\ntw0\n");

    let served = stages_by_worker(&job);
    let (worker, _) = served.iter().find(|(_, stages)| stages.contains("large")).unwrap();
    let pod = workers(&job).into_iter().find(|pod| pod.name.ends_with(worker)).unwrap();
    assert_eq!(pod.resources()["limits"]["memory"], "200Mi");
}
