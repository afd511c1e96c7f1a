//! Runs one job: plans it, drives the scheduler, journals what happens, and commits.
//!
//! The core talks only through channels, so the same code serves a cluster, a local run and the simulation.

pub mod cluster;
mod dispatch;
mod http;
mod launcher;
mod manifest;
mod only_round;
mod policy;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use dispatch::Dispatcher;
use futures::{StreamExt, TryStreamExt, stream};
use only_round::Plan;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    admission::{self, waiting},
    api::JobSpec,
    engine::splits::split_length,
    model::{AttemptEnd, AttemptRecord, Failure, Reason, RunningAttempt, TaskKind, WorkerId},
    plan::Job,
    pods::Launch,
    protocol::{Master, Reply, Request},
    scheduler::{JobState, PodState, Progress, Results, Scheduler},
    splitting,
    store::{
        ErrorKind, StoreError,
        commit::{self, CommitPlan, Outcome},
        journal::{Decision, Event, Journal, JournalError, Result},
        staging::Staging,
    },
};

const INBOX: usize = 1024;
const MAX_BATCH: usize = 500;
/// How often an AppMaster with nothing to write looks for a successor.
const IDLE_CHECK: Duration = Duration::from_secs(3);
/// After the first few, appends keep this far apart, so that a large job's journal has few entries.
const PACE: Duration = Duration::from_millis(50);
const UNPACED_APPENDS: u64 = 50;
/// How often to redo tasks whose uploads the store has dropped.
const MAX_ROUNDS: usize = 3;
/// How many finished tasks have their uploads checked at once, when a run is taken over.
const CONCURRENT_CHECKS: usize = 32;

pub enum Message {
    Call(Request, oneshot::Sender<Reply>),
    Pod {
        worker: WorkerId,
        node: Option<String>,
        state: PodState,
    },
    /// The job's spec, edited in ways that do not affect its result.
    Retune(Box<JobSpec>),
    Abort(Failure),
    ListRunning(oneshot::Sender<Vec<RunningAttempt>>),
}

/// For whatever starts and stops workers.
#[derive(Debug)]
pub enum Order {
    /// Workers of earlier epochs are of no further use.
    Epoch(u64),
    Launch(Launch),
    Remove(WorkerId),
}

#[derive(Clone)]
pub struct Inbox(mpsc::Sender<Message>);

impl Inbox {
    /// Once the run is decided, nothing matters any more and messages are dropped.
    pub async fn send(&self, message: Message) {
        _ = self.0.send(message).await;
    }

    #[cfg(test)]
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

#[async_trait]
impl Master for Inbox {
    async fn call(&self, request: Request) -> Reply {
        let (reply, replied) = oneshot::channel();
        self.send(Message::Call(request, reply)).await;
        replied.await.unwrap_or(Reply::Exit)
    }
}

/// The other ends of an AppMaster's channels.
pub struct Links {
    pub inbox: Inbox,
    /// Holds at most one launch and one removal for each worker.
    pub orders: mpsc::UnboundedReceiver<Order>,
    pub progress: watch::Receiver<Progress>,
}

pub struct AppMaster {
    staging: Staging,
    job: Arc<Job>,
    /// The staged spec, with the latest tuning.
    spec: Arc<JobSpec>,
    /// Set outside a cluster.
    local_workers: Option<usize>,
    inbox: mpsc::Receiver<Message>,
    orders: mpsc::UnboundedSender<Order>,
    progress: watch::Sender<Progress>,
}

impl AppMaster {
    pub fn new(staging: Staging, job: Arc<Job>, spec: JobSpec, local_workers: Option<usize>) -> (Self, Links) {
        let inbox = mpsc::channel(INBOX);
        let orders = mpsc::unbounded_channel();
        let progress = watch::channel(Progress::default());
        let spec = Arc::new(spec);
        let master = Self { staging, job, spec, local_workers, inbox: inbox.1, orders: orders.0, progress: progress.0 };
        (master, Links { inbox: Inbox(inbox.0), orders: orders.1, progress: progress.1 })
    }

