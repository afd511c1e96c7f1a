use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    decide::{Step, Why, next_step},
    ending::Ending,
    observe::{AppMasterPod, Observed},
    status,
    steps::after_failure,
};
use crate::{
    api::{JobStatus, Phase, Size, names::FINALIZER},
    model::{Failure, Reason},
    scheduler::{JobState, PodState, Progress},
};

fn job(extra: Value) -> Observed {
    let mut spec = json!({"input": {"paths": []}, "output": {"path": "s3://b/out"}, "map": {"builtin": "words"}});
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    let metadata = json!({"name": "j", "namespace": "n", "uid": "u", "generation": 1, "finalizers": [FINALIZER]});
    let object = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    Observed::of(&object, Timestamp::UNIX_EPOCH).unwrap()
}

impl Observed {
    fn then(mut self, next: impl FnOnce(&Self) -> JobStatus) -> Self {
        self.status = status::stamped(next(&self), &self);
        self
    }

    fn with_pod(self, state: PodState, reported: JobState) -> Self {
        let report =
            Some(Progress { state: reported, maps: Some((1, 2)), reduces: Some((0, 0)), ..Progress::default() });
        let has_terminated = matches!(state, PodState::Ended(_));
        Self { pod: Some(AppMasterPod { version: None, created: self.now, state, has_terminated, report }), ..self }
    }

    fn later(self, seconds: u64) -> Self {
        Self { now: self.now + Duration::from_secs(seconds), ..self }
    }
}

fn accepted(extra: Value) -> Observed {
    job(extra).then(status::begun).then(|seen| status::staged(seen, "digest".into())).then(status::accepted)
}

fn running(extra: Value) -> Observed {
    accepted(extra).with_pod(PodState::Alive, JobState::Running).then(status::following)
}

fn ended(reason: Reason) -> PodState {
    PodState::Ended(Failure::new(reason, "how"))
}

#[test]
fn status_names_each_thing_before_it_is_made_and_a_restart_makes_none_twice() {
    assert_eq!(next_step(&Observed { has_finalizer: false, ..job(json!({})) }), Step::AddFinalizer);
    assert_eq!(next_step(&job(json!({}))), Step::Begin);
    assert_eq!(job(json!({})).then(status::begun).status.staging.unwrap(), "s3://b/_kmr/n/j/u-1/");
    assert_eq!(next_step(&accepted(json!({}))), Step::Launch);
    let created_but_not_recorded = accepted(json!({})).with_pod(PodState::Alive, JobState::New);
    assert!(
        matches!(next_step(&created_but_not_recorded), Step::Record(status) if status.app_master.as_ref().unwrap().launched)
    );
}

#[test]
fn only_crashes_use_up_the_app_masters_attempts() {
    let seen = || running(json!({"appMaster": {"maxAttempts": 1}}));
    assert!(matches!(next_step(&Observed { pod: None, ..seen() }), Step::WindUp(Why::Replace(_))));
    let crashed = seen().with_pod(ended(Reason::WorkerCrashed), JobState::Running);
    assert!(matches!(next_step(&crashed), Step::WindUp(Why::Finish(why)) if why.reason == Reason::AppMasterFailed));
}

#[test]
fn an_app_master_that_runs_out_of_memory_gets_twice_as_much_up_to_the_ceiling() {
    let mut seen = running(json!({"appMaster": {"maxMemory": "1536Mi"}}));
    let mut sizes = Vec::new();
    for _ in 0..3 {
        seen = seen.with_pod(ended(Reason::OutOfMemory), JobState::Running);
        let Step::WindUp(why) = next_step(&seen) else { panic!() };
        seen = seen.then(|seen| status::wound_up(seen, &why, Ending::Undecided));
        sizes.extend(seen.status.app_master.as_ref().unwrap().raised_memory);
    }
    assert_eq!(sizes, [1024, 1536, 1536].map(|mebibytes| Size(mebibytes << 20)));
}

