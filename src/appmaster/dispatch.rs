//! Feeds the scheduler its events, carries out its actions, and answers workers.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::oneshot,
    time::{Instant, MissedTickBehavior, interval},
};

use super::{
    AppMaster, Message, Order,
    journaling::JournalQueue,
    outputs,
    reuse::{Answer, Images, Reuser},
    run_plan::RunPlan,
    shares::{Share, Shares},
    unless_outage,
};
use crate::{
    model::{AttemptEnd, AttemptId, Change, Failure, GroupId, Loss, Millis, RoundPlan, TaskId, WorkerId, now},
    protocol::{Assignment, Finished, LONG_POLL, Reply, Request, Work},
    scheduler::{Action, JobState, Next, PlanRequest, Scheduler, Ticket},
    splitting,
    store::journal::Result,
};

const TICK: Duration = Duration::from_millis(500);
const MAX_MESSAGES_AT_ONCE: usize = 256;
const MAX_MAP_OUTPUTS: usize = 2000;
/// While the store is this far behind, objects that are no longer needed are left for the final sweep.
const MAX_STORE_JOBS: usize = 64;

/// A request that waits for news.
struct Parked {
    question: Question,
    reply: oneshot::Sender<Reply>,
    until: Instant,
}

#[derive(Clone, Copy)]
enum Question {
    Next { worker: WorkerId, slot: u32 },
    MapOutputs { reducer: TaskId, from: usize },
}

/// The end of an action that needed the store.
enum Done {
    Planning(Ticket, std::result::Result<RoundPlan, Failure>),
    Verification(GroupId, Loss),
    Deletion,
    Reuse(crate::store::Result<Answer>),
}

pub struct Dispatcher<'a> {
    master: &'a mut AppMaster,
    pub scheduler: Scheduler,
    plan: &'a RunPlan,
    /// `None` for a job without `reuse`.
    pub reuser: Option<Reuser<'a>>,
    parked: Vec<Parked>,
    shares: Shares,
    /// The attempts whose turn it is to install packages, by the packages' digest.
    installers: BTreeMap<String, AttemptId>,
    store_jobs: FuturesUnordered<LocalBoxFuture<'a, Done>>,
    /// The wall clock is read once, so that the scheduler's time never jumps.
    began: (Millis, Instant),
}

impl<'a> Dispatcher<'a> {
    pub fn new(master: &'a mut AppMaster, scheduler: Scheduler, plan: &'a RunPlan, reuser: Option<Reuser<'a>>) -> Self {
        let began = (now(), Instant::now());
        Self {
            master,
            scheduler,
            plan,
            reuser,
            parked: Vec::new(),
            shares: Shares::default(),
            installers: BTreeMap::new(),
            store_jobs: FuturesUnordered::new(),
            began,
        }
    }

    pub fn now(&self) -> Millis {
        self.began.0 + self.began.1.elapsed().as_millis() as Millis
    }

