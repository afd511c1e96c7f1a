//! Runs one job: plans it, drives the scheduler, journals what happens, and commits.
//!
//! The core talks only through channels, so the same code serves a cluster, a local run and the simulation.

pub mod cluster;
mod dispatch;
mod harvest;
mod http;
mod launcher;
pub mod local;
pub mod plan;
mod policy;
mod sample;
mod splitting;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use dispatch::Dispatcher;
use futures::TryStreamExt;
use harvest::harvest;
use plan::Plan;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    api::{JobSpec, Resources},
    engine::splits::split_length,
    model::{AttemptEnd, AttemptRecord, Failure, Reason, RunningAttempt, TaskKind, WorkerId},
    scheduler::{JobState, PodState, Progress, Results, Scheduler},
    store::{
        ErrorKind,
        commit::{self, Outcome},
        journal::{Decision, Event, Journal, Result},
        listing, output,
        staging::{StagedJob, Staging},
    },
    worker::protocol::{Master, Reply, Request},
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

#[derive(Clone, Debug)]
pub struct Launch {
    pub worker: WorkerId,
    pub resources: Resources,
    pub avoid: Vec<String>,
    /// With the latest tuning.
    pub spec: Arc<JobSpec>,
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
    job: Arc<StagedJob>,
    /// The staged spec, with the latest tuning.
    spec: Arc<JobSpec>,
    /// Set outside a cluster.
    local_workers: Option<usize>,
    inbox: mpsc::Receiver<Message>,
    orders: mpsc::UnboundedSender<Order>,
    progress: watch::Sender<Progress>,
}

impl AppMaster {
    pub fn new(staging: Staging, job: Arc<StagedJob>, local_workers: Option<usize>) -> (Self, Links) {
        let (inbox, orders) = (mpsc::channel(INBOX), mpsc::unbounded_channel());
        let (progress, spec) = (watch::channel(Progress::default()), Arc::new(job.spec.clone()));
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
    async fn decide(&mut self, journal: &mut Journal, mut epoch: u64) -> Result<Decision> {
        let mut rounds = 1..MAX_ROUNDS;
        let decision = loop {
            let plan = match self.find_or_make_plan(journal).await {
                Ok(plan) => plan,
                Err(failure) if failure.reason == Reason::StoreUnavailable => {
                    return Err(crate::store::StoreError::new(ErrorKind::Unavailable, failure.message).into());
                }
                Err(failure) => break Decision::Abort(failure),
            };
            let results = self.run_tasks(journal, epoch, &plan).await?;
            let harvest = match results.and_then(|results| harvest(results, &plan, &self.job.spec)) {
                Ok(harvest) => harvest,
                Err(failure) => break Decision::Abort(failure),
            };
            if !commit::any_expired(&self.staging, &self.job.output, &harvest.files).await? {
                break match commit::prepare(&self.staging, &self.job, harvest).await {
                    Err(error) if error.kind != ErrorKind::Unavailable => Decision::Abort(error.into()),
                    prepared => prepared?,
                };
            }
            if rounds.next().is_none() {
                let message = "the store keeps dropping unfinished uploads; relax the bucket's lifecycle rule";
                break Decision::Abort(Failure::new(Reason::CommitFailed, message));
            }
            epoch = journal.len();
            journal.append(vec![Event::AppMasterStarted]).await?;
        };
        journal.append(vec![Event::Decided(decision.clone())]).await?;
        Ok(decision)
    }

    async fn find_or_make_plan(&self, journal: &Journal) -> std::result::Result<Plan, Failure> {
        let (Staging { store, .. }, StagedJob { identity, output, spec, .. }) = (&self.staging, &*self.job);
        if let Some(plan) = self.staging.find_plan().await? {
            return Ok(plan);
        }
        // Otherwise the operator has seen to all this, but it may not look with its own identity.
        if spec.uses_workload_identity() {
            output::check_not_done(store, output, identity).await?;
            output::check_writable(store, output, spec.output.mode()).await?;
            while let Some(marker) = listing::awaited_marker(store, spec).await? {
                let news = Some(format!("{marker} is not there yet"));
                self.progress
                    .send_if_modified(|shown| std::mem::replace(&mut shown.waiting_for, news) != shown.waiting_for);
                journal.check_still_owner().await?;
                sleep(IDLE_CHECK).await;
            }
        }
        Ok(self.staging.fix_plan(plan::make(store, spec, output).await?).await?)
    }

    async fn run_tasks(
        &mut self,
        journal: &mut Journal,
        epoch: u64,
        plan: &Plan,
    ) -> Result<std::result::Result<Results, Failure>> {
        let mut scheduler = Scheduler::new(epoch, policy::of(&self.spec, plan, self.local_workers));
        scheduler.init(plan.splits.iter().map(|split| split_length(split)), plan.merges(), plan.reduces);
        self.replay(journal, epoch, &mut scheduler).await?;
        scheduler.set_up();
        _ = self.orders.send(Order::Epoch(epoch));
        scheduler.start();

        // Both hold at most the attempts that end during one append.
        let (to_journal, from_journal) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let dispatching = Dispatcher::new(self, scheduler, plan).run(to_journal.0, from_journal.1);
        let journaling = write_journal(journal, to_journal.1, from_journal.0);
        let (verdict, ()) = futures::try_join!(async { Ok(dispatching.await) }, journaling)?;
        Ok(verdict)
    }

    async fn replay(&self, journal: &Journal, epoch: u64, scheduler: &mut Scheduler) -> Result<()> {
        let mut entries = journal.entries(0..epoch);
        // A map that must run again voids the merges and reducers that read its first output.
        let mut void_maps = BTreeSet::new();
        while let Some(entry) = entries.try_next().await? {
            for event in entry.events {
                let Event::Attempt(mut record) = event else { continue };
                if let AttemptEnd::Succeeded(output) = &record.end {
                    let (task, is_map) = (record.id.task, record.id.task.kind == TaskKind::Map);
                    let is_void = !is_map && !void_maps.is_empty()
                        || commit::any_expired(&self.staging, &self.job.output, &output.files).await?;
                    if is_void {
                        void_maps.extend(is_map.then_some(task));
                        record.end = AttemptEnd::Killed(Failure::new(Reason::Superseded, "an upload expired"));
                    } else {
                        void_maps.remove(&task);
                    }
                }
                scheduler.replay(record);
            }
        }
        Ok(())
    }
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
                journal.append(batch.iter().cloned().map(Event::Attempt).collect()).await?;
                _ = durable.send(batch);
                if journal.len() > UNPACED_APPENDS && count < MAX_BATCH {
                    sleep(PACE).await;
                }
            }
        }
    }
}
