//! Pods that are deleted, or that a quota keeps out.

use serde_json::json;

use crate::harness::{
    Job, Test,
    gated::{Arrival, Gated, MAPS, wait_for_mid_maps},
    wait_for, wait_until,
};

fn running_workers(job: &Job) -> Vec<String> {
    job.all_pods().into_iter().filter(|pod| pod.running && pod.role != "appmaster").map(|pod| pod.name).collect()
}

#[test]
fn deleting_workers_at_random_costs_no_attempts() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let reduce_gate = gated.hold(|arrival| !arrival.is_map);
    let (job, map_gate) = gated.start_until_mid_maps(json!({"map": {"maxAttempts": 1}, "reduce": {"maxAttempts": 1}}));

    for (gate, is_map) in [(map_gate, true), (reduce_gate, false)] {
        job.wait_until("two held attempts", |_| gate.holding() == 2);
        // The first victim is certain to be running its program. The others may be at any stage.
        let mut busy = running_workers(&job);
        busy.retain(|pod| gated.arrivals().iter().any(|arrival| arrival.pod == *pod && arrival.is_map == is_map));
        for round in 0..3 {
            let candidates = || if round == 0 { busy.clone() } else { running_workers(&job) };
            let victim = wait_for("a running worker", || fastrand::choice(candidates()));
            println!("deleting {victim}");
            test.delete_pod(&victim);
        }
        gate.lift();
    }
    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
    job.assert_no_attempt_failed();
    assert!(job.attempts("killed").len() >= 2);
}

#[test]
fn deleting_the_app_master_during_maps_keeps_finished_ones() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({"appMaster": {"maxAttempts": 1}}));
    let started = job.status()["startTime"].clone();
    test.delete_pod(&job.app_master().name);
    gate.lift();

    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
    assert_eq!(job.lost_app_masters(), (0, 1));
    assert!(started.is_string() && job.status()["startTime"] == started);
    assert_eq!(test.bucket.json("out/_SUCCESS")["counters"]["Task"]["MAP_INPUT_RECORDS"], MAPS * 1024);
}

#[test]
fn deleting_the_app_master_during_reduces_keeps_finished_tasks() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let is_last_task = |arrival: &Arrival| !arrival.is_map && arrival.task == 1;
    let gate = gated.hold(is_last_task);
    let job = gated.start(json!({}));
    job.wait_until("one reducer to finish", |status| status["reduces"] == "1/2" && gate.holding() == 1);
    test.delete_pod(&job.app_master().name);
    gate.lift();

    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_ran_once(MAPS + 1, |arrival| !is_last_task(arrival));
    assert_eq!(job.lost_app_masters(), (0, 1));
}

#[test]
fn a_quota_with_room_for_one_worker_is_enough() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    test.kubectl(&["create", "quota", "two-pods", "--hard=pods=2"]);
    let used = ["get", "quota", "two-pods", "-o", "jsonpath={.status.used.pods}"];
    wait_until("the quota to be counted", || test.kubectl(&used) == "0");
    let gate = gated.hold(Arrival::is_late_map);
    let job = gated.start(json!({}));
    wait_for_mid_maps(&job, &gate, 1);

    // Reducers are due by now, so one may take the free place and starve the maps.
    let [only_worker] = &running_workers(&job)[..] else { panic!("the quota admits one worker") };
    test.delete_pod(only_worker);
    gate.lift();
    gated.assert_ends_like_the_calm_run(&job);
    job.assert_no_attempt_failed();
}
