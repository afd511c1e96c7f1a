//! A started commit finishes, whatever is asked of the job meanwhile.

use serde_json::json;

use crate::harness::{Job, Test, gated::Gated};

/// Does `interfere` between `COMMIT_STARTED` and `COMMIT_SUCCESS`, and lets the operator see it before going on.
fn during_the_commit<'a>(test: &Test, gated: &Gated<'a>, interfere: impl FnOnce(&Job)) -> Job<'a> {
    let (job, completion) = gated.start_until_mid_commit(json!({}));
    interfere(&job);
    test.wait_for_operator();
    completion.lift();
    job
}

#[test]
fn a_new_app_master_finishes_a_started_commit() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let job = during_the_commit(&test, &gated, |job| test.delete_pod(&job.app_master().name));
    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_all_tasks_ran_once();
    assert_eq!(job.lost_app_masters(), (0, 1));
}

#[test]
fn a_kill_during_the_commit_comes_too_late() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let job = during_the_commit(&test, &gated, |job| job.request("kill"));
    gated.assert_ends_like_the_calm_run(&job);
}

#[test]
fn suspending_during_the_commit_lets_it_finish() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let job = during_the_commit(&test, &gated, |job| job.edit(json!({"suspend": true})));
    gated.assert_ends_like_the_calm_run(&job);
}

#[test]
fn deleting_during_the_commit_leaves_a_whole_output() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    during_the_commit(&test, &gated, |job| job.delete()).disappears();
    gated.assert_calm_output("out");
}

#[test]
fn an_edit_during_the_commit_waits_for_it() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let job = during_the_commit(&test, &gated, |job| job.edit(json!({"output": {"path": test.bucket.url("moved")}})));
    let second = job.next_run();
    second.succeeds();
    gated.assert_calm_output("out");
    gated.assert_calm_output("moved");

    let requests = test.proxy.requests();
    let put = |job: &Job, name: &str| {
        let key = format!("{}/{name}", job.staging());
        requests.iter().position(|request| request.puts(&key)).unwrap_or_else(|| panic!("{key} was never written"))
    };
    assert!(put(&job, "COMMIT_SUCCESS") < put(&second, "splits.json"));
}
