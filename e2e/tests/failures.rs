//! A job that cannot work says why, and shows no output.

use serde_json::{Value, json};

use crate::harness::{Fault, Job, Request, Run, Test, manifest, merged, setting, text};

/// Runs the small job with `changes`, and expects it to fail for `reason` with a message that names `mention`.
#[track_caller]
fn refused<'a>(test: &'a Test, changes: Value, reason: &str, mention: &str) -> Job<'a> {
    let job = test.submit("job", test.small_spec(changes));
    job.fails(reason, mention);
    test.bucket.assert_empty("out");
    job
}

fn shell(script: &str) -> Value {
    json!({"image": setting("E2E_SHELL_IMAGE"), "map": {"builtin": null, "command": ["sh", "-c", script]}})
}

#[test]
fn an_invalid_spec_is_refused_at_apply() {
    let test = Test::start();
    let valid = test.small_spec(json!({}));
    let cases = [
        (json!({"map": null}), "map is required"),
        (json!({"map": {"command": ["cat"]}, "image": "any"}), "exactly one of command"),
        (json!({"map": {"builtin": null, "command": ["cat"]}}), "image is required"),
        (json!({"input": null}), "exactly one of input and inputs"),
        (json!({"map": {"builtin": "grep"}}), "grep.pattern"),
        (json!({"combine": {"builtin": "sum"}}), "combine needs a reduce step"),
        (json!({"reduce": {"builtin": "sum", "tasks": 0}}), "spec.reduce.tasks"),
        (json!({"input": {"paths": ["file:///data"]}}), "spec.input.paths[0]"),
        (json!({"output": {"mode": "Append"}}), "spec.output.mode"),
        (json!({"files": [{"name": "../map.sh", "content": "cat"}]}), "spec.files[0].name"),
        (json!({"taskTimeout": "soon"}), "spec.taskTimeout"),
        (json!({"reducer": {"builtin": "sum"}}), "unknown field \"spec.reducer\""),
    ];
    for (changes, complaint) in cases {
        let error = test.try_apply(&manifest("job", merged(valid.clone(), changes))).expect_err(complaint);
        assert!(error.contains(complaint), "{error} should say {complaint:?}");
    }
}

#[test]
fn a_missing_input_is_named() {
    let test = Test::start();
    let path = test.bucket.url("nowhere/book.txt");
    refused(&test, json!({"input": {"paths": [path]}}), "InputMissing", &path);
}

#[test]
fn a_glob_with_no_match_is_named() {
    let test = Test::start();
    let glob = test.bucket.url("in/*.csv");
    refused(&test, json!({"input": {"paths": [glob]}}), "InputMissing", &glob);
}

#[test]
fn an_existing_output_is_left_alone() {
    let test = Test::start();
    test.bucket.put("out/part-00000", "old");
    let job = test.submit("job", test.small_spec(json!({})));
    job.fails("OutputExists", "Overwrite");
    assert!(job.all_pods().iter().all(|pod| pod.role == "appmaster"), "no worker starts");
    assert_eq!(test.bucket.list("out"), ["part-00000"]);
    assert_eq!(test.bucket.get("out/part-00000"), "old");
}

#[test]
fn a_missing_secret_is_named() {
    let test = Test::start();
    let changes = json!({"storage": {"secretName": "no-such-keys"}, "startupTimeout": "8s"});
    assert!(refused(&test, changes, "SecretMissing", "no-such-keys").warned_about("no-such-keys"));
}

#[test]
fn a_missing_config_map_is_named() {
    let test = Test::start();
    let changes = json!({"files": [{"configMap": {"name": "no-such-scripts"}}], "startupTimeout": "8s"});
    assert!(refused(&test, changes, "ConfigMapMissing", "no-such-scripts").warned_about("no-such-scripts"));
}

#[test]
fn wrong_keys_point_to_the_secret() {
    let test = Test::start();
    test.set_storage(json!({"AWS_SECRET_ACCESS_KEY": "not-the-right-key"}));
    let job = refused(&test, json!({}), "StoreDenied", "Secret");
    assert!(!job.status().to_string().contains("not-the-right-key"));
}