#[test]
fn annotations_act_only_on_the_run_that_they_name() {
    let kill = |run: &str| next_step(&Observed { kill: Some(run.into()), ..running(json!({})) });
    assert!(matches!(kill("u-1"), Step::WindUp(Why::Stop(_))));
    assert!(matches!(kill("u-0"), Step::Record(_)));

    let done = running(json!({})).then(|seen| JobStatus { cleaned_up: Some(true), ..status::ended(seen, Ok(())) });
    let rerun = Observed { rerun: Some("u-1".into()), ..done };
    assert_eq!(next_step(&rerun), Step::Begin);
    assert_eq!(next_step(&rerun.then(status::begun)), Step::Stage);
}

#[test]
fn a_replaced_runs_end_is_not_blamed_on_the_new_spec() {
    let edited = Observed { generation: Some(2), hash: "other".into(), ..running(json!({})) };
    let killed = edited.then(|seen| status::ended(seen, Err(Failure::new(Reason::Killed, "replaced"))));
    assert_eq!(killed.status.observed_generation, Some(1));
    assert_eq!(killed.then(status::begun).status.observed_generation, Some(2));
}

#[test]
fn resuming_restarts_the_deadline() {
    let seen = running(json!({"activeDeadlineSeconds": 10})).later(10);
    assert!(matches!(next_step(&seen), Step::WindUp(Why::Stop(why)) if why.reason == Reason::DeadlineExceeded));
    assert_eq!(next_step(&seen.then(status::suspended).then(status::resumed).later(9)), Step::Admit);
}

#[test]
fn deletion_creates_no_pod_and_lets_go_after_five_minutes() {
    let committing = accepted(json!({})).then(|seen| status::in_phase(seen.status.clone(), Phase::Committing, ""));
    let seen = Observed { deleted_at: Some(committing.now), ..committing };
    let step = next_step(&seen);
    assert!(matches!(step, Step::WindUp(Why::Finish(_))));
    let seen = seen.later(3600);
    let down = Failure::new(Reason::StoreUnavailable, "down");
    let after = |seconds| after_failure(&seen, &step, down.clone(), Duration::from_secs(seconds));
    assert_eq!((after(300).finalizer, after(301).finalizer), (None, Some(false)));
    assert!(after(301).warning.unwrap().contains("s3://b/_kmr/n/j/"));
}

#[test]
fn the_cleanup_of_an_unstaged_run_outlasts_an_error_of_the_api_server_and_not_of_the_store() {
    let seen = job(json!({})).then(status::begun);
    let lets_go = |reason, seconds| {
        let after = |step| after_failure(&seen, &step, Failure::new(reason, ""), Duration::from_secs(seconds));
        [after(Step::Tidy).status.cleaned_up == Some(true), after(Step::Purge).finalizer == Some(false)]
    };
    assert_eq!(lets_go(Reason::Disrupted, 0), [false; 2]);
    assert_eq!(lets_go(Reason::Disrupted, 21), [true; 2]);
    assert_eq!(lets_go(Reason::StoreUnavailable, 0), [true; 2]);
}

#[test]
fn an_app_master_that_is_deleted_with_its_job_is_left_to_finish_its_commit() {
    let mut seen = running(json!({})).with_pod(PodState::Alive, JobState::Committing).then(status::following);
    seen.deleted_at = Some(seen.now);
    seen.pod.as_mut().unwrap().state = ended(Reason::Disrupted);
    assert!(matches!(next_step(&seen), Step::Record(_)));
    assert!(matches!(next_step(&seen.later(120)), Step::WindUp(Why::Finish(_))));
}

#[test]
fn with_workload_identity_a_deleted_job_gets_an_app_master_for_its_commit_but_not_for_ever() {
    let seen = accepted(json!({"storage": {"workloadIdentity": true}}));
    let seen = Observed { deleted_at: Some(seen.now), ..seen };
    assert!(matches!(next_step(&seen), Step::WindUp(Why::Stop(_))));
    let committing = seen.then(|seen| status::in_phase(seen.status.clone(), Phase::Committing, ""));
    assert_eq!(next_step(&committing), Step::Launch);
    assert!(matches!(next_step(&committing.later(3600)), Step::WindUp(Why::Finish(_))));
}

