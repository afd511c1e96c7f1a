//! A store that goes away, or answers badly.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::harness::{Fault, Run, Test, gated::Gated, mc, resources, text};

#[test]
fn the_store_may_be_away_for_30_seconds() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({}));
    let outage = test.proxy.inject(Fault::Refuse, |_| true);
    let began = Instant::now();
    gate.lift();
    job.wait_until("the outage to run its length", |_| outage.hits() > 0 && began.elapsed() >= Duration::from_secs(30));
    outage.lift();

    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
}

#[test]
fn the_store_may_answer_503_and_drop_replies() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let busy = test.proxy.inject(Fault::SlowDown, move |_| random.f32() < 0.1);
    // The first try of every write takes effect unacknowledged, so each create-if-absent loses to itself.
    let mut seen = HashSet::new();
    let lossy =
        test.proxy.inject(Fault::DropReply, move |request| request.is_write() && seen.insert(request.to_string()));

    gated.assert_ends_like_the_calm_run(&gated.start(json!({})));
    assert!(busy.hits() > 0 && lossy.hits() > 0);
}

#[test]
fn lost_and_damaged_shuffle_objects_are_made_again_under_a_mapper_that_partitions_at_random() {
    let test = Test::start();
    let numbers = Vec::from_iter((0..400).map(|number| format!("{number:04}")));
    test.bucket.put("numbers", &(numbers.join("\n") + "\n"));
    let map = r#"while read -r line; do read -r key </proc/sys/kernel/random/uuid; printf '%s\t%s\n' $key $line; done"#;
    let reduce = format!("until wget -qO /dev/null {}/_gate/reduce; do sleep 1; done; cut -f2", test.proxy.url());
    // When the second reducer waits here, the first has ended and the third has fetched nothing.
    let mut arrivals = 1..;
    let second = test.proxy.add_rule(Fault::Hold, move |request| request.is_gate() && arrivals.next() == Some(2));
    let changes = json!({
        "input": {"paths": [test.bucket.url("numbers")], "splitSize": 500},
        "reduce": {
            "command": ["sh", "-ec", reduce], "tasks": 3, "parallelism": 1, "speculative": false,
            "resources": resources("128Mi"),
        },
        "map": {"speculative": false},
        "uber": false,
        "mergeShuffle": false,
    });
    let job = test.submit("job", test.shell_spec(map, changes));
    job.wait_until("the second reducer", |_| second.holding() == 1);
    let folder = format!("{}/shuffle", job.staging());
    let objects = test.bucket.list(&folder);
    mc().args(["rm", &test.bucket.path(&format!("{folder}/{}", objects[0]))]).run();
    test.bucket.put(&format!("{folder}/{}", objects[1]), &"x".repeat(100_000));
    second.lift();
    job.succeeds();

    let output = test.bucket.output_text("out");
    let mut found = Vec::from_iter(output.lines());
    found.sort_unstable();
    assert_eq!(found, numbers);
    let successes = job.attempts("succeeded");
    for object in &objects[..2] {
        let task = &object[.."m-000000".len()];
        assert_eq!(successes.iter().filter(|attempt| text(&attempt["id"]).starts_with(task)).count(), 2, "{task}");
    }
}
