//! The guarantees, as rules about what a reader of the store and of status could ever see.
//!
//! The checker looks after every write. It reads stored documents, and shares no logic with the code that wrote them.

mod content;
mod fresh;
mod journal;
mod kept;
mod leftovers;
mod outputs;

use std::collections::{BTreeMap, BTreeSet};

pub use kept::{is_kept_object, kept};
use serde_json::Value;

use super::{
    expected::Expected,
    fakes::{
        bucket::{Origin, location},
        resources::{JOBS, NAMESPACE, items, name_of},
    },
    graph::OUTPUTS,
    world::State,
};
use crate::{
    api::names::{FINALIZER, RUN_LABEL},
    model::{AttemptId, Reason, TaskId, TaskOutput},
    store::Location,
    system::simulated::Process,
};

/// The first eight are those of `docs/guarantees.md`, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    TheStoreIsTheTruth,
    OneAppMasterAtATime,
    NothingIsVisibleBeforeTheCommit,
    AStartedCommitFinishes,
    OneWriterForEachOutput,
    SameInputSameBytes,
    LosingANodeLosesOnlyRunningAttempts,
    DeletionNeverHangs,
    OneGenerationOfEachTask,
    EachTaskIsCountedOnce,
    /// Jobs end once the faults stop, and fail only for a cause that the simulation gave them.
    Progress,
    OneLeaderAtATime,
    NothingIsLeftBehind,
    NothingPanics,
    /// A commit comes from the input, the steps and the image of its own time, and from nothing before a fresh run.
    NothingIsStale,
    SweepsSpareLiveRuns,
    AnUnchangedRerunRunsNoStep,
    /// Damage to what an earlier run kept fails no job, and no attempt.
    KeptDamageCostsNothing,
    /// A scope is empty once its tasks have expired, it is cleared, or its last job is deleted.
    KeptDataGoes,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub evidence: String,
}

#[derive(Default)]
pub struct Findings {
    pub violation: Option<Violation>,
    pub has_warned_of_leftovers: bool,
    /// The replica of the operator that wrote the Lease last.
    pub leader: String,
    /// The processes that were made to crash.
    pub crashed: BTreeSet<String>,
    /// The jobs that the user has killed, rerun or deleted.
    pub stopped_jobs: BTreeSet<String>,
    /// The Secrets that the operator has deleted, or found to be gone.
    deleted_secrets: BTreeSet<String>,
    /// The Secrets that a frozen operator has created after that.
    late_secrets: BTreeSet<String>,
    runs: BTreeMap<String, Run>,
    scopes: BTreeMap<String, kept::Scope>,
    /// The kept objects that a fault has damaged, or that were swept once they were disowned.
    pub spoiled: BTreeSet<Location>,
    /// The kept objects that were named in a document which was damaged or cleared.
    disowned: BTreeSet<Location>,
    /// The kept objects that kmr has deleted, each with the process that did so.
    swept: BTreeMap<Location, String>,
    /// By job and lineage: the first run of a deterministic job to commit, and a digest of its files.
    first_results: BTreeMap<(&'static str, BTreeSet<String>), (String, u64)>,
}

/// What the checker has seen of one run.
#[derive(Default)]
pub struct Run {
    /// Whether an object that it wrote itself was damaged.
    pub had_damage: bool,
    /// Whether it has read a kept object that was spoiled.
    read_spoiled: bool,
    pub precedes_a_fresh_run: bool,
    baseline: fresh::Baseline,
    /// The kept objects of the tasks that it has reused.
    taken: BTreeSet<Location>,
    /// The attempts that have run a program, or have succeeded with no help from an earlier run.
    pub work_done: BTreeSet<String>,
    pub had_expiry: bool,
    had_refusal: bool,
    /// The writer of the journal's latest entry.
    owner: String,
    /// From the start of its first AppMaster until it has a history.
    is_writing: bool,
    /// Its `job.json` has been deleted, so its journal no longer decides anything.
    is_purged: bool,
    /// Every attempt whose success is in the journal.
    succeeded: BTreeSet<AttemptId>,
    /// The success that stands for each task.
    finished: BTreeMap<TaskId, (AttemptId, TaskOutput)>,
    decision: Option<Decision>,
    /// The outputs in which it has written a `_SUCCESS`.
    marked: BTreeSet<&'static str>,
    /// For each folder of working data, the requests with which its sweeps listed that.
    sweeps: BTreeMap<String, Vec<Origin>>,
    /// The workers that a frozen AppMaster has created since the operator last looked for the run's pods.
    late_pods: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Decision {
    /// By output, what the journal's successes add up to.
    Commit(BTreeMap<&'static str, Files>),
    Abort,
}

/// The name of each file, with the run and attempt that wrote it.
type Files = BTreeMap<String, String>;

pub fn run_of_owner(owner: &str) -> &str {
    owner.split('/').next().unwrap_or_default()
}

/// The run in whose staging folder `at` is, and its path there.
fn staged(at: &Location) -> Option<(&str, &str)> {
    let (_job, rest) = at.key().strip_prefix("_kmr/")?.strip_prefix(NAMESPACE)?.strip_prefix('/')?.split_once('/')?;
    rest.split_once('/').filter(|_| kept(at).is_none())
}

fn output_of(at: &Location) -> Option<&'static str> {
    OUTPUTS.into_iter().find(|output| at.key().split('/').next() == Some(output))
}

impl Run {
    /// Whether it may still run tasks.
    fn is_live(&self) -> bool {
        self.is_writing && self.decision.is_none()
    }

