//! What a job and its namespace may do to its pods.

use serde_json::{Value, json};

use crate::harness::{Fault, Job, SMALL, Test, merged, resources, setting, text, wait_for, wait_until};

fn template(spec: Value) -> Value {
    json!({"map": {"podTemplate": {"spec": spec}}})
}

/// Of the job's only worker.
fn disk_request(job: &Job) -> Value {
    job.pods("uber")[0].resources()["requests"]["ephemeral-storage"].clone()
}

#[test]
fn a_template_reaches_the_pods_and_a_sidecar_holds_nothing_up() {
    let test = Test::start();
    test.kubectl(&["create", "configmap", "settings", "--from-literal=GREETING=hello"]);
    test.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "etl"}}));
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "kmr-e2e"}, "value": 1});
    test.apply(&class);
    let sidecar = json!({
        "name": "proxy",
        "image": setting("E2E_SHELL_IMAGE"),
        "command": ["sh", "-c", "trap exit TERM; sleep infinity & wait"],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let tolerations = json!([{"key": "batch", "operator": "Exists"}]);
    let pod = template(json!({
        "containers": [sidecar, {"name": "worker", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]}],
        "volumes": [{"name": "extra", "configMap": {"name": "settings"}}],
        "tolerations": tolerations,
    }));
    let role = json!({"name": "ROLE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['kmr.dev/job']"}}});
    let changes = json!({
        "queue": "batch",
        "priorityClassName": "kmr-e2e",
        "serviceAccountName": "etl",
        "imagePullSecrets": [{"name": "pull"}],
        "appMaster": {"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": tolerations, "labels": {"team": "a"}},
        "map": {"envFrom": [{"configMapRef": {"name": "settings"}}], "env": [role], "scratchSize": "200Mi"},
    });
    let job = test.submit(
        "job",
        test.shell_spec("cat >/dev/null; echo $GREETING $(cat /extra/GREETING) $ROLE", merged(pod, changes)),
    );
    job.succeeds();
    test.kubectl(&["delete", "priorityclass", "kmr-e2e"]);
    assert_eq!(test.bucket.output_text("out"), "hello hello job\n");

    assert_eq!(job.all_pods().len(), 2);
    for pod in job.all_pods() {
        let spec = &pod.object["spec"];
        assert_eq!(
            [&spec["priorityClassName"], &spec["imagePullSecrets"][0]["name"], &spec["tolerations"][0]["key"]],
            ["kmr-e2e", "pull", "batch"]
        );
        if pod.role == "appmaster" {
            assert_eq!(spec["nodeSelector"]["kubernetes.io/os"], "linux");
            assert_eq!(pod.object["metadata"]["labels"]["team"], "a");
            assert_eq!(spec["containers"].as_array().unwrap().len(), 1, "nothing of the user's runs there");
        } else {
            assert_eq!(
                [&spec["serviceAccountName"], &pod.object["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]],
                ["etl", "batch"]
            );
            assert_eq!(pod.resources()["requests"]["ephemeral-storage"], "200Mi");
        }
    }
}

#[test]
fn a_misspelt_template_field_is_an_error() {
    let test = Test::start();
    let job = test.submit_small("job", template(json!({"nodeSelecter": {"kubernetes.io/os": "linux"}})));
    job.fails("InvalidSpec", "did you mean nodeSelector?");
    job.edit(template(json!({"nodeSelecter": null})));
    job.next_run().succeeds();
}

#[test]
fn a_gated_pod_waits_visibly_and_costs_no_attempt() {
    let test = Test::start();
    let gated = template(json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}));
    let job = test.submit_small("job", merged(gated, json!({"map": {"maxAttempts": 1}})));
    job.wait_until("word of the gate", |status| text(&status["message"]).contains("admitted"));
    job.edit(json!({"startupTimeout": "20s"}));
    let pod = wait_for("the worker's pod", || job.all_pods().into_iter().find(|pod| pod.role != "appmaster"));
    assert_eq!(disk_request(&job), Value::Null, "a queue may have no quota for disk");
    let created: jiff::Timestamp = text(&pod.object["metadata"]["creationTimestamp"]).parse().unwrap();
    job.wait_until("its startupTimeout to pass", |_| created.duration_until(jiff::Timestamp::now()).as_secs() > 23);
    test.kubectl(&["patch", "pod", &pod.name, "--type=merge", "-p", r#"{"spec": {"schedulingGates": null}}"#]);
    job.succeeds();
    job.assert_no_attempt_failed();
}

#[test]
fn default_resources_fit_a_limit_range_and_stated_ones_must() {
    let test = Test::start();
    let limits = json!([{"type": "Container", "max": {"cpu": "500m", "memory": "256Mi"}}]);
    test.apply(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}}),
    );
    let in_part = json!({"resources": {"limits": {"memory": "200Mi"}}});
    test.submit_small("fitted", json!({"map": {"resources": null}})).succeeds();
    test.submit_small("in-part", json!({"appMaster": in_part})).succeeds();
    assert_eq!(test.bucket.output_text("fitted"), SMALL);
    test.submit_small("large", json!({"map": {"resources": resources("1Gi")}})).fails("PodRefused", "maximum memory");
}

#[test]
fn a_worker_requests_disk_unless_a_quota_or_a_limit_range_says_otherwise() {
    let test = Test::start();
    let request_of = |name| {
        let job = test.submit_small(name, json!({}));
        job.succeeds();
        disk_request(&job)
    };
    assert_eq!(request_of("plain"), "1Gi");

    test.kubectl(&["create", "quota", "disk", "--hard=requests.ephemeral-storage=500Mi"]);
    assert_eq!(request_of("under-quota"), Value::Null);

    test.kubectl(&["delete", "quota", "disk"]);
    let limits = json!([{"type": "Container", "defaultRequest": {"ephemeral-storage": "100Mi"}}]);
    test.apply(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "disk"}, "spec": {"limits": limits}}),
    );
    assert_eq!(request_of("in-range"), "100Mi");
}

#[test]
fn a_worker_of_another_version_is_named() {
    let test = Test::start();
    let stamp = json!({"name": "KMR_STARTED_BY", "value": "AppMaster 0.0.1"});
    let job = test.submit_small("job", template(json!({"containers": [{"name": "worker", "env": [stamp]}]})));
    job.fails("VersionMismatch", "its AppMaster is kmr 0.0.1");
}

#[test]
fn a_pod_with_two_cores_runs_two_built_in_tasks_at_once() {
    let test = Test::start();
    test.bucket.put("in/tail.txt", "four\n");
    let reads = test.proxy.inject(Fault::Hold, |request| request.method == "GET" && request.path.ends_with(".txt"));
    let map = json!({"parallelism": 1, "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}});
    let job = test.submit_small("job", json!({"input": {"maxFilesPerSplit": 1}, "map": map}));
    wait_until("two maps to read", || reads.holding() == 2);
    reads.lift();
    job.succeeds();
    assert_eq!(job.pods("map").len(), 1);
    assert_eq!(test.bucket.output_text("job"), format!("{SMALL}four\n"));
}
