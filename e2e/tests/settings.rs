//! Settings that each need only a small job.

use serde_json::json;

use crate::harness::{Test, gated::Gated, resources, setting};

#[test]
fn without_pod_reuse_each_map_gets_a_pod_that_prefers_near_nodes() {
    let test = Test::start();
    let input = json!({"splitSize": 7, "nearNodes": {"kubernetes.io/os": "linux"}});
    let job =
        test.submit("job", test.small_spec(json!({"input": input, "podReuse": false, "map": {"parallelism": 1}})));
    job.succeeds();
    assert_eq!(test.bucket.output_text("out"), "one\ntwo\nthree\n");
    assert_eq!(job.pods("map").len(), 2);
    for pod in job.pods("map") {
        let preferred =
            &pod.object["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(preferred[0]["preference"]["matchExpressions"][0]["key"], "kubernetes.io/os");
    }
}

#[test]
fn a_deadline_set_on_a_running_job_ends_it() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, _gate) = gated.start_until_mid_maps(json!({}));
    job.edit(json!({"activeDeadlineSeconds": 1}));
    job.fails("DeadlineExceeded", "activeDeadlineSeconds");
}

#[test]
fn a_mapper_that_fills_its_disk_is_told_from_a_bug() {
    let test = Test::start();
    let map = json!({
        "builtin": null,
        "command": ["sh", "-c", "head -c 200000000 /dev/zero >big; sleep 600"],
        "resources": {"limits": {"ephemeral-storage": "150Mi"}},
        "maxAttempts": 1,
    });
    let job = test.submit("job", test.small_spec(json!({"image": setting("E2E_SHELL_IMAGE"), "map": map})));
    job.fails("DiskFull", "ephemeral-storage");
}

#[test]
fn a_running_job_can_move_to_another_secret() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (job, gate) = gated.start_until_mid_maps(json!({}));
    test.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "new"}, "stringData": test.storage()}),
    );
    test.kubectl(&["delete", "secret", "kmr-storage"]);
    job.edit(json!({"storage": {"secretName": "new"}}));
    let second = job.next_run();
    second.wait_until("the second run", |status| !status.is_null());
    gate.lift();
    gated.assert_ends_like_the_calm_run(&second);
}

#[test]
fn the_claim_of_a_job_that_was_removed_by_force_is_taken_over() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (first, _gate) = gated.start_until_mid_maps(json!({}));
    first.edit(json!({"suspend": true}));
    first.wait_for_phase("Suspended");
    // Without its Secret the operator cannot release the claim before the finalizer is taken away.
    test.kubectl(&["delete", "secret", "kmr-storage"]);
    first.delete();
    test.kubectl(&["patch", "mrj", &first.name, "--type=merge", "-p", r#"{"metadata": {"finalizers": null}}"#]);
    test.set_storage(json!({}));

    let spec = test.small_spec(json!({"input": {"paths": [test.bucket.url("in/small.txt")]}}));
    test.submit("second", spec).wait_for_phase("Succeeded");
    assert_eq!(test.bucket.output_text("out"), "one\ntwo\nthree\n");
}

#[test]
fn merging_the_shuffle_saves_requests_and_changes_no_byte() {
    let test = Test::start();
    test.bucket
        .put("in/numbers", &(0..6400).map(|number| format!("{:03}\t{number:05}\n", number % 997)).collect::<String>());
    let [direct, merged] = [false, true].map(|merge| {
        let name = format!("merge-{merge}");
        let spec = test.small_spec(json!({
            "input": {"paths": [test.bucket.url("in/numbers")], "splitSize": 1000},
            "output": {"path": test.bucket.url(&name)},
            "reduce": {"builtin": "identity", "tasks": 20, "resources": resources("128Mi")},
            "uber": true,
            "mergeShuffle": merge,
        }));
        test.submit(&name, spec).succeeds();
        let gets = test.bucket.json(&format!("{name}/_SUCCESS"))["counters"]["Store"]["GET_REQUESTS"].as_u64().unwrap();
        (test.bucket.output(&name), gets)
    });
    assert_eq!(direct.0, merged.0);
    assert!(merged.1 * 2 < direct.1, "{} and {}", merged.1, direct.1);
    let reads = test
        .proxy
        .requests()
        .into_iter()
        .filter(|it| it.method == "GET" && ["/shuffle/", "/in/"].iter().any(|folder| it.path.contains(folder)));
    // Each AppMaster also reads the start of the file, to tell its type.
    assert_eq!(reads.count() as u64, direct.1 + merged.1 + 2);
}