    /// Ends when the scheduler has a verdict.
    pub async fn run(&mut self, mut journal: JournalQueue) -> Result<()> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(batch) = journal.durable() => batch.into_iter().for_each(|change| self.journaled(change)),
                Some(done) = self.store_jobs.next() => self.conclude(done)?,
                Some(message) = self.master.inbox.recv() => self.handle(message),
                _ = ticks.tick() => {}
            }
            for _ in 0..MAX_MESSAGES_AT_ONCE {
                let Ok(message) = self.master.inbox.try_recv() else { break };
                self.handle(message);
            }
            self.look_for_kept_tasks(&journal);
            // Workers are answered before settling too, so that one with work to take is not taken for a spare one.
            self.answer_parked();
            self.scheduler.settle(self.now());
            self.answer_parked();
            self.carry_out_actions(&journal);
            if self.scheduler.awaits_the_journal() {
                journal.hurry();
            }
            self.report();
            if self.scheduler.verdict().is_some() {
                self.parked.clear();
                return Ok(());
            }
        }
    }

    fn journaled(&mut self, change: Change) {
        let (Some(reuser), Change::Attempt(record)) = (&mut self.reuser, &change) else {
            return self.scheduler.journaled(change);
        };
        let record = (**record).clone();
        self.scheduler.journaled(change);
        reuser.journaled(&self.scheduler, record);
    }

    /// The actions come first, since they tell the reuser which groups are void.
    fn look_for_kept_tasks(&mut self, journal: &JournalQueue) {
        if self.reuser.is_some() {
            self.carry_out_actions(journal);
        }
        let now = self.now();
        let jobs = self.reuser.iter_mut().flat_map(|reuser| reuser.advance(&mut self.scheduler, now));
        self.store_jobs.extend(jobs.map(|job| job.map(Done::Reuse).boxed_local()));
    }

    fn images(&mut self) -> Option<&mut Images> {
        self.reuser.as_mut()?.images.as_mut()
    }

    fn handle(&mut self, message: Message) {
        let now = self.now();
        match message {
            Message::Call(request, reply) => self.handle_call(request, reply),
            Message::Pod { worker, node, state } => {
                let is_replaced = self.images().is_some_and(|images| images.gives_up_on(worker, &state));
                self.scheduler.pod_changed(worker, node, if is_replaced { crate::pods::deleted() } else { state }, now);
            }
            Message::Image(worker, image) => {
                let job = self.reuser.as_ref().and_then(|reuser| reuser.image_pulled(worker, image));
                self.store_jobs.extend(job.map(|job| job.map(Done::Reuse).boxed_local()));
            }
            Message::Abort(failure) => self.scheduler.abort(failure, now),
            Message::ListRunning(reply) => drop(reply.send(self.scheduler.running())),
            Message::Retune(tuning) => {
                self.scheduler.retune(tuning.policy(&self.plan.job.plan));
                self.master.tuning = *tuning;
            }
        }
    }

    fn handle_call(&mut self, request: Request, reply: oneshot::Sender<Reply>) {
        let now = self.now();
        let question = match request {
            Request::Heartbeat { worker, attempt, heartbeat } => {
                let go_on = self.scheduler.heartbeat(worker, attempt, heartbeat, now);
                return drop(reply.send(if go_on { Reply::Continue } else { Reply::Exit }));
            }
            // Only the AppMaster of a driver serves these, and does so before they get here.
            Request::Child { .. } => return drop(reply.send(Reply::Exit)),
            Request::Install { attempt, packages } => {
                let running = self.scheduler.running();
                self.installers.retain(|_, installer| running.iter().any(|it| it.id == *installer));
                let has_turn = *self.installers.entry(packages).or_insert(attempt) == attempt;
                return drop(reply.send(if has_turn { Reply::Install } else { Reply::Continue }));
            }
            Request::Next { worker, slot, finished } => {
                if let Some(Finished { attempt, mut result, intake }) = finished.map(|finished| *finished) {
                    if let Some(reuser) = &mut self.reuser
                        && self.scheduler.running_attempt(worker, attempt).is_some()
                    {
                        reuser.attempt_ended(attempt, &mut result);
                    }
                    self.scheduler.note_intake(worker, attempt, intake);
                    self.scheduler.finish(worker, attempt, result, now);
                }
                Question::Next { worker, slot }
            }
            Request::MapOutputs { reducer, from } => Question::MapOutputs { reducer: reducer.task, from },
        };
        self.parked.push(Parked { question, reply, until: Instant::now() + LONG_POLL });
    }

    fn answer_parked(&mut self) {
        for parked in std::mem::take(&mut self.parked).into_iter().filter(|parked| !parked.reply.is_closed()) {
            let answer = match parked.question {
                Question::Next { worker, slot } => self.next(worker, slot),
                Question::MapOutputs { reducer, from } => self.map_outputs(reducer, from),
            };
            match answer {
                None if Instant::now() < parked.until => self.parked.push(parked),
                answer => drop(parked.reply.send(answer.unwrap_or(Reply::Continue))),
            }
        }
    }

    fn next(&mut self, worker: WorkerId, slot: u32) -> Option<Reply> {
        if self.images().is_some_and(|images| images.awaited_from(worker).is_some()) {
            return None;
        }
        let attempt = match self.scheduler.next(worker, slot, self.now()) {
            Next::Run(attempt) => attempt,
            Next::Wait => return None,
            Next::Exit => return Some(Reply::Exit),
        };
        let work = self.reuser.as_ref().map_or(Work::Run, |reuser| reuser.work_for(&self.scheduler, attempt.task));
        let sharers = self.scheduler.running_attempt(worker, attempt)?.sharers as u64;
        Some(self.plan.assignment(&self.scheduler, attempt, work).map_or_else(
            |failure| {
                self.scheduler.abort(failure, self.now());
                Reply::Exit
            },
            |assignment| Reply::Run(Assignment { sharers, ..assignment }.into()),
        ))
    }

    fn map_outputs(&mut self, reducer: TaskId, from: usize) -> Option<Reply> {
        let share = self.shares.of(&self.scheduler, reducer, from, MAX_MAP_OUTPUTS);
        let Some(Share { outputs, next, is_complete, range }) = share else { return Some(Reply::Exit) };
        (is_complete || next > from).then_some(Reply::MapOutputs { outputs, next, complete: is_complete, range })
    }

    fn carry_out_actions(&mut self, journal: &JournalQueue) {
        while let Some(action) = self.scheduler.poll_action() {
            self.carry_out(action, journal);
        }
    }

    fn carry_out(&mut self, action: Action, journal: &JournalQueue) {
        let staging = || self.master.staging.clone();
        match action {
            Action::Journal(change) => {
                // The failure that ends the job is reported as the job's.
                if !matches!(self.scheduler.verdict(), Some(Err(_))) {
                    log(&change);
                }
                match (&mut self.reuser, &change) {
                    (Some(reuser), Change::Voided(voided)) => reuser.void(voided),
                    (Some(reuser), Change::Planned(_)) => reuser.forget_old_rounds(&self.scheduler),
                    _ => {}
                }
                journal.push(change);
            }
            Action::Remove(worker) => {
                self.images().into_iter().for_each(|images| images.forget(worker));
                _ = self.master.orders.send(Order::Remove(worker));
            }
            Action::Launch { worker, stage, memory, avoid } => {
                let mut launch = self.master.tuning.launch(worker, stage, memory, avoid);
                self.images().into_iter().for_each(|images| images.choose(&mut launch));
                _ = self.master.orders.send(Order::Launch(launch.into()));
            }
            Action::Plan(PlanRequest { ticket, round, results }) => {
                let staging = staging();
                let RunPlan { job, splits } = self.plan;
                let planning = async move { splitting::plan_round(&staging, &job.plan, splits, round, &results).await };
                self.store_jobs.push(planning.map(move |plan| Done::Planning(ticket, plan)).boxed_local());
            }
            Action::Verify(group, objects) => {
                let looking = outputs::missing(staging(), objects);
                self.store_jobs.push(looking.map(move |missing| Done::Verification(group, missing)).boxed_local());
            }
            Action::Delete(attempts) if self.store_jobs.len() < MAX_STORE_JOBS => {
                self.store_jobs.push(outputs::delete(staging(), attempts).map(|()| Done::Deletion).boxed_local());
            }
            Action::Delete(_) => {}
        }
    }

    fn conclude(&mut self, done: Done) -> Result<()> {
        match done {
            Done::Planning(ticket, Ok(round)) => {
                let tasks = self.scheduler.planned_tasks(round.id.stage) + (round.maps() + round.reduces) as usize;
                let checked = splitting::check_task_count(&self.plan.job.plan, tasks).map(|()| round);
                self.scheduler.planned(ticket, checked, self.now());
            }
            Done::Planning(ticket, Err(failure)) => {
                self.scheduler.planned(ticket, Err(unless_outage(failure)?), self.now())
            }
            Done::Verification(group, missing) => self.scheduler.verified(group, missing, self.now()),
            Done::Deletion => {}
            Done::Reuse(answer) => {
                let now = self.now();
                match (answer, &mut self.reuser) {
                    (Ok(answer), Some(reuser)) => reuser.conclude(&mut self.scheduler, answer, now),
                    (Err(error), _) => self.scheduler.abort(unless_outage(error.into())?, now),
                    (Ok(_), None) => {}
                }
            }
        }
        Ok(())
    }

    fn report(&self) {
        let mut progress = self.scheduler.progress();
        // Outsiders take Committing to mean that the decision is in the journal.
        if progress.state == JobState::Committing {
            progress.state = JobState::Running;
        }
        // As in Hadoop, an attempt that fails takes nothing off the figure.
        progress.percent = progress.percent.max(self.master.progress.borrow().percent);
        self.master.progress.send_if_modified(|shown| std::mem::replace(shown, progress) != *shown);
    }
}

fn log(change: &Change) {
    match change {
        Change::Attempt(record) => {
            if let AttemptEnd::Failed(failure) = &record.end {
                tracing::warn!("attempt {} failed: {failure}", record.id);
            }
        }
        Change::Lost(Loss { attempts, cause }) => match &attempts[..] {
            [only] => tracing::warn!("running task {} again: {cause}", only.task),
            _ => tracing::warn!("running {} tasks again: {cause}", attempts.len()),
        },
        Change::Voided(voided) if voided.rounds.contains(&voided.cause.round) => {
            tracing::warn!("the output of task {} is lost, so its stage starts again from round 1", voided.cause);
        }
        Change::Voided(voided) => {
            tracing::warn!("task {} did not give its lost output again, so all that read it runs again", voided.cause);
        }
        Change::Planned(_) | Change::Skipped(_) | Change::Checkpoint(_) => {}
    }
}
