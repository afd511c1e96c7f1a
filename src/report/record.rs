//! A run's journal, boiled down. It can be brought up to date by reading only the new entries.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future::try_join_all};

use super::{AppMaster, Attempt, Details, LogVersions, Outcome, Report, advice, mask::MaskedSpec};
use crate::{
    api::{self, Phase},
    model::{
        AttemptEnd, AttemptId, AttemptRecord, Counters, Failure, MAX_USER_COUNTERS, Millis, Reason, RunningAttempt,
        TASK_GROUP, TaskId, TaskKind, sha256,
    },
    store::{
        Depth, ErrorKind,
        commit::{self, CommitPlan},
        journal::{Decision, Entry, Event, Journal},
        output::Skipped,
        staging::{MAX_LOG, Staging},
    },
};

/// A job's programs can write to its journal, and must not be able to make a record of any size.
const MAX_ATTEMPTS: usize = 250_000;
const MAX_MESSAGES: usize = 5000;
const MAX_TEXT: usize = 300;
/// For the names of the attempts' pods and nodes together.
const MAX_NAMES: usize = 32 << 20;
/// Each has up to 1,000 names.
const MAX_LOG_PAGES: usize = MAX_ATTEMPTS / 1000;
const MAX_RUNNING: usize = 20_000;
const MAX_FAILURE: usize = 64 << 10;

#[derive(Default)]
pub struct Record {
    next_entry: u64,
    pub spec: MaskedSpec,
    started: Option<Millis>,
    decided: Option<Millis>,
    abort: Option<Failure>,
    skipped: Vec<Skipped>,
    messages: usize,
    name_bytes: usize,
    pub(super) app_masters: Vec<AppMaster>,
    pub(super) attempts: Vec<Attempt>,
    pub(super) counters: Counters,
    /// Of the reducer with the most records so far: that number, and its heaviest keys.
    pub(super) heaviest: (u64, Vec<(String, u64)>),
    /// By kind of task, how many attempts ran out of memory.
    pub(super) out_of_memory: BTreeMap<TaskKind, usize>,
}

impl Record {
    /// Adds what the store knows to `report`, leaving out the first `from` attempts.
    pub async fn fill(&mut self, report: &mut Report, staging: &Staging, from: usize) -> Result<(), Failure> {
        self.catch_up(staging).await?;
        if self.decided.is_some() {
            let places = commit::MARKERS.map(|name| staging.folder.join(name));
            let present = try_join_all(places.iter().map(|marker| staging.store.exists(marker))).await?;
            report.markers =
                commit::MARKERS.iter().zip(present).filter(|(_, is)| *is).map(|(name, _)| name.to_string()).collect();
        } else if report.job.phase.is_running() {
            report.running = self.not_ended(staging.running().await?);
        }
        report.show_spec(&self.spec);
        report.app_masters.clone_from(&self.app_masters);
        report.counters.clone_from(&self.counters);
        report.skipped.clone_from(&self.skipped);
        report.advice = advice::of(self, &report.running, report.now);
        report.attempts = self.attempts.get(from..).unwrap_or_default().to_vec();
        if self.is_full() {
            let shown = self.attempts.len();
            report.unavailable = Some(format!("only the first {shown} attempts are shown; history.json has all"));
        }
        Ok(())
    }

