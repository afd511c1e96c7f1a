//! Feeds the scheduler its events, carries out its actions, and answers workers.

use std::time::Duration;

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, MissedTickBehavior, interval},
};

use super::{AppMaster, Message, Order, only_round::Plan, policy};
use crate::{
    engine::run::Segments,
    model::{AttemptEnd, AttemptId, AttemptRecord, Failure, Millis, TaskKind, WorkerId, now},
    pods::Launch,
    protocol::{Assignment, LONG_POLL, MapOutput, Place, Reply, Request},
    scheduler::{Action, JobState, Next, Results, Scheduler},
};

const TICK: Duration = Duration::from_millis(500);
const MAX_MESSAGES_AT_ONCE: usize = 256;
const MAX_MAP_OUTPUTS: usize = 2000;

/// A request that waits for news.
struct Parked {
    question: Question,
    reply: oneshot::Sender<Reply>,
    until: Instant,
}

#[derive(Clone, Copy)]
enum Question {
    Next(WorkerId),
    MapOutputs { partition: usize, from: usize },
}

pub struct Dispatcher<'a> {
    master: &'a mut AppMaster,
    scheduler: Scheduler,
    plan: &'a Plan,
    parked: Vec<Parked>,
    /// The wall clock is read once, so that the scheduler's time never jumps.
    began: (Millis, Instant),
}

impl<'a> Dispatcher<'a> {
    pub fn new(master: &'a mut AppMaster, scheduler: Scheduler, plan: &'a Plan) -> Self {
        Self { master, scheduler, plan, parked: Vec::new(), began: (now(), Instant::now()) }
    }

    fn now(&self) -> Millis {
        self.began.0 + self.began.1.elapsed().as_millis() as Millis
    }

    pub async fn run(
        mut self,
        to_journal: mpsc::UnboundedSender<AttemptRecord>,
        mut durable: mpsc::UnboundedReceiver<Vec<AttemptRecord>>,
    ) -> Result<Results, Failure> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(batch) = durable.recv() => batch.into_iter().for_each(|record| self.scheduler.journaled(record)),
                Some(message) = self.master.inbox.recv() => self.handle(message),
                _ = ticks.tick() => {}
            }
            for _ in 0..MAX_MESSAGES_AT_ONCE {
                let Ok(message) = self.master.inbox.try_recv() else { break };
                self.handle(message);
            }
            // Before settling, so that a worker with work to take is not taken for a spare one.
            self.answer_parked();
            self.scheduler.settle(self.now());
            self.answer_parked();
            while let Some(action) = self.scheduler.poll_action() {
                self.carry_out(action, &to_journal);
            }
            self.report();
            if let Some(verdict) = self.scheduler.verdict() {
                return verdict.map(|()| self.scheduler.take_results());
            }
        }
    }

    fn handle(&mut self, message: Message) {
        let now = self.now();
        match message {
            Message::Call(request, reply) => self.handle_call(request, reply),
            Message::Pod { worker, node, state } => self.scheduler.pod_changed(worker, node, state, now),
            Message::Abort(failure) => self.scheduler.abort(failure, now),
            Message::ListRunning(reply) => drop(reply.send(self.scheduler.running())),
            Message::Retune(spec) => {
                self.scheduler.retune(policy::of(&spec, self.plan, self.master.local_workers));
                self.master.retune(*spec);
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
            Request::Next { worker, finished } => {
                if let Some((attempt, result)) = finished.map(|finished| *finished) {
                    self.scheduler.finish(worker, attempt, result, now);
                }
                Question::Next(worker)
            }
            Request::MapOutputs { reducer, from } => {
                Question::MapOutputs { partition: reducer.task.index as usize, from }
            }
        };
        self.parked.push(Parked { question, reply, until: Instant::now() + LONG_POLL });
    }

    fn answer_parked(&mut self) {
        for parked in std::mem::take(&mut self.parked).into_iter().filter(|parked| !parked.reply.is_closed()) {
            match self.answer(parked.question) {
                None if Instant::now() < parked.until => self.parked.push(parked),
                answer => drop(parked.reply.send(answer.unwrap_or(Reply::Continue))),
            }
        }
    }

    fn answer(&mut self, question: Question) -> Option<Reply> {
        match question {
            Question::Next(worker) => match self.scheduler.next(worker, self.now()) {
                Next::Run(attempt) => Some(Reply::Run(self.assignment(attempt))),
                Next::Wait => None,
                Next::Exit => Some(Reply::Exit),
            },
            Question::MapOutputs { partition, from } => self.map_outputs(partition, from),
        }
    }

    fn assignment(&self, attempt: AttemptId) -> Assignment {
        let group = self.plan.round.maps_per_merge.filter(|_| attempt.task.kind == TaskKind::Merge).unwrap_or(0);
        let to_merge =
            self.scheduler.results().unmerged.range(attempt.task.index * group..(attempt.task.index + 1) * group);
        Assignment {
            to_merge: to_merge.map(|(_, output)| output.clone()).collect(),
            ..self.plan.file_splits.assignment(&self.plan.round, attempt)
        }
    }

    fn map_outputs(&self, partition: usize, from: usize) -> Option<Reply> {
        let news = self.scheduler.results().map_outputs.get(from..).unwrap_or_default();
        let complete = self.scheduler.maps_are_done() && news.len() <= MAX_MAP_OUTPUTS;
        let outputs = news.iter().take(MAX_MAP_OUTPUTS).map(|(attempt, output)| {
            let place = match partition < output.partition_ends.len() {
                true => Place::Known(Segments::range(&output.partition_ends, partition)),
                false => Place::Indexed(output.index_offset),
            };
            MapOutput { attempt: *attempt, widest_block: output.widest_block, place }
        });
        let next = from + outputs.len();
        (complete || !news.is_empty()).then(|| Reply::MapOutputs { outputs: outputs.collect(), next, complete })
    }

    fn carry_out(&self, action: Action, to_journal: &mpsc::UnboundedSender<AttemptRecord>) {
        let spec = &self.master.spec;
        let order = match action {
            Action::Journal(record) => {
                if let AttemptEnd::Failed(failure) = &record.end {
                    tracing::warn!("attempt {} failed: {failure}", record.id);
                }
                return drop(to_journal.send(record));
            }
            Action::Remove(worker) => Order::Remove(worker),
            Action::Launch { worker, shape, avoid } => Order::Launch(Launch {
                worker,
                resources: policy::resources(spec, worker.role).with_memory(shape.memory),
                avoid,
                spec: spec.clone(),
            }),
        };
        _ = self.master.orders.send(order);
    }

    fn report(&self) {
        let mut progress = self.scheduler.progress();
        // Outsiders take Committing to mean that the decision is in the journal.
        if progress.state == JobState::Committing {
            progress.state = JobState::Running;
        }
        self.master.progress.send_if_modified(|shown| std::mem::replace(shown, progress) != *shown);
    }
}
