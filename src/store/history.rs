//! `history.json`: a finished run's journal, in one readable document.

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    commit::Outcome,
    documents::encode,
    journal::{Decision, Event, Journal, JournalError, Result},
    staging::Identity,
};
use crate::model::{AttemptEnd, Counters, Failure, MAX_USER_COUNTERS, Millis, Reason, now};

/// How many bytes of attempts the operator puts in a history. The journal, which reports read, keeps them all.
const MAX_SHARED_ATTEMPTS: usize = 8 << 20;
const MAX_APP_MASTERS: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct History<'a> {
    #[serde(flatten)]
    identity: Identity,
    outcome: &'static str,
    failure: Option<&'a Failure>,
    start_time: Millis,
    end_time: Millis,
    counters: Counters,
    app_masters: Vec<AppMaster>,
    /// Held as text, which takes a fraction of the memory.
    attempts: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_attempts: Option<u64>,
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
    if staging.store.exists(&staging.history()).await? {
        return Ok(());
    }
    let job = staging.find_job().await?.ok_or(JournalError::Gone)?;
    let failure = outcome.as_ref().err().filter(|failure| failure.reason != Reason::AlreadyDone);
    let mut history = History {
        identity: job.identity,
        outcome: failure
            .map_or("Succeeded", |failure| if failure.reason == Reason::Killed { "Killed" } else { "Failed" }),
        failure,
        start_time: job.start_time,
        end_time: now(),
        counters: Counters::default(),
        app_masters: Vec::new(),
        attempts: Vec::new(),
        omitted_attempts: None,
    };
    let mut room = if staging.store.is_shared() { MAX_SHARED_ATTEMPTS } else { usize::MAX };
    let mut entries = journal.entries(0..journal.len());
    let mut epochs = 0..;
    while let (Some(entry), Some(epoch)) = (entries.try_next().await?, epochs.next()) {
        for event in entry.events {
            match event {
                Event::AppMasterStarted if history.app_masters.len() < MAX_APP_MASTERS => {
                    let writer = entry.writer[..entry.writer.floor_char_boundary(256)].to_owned();
                    history.app_masters.push(AppMaster { epoch, writer, started: entry.time });
                }
                Event::Attempt(mut record) => {
                    if let AttemptEnd::Succeeded(output) = &mut record.end {
                        // The scheduler fails a run that has more, but a job can also write to its journal.
                        if history.counters.user_defined() <= MAX_USER_COUNTERS {
                            history.counters.merge(&output.counters);
                        }
                        output.shuffle = None;
                        output.files.iter_mut().for_each(|file| file.parts.clear());
                    }
                    match serde_json::value::to_raw_value(&record).ok().filter(|text| text.get().len() <= room) {
                        Some(text) => {
                            room -= text.get().len();
                            history.attempts.push(text);
                        }
                        None => *history.omitted_attempts.get_or_insert(0) += 1,
                    }
                }
                Event::Decided(Decision::Commit(plan)) => history.counters = plan.success.counters,
                _ => {}
            }
        }
    }
    Ok(staging.store.put(&staging.history(), encode(&history)).await?)
}
