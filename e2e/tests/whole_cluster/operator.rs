//! An operator that is restarted.

use serde_json::json;

use crate::harness::{
    Fault, OPERATOR_NAMESPACE, Run, Test,
    gated::{Arrival, Gated, MAPS, wait_for_mid_maps},
    kubectl,
};

fn restart_operator(test: &Test) {
    let selector = "app.kubernetes.io/component=operator";
    kubectl(OPERATOR_NAMESPACE).args(["delete", "pods", "-l", selector, "--grace-period=1"]).run();
    test.wait_for_operator();
}

#[test]
fn a_restarted_operator_launches_nothing_twice() {
    let test = Test::start_alone();
    let gated = Gated::prepare(&test);
    let staging =
        test.proxy.inject(Fault::Hold, |request| request.puts("/job.json") && !request.path.contains("/markers/"));
    let maps = gated.hold(Arrival::is_late_map);
    let commit = test.proxy.inject(Fault::Hold, |request| request.puts("/out/_SUCCESS"));
    let job = gated.start(json!({}));

    job.wait_until("staging to begin", |_| staging.holding() > 0);
    restart_operator(&test);
    staging.lift();
    wait_for_mid_maps(&job, &maps, 2);
    restart_operator(&test);
    maps.lift();
    job.wait_until("the commit to begin", |_| commit.holding() > 0);
    restart_operator(&test);
    commit.lift();

    gated.assert_ends_like_the_calm_run(&job);
    gated.assert_all_tasks_ran_once();
    assert_eq!(job.pods("appmaster").len(), 1);
    assert_eq!(test.bucket.json("out/_SUCCESS")["counters"]["Job"]["TOTAL_LAUNCHED_MAPS"], MAPS);
    assert!(job.next_run().statuses().is_empty());
}
