//! The journal: numbered entries without gaps, each created only if absent.
//!
//! Whoever writes the next number owns the run. Any earlier writer finds that number taken and must stop.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::{
    ErrorKind, Location, StoreError,
    commit::CommitPlan,
    documents::{decode_or_migrate, encode},
    migration::OldEntry,
    sealed::events::Action,
    staging::Staging,
};
use crate::model::{AttemptRecord, Change, Checkpoint, Failure, Loss, Millis, RoundPlan, TaskId, Voided, now};

/// How long after an append its writer may do what cannot be fenced.
pub const LEASE: Duration = Duration::from_secs(30);
const MAX_RACES: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub writer: String,
    pub time: Millis,
    /// The entry that holds the run's decision, once there is one. So the last entry alone tells whether there is.
    pub decided_in: Option<u64>,
    /// The last entry that holds a checkpoint, which is where replay starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_in: Option<u64>,
    /// Whether the private parts of the events are sealed. A journal opens them when it reads the entry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sealed: bool,
    pub events: Vec<Event>,
}

impl Entry {
    pub fn decode(at: &Location, bytes: &[u8]) -> super::Result<Self> {
        decode_or_migrate::<Self, OldEntry>(at, bytes)
    }
}

/// Those from `Planned` to `Checkpoint` are the variants of [`Change`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    AppMasterStarted,
    Planned(Arc<RoundPlan>),
    Attempt(Box<AttemptRecord>),
    Skipped(TaskId),
    Lost(Loss),
    Voided(Voided),
    Checkpoint(Box<Checkpoint>),
    Suspended,
    Decided(Decision),
}

impl From<Change> for Event {
    fn from(change: Change) -> Self {
        match change {
            Change::Planned(plan) => Self::Planned(plan),
            Change::Attempt(record) => Self::Attempt(record),
            Change::Skipped(task) => Self::Skipped(task),
            Change::Lost(loss) => Self::Lost(loss),
            Change::Voided(voided) => Self::Voided(voided),
            Change::Checkpoint(checkpoint) => Self::Checkpoint(checkpoint),
        }
    }
}

impl Event {
    pub fn into_change(self) -> Option<Change> {
        match self {
            Self::Planned(plan) => Some(Change::Planned(plan)),
            Self::Attempt(record) => Some(Change::Attempt(record)),
            Self::Skipped(task) => Some(Change::Skipped(task)),
            Self::Lost(loss) => Some(Change::Lost(loss)),
            Self::Voided(voided) => Some(Change::Voided(voided)),
            Self::Checkpoint(checkpoint) => Some(Change::Checkpoint(checkpoint)),
            Self::AppMasterStarted | Self::Suspended | Self::Decided(_) => None,
        }
    }
}

/// A run has at most one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Commit(CommitPlan),
    Abort(Failure),
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("another writer has taken over the run")]
    Fenced,
    #[error("the run's staging folder has been deleted")]
    Gone,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type Result<T> = std::result::Result<T, JournalError>;

pub struct Journal {
    pub staging: Staging,
    /// The name of the writer's pod or role, a slash, and something that no other writer has.
    writer: String,
    next: u64,
    decided_in: Option<u64>,
    checkpoint_in: Option<u64>,
    /// When the last successful append began.
    appended_at: Option<Instant>,
}

impl Journal {
    /// Finds the journal's end. Opening takes nothing over; appending does.
    pub async fn open(staging: Staging, writer: String) -> Result<Self> {
        // What is read from the journal may be held for as long as the journal is.
        let staging = Staging { store: staging.store.keeping_turn(), ..staging };
        let mut journal = Self { staging, writer, next: 0, decided_in: None, checkpoint_in: None, appended_at: None };
        if let Some(last) = journal.staging.store.last_number(&journal.staging.folder.join("journal")).await? {
            let entry = journal.read(last).await?;
            journal.next = last + 1;
            journal.follow(&entry);
        }
        Ok(journal)
    }

    /// The number of entries, and so the next entry's number.
    pub fn len(&self) -> u64 {
        self.next
    }

    pub fn is_own(&self, entry: &Entry) -> bool {
        entry.writer == self.writer
    }

    /// Whether the last entry that this writer knows of is its own.
    pub fn wrote_last(&self) -> bool {
        self.appended_at.is_some()
    }

    /// Whether the last entry that this writer knows of is its own, and holds the decision.
    pub fn has_just_decided(&self) -> bool {
        self.wrote_last() && self.decided_in == Some(self.next - 1)
    }

    pub fn decided_in(&self) -> Option<u64> {
        self.decided_in
    }

    pub fn checkpoint_in(&self) -> Option<u64> {
        self.checkpoint_in
    }

    fn follow(&mut self, last: &Entry) {
        self.decided_in = last.decided_in;
        self.checkpoint_in = last.checkpoint_in;
    }

    fn location(&self, number: u64) -> Location {
        self.staging.journal_entry(number)
    }

    async fn read(&self, number: u64) -> Result<Entry> {
        self.parse(number, self.staging.store.get(&self.location(number)).await?)
    }

    fn parse(&self, number: u64, found: Option<bytes::Bytes>) -> Result<Entry> {
        let mut entry = Entry::decode(&self.location(number), &found.ok_or(JournalError::Gone)?)?;
        if std::mem::take(&mut entry.sealed) {
            let key = self.staging.key();
            entry.events.iter_mut().for_each(|event| Action::Open(key.as_ref()).on_event(event));
        }
        Ok(entry)
    }