    pub fn retune(&mut self, spec: JobSpec) {
        self.spec = Arc::new(spec);
    }

    /// Takes the run over and sees it to its end. After an error, another AppMaster can go on.
    pub async fn run(mut self, writer: String, ended_place: Option<&str>) -> Result<Outcome> {
        let mut journal = Journal::open(self.staging.clone(), writer).await?;
        let epoch = journal.take_over(vec![Event::AppMasterStarted]).await?;
        let decision = match journal.decision().await? {
            Some(decision) => decision,
            None => self.decide(&mut journal, epoch).await?,
        };
        self.inbox.close();
        if let Decision::Commit(_) = decision {
            self.progress.send_modify(|progress| progress.state = JobState::Committing);
        }
        let outcome = commit::conclude(&mut journal, decision, ended_place).await?;
        self.progress.send_modify(|progress| progress.state = JobState::after(&outcome));
        Ok(outcome)
    }

    /// Runs the tasks, and journals whether to commit.
    async fn decide(&mut self, journal: &mut Journal, epoch: u64) -> Result<Decision> {
        let prepared = match self.plan_unless_aborted(journal).await {
            Ok(plan) => self.produce(journal, epoch, &plan).await?,
            Err(failure) => Err(unless_outage(failure)?),
        };
        let decision = prepared.map_or_else(Decision::Abort, Decision::Commit);
        journal.append(vec![Event::Decided(decision.clone())]).await?;
        Ok(decision)
    }

    /// Runs the tasks, and again those whose uploads the store has dropped.
    async fn produce(
        &mut self,
        journal: &mut Journal,
        mut epoch: u64,
        plan: &Plan,
    ) -> Result<std::result::Result<CommitPlan, Failure>> {
        for round in 0..MAX_ROUNDS {
            if round > 0 {
                epoch = journal.len();
                journal.append(vec![Event::AppMasterStarted]).await?;
            }
            let results = self.run_tasks(journal, epoch, plan).await?;
            let manifest = match results.and_then(|results| manifest::of(results, plan, &self.job)) {
                Ok(manifest) => manifest,
                Err(failure) => return Ok(Err(failure)),
            };
            if !commit::any_expired(&self.staging, &self.job.plan.output_locations()[0], &manifest.outputs[0].files)
                .await?
            {
                return match commit::prepare(&self.staging, &self.job.identity, manifest).await {
                    Err(failure) => unless_outage(failure).map(Err),
                    prepared => Ok(prepared),
                };
            }
        }
        let message = "the store keeps dropping unfinished uploads; relax the bucket's lifecycle rule";
        Ok(Err(Failure::new(Reason::CommitFailed, message)))
    }

    /// In a cluster the operator stops an AppMaster through the journal, and its inbox holds other news.
    async fn plan_unless_aborted(&mut self, journal: &Journal) -> std::result::Result<Plan, Failure> {
        let planning = find_or_make_plan(&self.staging, &self.job, journal, &self.progress);
        tokio::select! {
            biased;
            plan = planning => plan,
            Some(Message::Abort(failure)) = self.inbox.recv(), if self.local_workers.is_some() => Err(failure),
        }
    }

    async fn run_tasks(
        &mut self,
        journal: &mut Journal,
        epoch: u64,
        plan: &Plan,
    ) -> Result<std::result::Result<Results, Failure>> {
        let mut scheduler = Scheduler::new(epoch, policy::of(&self.spec, plan, self.local_workers));
        scheduler.init(plan.splits().iter().map(|split| split_length(split)), plan.round.merges(), plan.round.reduces);
        self.replay(journal, epoch, &mut scheduler).await?;
        scheduler.set_up();
        _ = self.orders.send(Order::Epoch(epoch));
        scheduler.start();

        // Both hold at most the attempts that end during one append.
        let to_journal = mpsc::unbounded_channel();
        let from_journal = mpsc::unbounded_channel();
        let dispatching = Dispatcher::new(self, scheduler, plan).run(to_journal.0, from_journal.1);
        let journaling = write_journal(journal, to_journal.1, from_journal.0);
        let (verdict, ()) = futures::try_join!(async { Ok(dispatching.await) }, journaling)?;
        Ok(verdict)
    }

