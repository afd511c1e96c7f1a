//! The specs, statuses and annotations that 0.1.0 left in the cluster.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{assert_opens_whole, recorded};
use crate::{
    api::{
        JobSpec, JobStatus, Phase,
        cron::{CronSpec, CronStatus},
        manifest::{Manifest, documents},
        names::REPORT_ANNOTATION,
        result_hash,
    },
    operator::{
        decide::{Step, next_step},
        observe::Observed,
    },
    scheduler::Progress,
};

fn name(resource: &Value) -> &str {
    resource["metadata"]["name"].as_str().unwrap()
}

fn all_jobs() -> Vec<Value> {
    [recorded::list("examples.json"), recorded::list("jobs.json")].concat()
}

/// As the operator sees the job a minute after its run began.
fn observed(job: &Value) -> Observed {
    let began: Timestamp = job["status"]["startTime"].as_str().unwrap().parse().unwrap();
    Observed::of(&serde_json::from_value(job.clone()).unwrap(), began + Duration::from_secs(60)).unwrap()
}

#[test]
fn every_spec_keeps_its_hash_and_starts_no_new_run() {
    for job in all_jobs() {
        assert_eq!(result_hash(&job["spec"]), job["status"]["hash"], "{}", name(&job));
        assert!(!observed(&job).wants_new_run(), "{}", name(&job));
    }
}

#[test]
fn the_operator_leaves_ended_and_suspended_jobs_as_they_are() {
    let mut phases = Vec::new();
    for job in recorded::list("jobs.json") {
        let seen = observed(&job);
        let wanted = match seen.status.phase() {
            Phase::Succeeded | Phase::Failed => Step::Rest,
            Phase::Suspended => Step::RemovePods,
            Phase::Submitted => Step::Admit,
            _ => continue,
        };
        assert_eq!(next_step(&seen), wanted, "{}", name(&job));
        phases.push(seen.status.phase());
    }
    assert!([Phase::Succeeded, Phase::Failed, Phase::Suspended, Phase::Submitted].iter().all(|it| phases.contains(it)));
}

#[test]
fn every_example_is_still_valid_for_the_command_and_the_operator() {
    for (file, bytes) in recorded::files_in(&recorded::path("examples")) {
        match file.as_str() {
            "local/harbour.txt" => {}
            "nightly.yaml" => assert_opens_whole::<CronSpec>(&documents(&bytes).unwrap()[0]["spec"], &file),
            _ => assert_eq!(Manifest::all_in(&documents(&bytes).unwrap()).err(), None, "{file}"),
        }
    }
    for job in recorded::list("examples.json") {
        assert_eq!(observed(&job).plan.err(), None, "{}", name(&job));
    }
}

#[test]
fn specs_and_statuses_open_whole() {
    for job in recorded::list("jobs.json") {
        assert_opens_whole::<JobSpec>(&job["spec"], name(&job));
    }
    for job in all_jobs() {
        assert_opens_whole::<JobStatus>(&job["status"], name(&job));
    }
    for schedule in recorded::list("schedules.json") {
        assert_opens_whole::<CronSpec>(&schedule["spec"], name(&schedule));
        assert_opens_whole::<CronStatus>(&schedule["status"], name(&schedule));
    }
}

/// An AppMaster keeps its image through an upgrade, and goes on reporting to the new operator.
#[test]
fn an_old_app_masters_progress_opens_whole() {
    let pods = recorded::list("pods.json");
    let app_masters =
        Vec::from_iter(pods.iter().filter(|pod| pod["metadata"]["labels"]["kmr.dev/role"] == "appmaster"));
    assert!(!app_masters.is_empty());
    for pod in app_masters {
        let report = pod["metadata"]["annotations"][REPORT_ANNOTATION].as_str().unwrap();
        assert_opens_whole::<Progress>(&serde_json::from_str(report).unwrap(), name(pod));
    }
}
