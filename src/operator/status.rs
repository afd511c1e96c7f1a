//! The status that follows from each turn of events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{decide::Why, ending::Ending, observe::Observed};
use crate::{
    api::{AppMasterStatus, JobStatus, Phase, RaisedMemory, Size, Wait, conditions, names::run_prefix},
    model::{Failure, Reason},
    scheduler::{JobState, PodState, suggests_lack_of_memory},
    store::{Location, commit::Outcome, staging::run_folder},
};

pub fn in_phase(status: JobStatus, phase: Phase, message: impl Into<String>) -> JobStatus {
    JobStatus { phase: Some(phase), message: Some(message.into()), waiting_for: None, ..status }
}

pub fn waiting(seen: &Observed, what: Wait, why: &str) -> JobStatus {
    JobStatus { message: Some(format!("waiting: {why}")), waiting_for: Some(what), ..seen.status.clone() }
}

/// A run that is being replaced says nothing about the new spec, or GitOps tools would take its end for that spec's.
pub fn stamped(mut status: JobStatus, seen: &Observed) -> JobStatus {
    let is_current = status.run != seen.status.run || !seen.wants_new_run();
    if status.run.is_some() {
        let generation = if is_current { seen.generation } else { status.observed_generation };
        conditions::restamp(&mut status, generation, seen.now);
    }
    status
}

/// The folder that holds the staging of all the job's runs so far.
pub fn runs_folder(status: &JobStatus) -> Option<Location> {
    Some(status.staging.as_ref()?.parse::<Location>().ok()?.parent())
}

pub fn begun(seen: &Observed) -> JobStatus {
    let number = seen.status.run_number.unwrap_or(0).saturating_add(1);
    let status = JobStatus {
        conditions: seen.status.conditions.clone(),
        run: Some(format!("{}-{number}", seen.uid)),
        run_number: Some(number),
        hash: Some(seen.hash.clone()),
        start_time: Some(Time(seen.now)),
        ..JobStatus::default()
    };
    in_phase(placed(seen, status), Phase::New, "staging the job")
}

/// Says where the run that `status` names is staged, and what opens that place.
pub fn placed(seen: &Observed, mut status: JobStatus) -> JobStatus {
    let run = status.run.as_deref().unwrap_or_default();
    let folder = match &seen.places {
        Ok(places) => {
            status.secret_name = (!seen.spec.uses_workload_identity()).then(|| seen.spec.secret_name().to_owned());
            status.buckets = seen.spec.buckets().to_vec();
            Some(run_folder(&places.staging_root, Some(&seen.namespace), &seen.name, run))
        }
        // An invalid spec names no place, so status keeps that of the earlier runs.
        Err(_) => {
            status.secret_name = seen.status.secret_name.clone();
            status.buckets = seen.status.buckets.clone();
            runs_folder(&seen.status).map(|runs| runs.join(run))
        }
    };
    JobStatus { staging: folder.map(|folder| format!("{folder}/")), ..status }
}

pub fn staged(seen: &Observed, digest: String) -> JobStatus {
    in_phase(JobStatus { job_digest: Some(digest), ..seen.status.clone() }, Phase::Submitted, "claiming the output")
}

pub fn accepted(seen: &Observed) -> JobStatus {
    let before = seen.status.app_master.clone().unwrap_or_default();
    let number = before.number + 1;
    let prefix = run_prefix(&seen.name, seen.status.run.as_deref().unwrap_or_default());
    let ended_pod = seen.pod.as_ref().filter(|pod| pod.has_terminated).map(|_| before.pod.clone());
    let next = AppMasterStatus {
        number,
        pod: format!("{prefix}-am-{number}"),
        launched: false,
        ended_pod,
        admit_time: None,
        ..before
    };
    in_phase(JobStatus { app_master: Some(next), ..reported(seen) }, Phase::Accepted, "starting the AppMaster")
}

fn replaced(seen: &Observed, how: &Failure) -> JobStatus {
    let mut status = accepted(seen);
    if let Some(next) = &mut status.app_master {
        *if how.reason == Reason::Disrupted { &mut next.disruptions } else { &mut next.failures } += 1;
        let had = seen.spec.app_master_resources().memory().max(next.raised_memory.map_or(0, |size| size.0));
        let ceiling = seen.spec.app_master.as_ref().and_then(|app_master| app_master.max_memory);
        if let Some(ceiling) = ceiling.filter(|ceiling| suggests_lack_of_memory(how) && ceiling.0 > had) {
            next.raised_memory = Some(ceiling.min(Size(2 * had)));
        }
    }
    status
}

