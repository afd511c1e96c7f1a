//! A started commit outlives a deletion that takes the AppMaster's pod and the Secret too, as a GitOps tool's does.

use serde_json::json;

use crate::harness::{Job, Test, gated::Gated, wait_until};

/// Returns once the garbage collector has deleted the AppMaster's pod, whose name it returns.
fn prune(test: &Test, job: &Job) -> String {
    let app_master = job.app_master().name;
    test.kubectl(&["delete", "secret", "kmr-storage"]);
    test.kubectl(&["delete", "mrj", &job.name, "--cascade=foreground", "--wait=false"]);
    wait_until("the AppMaster's pod to be deleted", || job.pods("appmaster").iter().all(|pod| !pod.running));
    app_master
}

fn assert_whole_output(test: &Test, gated: &Gated, job: &Job) {
    wait_until("the commit to finish", || job.has_staged("COMMIT_SUCCESS"));
    gated.assert_calm_output("out");
    assert_eq!(job.pods("appmaster").len(), 1);
    // Otherwise the operator would try for five minutes to clear staging.
    test.set_storage(json!({}));
    job.disappears();
}

#[test]
fn a_pruned_app_master_finishes_its_commit() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, completion) = gated.start_until_mid_commit(json!({}));
    let app_master = prune(&test, &job);
    wait_until("the kubelet to signal the AppMaster", || {
        test.kubectl(&["logs", &app_master]).contains("finishing the commit first")
    });
    assert_eq!(completion.holding(), 1);
    completion.lift();
    assert_whole_output(&test, &gated, &job);
}

#[test]
fn the_operator_finishes_a_pruned_commit_with_the_keys_that_it_had() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, completion) = gated.start_until_mid_commit(json!({}));
    let hits = completion.hits();
    test.delete_pod(&prune(&test, &job));
    wait_until("another try at the commit", || completion.hits() > hits);
    completion.lift();
    assert_whole_output(&test, &gated, &job);
}
