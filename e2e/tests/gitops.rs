//! What Helm, Argo CD, Prometheus and `kubectl` make of a job.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::harness::{Run, SMALL, Test, helm, kubectl, manifest, operator, repository, wait_until};

#[test]
fn helm_waits_for_a_job_and_fails_with_it() {
    let test = Test::start();
    let install = |name: &str, changes: Value| {
        let chart = tempfile::tempdir().unwrap();
        fs::create_dir(chart.path().join("templates")).unwrap();
        fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: job, version: 1.0.0}").unwrap();
        fs::write(chart.path().join("templates/job.yaml"), manifest(name, test.small_spec(changes)).to_string())
            .unwrap();
        helm(&test.namespace).args(["install", "--wait", "--timeout=3m", name]).arg(chart.path()).try_run()
    };
    install("good", json!({})).unwrap();
    assert_eq!(test.bucket.output_text("out"), SMALL);
    let error = install("bad", json!({})).unwrap_err();
    assert!(error.contains("Failed") && !error.contains("deadline"), "{error}");

    for (job, condition, holds) in [
        ("mrj/good", "Complete", true),
        ("mrj/good", "Finished", true),
        ("mrj/good", "Failed", false),
        ("mrj/bad", "Complete", false),
        ("mrj/bad", "Finished", true),
        ("mrj/bad", "Failed", true),
    ] {
        let waited = kubectl(&test.namespace)
            .args(["wait", job, "--timeout=0", &format!("--for=condition={condition}")])
            .try_run();
        assert_eq!(waited.is_ok(), holds, "{job} {condition}");
    }
}

/// Runs the shipped check as Argo CD does: with `obj`, and without Lua's libraries.
fn argo_health(object: &Value) -> String {
    fn lua(value: &Value) -> String {
        let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
        match value {
            Value::Null => "nil".into(),
            Value::Array(items) => table(items.iter().map(lua).collect()),
            Value::Object(fields) => table(fields.iter().map(|(name, it)| format!("[{name:?}]={}", lua(it))).collect()),
            other => other.to_string(),
        }
    }
    let script = format!(
        "io.write(loadfile('manifests/argocd/health.lua', 't', {{ipairs=ipairs, obj={}}})().status)",
        lua(object)
    );
    String::from_utf8(Command::new("lua").arg("-").current_dir(repository()).feed(&script).unwrap()).unwrap()
}

#[test]
fn argo_cd_reads_each_state_of_a_job() {
    let test = Test::start();
    let fresh = test.apply(&manifest("job", test.small_spec(json!({"suspend": true}))));
    assert_eq!([argo_health(&json!({"metadata": {}})), argo_health(&fresh)], ["Progressing"; 2]);
    let job = crate::harness::Job::new(&test, &fresh);
    job.wait_for_phase("Suspended");
    assert_eq!(argo_health(&test.get("mrj/job")), "Suspended");
    job.edit(json!({"suspend": false}));
    job.succeeds();
    assert_eq!(argo_health(&test.get("mrj/job")), "Healthy");
    let running = job.statuses().into_iter().find(|status| status["phase"] == "Accepted").unwrap();
    assert_eq!(argo_health(&json!({"metadata": {"generation": 2}, "status": running})), "Progressing");

    let edited = test.apply(&manifest("job", test.small_spec(json!({"runToken": "again"}))));
    assert_eq!(argo_health(&edited), "Progressing");
    job.next_run().fails("OutputExists", "exists");
    assert_eq!(argo_health(&test.get("mrj/job")), "Degraded");
}

#[test]
fn reapplying_changes_nothing_and_only_a_ttl_deletes() {
    let test = Test::start();
    let spec = test.small_spec(json!({}));
    let job = test.submit("job", spec.clone());
    job.succeeds();
    wait_until("the last write", || job.status()["cleanedUp"] == true);
    let before = test.get("mrj/job");
    let writes = job.statuses().len();
    let requests = || test.proxy.requests().iter().filter(|request| request.path.contains("/job/")).count();
    let made = requests();
    test.apply(&manifest("job", spec.clone()));
    test.wait_for_operator();
    assert_eq!((test.get("mrj/job"), job.statuses().len()), (before.clone(), writes));

    // The first server-side apply only notes who owns the fields.
    kubectl(&test.namespace)
        .args(["apply", "--server-side", "-f", "-"])
        .feed(&manifest("job", spec).to_string())
        .unwrap();
    test.wait_for_operator();
    let after = test.get("mrj/job");
    assert_eq!((&after["status"], &after["metadata"]["generation"], requests()), (&before["status"], &json!(1), made));

    job.edit(json!({"ttlSecondsAfterFinished": 1}));
    job.disappears();
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

#[test]
fn metrics_count_jobs_and_feed_the_shipped_alerts() {
    let test = Test::start();
    test.submit_small("good", json!({})).succeeds();
    test.submit("bad", test.shell_spec("exit 1", json!({"map": {"maxAttempts": 2}}))).fails("ProgramFailed", "code 1");
    let of = |series: &str, label: &str| format!("kmr_{series}{{namespace=\"{}\"{label}}} ", test.namespace);
    let metrics = operator::metrics();
    for series in [
        "kmr_leader 1".into(),
        of("jobs", ",phase=\"Succeeded\"") + "1",
        of("jobs", ",phase=\"Failed\"") + "1",
        of("job_wait_seconds_count", ""),
        of("job_duration_seconds_count", ",outcome=\"Failed\""),
        of("attempts_total", ",outcome=\"Failed\""),
    ] {
        assert!(metrics.contains(&series), "{series} is not in {metrics}");
    }
    assert!(!metrics.contains("good"), "a job's name is no label");
    Command::new("promtool").args(["test", "rules", "e2e/alerts-test.yaml"]).current_dir(repository()).run();
}