    async fn replay(&self, journal: &Journal, epoch: u64, scheduler: &mut Scheduler) -> Result<()> {
        let records =
            journal.entries(0..epoch).map_ok(|entry| stream::iter(entry.events).map(Result::Ok)).try_flatten();
        let checked = records.map_ok(|event| async move {
            let Event::Attempt(record) = event else { return Ok(None) };
            let files = if let AttemptEnd::Succeeded(output) = &record.end { &output.files[..] } else { &[] };
            let has_expired = commit::any_expired(&self.staging, &self.job.plan.output_locations()[0], files).await?;
            Ok(Some((record, has_expired)))
        });
        let mut checked =
            checked.try_buffered(CONCURRENT_CHECKS).try_filter_map(|it| std::future::ready(Ok(it))).boxed();
        // A map that must run again voids the merges and reducers that read its first output.
        let mut void_maps = BTreeSet::new();
        while let Some((mut record, has_expired)) = checked.try_next().await? {
            if let AttemptEnd::Succeeded(_) = record.end {
                let task = record.id.task;
                let is_map = task.kind == TaskKind::Map;
                if has_expired || !is_map && !void_maps.is_empty() {
                    void_maps.extend(is_map.then_some(task));
                    record.end = AttemptEnd::Killed(Failure::new(Reason::Superseded, "an upload expired"));
                } else {
                    void_maps.remove(&task);
                }
            }
            scheduler.replay(*record);
        }
        Ok(())
    }
}

/// An outage ends this AppMaster and not the run, so that a successor can go on.
fn unless_outage(failure: Failure) -> Result<Failure> {
    match failure.reason {
        Reason::StoreUnavailable => Err(JournalError::Store(StoreError::new(ErrorKind::Unavailable, failure.message))),
        _ => Ok(failure),
    }
}

async fn find_or_make_plan(
    staging: &Staging,
    job: &Job,
    journal: &Journal,
    progress: &watch::Sender<Progress>,
) -> std::result::Result<Plan, Failure> {
    if let Some(splits) = staging.find_plan().await? {
        return Plan::of(staging, job, splits).await;
    }
    admission::check_in_app_master(&staging.store, job).await?;
    // The input's writer may have begun again while this job waited for its turn.
    while let Some(why) = waiting::awaited(staging, &job.plan).await? {
        progress.send_if_modified(|shown| shown.waiting_for.replace(why) != shown.waiting_for);
        journal.check_still_owner().await?;
        sleep(IDLE_CHECK).await;
    }
    Plan::of(staging, job, staging.fix_plan(splitting::split_files(&staging.store, &job.plan).await?).await?).await
}

/// Ends once `records` is closed and all of them are durable.
async fn write_journal(
    journal: &mut Journal,
    mut records: mpsc::UnboundedReceiver<AttemptRecord>,
    durable: mpsc::UnboundedSender<Vec<AttemptRecord>>,
) -> Result<()> {
    loop {
        let mut batch = Vec::new();
        match timeout(IDLE_CHECK, records.recv_many(&mut batch, MAX_BATCH)).await {
            Err(_) => journal.check_still_owner().await?,
            Ok(0) => return Ok(()),
            Ok(count) => {
                journal.append(batch.iter().cloned().map(Box::new).map(Event::Attempt).collect()).await?;
                _ = durable.send(batch);
                if journal.len() > UNPACED_APPENDS && count < MAX_BATCH {
                    sleep(PACE).await;
                }
            }
        }
    }
}
