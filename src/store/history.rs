//! `history.json`: a finished run's attempts, in one readable document. It is never sealed, so that anyone can write
//! it, and it leaves out what a sealed run's journal hides.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    commit::Outcome,
    documents::encode,
    journal::{Decision, Event, Journal, JournalError, Result},
    sealed::events::Action,
    staging::Identity,
};
use crate::model::{
    AttemptEnd, AttemptRecord, Counters, Failure, GroupId, MAX_USER_COUNTERS, Millis, Reason, RoundId, TaskId, now,
};

/// How many bytes of attempts the operator, and anyone else, puts in a history. Reports read the journal instead.
const MAX_SHARED_ATTEMPTS: usize = 8 << 20;
const MAX_ATTEMPTS: usize = 128 << 20;
const MAX_APP_MASTERS: usize = 1000;
/// How many lost outputs, voided groups and voided rounds are remembered. A job can write any number to its journal.
const MAX_REMEMBERED: usize = 200_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct History {
    #[serde(flatten)]
    identity: Identity,
    outcome: &'static str,
    failure: Option<Failure>,
    start_time: Millis,
    end_time: Millis,
    counters: Counters,
    app_masters: Vec<AppMaster>,
    /// Held as text, which takes a fraction of the memory.
    attempts: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_attempts: Option<u64>,
    /// How many more bytes of attempts fit.
    #[serde(skip)]
    room: usize,
    #[serde(skip)]
    is_sealed: bool,
}

#[derive(Serialize)]
struct AppMaster {
    epoch: u64,
    writer: String,
    started: Millis,
}

/// Does nothing if the history is there already.
pub async fn write(journal: &Journal, outcome: &Outcome) -> Result<()> {
    let staging = &journal.staging;
    let at = staging.history();
    let (is_written, job) = futures::join!(staging.store.exists(&at), staging.find_job());
    if is_written? {
        return Ok(());
    }
    let job = job?.ok_or(JournalError::Gone)?;
    let mut failure = outcome.clone().err().filter(|failure| failure.reason != Reason::AlreadyDone);
    failure.iter_mut().filter(|_| job.is_sealed()).for_each(|failure| Action::LeaveOut.on_failure(failure));
    let mut history = History {
        is_sealed: job.is_sealed(),
        identity: job.identity,
        outcome: match failure.as_ref().map(|failure| failure.reason) {
            None => "Succeeded",
            Some(Reason::Killed) => "Killed",
            Some(_) => "Failed",
        },
        failure,
        start_time: job.start_time,
        end_time: now(),
        counters: Counters::default(),
        app_masters: Vec::new(),
        attempts: Vec::new(),
        omitted_attempts: None,
        room: if staging.store.is_shared() { MAX_SHARED_ATTEMPTS } else { MAX_ATTEMPTS },
    };
    history.fill(journal).await?;
    Ok(staging.store.put(&at, encode(&history)).await?)
}

impl History {
    async fn fill(&mut self, journal: &Journal) -> Result<()> {
        let mut must_count_again = false;
        let mut entries = journal.entries(0..journal.len());
        let mut epochs = 0..;
        while let (Some(entry), Some(epoch)) = (entries.try_next().await?, epochs.next()) {
            for event in entry.events {
                match event {
                    Event::AppMasterStarted if self.app_masters.len() < MAX_APP_MASTERS => {
                        let writer = entry.writer[..entry.writer.floor_char_boundary(256)].to_owned();
                        self.app_masters.push(AppMaster { epoch, writer, started: entry.time });
                    }
                    Event::Attempt(record) => self.add(*record),
                    Event::Lost(_) | Event::Voided(_) => must_count_again = true,
                    Event::Decided(Decision::Commit(plan)) => {
                        self.counters = plan.counters;
                        must_count_again = false;
                    }
                    _ => {}
                }
            }
        }
        if must_count_again {
            self.counters = count_what_stands(journal).await?;
        }
        Ok(())
    }

    fn add(&mut self, mut record: AttemptRecord) {
        count(&mut self.counters, &record);
        if let AttemptEnd::Succeeded(output) = &mut record.end {
            output.shuffle = None;
            output.result = None;
            output.digest = None;
            output.files.iter_mut().for_each(|file| file.parts.clear());
        }
        if self.is_sealed {
            Action::LeaveOut.on_record(&mut record);
        }
        match serde_json::value::to_raw_value(&record).ok().filter(|text| text.get().len() <= self.room) {
            Some(text) => {
                self.room -= text.get().len();
                self.attempts.push(text);
            }
            None => *self.omitted_attempts.get_or_insert(0) += 1,
        }
    }
}

fn count(counters: &mut Counters, record: &AttemptRecord) {
    // The scheduler fails a run that has more counters, but a job can also write to its journal.
    if let AttemptEnd::Succeeded(output) = &record.end
        && counters.user_defined() <= MAX_USER_COUNTERS
    {
        counters.merge(&output.counters);
    }
}

/// Reads the journal backwards, so that it knows what was lost or voided before it meets those attempts.
async fn count_what_stands(journal: &Journal) -> Result<Counters> {
    let mut counters = Counters::default();
    let mut void = Void::default();
    let mut entries = journal.entries((0..journal.len()).rev());
    while let Some(entry) = entries.try_next().await? {
        for event in entry.events.into_iter().rev() {
            match event {
                Event::Attempt(record) if !void.includes(record.id.task) => count(&mut counters, &record),
                Event::Lost(loss) => remember(&mut void.tasks, loss.attempts.into_iter().map(|attempt| attempt.task)),
                Event::Voided(voided) => {
                    remember(&mut void.groups, voided.groups.into_iter());
                    remember(&mut void.rounds, voided.rounds.into_iter());
                }
                _ => {}
            }
        }
    }
    Ok(counters)
}

/// The tasks whose earlier attempts do not count.
#[derive(Default)]
struct Void {
    tasks: BTreeSet<TaskId>,
    groups: BTreeSet<GroupId>,
    rounds: BTreeSet<RoundId>,
}

impl Void {
    fn includes(&self, task: TaskId) -> bool {
        let stage = task.round.stage;
        // A numbered round stands for all the rounds of its stage.
        let is_stage_void = self.rounds.range(stage.round(1)..=stage.round(u32::MAX)).next().is_some();
        is_stage_void
            || self.rounds.contains(&task.round)
            || self.groups.contains(&task.group())
            || self.tasks.contains(&task)
    }
}

fn remember<T: Ord>(set: &mut BTreeSet<T>, more: impl Iterator<Item = T>) {
    let room = MAX_REMEMBERED - set.len();
    set.extend(more.take(room));
}
