//! Kill, suspend, delete and edit, before the commit is decided.

use serde_json::json;

use crate::harness::{Job, Rule, Test, gated::Gated, manifest};

/// Returns with one reducer's output uploaded but not visible, and the other reducer held.
fn start_until_mid_reduces<'a>(test: &Test, gated: &Gated<'a>) -> (Job<'a>, Rule) {
    let gate = gated.hold(|arrival| !arrival.is_map && arrival.task == 1);
    let job = gated.start(json!({}));
    job.wait_until("one reducer to finish", |status| status["reduces"] == "1/2" && gate.holding() == 1);
    assert!(test.bucket.pending_uploads().contains(&"out/part-00000".into()));
    (job, gate)
}

#[test]
fn a_killed_job_shows_no_output_and_can_be_rerun() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = start_until_mid_reduces(&test, &gated);
    job.request("kill");
    job.wait_for_phase("Killed");
    job.wait_for_cleanup();
    test.bucket.assert_empty("out");

    gate.lift();
    job.request("rerun");
    gated.assert_ends_like_the_calm_run(&job.next_run());
}

#[test]
fn a_suspended_job_has_no_pods_and_keeps_finished_maps() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({"map": {"maxAttempts": 1}, "appMaster": {"maxAttempts": 1}}));
    job.edit(json!({"suspend": true}));
    job.wait_for_phase("Suspended");
    job.wait_for_no_pods();

    gate.lift();
    job.edit(json!({"suspend": false}));
    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_early_maps_ran_once();
}

#[test]
fn an_edit_that_does_not_parse_resumes_nothing_and_erases_no_history() {
    let test = Test::start();
    let job = test.submit_small("job", json!({"suspend": true, "storage": {"keepHistory": true}}));
    job.wait_for_phase("Suspended");
    let misspelt = test.small_spec(json!({"map": {"maxMemory": "1.2.3Gi"}}));
    assert!(test.try_apply(&manifest("misspelt", misspelt)).unwrap_err().contains("maxMemory"));

    job.edit(json!({"map": {"maxMemory": "99999Pi"}}));
    job.wait_until("the edit to be seen", |status| status["observedGeneration"] == 2);
    assert_eq!(job.status()["phase"], "Suspended");
    test.kubectl(&["delete", "mrj", "job"]);
    test.get(&format!("configmap/kmr-history-{}", job.uid));
}

#[test]
fn deleting_a_running_job_leaves_nothing() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, _gate) = start_until_mid_reduces(&test, &gated);
    job.delete();
    job.disappears();
    test.bucket.assert_empty("out");
}

#[test]
fn tuning_applies_to_the_run_and_other_edits_replace_it() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({}));
    job.edit(json!({"map": {"parallelism": 3}}));
    job.wait_until("a third map at once", |_| gate.holding() == 3);
    gated.assert_early_maps_ran_once();

    job.edit(json!({"output": {"path": test.bucket.url("moved")}}));
    let second = job.next_run();
    second.wait_until("the second run", |status| !status.is_null());
    gate.lift();
    second.succeeds();
    gated.assert_calm_output("moved");
    test.bucket.assert_empty("out");
}
