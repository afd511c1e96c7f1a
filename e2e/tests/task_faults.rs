//! Mappers that run out of memory, hang or lag.

use serde_json::{Value, json};

use crate::harness::{
    Test,
    gated::{Arrival, Gated},
    text,
};

fn is_first_try_of_map_0(arrival: &Arrival) -> bool {
    arrival.is_map && arrival.task == 0 && arrival.number == 0
}

fn of_map_0(mut attempts: Vec<Value>) -> Vec<Value> {
    attempts.retain(|attempt| text(&attempt["id"]).starts_with("m-000000-"));
    attempts
}

#[test]
fn a_mapper_that_runs_out_of_memory_gets_twice_as_much() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let hog = "[ $mapreduce_task_partition != 0 ] || dd if=/dev/zero of=/dev/null bs=150M count=1";
    let job = gated.start(json!({"map": {"env": [{"name": "PRELUDE", "value": hog}], "maxMemory": "1Gi"}}));
    gated.assert_ends_like_the_calm_run(&job);

    assert_eq!(job.status()["raisedMemory"]["map"], "256Mi");
    assert_eq!(of_map_0(job.attempts("failed"))[0]["end"]["failed"]["reason"], "OutOfMemory");
    assert!(job.pods("map").iter().any(|pod| pod.resources()["limits"]["memory"] == "256Mi"));
}

#[test]
fn a_mapper_that_hangs_times_out_and_is_retried() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let _hang = gated.hold(is_first_try_of_map_0);
    let job = gated.start(json!({"taskTimeout": "10s"}));
    gated.assert_ends_like_the_calm_run(&job);

    // The reducers waited just as long for that map, and must not have timed out with it.
    let [failed] = &job.attempts("failed")[..] else { panic!("expected one failed attempt") };
    assert!(text(&failed["id"]).starts_with("m-000000-"), "{failed}");
    assert_eq!(failed["end"]["failed"]["reason"], "Timeout");
}

#[test]
fn a_straggler_is_overtaken_by_a_second_attempt() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let _lag = gated.hold(is_first_try_of_map_0);
    let job = gated.start(json!({"map": {"speculative": null}}));
    gated.assert_ends_like_the_calm_run(&job);

    let [winner] = &of_map_0(job.attempts("succeeded"))[..] else { panic!("expected one winner") };
    assert_eq!(winner["speculative"], true);
    job.assert_no_attempt_failed();
}
