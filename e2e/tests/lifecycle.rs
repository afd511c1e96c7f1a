//! Jobs that meet no fault: output modes, waiting, deletion and recreation.

use serde_json::json;

use crate::harness::{SMALL, Test, gated::Gated, resources, setting, text};

#[test]
fn a_job_with_no_input_succeeds() {
    let test = Test::start();
    let reduce = json!({"builtin": "identity", "tasks": 1, "resources": resources("128Mi")});
    test.submit("job", test.small_spec(json!({"input": {"paths": []}, "reduce": reduce}))).succeeds();
    assert_eq!(test.bucket.output("out"), [("part-00000".into(), String::new())].into());
}

#[test]
fn inline_and_stored_files_reach_the_working_directory() {
    let test = Test::start();
    test.bucket.put("meta/stop.txt", "two\n");
    let spec = test.small_spec(json!({
        "image": setting("E2E_SHELL_IMAGE"),
        "files": [{"name": "map.sh", "content": "exec grep -vf stop.txt"}, {"url": test.bucket.url("meta/stop.txt")}],
        "map": {"builtin": null, "command": ["sh", "map.sh"]},
    }));
    test.submit("job", spec).succeeds();
    assert_eq!(test.bucket.output_text("out"), "one\nthree\n");
}

#[test]
fn a_late_secret_and_config_map_let_the_job_proceed() {
    let test = Test::start();
    test.kubectl(&["delete", "secret", "kmr-storage"]);
    let job = test.submit("job", test.small_spec(json!({"files": [{"configMap": {"name": "late-scripts"}}]})));
    job.wait_until("word of the Secret", |_| job.warned_about("kmr-storage"));
    test.set_storage(json!({}));
    job.wait_until("word of the ConfigMap", |_| job.warned_about("late-scripts"));
    test.kubectl(&["create", "configmap", "late-scripts", "--from-literal=note=hello"]);
    job.succeeds();
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

#[test]
fn overwrite_keeps_the_old_output_until_the_commit() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let old = ["_SUCCESS", "part-00000", "part-00007"];
    old.iter().for_each(|name| test.bucket.put(&format!("out/{name}"), "old"));
    let gate = gated.hold(|arrival| !arrival.is_map && arrival.task == 1);
    let job = gated.start(json!({"output": {"mode": "Overwrite"}}));
    job.wait_until("one reducer to finish", |status| status["reduces"] == "1/2");
    assert_eq!(test.bucket.list("out"), old);
    assert_eq!(test.bucket.get("out/part-00000"), "old");
    gate.lift();
    gated.assert_ends_like_the_calm_run(&job);
}

#[test]
fn a_second_job_waits_for_a_claimed_output() {
    let test = Test::start();
    let gated = Gated::prepare(&test);
    let (first, gate) = gated.start_until_mid_maps(json!({}));
    let second = test.submit(
        "second",
        test.small_spec(json!({
            "input": {"paths": [test.bucket.url("in/small.txt")]},
            "output": {"mode": "Overwrite"},
        })),
    );
    second.wait_for_phase("Submitted");
    test.wait_for_operator();
    assert_eq!(second.status()["phase"], "Submitted");
    assert!(second.all_pods().is_empty());

    gate.lift();
    first.wait_for_phase("Succeeded");
    second.succeeds();
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

#[test]
fn a_recreated_job_finds_its_own_output() {
    let test = Test::start();
    let spec = test.small_spec(json!({}));
    let job = test.submit("job", spec.clone());
    job.succeeds();
    let success = test.bucket.json("out/_SUCCESS");
    let pods = job.all_pods().len();
    job.delete();
    job.disappears();

    let again = test.submit("job", spec);
    again.succeeds();
    // Only an AppMaster ran, to compare the input with what `_SUCCESS` records.
    assert_eq!(again.all_pods().len(), pods + 1, "{}", text(&again.status()["message"]));
    assert_eq!(test.bucket.json("out/_SUCCESS"), success);
    assert_eq!(test.bucket.output_text("out"), SMALL);
}