    /// For a run that has no status to say how it ended. Call it after [`Self::fill`].
    pub async fn conclude(&self, report: &mut Report, staging: &Staging) -> Result<(), Failure> {
        let outcome = match &self.abort {
            Some(failure) => Some(Err(failure.clone())),
            None => commit::marked_outcome(staging).await?.map(|outcome| outcome.map_err(small)),
        };
        let job = &mut report.job;
        (job.start_time, job.end_time) = (self.started, self.decided);
        match outcome {
            None => {}
            Some(Ok(())) => {
                let succeeded = self.attempts.iter().filter(|attempt| attempt.outcome == Outcome::Succeeded);
                let tasks: BTreeSet<TaskId> = succeeded.map(|attempt| attempt.id.task).collect();
                let all = |kind| {
                    Some(
                        api::TaskCount { done: 0, all: tasks.iter().filter(|task| task.kind == kind).count() }
                            .completed(),
                    )
                };
                (job.maps, job.reduces, job.progress) =
                    (all(TaskKind::Map), all(TaskKind::Reduce), Some("100%".into()));
                (job.phase, job.message) = (Phase::Succeeded, "the output is committed".into());
            }
            Some(Err(failure)) => {
                (job.phase, job.message) = (Phase::after(failure.reason), failure.message.clone());
                report.failure = Some(failure).filter(|_| job.phase != Phase::Succeeded);
                report.show_spec(&self.spec);
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.attempts.len() >= MAX_ATTEMPTS || self.name_bytes >= MAX_NAMES
    }

    async fn catch_up(&mut self, staging: &Staging) -> Result<(), Failure> {
        if self.started.is_none() {
            let gone = || Failure::new(Reason::Internal, format!("nothing is staged in {}", staging.folder));
            let job = staging.find_job().await?.ok_or_else(gone)?;
            self.started = Some(job.start_time);
            self.spec = MaskedSpec::of(&api::to_json(&job.spec));
        }
        if self.decided.is_none() {
            let journal = Journal::open(staging.clone(), String::new()).await?;
            let mut entries = journal.entries(self.next_entry..journal.len());
            while let Some(entry) = entries.try_next().await? {
                self.take_in(entry);
            }
        }
        Ok(())
    }

    pub(super) fn take_in(&mut self, Entry { writer, time, events, .. }: Entry) {
        self.next_entry += 1;
        for event in events {
            match event {
                Event::AppMasterStarted if self.app_masters.len() < MAX_MESSAGES => {
                    let pod = short(writer.split('/').next().unwrap_or_default());
                    self.app_masters.push(AppMaster { pod, started: time });
                }
                Event::Attempt(record) if !self.is_full() => self.add(*record),
                Event::Decided(Decision::Commit(CommitPlan { success, .. })) => {
                    (self.decided, self.counters) = (Some(time), Counters::default());
                    self.count(&success.counters);
                    let each = success.skipped.iter().flat_map(|it| {
                        let inputs =
                            it.inputs.iter().map(|url| vec![short(url)]).chain(it.inputs.is_empty().then(Vec::new));
                        inputs.map(|inputs| Skipped { task: short(&it.task), inputs })
                    });
                    self.skipped = each.take(MAX_MESSAGES).collect();
                }
                Event::Decided(Decision::Abort(failure)) => {
                    self.abort = Some(small(failure));
                    self.decided = Some(time);
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, AttemptRecord { id, worker, node, memory, speculative, started, ended, end }: AttemptRecord) {
        let mut details = Details { memory: Some(memory), ..Details::default() };
        let outcome = match &end {
            AttemptEnd::Succeeded(_) => Outcome::Succeeded,
            AttemptEnd::Failed(_) => Outcome::Failed,
            AttemptEnd::Killed(_) => Outcome::Killed,
        };
        match end {
            AttemptEnd::Succeeded(output) => {
                let count = |name| output.counters.get(TASK_GROUP, name).map(|count| count as u64);
                details.records = count("MAP_INPUT_RECORDS").or(count("REDUCE_INPUT_RECORDS"));
                (details.shuffle_bytes, details.peak_memory) = (count("REDUCE_SHUFFLE_BYTES"), output.peak_memory);
                if let Some(records) = count("REDUCE_INPUT_RECORDS").filter(|&records| records > self.heaviest.0) {
                    let keys = output.heaviest_keys.iter().take(3).map(|(key, values)| (short(key), *values));
                    self.heaviest = (records, keys.collect());
                }
                self.count(&output.counters);
            }
            AttemptEnd::Failed(failure) | AttemptEnd::Killed(failure) => {
                if failure.reason == Reason::OutOfMemory {
                    *self.out_of_memory.entry(id.task.kind).or_default() += 1;
                }
                self.messages += 1;
                details.message = (self.messages <= MAX_MESSAGES).then(|| short(&failure.message));
            }
        }
        let pod = short(&worker);
        let node = node.as_deref().map(short);
        self.name_bytes += pod.len() + node.as_ref().map_or(0, String::len);
        self.attempts.push(Attempt { id, pod, node, started, ended: Some(ended), outcome, speculative, details });
    }

    fn count(&mut self, more: &Counters) {
        for (group, name, value) in more.iter().filter(|(group, name, _)| group.len().max(name.len()) <= MAX_TEXT) {
            if self.counters.user_defined() <= MAX_USER_COUNTERS {
                self.counters.add(group, name, value);
            }
        }
    }

    /// The list of running attempts lags behind the journal, and may be an earlier AppMaster's.
    fn not_ended(&self, mut running: Vec<RunningAttempt>) -> Vec<Attempt> {
        let since = self.app_masters.last().map_or(0, |last| last.started);
        let ended: BTreeSet<_> = self.attempts.iter().map(|attempt| attempt.id).collect();
        running.retain(|attempt| attempt.started >= since && !ended.contains(&attempt.id));
        running.truncate(MAX_RUNNING);
        let shown = running.into_iter().map(|RunningAttempt { id, worker, node, speculative, started, progress }| {
            let details = Details { progress: Some(progress), ..Details::default() };
            let node = node.as_deref().map(short);
            Attempt {
                id,
                pod: short(&worker),
                node,
                started,
                ended: None,
                outcome: Outcome::Running,
                speculative,
                details,
            }
        });
        shown.collect()
    }

    pub async fn log(staging: &Staging, attempt: AttemptId) -> Result<Option<String>, Failure> {
        match staging.store.read(&staging.log(attempt), 0..MAX_LOG as u64, None).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(String::from_utf8_lossy(&read?).into_owned())),
        }
    }

    pub async fn log_versions(staging: &Staging) -> Result<LogVersions, Failure> {
        let folder = staging.logs();
        let mut pages = staging.store.pages(&folder, Depth::Shallow).take(MAX_LOG_PAGES);
        let mut versions = LogVersions::new();
        while let Some(page) = pages.try_next().await? {
            for log in page.objects.iter().take(MAX_ATTEMPTS - versions.len()) {
                // A store may give a version of any length.
                let version = if log.version.len() > 64 { sha256(log.version.as_bytes()) } else { log.version.clone() };
                versions.extend(log.location.name().parse().ok().map(|attempt| (attempt, version)));
            }
        }
        Ok(versions)
    }
}

fn small(failure: Failure) -> Failure {
    let is_small = serde_json::to_vec(&failure).is_ok_and(|json| json.len() < MAX_FAILURE);
    if is_small { failure } else { Failure::new(failure.reason, short(&failure.message)) }
}

fn short(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
}
