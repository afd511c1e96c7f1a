//! Jobs that wait: for other jobs, their input, their time or their turn.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Fault, Job, SMALL, Test, merged, repository, resources, setting, text, wait_for, wait_until};

fn after(names: &[&str]) -> Value {
    json!({"dependsOn": Value::from_iter(names.iter().map(|name| json!({"name": name})))})
}

#[track_caller]
fn waits_for(job: &Job, what: &str) {
    job.wait_until(what, |status| status["waitingFor"] == what);
    assert!(job.all_pods().is_empty());
}

#[test]
fn a_job_waits_for_its_dependency_and_its_input() {
    let test = Test::start();
    let reading = |folder: &str| json!({"input": {"paths": [test.bucket.url(folder)]}});
    let third = test.submit_small("third", merged(reading("second"), json!({"input": {"waitForSuccess": true}})));
    let second = test.submit_small("second", merged(reading("first"), after(&["first"])));
    waits_for(&third, "Input");
    waits_for(&second, "Dependency");
    assert!(second.warned_about("first, which does not exist") && third.warned_about("second/_SUCCESS"));
    test.submit_small("first", json!({}));
    third.succeeds();
    assert_eq!(test.bucket.output_text("third"), SMALL);
}

#[test]
fn a_failed_missing_or_circular_dependency_is_reported() {
    let test = Test::start();
    let follower = test.submit_small("follower", after(&["orphan"]));
    let orphan = test.submit_small("orphan", merged(after(&["nobody"]), json!({"startupTimeout": "3s"})));
    orphan.fails("DependencyMissing", "nobody");
    follower.fails("DependencyFailed", "orphan");
    let hen = test.submit_small("hen", after(&["egg"]));
    let egg = test.submit_small("egg", after(&["hen"]));
    [&hen, &egg].iter().for_each(|job| job.wait_for_phase("Failed"));
    assert!([hen, egg].iter().any(|job| job.status()["failure"]["reason"] == "DependencyCycle"));
}

/// `e2e/values.yaml` gives this namespace a cap of 1.
#[test]
fn jobs_over_the_cap_wait_by_priority_and_age() {
    let test = Test::start();
    let commit = test.proxy.inject(Fault::Hold, |request| request.puts("/running/_SUCCESS"));
    test.submit_small("running", json!({})).wait_until("its commit", |_| commit.holding() > 0);
    let waiting = [("z-old", 0), ("a-new", 0), ("urgent", 1)].map(|(name, priority)| {
        let job = test.submit_small(name, json!({"priority": priority}));
        waits_for(&job, "Turn");
        // Ages are in whole seconds.
        let second = Timestamp::now().as_second();
        wait_until("the next second", || Timestamp::now().as_second() > second);
        job
    });
    commit.lift();
    waiting.iter().for_each(|job| job.wait_for_phase("Succeeded"));
    let commits = test.proxy.requests().into_iter().filter(|request| request.puts("/_SUCCESS"));
    let order: Vec<_> = commits.map(|request| request.path.split('/').nth(2).unwrap().to_owned()).collect();
    assert_eq!(order, ["running", "urgent", "z-old", "a-new"]);
}

#[test]
fn a_hanging_store_or_a_malformed_job_delays_no_other() {
    let test = Test::start();
    let hang = test.proxy.inject(Fault::Hold, |_| true);
    let stuck: Vec<_> = (0..10).map(|number| test.submit_small(&format!("stuck-{number}"), json!({}))).collect();
    wait_until("the operator to hang on that store", || hang.holding() >= 8);
    test.set_secret("direct", merged(test.storage(), json!({"AWS_ENDPOINT_URL": setting("E2E_S3_ENDPOINT")})));
    let direct = json!({"storage": {"secretName": "direct"}});
    let malformed = merged(direct.clone(), json!({"map": {"podTemplate": {"spec": {"containers": 7}}}}));
    test.submit_small("malformed", malformed).fails("InvalidSpec", "map.podTemplate.spec.containers");
    test.submit_small("other", direct).wait_for_phase("Succeeded");
    assert!(stuck.iter().all(|job| job.status()["jobDigest"].is_null()));
}

