//! `history.json`: a finished run's journal, in one readable document.

use futures::TryStreamExt;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    client::encode,
    commit::Outcome,
    journal::{Decision, Event, Journal, JournalError, Result},
    staging::Identity,
};
use crate::model::{AttemptEnd, Counters, Failure, Millis, Reason, now};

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
    };
    let (mut entries, mut epochs) = (journal.entries(0..journal.len()), 0..);
    while let (Some(entry), Some(epoch)) = (entries.try_next().await?, epochs.next()) {
        for event in entry.events {
            match event {
                Event::AppMasterStarted => {
                    history.app_masters.push(AppMaster { epoch, writer: entry.writer.clone(), started: entry.time });
                }
                Event::Attempt(mut record) => {
                    if let AttemptEnd::Succeeded(output) = &mut record.end {
                        history.counters.merge(&output.counters);
                        output.shuffle = None;
                        output.files.iter_mut().for_each(|file| file.parts.clear());
                    }
                    history.attempts.extend(serde_json::value::to_raw_value(&record));
                }
                Event::Decided(Decision::Commit(plan)) => history.counters = plan.success.counters,
                Event::Decided(Decision::Abort(_)) | Event::Suspended => {}
            }
        }
    }
    Ok(staging.store.put(&staging.history(), encode(&history)).await?)
}