    pub fn entries(
        &self,
        numbers: impl Iterator<Item = u64> + Send + 'static,
    ) -> impl Stream<Item = Result<Entry>> + Unpin {
        let fetch =
            move |number| async move { (number, self.staging.store.get_unless_large(&self.location(number)).await) };
        // Only small entries are fetched ahead, and each is parsed when its turn comes.
        let parse = move |(number, fetched): (u64, super::Result<Option<bytes::Bytes>>)| async move {
            match fetched {
                Err(error) if error.kind == ErrorKind::TooLarge => self.read(number).await,
                fetched => self.parse(number, fetched?),
            }
        };
        stream::iter(numbers).map(fetch).buffered(32).then(parse).boxed()
    }

    pub async fn decision(&self) -> Result<Option<Decision>> {
        let Some(number) = self.decided_in else { return Ok(None) };
        match self.read(number).await?.events.pop() {
            Some(Event::Decided(decision)) => Ok(Some(decision)),
            _ => {
                Err(StoreError::new(ErrorKind::Unreadable, format!("{} holds no decision", self.location(number)))
                    .into())
            }
        }
    }

    /// Appends after whatever others have written, and returns the entry's number.
    pub async fn take_over(&mut self, events: Vec<Event>) -> Result<u64> {
        for _ in 0..MAX_RACES {
            if self.try_append(events.clone()).await? {
                return Ok(self.next - 1);
            }
        }
        Err(JournalError::Fenced)
    }

    /// Like [`Self::take_over`], but appends nothing if the run is decided. Returns the decision, if any.
    pub async fn interrupt(&mut self, event: Event) -> Result<Option<Decision>> {
        for _ in 0..MAX_RACES {
            if self.decided_in.is_some() || self.try_append(vec![event.clone()]).await? {
                return self.decision().await;
            }
        }
        Err(JournalError::Fenced)
    }

    /// For the run's owner.
    pub async fn append(&mut self, events: Vec<Event>) -> Result<()> {
        for _ in 0..MAX_RACES {
            if self.try_append(events.clone()).await? {
                return Ok(());
            }
            // An earlier renewal of the lease may have landed after all. That is no rival.
            let found = self.read(self.next - 1).await?;
            if !self.is_own(&found) || !found.events.is_empty() {
                break;
            }
        }
        Err(JournalError::Fenced)
    }

    /// Moves past the next entry, and returns whether it is ours.
    async fn try_append(&mut self, mut events: Vec<Event>) -> Result<bool> {
        let store = &self.staging.store;
        let at = self.location(self.next);
        let began = Instant::now();
        let deciding = matches!(events.last(), Some(Event::Decided(_))).then_some(self.next);
        let decided_in = self.decided_in.or(deciding);
        let has_checkpoint = events.iter().any(|event| matches!(event, Event::Checkpoint(_)));
        let checkpoint_in = if has_checkpoint { Some(self.next) } else { self.checkpoint_in };
        let key = self.staging.key();
        if let Some(key) = &key {
            events.iter_mut().for_each(|event| Action::Seal(key).on_event(event));
        }
        let sealed = key.is_some();
        let entry = Entry { writer: self.writer.clone(), time: now(), decided_in, checkpoint_in, sealed, events };
        let ours = encode(&entry);
        self.appended_at = None;
        let stored = store.create_or_get(&at, ours.clone()).await?;
        self.next += 1;
        if stored != ours {
            self.follow(&Entry::decode(&at, &stored)?);
            return Ok(false);
        }
        // Cleanup deletes job.json before the journal, so a number that it freed cannot pass for a win.
        if !store.exists(&self.staging.job()).await? {
            store.delete(&[at]).await?;
            return Err(JournalError::Gone);
        }
        self.follow(&entry);
        self.appended_at = Some(began);
        Ok(true)
    }

    /// For an owner with nothing to append.
    pub async fn check_still_owner(&self) -> Result<()> {
        if self.staging.store.exists(&self.location(self.next)).await? {
            return Err(JournalError::Fenced);
        }
        if self.staging.store.exists(&self.staging.job()).await? { Ok(()) } else { Err(JournalError::Gone) }
    }

    /// Runs a request that cannot be fenced, within the lease of a recent append.
    pub async fn under_lease(&mut self, request: impl Future<Output = super::Result<()>>) -> Result<()> {
        for _ in 0..3 {
            match self.appended_at {
                Some(appended) if appended.elapsed() < LEASE / 3 => {
                    // The deadline comes first, so that a process that was frozen sends nothing when it wakes.
                    return tokio::select! {
                        biased;
                        () = sleep_until(appended + LEASE) => Err(too_slow().into()),
                        outcome = request => Ok(outcome?),
                    };
                }
                _ => self.append(Vec::new()).await?,
            }
        }
        Err(too_slow().into())
    }
}

fn too_slow() -> StoreError {
    StoreError::new(ErrorKind::Unavailable, "the store was too slow for a step of the commit")
}

/// A name for a writer that runs in `place`.
pub fn writer_in(place: &str) -> String {
    format!("{place}/{}", crate::model::random_hex::<8>())
}