#[test]
fn jobs_that_catch_up_write_a_shared_output_in_scheduled_order() {
    let test = Test::start();
    let last = (Timestamp::now() - SignedDuration::from_hours(12)).round(jiff::Unit::Minute).unwrap();
    let first = last - SignedDuration::from_hours(24);
    let arrive = |time: Timestamp, content: &str| {
        test.bucket.put(&time.strftime("%F/data").to_string(), content);
        test.bucket.put(&time.strftime("%F/_SUCCESS").to_string(), "");
    };
    let input = json!({"paths": [test.bucket.url("$(scheduledDate)")], "waitForSuccess": true});
    let template = test.small_spec(json!({"input": input, "output": {"mode": "Overwrite"}}));
    let spec = json!({"schedule": last.strftime("%M %H * * *").to_string(), "jobTemplate": {"spec": template}});
    test.apply(
        &json!({"apiVersion": "kmr.dev/v1", "kind": "CronMapReduceJob", "metadata": {"name": "c"}, "spec": spec}),
    );
    test.kubectl(&["wait", "cmrj/c", "--for=condition=Ready", "--timeout=2m"]);
    arrive(last, "newer\n");
    let two_nights_behind = json!({"status": {"nextScheduleTime": first.to_string()}}).to_string();
    test.kubectl(&["patch", "cmrj/c", "--subresource=status", "--type=merge", "-p", &two_nights_behind]);

    let newer = wait_for("both jobs", || test.get("mrj")["items"].get(1).map(|job| Job::new(&test, job)));
    waits_for(&newer, "Output");
    arrive(first, "older\n");
    newer.succeeds();
    assert_eq!(test.bucket.output_text("out"), "newer\n");
}

#[test]
fn a_schedule_runs_each_missed_time_once_with_its_own_date() {
    let test = Test::start();
    let example = fs::read_to_string(repository().join("manifests/examples/nightly.yaml")).unwrap();
    let example = example.replace("s3://books/", &test.bucket.url("")).replace("s3://results/", &test.bucket.url(""));
    // Half a day from now, so that no time comes during the test.
    let last = (Timestamp::now() - SignedDuration::from_hours(12)).round(jiff::Unit::Minute).unwrap();
    let days_before = |days: i64| last - SignedDuration::from_hours(24 * days);
    let step = json!({"resources": resources("128Mi")});
    let spec = json!({
        "schedule": last.strftime("%M %H * * *").to_string(),
        "timeZone": "UTC",
        "successfulJobsHistoryLimit": 1,
        "jobTemplate": {"spec": {"map": step, "reduce": step}},
    });
    let cron = merged(serde_yaml::from_str(&example).unwrap(), json!({"spec": spec}));
    test.apply(&cron);
    test.kubectl(&["wait", "cmrj/nightly", "--for=condition=Ready", "--timeout=2m"]);
    for days in [1, 2] {
        let folder = days_before(days).strftime("dt=%F").to_string();
        test.bucket.put(&format!("{folder}/words"), &format!("day{days}\n"));
        test.bucket.put(&format!("{folder}/_SUCCESS"), "");
    }

    // The status of a schedule whose operator has been away for two nights.
    let set_back = || {
        let patch = json!({"status": {"nextScheduleTime": days_before(1).to_string()}}).to_string();
        test.kubectl(&["patch", "cmrj/nightly", "--subresource=status", "--type=merge", "-p", &patch]);
    };
    set_back();
    let only_job =
        || test.kubectl(&["get", "mrj", "-o", "jsonpath={range .items[*]}{.metadata.name} {.status.phase}{end}"]);
    let latest = last.strftime("nightly-%Y%m%d-%H%M Succeeded").to_string();
    wait_until("both jobs to succeed, and the older to go", || only_job() == latest);
    for days in [1, 2] {
        let folder = days_before(days).strftime("nightly/dt=%F").to_string();
        assert_eq!(test.bucket.output_text(&folder), format!("day{days}\t1\n"));
    }

    // Had the operator died before it could write status, it would still make neither job again.
    set_back();
    wait_until("the schedule to move on", || {
        test.get("cmrj/nightly")["status"]["nextScheduleTime"] == *days_before(-1).to_string()
    });
    assert_eq!(only_job(), latest);

    test.apply(&merged(cron, json!({"spec": {"timeZone": "Europe/Pariss"}})));
    let status = wait_for("a verdict", || {
        Some(test.get("cmrj/nightly")["status"].take()).filter(|it| it["observedGeneration"] == 2)
    });
    assert!(
        text(&status["message"]).contains("Europe/Pariss") && status["conditions"][0]["status"] == "True",
        "{status}"
    );
}
