//! The life of an attempt: given to a worker, watched, ended, and journaled.

use super::{
    Action, JobState, Pooling, Scheduler,
    fleet::WorkerState,
    stage::{Task, TaskState},
};
use crate::model::{
    AttemptEnd, AttemptId, AttemptRecord, Failure, Heartbeat, JOB_GROUP, MAX_USER_COUNTERS, Millis, Reason, Role,
    TaskId, TaskKind, TaskOutput, WorkerId,
};

/// How often a task may be interrupted through no fault of its own.
const MAX_DISRUPTIONS: u32 = 20;
/// The AppMaster holds a few hundred bytes for each, until the commit.
const MAX_OUTPUT_FILES: usize = 200_000;
/// A worker speaks every few seconds.
const WORKER_SILENCE: Millis = 30_000;

#[derive(Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub speculative: bool,
    pub started: Millis,
    pub heartbeat: Heartbeat,
    pub active_at: Millis,
    pub advanced_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Run(AttemptId),
    Wait,
    Exit,
}

impl Scheduler {
    /// Answers a worker that has nothing to do. If an earlier answer was lost, it gets the same one.
    pub fn next(&mut self, id: WorkerId, now: Millis) -> Next {
        let Some(worker) = self.workers.get_mut(&id) else { return Next::Exit };
        worker.heard_at = now;
        if let WorkerState::Busy(attempt) = &worker.state {
            return Next::Run(attempt.id);
        }
        worker.state = WorkerState::Idle;
        self.failed_starts = 0;
        if self.state != JobState::Running || self.is_outdated(id) {
            self.remove_worker(id, Failure::new(Reason::Superseded, "its worker was retired"), now);
            return Next::Exit;
        }
        let kind = match id.role {
            Role::Map => self.due_of_map_workers(),
            Role::Reduce => TaskKind::Reduce,
            Role::Uber => self.due(),
        };
        let over_limit =
            self.policy.pooling == Pooling::Separate && self.stage(kind).running >= self.policy.stage(kind).parallelism;
        let Some((index, speculative)) = (!over_limit).then(|| self.stage_mut(kind).take()).flatten() else {
            return Next::Wait;
        };
        Next::Run(self.begin_attempt(id, TaskId { round: Default::default(), kind, index }, speculative, now))
    }

    fn begin_attempt(&mut self, worker: WorkerId, task_id: TaskId, speculative: bool, now: Millis) -> AttemptId {
        let epoch = self.epoch;
        self.stage_mut(task_id.kind).running += 1;
        let task = self.stage_mut(task_id.kind).task_mut(task_id);
        let id = AttemptId { task: task_id, epoch, number: task.attempts };
        task.state = TaskState::Running;
        task.attempts += 1;
        task.running += 1;
        let heartbeat = Heartbeat::default();
        let attempt = Attempt { id, speculative, started: now, heartbeat, active_at: now, advanced_at: now };
        self.workers
            .entry(worker)
            .and_modify(|worker| (worker.state, worker.used) = (WorkerState::Busy(attempt), true));
        id
    }

    /// Returns whether the worker should go on.
    pub fn heartbeat(&mut self, id: WorkerId, from: AttemptId, heartbeat: Heartbeat, now: Millis) -> bool {
        let Some(worker) = self.workers.get_mut(&id) else { return false };
        worker.heard_at = now;
        if let WorkerState::Busy(attempt) = &mut worker.state
            && attempt.id == from
        {
            if heartbeat.activity != attempt.heartbeat.activity {
                attempt.active_at = now;
            }
            if heartbeat.progress > attempt.heartbeat.progress {
                attempt.advanced_at = now;
            }
            attempt.heartbeat = heartbeat;
        }
        true
    }

    /// A report about any attempt but the worker's current one is late or repeated, and changes nothing.
    pub fn finish(&mut self, worker: WorkerId, id: AttemptId, result: Result<TaskOutput, Failure>, now: Millis) {
        if self.workers.get(&worker).and_then(|worker| worker.attempt()).is_some_and(|attempt| attempt.id == id) {
            self.end_attempt(worker, result, now);
        }
    }