    fn may_fail_to_commit(&self) -> bool {
        self.had_expiry || self.had_refusal
    }
}

impl Findings {
    pub fn run(&mut self, name: &str) -> &mut Run {
        self.runs.entry(name.into()).or_default()
    }

    pub fn is_live(&self, run: &str) -> bool {
        self.runs.get(run).is_some_and(Run::is_live)
    }

    pub fn note_refused_marker(&mut self, marker: &[u8]) {
        let marker: Value = serde_json::from_slice(marker).expect("a marker is JSON");
        self.run(marker["run"].as_str().expect("a marker names its run")).had_refusal = true;
    }

    pub fn note_late_pod(&mut self, pod: &Value) {
        let run = pod["metadata"]["labels"][RUN_LABEL].as_str().unwrap_or_default();
        self.run(run).late_pods.insert(name_of(pod).into());
    }

    pub fn note_deleted_secret(&mut self, name: &str) {
        self.deleted_secrets.insert(name.into());
    }

    pub fn note_secret_from_frozen_process(&mut self, secret: &Value) {
        self.late_secrets.extend(self.deleted_secrets.get(name_of(secret)).cloned());
    }

    pub fn note_selector(&mut self, selector: &str) {
        if let Some(run) = selector.strip_prefix(RUN_LABEL).and_then(|rest| self.runs.get_mut(rest.strip_prefix('=')?))
        {
            run.late_pods.clear();
        }
    }

    pub fn note_listing(&mut self, folder: &Location, origin: &Origin) {
        if let Some((run, name)) = staged(folder).filter(|(_, name)| leftovers::WORKING_DATA.contains(name)) {
            self.run(run).sweeps.entry(name.into()).or_default().push(origin.clone());
        }
    }
}

impl State {
    pub fn require(&mut self, holds: bool, rule: Rule, evidence: impl FnOnce() -> String) {
        if !holds && self.findings.violation.is_none() {
            let evidence = evidence();
            self.note(format_args!("BROKEN: {rule:?}: {evidence}"), &[]);
            self.findings.violation = Some(Violation { rule, evidence });
        }
    }

    pub fn check_write(&mut self, at: &Location) {
        match (staged(at), output_of(at)) {
            (Some((run, path)), _) if path.starts_with("journal/") => self.check_entry(run, at),
            (Some((run, "history.json")), _) => self.check_ended_commit(run),
            (Some((run, "job.json")), _) => self.check_finalizer(run, at),
            (_, Some(output)) => self.check_output(output),
            _ => {}
        }
    }

    pub fn check_delete(&mut self, at: &Location) {
        match (staged(at), output_of(at)) {
            (Some((run, "job.json")), _) => {
                let record = self.findings.run(run);
                record.is_purged = true;
                if record.is_writing {
                    self.check_ended_commit(run);
                }
            }
            (_, Some(output)) => self.check_output(output),
            _ => {}
        }
    }