pub fn launched(seen: &Observed) -> JobStatus {
    let mut status = JobStatus { waiting_for: None, ..seen.status.clone() };
    if let Some(named) = &mut status.app_master {
        named.launched = true;
        let is_gated = seen.pod.as_ref().is_some_and(|pod| matches!(pod.state, PodState::Queued(_)));
        if seen.status.waiting_for == Some(Wait::Admission) && !is_gated {
            named.admit_time = Some(Time(seen.now));
        }
    }
    status
}

/// The figures from the AppMaster's report.
fn reported(seen: &Observed) -> JobStatus {
    let mut status = seen.status.clone();
    if let Some(report) = seen.pod.as_ref().and_then(|pod| pod.report.as_ref())
        && let (Some(maps), Some(reduces)) = (report.maps, report.reduces)
    {
        let map = report.raised_memory.0.map(Size);
        let reduce = report.raised_memory.1.map(Size);
        status.maps = Some(format!("{}/{}", maps.0, maps.1));
        status.reduces = Some(format!("{}/{}", reduces.0, reduces.1));
        status.attempts = Some(report.attempts);
        status.progress = Some(format!("{}%", report.percent));
        status.raised_memory = map.or(reduce).map(|_| RaisedMemory { map, reduce });
    }
    status
}

pub fn following(seen: &Observed) -> JobStatus {
    let status = JobStatus { app_master: launched(seen).app_master, ..reported(seen) };
    let Some(pod) = &seen.pod else { return status };
    let report = pod.report.as_ref();
    if status.phase() == Phase::Committing || report.is_some_and(|report| report.state == JobState::Committing) {
        return committing(status);
    }
    let obstacle = report.and_then(|report| report.waiting_for.as_ref());
    let maps = report.and_then(|report| report.maps);
    let message = match (&pod.state, &seen.places, obstacle, maps) {
        (PodState::Queued(why), ..) => format!("waiting: {why}"),
        (PodState::Stuck(why), ..) => format!("waiting for the AppMaster: {why}"),
        (_, Err(invalid), ..) => format!("running with its earlier settings, because {invalid}"),
        (.., Some(why), _) => format!("waiting: {why}"),
        (.., None) => "starting the AppMaster and listing the input".into(),
        (.., Some((done, all))) if done < all => "running maps".into(),
        _ => "running reduces".into(),
    };
    let status = in_phase(status, if maps.is_some() { Phase::Running } else { Phase::Accepted }, message);
    JobStatus { waiting_for: matches!(pod.state, PodState::Queued(_)).then_some(Wait::Admission), ..status }
}

fn committing(status: JobStatus) -> JobStatus {
    in_phase(status, Phase::Committing, "publishing the output")
}

pub fn suspended(seen: &Observed) -> JobStatus {
    in_phase(reported(seen), Phase::Suspended, "suspended; set spec.suspend to false to go on")
}

pub fn resumed(seen: &Observed) -> JobStatus {
    let phase = if seen.status.job_digest.is_some() { Phase::Submitted } else { Phase::New };
    in_phase(JobStatus { resume_time: Some(Time(seen.now)), ..seen.status.clone() }, phase, "resuming")
}

pub fn ended(seen: &Observed, outcome: Outcome) -> JobStatus {
    let status = JobStatus { completion_time: Some(Time(seen.now)), ..reported(seen) };
    match outcome {
        Ok(()) => {
            // The last report may have been lost with its AppMaster.
            let all = |tasks: &Option<String>| tasks.as_ref()?.split_once('/').map(|(_, all)| format!("{all}/{all}"));
            let maps = all(&status.maps);
            let reduces = all(&status.reduces);
            let progress = Some("100%".into());
            in_phase(JobStatus { maps, reduces, progress, ..status }, Phase::Succeeded, "the output is committed")
        }
        Err(failure) if failure.reason == Reason::AlreadyDone => in_phase(status, Phase::Succeeded, failure.message),
        Err(failure) => {
            let phase = Phase::after(failure.reason);
            in_phase(JobStatus { failure: Some(failure.clone()), ..status }, phase, failure.message)
        }
    }
}

pub fn wound_up(seen: &Observed, why: &Why, ending: Ending) -> JobStatus {
    match (ending, why) {
        (Ending::Ended(outcome), _) => ended(seen, outcome),
        (Ending::Committing, Why::Replace(how)) => committing(replaced(seen, how)),
        (Ending::Committing, _) => committing(reported(seen)),
        (Ending::Undecided, Why::Replace(how)) => replaced(seen, how),
        (Ending::Undecided, Why::Suspend) => suspended(seen),
        (Ending::Undecided, _) => seen.status.clone(),
    }
}