    pub(super) fn end_attempt(&mut self, id: WorkerId, result: Result<TaskOutput, Failure>, now: Millis) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let WorkerState::Busy(attempt) = std::mem::replace(&mut worker.state, WorkerState::Idle) else { return };
        let node = worker.node.clone();
        let memory = worker.shape.memory;
        let task_id = attempt.id.task;
        self.stage_mut(task_id.kind).running -= 1;
        let task = self.stage_mut(task_id.kind).task_mut(task_id);
        task.running -= 1;
        let end = match result {
            _ if !task.is_open() => AttemptEnd::Killed(superseded()),
            Ok(output) => AttemptEnd::Succeeded(output),
            Err(failure) if is_blameless(failure.reason) => AttemptEnd::Killed(describe(failure, &attempt)),
            Err(failure) => AttemptEnd::Failed(describe(failure, &attempt)),
        };
        let Attempt { speculative, started, .. } = attempt;
        let worker = id.to_string();
        let record = AttemptRecord { id: attempt.id, worker, node, memory, speculative, started, ended: now, end };
        self.account_for(&record);
        self.stage_mut(task_id.kind).retry_if_idle(task_id);
        self.actions.push_back(Action::Journal(record));
    }

    /// Draws the consequences of an attempt's end that need not wait for the journal.
    pub(super) fn account_for(&mut self, record: &AttemptRecord) {
        let id = record.id.task;
        self.ended.count(&record.end);
        let kinds = ["MAPS", "MERGES", "REDUCES"][id.kind as usize];
        let mut count = |what: &str| self.results.counters.add(JOB_GROUP, &format!("{what}_{kinds}"), 1);
        count("TOTAL_LAUNCHED");
        match &record.end {
            AttemptEnd::Succeeded(_) => {}
            AttemptEnd::Failed(_) => count("NUM_FAILED"),
            AttemptEnd::Killed(_) => count("NUM_KILLED"),
        }
        if !self.stage(id.kind).task(id).is_open() {
            return;
        }
        match &record.end {
            AttemptEnd::Succeeded(_) => self.stage_mut(id.kind).seal(record.id),
            AttemptEnd::Failed(failure) => {
                self.count_failure(record, failure);
                // The journal may hold a later success, from when `maxAttempts` was higher.
                if self.state != JobState::Inited {
                    self.give_up_if_spent(record.id, failure);
                }
            }
            AttemptEnd::Killed(failure) if matches!(failure.reason, Reason::Superseded | Reason::Killed) => {}
            AttemptEnd::Killed(failure) => {
                let task = self.stage_mut(id.kind).task_mut(id);
                task.disruptions += 1;
                if task.disruptions >= MAX_DISRUPTIONS {
                    self.fail(reworded(failure, &format!("task {id} was interrupted {MAX_DISRUPTIONS} times")));
                }
            }
        }
    }

    fn count_failure(&mut self, record: &AttemptRecord, failure: &Failure) {
        let id = record.id.task;
        if suggests_lack_of_memory(failure) {
            let stage = if id.kind == TaskKind::Reduce { &mut self.reduces } else { &mut self.maps };
            stage.raised_memory = stage.raised_memory.max(record.memory.saturating_mul(2));
        } else if let Some(node) = &record.node {
            self.nodes.blame(node);
        }
        let is_the_users = self.policy.stage(id.kind).blames_the_user_for(failure.reason);
        let task = self.stage_mut(id.kind).task_mut(id);
        task.failures += 1;
        task.user_failures += u32::from(is_the_users);
    }

    /// Leaves the task out, or fails the job, once the task has had its attempts.
    pub(super) fn give_up_if_spent(&mut self, last: AttemptId, failure: &Failure) {
        let id = last.task;
        let policy = self.policy.stage(id.kind).clone();
        let stage = self.stage_mut(id.kind);
        let Task { failures, user_failures, .. } = *stage.task(id);
        let is_permanent = failure.reason.is_permanent();
        let is_allowed =
            id.kind != TaskKind::Merge && (stage.given_up + 1) * 100 <= policy.max_failed_percent * stage.len();
        let is_spent_by_the_user =
            user_failures >= policy.max_attempts || is_permanent && policy.blames_the_user_for(failure.reason);
        // A task that may be left out gets all its attempts for the user's failures, and as many again for others.
        let counted = if is_allowed { failures - user_failures } else { failures };
        if !is_spent_by_the_user && !is_permanent && counted < policy.max_attempts {
            return;
        }
        stage.seal(last);
        stage.given_up += 1;
        let times = if failures == 1 { String::new() } else { format!(" {failures} times") };
        if !is_allowed {
            self.fail(reworded(failure, &format!("task {id} failed{times}")));
        } else if !is_spent_by_the_user {
            let lead = format!("task {id} failed{times}, in a way that maxFailedPercent does not cover");
            self.fail(reworded(failure, &lead));
        }
    }

    /// Only now does a task's result count, and only now may reducers see it.
    pub fn journaled(&mut self, record: AttemptRecord) {
        let id = record.id.task;
        let began = record.started.max(self.maps_done_at.filter(|_| id.kind == TaskKind::Reduce).unwrap_or(0));
        let stage = self.stage_mut(id.kind);
        if stage.task(id).state != TaskState::Sealed(record.id) {
            return;
        }
        let AttemptEnd::Succeeded(output) = record.end else {
            stage.finish(id, TaskState::Skipped);
            return self.results.skipped.push(id);
        };
        stage.finish(id, TaskState::Succeeded);
        stage.time_spent += record.ended.saturating_sub(began);
        stage.weight_done += stage.task(id).weight;
        self.results.counters.merge(&output.counters);
        self.results.files.extend(output.files);
        self.results.failed_files.extend(output.failed_files.into_iter().map(|url| (id, url)));
        let shuffle = output.shuffle.map(|shuffle| (record.id, shuffle));
        if id.kind == TaskKind::Map && self.merges.len() > 0 {
            self.results.unmerged.extend(shuffle.map(|shuffle| (id.index, shuffle)));
        } else {
            self.results.map_outputs.extend(shuffle);
        }
        if self.results.files.len() > MAX_OUTPUT_FILES {
            let message = format!("the output has over {MAX_OUTPUT_FILES} files; use fewer tasks or partitions");
            self.fail(Failure::new(Reason::TooManyTasks, message));
        }
        if self.results.counters.user_defined() > MAX_USER_COUNTERS {
            self.fail(Failure::too_many_counters());
        }
    }

    /// Removes workers that are silent, or whose attempt hangs or has lost to another.
    pub(super) fn expire_attempts(&mut self, now: Millis) {
        let doomed = self.workers.iter().filter_map(|(&id, worker)| {
            let is_overdue = |since: Millis, limit: Millis| now.saturating_sub(since) > limit;
            if worker.is_ready() && is_overdue(worker.heard_at, WORKER_SILENCE) {
                return Some((id, Failure::new(Reason::Disrupted, "its worker stopped answering")));
            }
            let attempt = worker.attempt()?;
            let state = self.stage(attempt.id.task.kind).task(attempt.id.task).state;
            if matches!(state, TaskState::Succeeded | TaskState::Skipped) {
                return Some((id, superseded()));
            }
            // Only a worker that still answers can show that the program, and not its node, has stopped.
            let idle_for = worker.heard_at.saturating_sub(attempt.active_at);
            let limit = self.policy.task_timeout.filter(|&limit| idle_for > limit)?;
            let advice = "print reporter:status: lines to stderr, or raise taskTimeout";
            let message = format!("it read, wrote and reported nothing for {}s; {advice}", limit / 1000);
            Some((id, Failure::new(Reason::Timeout, message)))
        });
        for (id, failure) in doomed.collect::<Vec<_>>() {
            self.remove_worker(id, failure, now);
        }
    }

    pub(super) fn attempts(&self, kind: TaskKind) -> impl Iterator<Item = &Attempt> {
        self.workers.values().filter_map(|worker| worker.attempt()).filter(move |attempt| attempt.id.task.kind == kind)
    }
}

/// A container runtime does not always label a kill for memory, which then shows only as an end by SIGKILL.
pub fn suggests_lack_of_memory(failure: &Failure) -> bool {
    const KILLED: i32 = 128 + libc::SIGKILL;
    failure.reason == Reason::OutOfMemory
        || failure.reason == Reason::WorkerCrashed && failure.exit_code == Some(KILLED)
}

fn is_blameless(reason: Reason) -> bool {
    matches!(reason, Reason::Disrupted | Reason::Superseded | Reason::Killed | Reason::StoreUnavailable)
}

fn superseded() -> Failure {
    Failure::new(Reason::Superseded, "another attempt ended the task first")
}

/// Fills in what a worker that died could not say.
fn describe(failure: Failure, attempt: &Attempt) -> Failure {
    Failure {
        attempt: Some(attempt.id.to_string()),
        task: Some(attempt.id.task.to_string()),
        input: failure.input.or_else(|| attempt.heartbeat.input.clone()),
        stderr: failure.stderr.or_else(|| attempt.heartbeat.stderr.clone()),
        ..failure
    }
}

fn reworded(failure: &Failure, lead: &str) -> Failure {
    Failure { message: format!("{lead}: {}", failure.message), ..failure.clone() }
}