    fn check_finalizer(&mut self, run: &str, at: &Location) {
        let job = self.resources.get(JOBS, self.scenario.job_of(run).name).unwrap_or_default();
        let is_guarded = items(&job["metadata"]["finalizers"]).any(|name| name == FINALIZER);
        let is_delayed = self.bucket.objects[at].origin.is_delayed;
        self.require(is_guarded || is_delayed, Rule::DeletionNeverHangs, || {
            format!("{run} is staged with no finalizer")
        });
    }

    /// For a replica that writes status. One that has been frozen may take a step before it notices.
    pub fn check_leader(&mut self, replica: &Process) {
        let may_lead = self.findings.leader == replica.name || replica.has_been_frozen();
        self.require(may_lead, Rule::OneLeaderAtATime, || format!("{} writes status without the Lease", replica.name));
    }

    /// Judges the status that first says how a run has ended.
    pub fn check_status(&mut self, old: &Value, new: &Value) {
        if let Some(run) = new["run"].as_str().filter(|run| old["run"] != *run) {
            self.note_beginning(run, old["run"].as_str());
        }
        if let Some(run) = new["run"].as_str().filter(|_| !new["jobDigest"].is_null()) {
            self.note_staging(run);
        }
        let is_final = |status: &Value| !status["completionTime"].is_null();
        let Some(run) = new["run"].as_str().filter(|_| is_final(new) && !is_final(old)) else { return };
        let reason: Option<Reason> = serde_json::from_value(new["failure"]["reason"].clone()).expect("a known reason");
        let is_decided = matches!(self.findings.run(run).decision, Some(Decision::Commit(_)));
        let outputs = self.scenario.job_of(run).outputs().count();
        let is_committed = self.findings.run(run).marked.len() == outputs;
        let agrees = match reason {
            None => is_committed,
            Some(Reason::CommitFailed) => !is_committed,
            Some(_) => !is_decided,
        };
        let message = &new["message"];
        self.require(agrees, Rule::AStartedCommitFinishes, || {
            format!("the store belies the status of {run}: {message}")
        });
        if let Some(reason) = reason {
            let rule = match reason {
                Reason::CheckFailed | Reason::NotConverged => Rule::EachTaskIsCountedOnce,
                Reason::CorruptShuffle if self.findings.took_spoiled(run) => Rule::KeptDamageCostsNothing,
                _ => Rule::Progress,
            };
            let has_cause = self.is_inevitable(run, reason) || self.may_come_from_faults(run, reason, message);
            self.require(has_cause, rule, || format!("{run} failed with no cause: {reason:?} {message}"));
        }
    }

    /// Whether a run would fail for this reason even with no faults.
    pub fn is_inevitable(&self, run: &str, reason: Reason) -> bool {
        let job = self.scenario.job_of(run);
        let has_files = |output| self.bucket.below(&location(output)).next().is_some();
        reason == Reason::OutputExists && !job.overwrites && job.outputs().any(has_files)
            || Expected::of(job, self.scenario.input_files).failures.contains(&reason)
    }

    fn may_come_from_faults(&mut self, run: &str, reason: Reason, message: &Value) -> bool {
        use Reason::*;
        let job = self.scenario.job_of(run).name;
        let had_crash = self.findings.crashed.iter().any(|process| process.starts_with(job));
        let faults = self.initial_faults;
        let had_store_faults = faults.store_error + faults.lost_reply + faults.late_write + faults.outage > 0.0;
        let had_interruptions = had_store_faults || faults.disruption + faults.api_error + faults.freeze > 0.0;
        let was_interrupted = message.as_str().is_some_and(|text| text.contains("was interrupted"));
        match reason {
            CommitFailed => self.findings.run(run).may_fail_to_commit(),
            CorruptShuffle => self.findings.run(run).had_damage,
            InputChanged => self.inputs.len() > 1,
            Killed => self.findings.stopped_jobs.contains(job),
            AppMasterFailed if was_interrupted => had_interruptions,
            AppMasterFailed | WorkerCrashed => had_crash,
            Disrupted => had_interruptions,
            StoreUnavailable => had_store_faults,
            _ => false,
        }
    }
}