#[test]
fn an_unwritable_bucket_is_named() {
    let test = Test::start();
    let _read_only = test.proxy.inject(Fault::Deny, Request::is_write);
    refused(&test, json!({}), "StoreDenied", &test.bucket.name);
}

#[test]
fn an_unreachable_store_is_named() {
    let test = Test::start();
    let _outage = test.proxy.inject(Fault::Refuse, |_| true);
    refused(&test, json!({"startupTimeout": "5s"}), "StoreUnavailable", &test.bucket.name);
}

#[test]
fn a_failing_mapper_shows_the_end_of_its_stderr() {
    let test = Test::start();
    let changes = shell("cat; seq 20000 >&2; echo the last words >&2; exit 1");
    let job = refused(&test, changes, "ProgramFailed", "m-000000");

    let failure = &job.status()["failure"];
    assert_eq!(failure["exitCode"], 1);
    assert!(text(&failure["stderr"]).trim_end().ends_with("20000\nthe last words"), "{failure}");
    assert!(text(&failure["stderr"]).len() < 20_000, "status holds only the end");
    assert!(text(&failure["input"]).contains("in/small.txt"), "{failure}");
    assert!(test.command(&format!("logs job {}", text(&failure["attempt"]))).run().contains("\n100\n101\n"));
    assert_eq!(job.attempts("failed").len(), 4);
}

#[test]
fn what_came_from_a_secret_is_hidden_in_status_and_logs() {
    let test = Test::start();
    for name in ["one", "all", "templated"] {
        let data = json!({name.to_uppercase(): format!("private-{name}")});
        test.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}));
    }
    let map = json!({
        "maxAttempts": 1,
        "env": [
            {"name": "ONE", "valueFrom": {"secretKeyRef": {"name": "one", "key": "ONE"}}},
            {"name": "PLAIN", "value": "public"},
        ],
        "podTemplate": {"spec": {"containers": [{"name": "worker", "env": [
            {"name": "TEMPLATED", "valueFrom": {"secretKeyRef": {"name": "templated", "key": "TEMPLATED"}}},
        ]}]}},
        "envFrom": [{"secretRef": {"name": "all"}}],
    });
    let script = r#"env >&2; echo "$ONE $ALL $TEMPLATED $PLAIN" >&2; exit 1"#;
    let job = refused(&test, merged(shell(script), json!({"map": map})), "ProgramFailed", "m-000000");

    let failure = &job.status()["failure"];
    let printed = test.command(&format!("logs job {}", text(&failure["attempt"]))).run();
    let (log, _) = printed.split_once("[failed: ").expect("the reason follows the log");
    for shown in [text(&failure["stderr"]), log] {
        assert!(shown.ends_with("[hidden] [hidden] [hidden] public\n") && !shown.contains("private-"), "{shown}");
    }
}

#[test]
fn a_mapper_over_its_memory_limit_is_told_from_a_bug() {
    let test = Test::start();
    let changes = merged(shell("dd if=/dev/zero of=/dev/null bs=300M count=1"), json!({"map": {"maxAttempts": 1}}));
    refused(&test, changes, "OutOfMemory", "memory");
}

#[test]
fn an_image_that_cannot_be_pulled_is_named() {
    let test = Test::start();
    let image = format!("{}/no-such-image:1", setting("E2E_REGISTRY"));
    let changes = merged(shell("cat"), json!({"image": image, "startupTimeout": "25s"}));
    assert!(refused(&test, changes, "ImagePull", &image).warned_about(&image));
}

#[test]
fn a_pod_that_no_node_can_fit_is_explained() {
    let test = Test::start();
    let changes = json!({"map": {"resources": {"requests": {"cpu": "4000"}}}, "startupTimeout": "20s"});
    assert!(refused(&test, changes, "Unschedulable", "Insufficient cpu").warned_about("Insufficient cpu"));
}