#[test]
fn a_value_that_does_not_parse_leaves_the_other_settings_in_force() {
    let edited = job(json!({
        "suspend": true,
        "activeDeadlineSeconds": 10,
        "storage": {"keepHistory": true},
        "map": {"builtin": "words", "maxMemory": "1.2.3Gi"},
        "appMaster": {"maxAttempts": 9, "maxMemory": "99999Pi"},
    }));
    assert!(edited.plan.is_err() && edited.spec.keeps_history());
    assert_eq!((edited.spec.active_deadline_seconds, edited.spec.app_master_max_attempts()), (Some(10), 9));
    let status = JobStatus { hash: Some(edited.hash.clone()), ..status::suspended(&running(json!({}))) };
    assert_eq!(next_step(&Observed { status, ..edited }), Step::RemovePods);
}

#[test]
fn a_job_outside_the_job_namespaces_is_not_polled_and_runs_once_its_namespace_is_added() {
    let refusal = Failure::new(Reason::NamespaceNotEnabled, "not here");
    let outside = Observed { plan: Err(refusal.clone()), ..job(json!({})) }.then(status::begun);
    let waiting = after_failure(&outside, &next_step(&outside), refusal, Duration::ZERO);
    assert!(waiting.again_in > Some(Duration::from_secs(90)));

    let added = Observed { status: waiting.status, ..job(json!({})) };
    let Step::Record(placed) = next_step(&added) else { panic!("the run needs a staging folder") };
    assert_eq!(placed.staging.as_deref(), Some("s3://b/_kmr/n/j/u-1/"));
    assert_eq!(next_step(&added.then(|_| *placed)), Step::Stage);
}

#[tokio::test]
async fn a_panic_becomes_a_message_for_status() {
    let said = super::without_panic(async { panic!("no request") }).await.unwrap_err();
    assert!(said.contains("no request"), "{said}");
}

#[test]
fn time_behind_a_gate_is_not_time_spent_starting() {
    let with = |seen: Observed, state| {
        let pod =
            AppMasterPod { version: None, created: Timestamp::UNIX_EPOCH, state, has_terminated: false, report: None };
        Observed { pod: Some(pod), ..seen }
    };
    let gated = with(accepted(json!({})), PodState::Queued("gated".into())).then(status::following).later(9999);
    assert_eq!(gated.status.message.as_deref(), Some("waiting: gated"));
    let admitted = with(gated, PodState::Alive);
    assert!(matches!(next_step(&admitted), Step::Record(_)));
    let starting = admitted.then(status::following).later(1200);
    assert!(matches!(next_step(&starting), Step::Record(_)));
    assert!(matches!(next_step(&starting.later(1)), Step::WindUp(Why::Finish(_))));
}

#[test]
fn workload_identity_reaches_only_the_namespaces_part_of_the_root() {
    let places = |mut extra: Value, root: Option<&str>| {
        extra["storage"]["workloadIdentity"] = json!(true);
        job(extra).stage_under(root.map(|root| root.parse().unwrap()).as_ref()).map(|it| it.staging_root.to_string())
    };
    let root = Some("s3://admin/kmr");
    assert_eq!(places(json!({"files": [{"url": "s3://admin/kmr/n/f"}]}), root).unwrap(), "s3://admin/kmr");
    assert!(places(json!({}), None).is_err());
    assert!(places(json!({"storage": {"staging": "s3://victim/x"}}), root).is_err());
    assert!(places(json!({"files": [{"url": "s3://admin/kmr/other/f"}]}), root).is_err());
}

#[test]
fn a_pod_is_late_only_if_its_run_has_been_cleaned_up() {
    use kube::runtime::watcher::Event;
    let pod = |run: &str| {
        let metadata = json!({"name": format!("{run}-am"), "labels": {crate::api::names::RUN_LABEL: run}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    };
    let mut pods = super::app_masters::AppMasterPods::default();
    ["u-1", "u-2", "u-10", "v-1"].into_iter().for_each(|run| drop(pods.note("n", Event::Apply(pod(run)))));
    assert!(pods.of_ended_runs(&running(json!({}))).is_empty());
    let done = running(json!({})).then(|seen| JobStatus { cleaned_up: Some(true), ..status::ended(seen, Ok(())) });
    assert_eq!(Vec::from_iter(pods.of_ended_runs(&done)), ["u-1"]);
    let rerun = done.then(status::begun);
    assert_eq!(Vec::from_iter(pods.of_ended_runs(&rerun)), ["u-1"]);
    pods.note("n", Event::Delete(pod("u-1")));
    assert!(pods.of_ended_runs(&rerun).is_empty());
}
