//! The life of an attempt: given to a worker, watched, ended, and journaled.

use super::{
    JobState, Readiness, Scheduler,
    fleet::WorkerState,
    group::{Group, TaskState},
    reuse::Gate,
};
use crate::model::{
    AttemptEnd, AttemptId, AttemptRecord, Change, Failure, Heartbeat, Intake, JOB_GROUP, MAX_USER_COUNTERS, Millis,
    Reason, TaskEnd, TaskId, TaskOutput, WorkerId,
};

/// How often a task may be interrupted through no fault of its own.
const MAX_DISRUPTIONS: u32 = 20;
/// The AppMaster holds a few hundred bytes for each, until the commit.
const MAX_OUTPUT_FILES: usize = 200_000;
/// A live worker calls every few seconds.
const WORKER_SILENCE: Millis = 30_000;

#[derive(Debug)]
pub struct Attempt {
    pub id: AttemptId,
    /// Which of its worker's slots it runs in.
    pub slot: u32,
    /// How many attempts may share the worker with it, itself included.
    pub sharers: usize,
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
    /// Answers a worker's slot that has nothing to do. If an earlier answer was lost, it gets the same one.
    pub fn next(&mut self, id: WorkerId, slot: u32, now: Millis) -> Next {
        let Some(worker) = self.workers.get_mut(&id) else { return Next::Exit };
        worker.heard_at = now;
        if !worker.is_ready() {
            worker.state = WorkerState::Ready;
            worker.idle_since = now;
        }
        if let Some(attempt) = worker.attempts.iter().find(|attempt| attempt.slot == slot).map(|attempt| attempt.id) {
            if self.group_of(attempt.task).is_some_and(|group| self.readiness(group) != Readiness::Blocked) {
                return Next::Run(attempt);
            }
            self.finish(id, attempt, Err(Failure::new(Reason::Superseded, "what it reads was lost")), now);
        }
        self.failed_starts = 0;
        if self.state == JobState::Running && !self.is_retired(id) {
            return self.begin_attempt(id, slot, now).map_or(Next::Wait, Next::Run);
        }
        if self.workers.get(&id).is_some_and(|worker| !worker.is_idle()) {
            return Next::Wait;
        }
        self.remove_worker(id, Failure::new(Reason::Superseded, "its worker was retired"), now);
        Next::Exit
    }

    /// How many of the group's attempts one worker may run at once.
    pub(super) fn slots_for(&self, group: &Group) -> usize {
        if group.needs_whole_workers { 1 } else { self.task_policy(group).slots }
    }

    /// `None` unless the worker is running that attempt.
    pub fn running_attempt(&self, worker: WorkerId, id: AttemptId) -> Option<&Attempt> {
        self.workers.get(&worker)?.attempts.iter().find(|attempt| attempt.id == id)
    }

    fn has_room_for_a_worker(&self, group: &Group) -> bool {
        let policy = self.task_policy(group);
        let serving = || self.workers.values().filter(|worker| worker.group() == Some(group.plan.id)).count();
        group.plan.shared_workers.is_some()
            || group.running < policy.parallelism
            || policy.slots > 1 && serving() < policy.parallelism
    }

    /// The index of the group that a worker should serve next. Early reducers come last, since they only wait.
    fn group_for(&self, worker: WorkerId) -> Option<usize> {
        let worker = self.workers.get(&worker)?;
        let has_room = |group: &Group| match worker.attempts.first() {
            Some(first) => {
                worker.group() == Some(group.plan.id)
                    && first.sharers == self.slots_for(group)
                    && worker.attempts.len() < first.sharers
            }
            None => self.has_room_for_a_worker(group),
        };
        let has_work = |group: &Group| group.can_start_one() && self.pool_of(group) == worker.pool && has_room(group);
        let candidates = self.groups.iter().enumerate().filter(|(_, group)| has_work(group));
        let candidates = candidates.map(|(group_index, group)| (group_index, group, self.readiness(group)));
        // Of the groups that are ready, the one with the fewest attempts comes first, so that stages run side by side.
        let best = candidates
            .filter(|(.., readiness)| *readiness != Readiness::Blocked)
            .min_by_key(|(_, group, readiness)| (*readiness == Readiness::Early, group.running));
        best.map(|(group_index, ..)| group_index)
    }

    fn begin_attempt(&mut self, worker: WorkerId, slot: u32, now: Millis) -> Option<AttemptId> {
        let group_index = self.group_for(worker)?;
        let sharers = self.slots_for(&self.groups[group_index]);
        let worker = self.workers.get_mut(&worker)?;
        let group = &mut self.groups[group_index];
        let stage = &mut self.stages[group.plan.stage];
        let (index, speculative) = group.take()?;
        group.running += 1;
        let task_id = group.plan.id.task(index);
        let task = group.task_mut(index);
        let id = AttemptId {
            task: task_id,
            epoch: self.epoch,
            number: task.history.attempts.max(stage.first_attempt_number),
        };
        task.state = TaskState::Running;
        task.history.attempts = id.number + 1;
        task.running += 1;
        stage.unused_attempt_number = stage.unused_attempt_number.max(id.number + 1);
        let heartbeat = Heartbeat::default();
        let attempt =
            Attempt { id, slot, sharers, speculative, started: now, heartbeat, active_at: now, advanced_at: now };
        worker.attempts.push(attempt);
        worker.used = true;
        Some(id)
    }

    /// Returns whether the worker should go on.
    pub fn heartbeat(&mut self, id: WorkerId, from: AttemptId, heartbeat: Heartbeat, now: Millis) -> bool {
        let Some(worker) = self.workers.get_mut(&id) else { return false };
        worker.heard_at = now;
        if let Some(attempt) = worker.attempt_mut(from) {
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

    /// For an attempt that is about to end, and may have sent no heartbeat.
    pub fn note_intake(&mut self, worker: WorkerId, id: AttemptId, intake: Intake) {
        if let Some(attempt) = self.workers.get_mut(&worker).and_then(|worker| worker.attempt_mut(id)) {
            attempt.heartbeat.intake = intake;
        }
    }

    /// A report about an attempt that the worker is not running is late or repeated, and changes nothing.
    pub fn finish(&mut self, id: WorkerId, attempt: AttemptId, mut result: Result<TaskOutput, Failure>, now: Millis) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let Some(attempt) = worker.take_attempt(attempt, now) else { return };
        let node = worker.node.clone();
        let memory = worker.pool.memory;
        let task_id = attempt.id.task;
        let damaged = result.as_mut().err().and_then(|failure| failure.damaged_source.take());
        let was_reused = damaged.as_ref().is_some_and(|source| self.is_reused(**source));
        let Some(group) = self.group_of_mut(task_id) else { return };
        group.running -= 1;
        group.task_mut(task_id.index).running -= 1;
        // A survey ends no task, so the journal has only those that fail.
        if group.is_surveying() && result.is_ok() {
            group.gate = Gate::Closed;
            return group.retry_if_idle(task_id.index);
        }
        let damaged = damaged.filter(|source| group.plan.sources().any(|read| read == source.task.group()));
        let mut end = match result {
            _ if !group.task(task_id.index).is_open() => AttemptEnd::Killed(superseded()),
            Ok(output) => AttemptEnd::Succeeded(output),
            Err(failure) if damaged.is_some() || is_blameless(failure.reason) => {
                AttemptEnd::Killed(describe(failure, &attempt))
            }
            // It had only a share of the worker's memory and disk, so the failure may not be the task's.
            Err(failure) if attempt.sharers > 1 => {
                group.needs_whole_workers = true;
                let failure = reworded(&failure, "it failed in a worker that it shared, and runs again alone");
                AttemptEnd::Killed(describe(Failure { reason: Reason::Superseded, ..failure }, &attempt))
            }
            Err(failure) => AttemptEnd::Failed(describe(failure, &attempt)),
        };
        let failure = if let AttemptEnd::Failed(failure) = &end { Some(failure.clone()) } else { None };
        let loss = match (damaged, &mut end) {
            (Some(source), AttemptEnd::Killed(cause)) if cause.reason == Reason::CorruptShuffle => {
                // What an earlier run kept must not use up this run's interruptions.
                if was_reused {
                    cause.reason = Reason::Superseded;
                    cause.message = super::reuse::describe_damage(*source);
                }
                Some((*source, Failure::new(Reason::CorruptShuffle, &cause.message)))
            }
            _ => None,
        };
        let Attempt { speculative, started, heartbeat: Heartbeat { mut intake, .. }, .. } = attempt;
        // A success has the same figures in its output.
        intake.shuffled.take_if(|_| matches!(end, AttemptEnd::Succeeded(_)));
        let worker = id.to_string();
        let record =
            AttemptRecord { id: attempt.id, worker, node, memory, speculative, started, ended: now, end, intake };
        self.record(Change::Attempt(record.into()), now);
        if let Some(failure) = failure {
            self.give_up_if_spent(task_id, &failure, now);
        }
        if let Some(group) = self.group_of_mut(task_id) {
            group.retry_if_idle(task_id.index);
        }
        if let Some((source, cause)) = loss {
            self.lose_damaged(source, cause, now);
        }
    }

    pub(super) fn account_for(&mut self, record: &AttemptRecord, now: Millis) {
        let id = record.id.task;
        // Format 1 does not journal that an output was lost. It only has a second success.
        if let (AttemptEnd::Succeeded(_), Some(&(earlier, _))) = (&record.end, self.output(id)) {
            self.apply_loss(&[earlier]);
        }
        let Some(group) = self.group_of_mut(id) else { return };
        let stage_index = group.plan.stage;
        let task = group.task_mut(id.index);
        task.history.attempts = task.history.attempts.max(record.id.number + 1);
        let is_open = task.is_open();
        self.count(stage_index, record);
        match &record.end {
            _ if !is_open => {}
            AttemptEnd::Succeeded(output) => {
                self.end_task(id, TaskEnd::Succeeded(Box::new((record.id, output.clone()))), now);
            }
            AttemptEnd::Failed(failure) => self.count_failure(record, failure),
            AttemptEnd::Killed(failure) if matches!(failure.reason, Reason::Superseded | Reason::Killed) => {}
            AttemptEnd::Killed(failure) => self.count_disruption(id, failure),
        }
    }

    fn count(&mut self, stage: usize, record: &AttemptRecord) {
        self.ended.count(&record.end);
        if record.is_reused() {
            return;
        }
        let kinds = ["MAPS", "MERGES", "REDUCES"][record.id.task.kind as usize];
        let mut count = |what: &str| self.stages[stage].history.attempts.add(JOB_GROUP, &format!("{what}_{kinds}"), 1);
        count("TOTAL_LAUNCHED");
        match &record.end {
            AttemptEnd::Succeeded(_) => {}
            AttemptEnd::Failed(_) => count("NUM_FAILED"),
            AttemptEnd::Killed(_) => count("NUM_KILLED"),
        }
    }

    pub(super) fn end_task(&mut self, id: TaskId, end: TaskEnd, now: Millis) {
        if self.task(id).is_some_and(|task| task.is_open()) {
            self.void_readers_unless_same(id, &end, now);
            self.replayed_failures.remove(&id);
            if let Some(group) = self.group_of_mut(id) {
                group.end(id.index, end);
            }
        }
    }

    fn count_disruption(&mut self, id: TaskId, failure: &Failure) {
        let Some(group) = self.group_of_mut(id) else { return };
        let history = &mut group.task_mut(id.index).history;
        history.disruptions += 1;
        if history.disruptions >= MAX_DISRUPTIONS {
            self.fail(reworded(failure, &format!("task {id} was interrupted {MAX_DISRUPTIONS} times")));
        }
    }

    fn count_failure(&mut self, record: &AttemptRecord, failure: &Failure) {
        let id = record.id.task;
        let Some(group) = self.groups.iter_mut().find(|group| group.plan.id == id.group()) else { return };
        if suggests_lack_of_memory(failure) {
            let raised = &mut self.stages[group.plan.stage].history.raised_memory[group.plan.side as usize];
            *raised = record.memory.saturating_mul(2).max(*raised);
        } else if let Some(node) = &record.node {
            self.nodes.blame(node);
        }
        let is_the_users =
            self.policy.stages[group.plan.stage].side(group.plan.side).blames_the_user_for(failure.reason);
        let history = &mut group.task_mut(id.index).history;
        history.failures += 1;
        history.user_failures += u32::from(is_the_users);
    }

    /// Leaves the task out, or fails the job, once the task has had its attempts.
    ///
    /// A replay calls this only at its end, since the journal may hold a success from when `maxAttempts` was higher.
    pub(super) fn give_up_if_spent(&mut self, id: TaskId, failure: &Failure, now: Millis) {
        let Some(group) = self.group_of(id).filter(|group| group.task(id.index).is_open()) else { return };
        let policy = self.task_policy(group);
        let history = &group.task(id.index).history;
        let is_permanent = failure.reason.is_permanent();
        let is_allowed = group.plan.may_skip && (group.skipped + 1) * 100 <= policy.max_failed_percent * group.len();
        let is_spent_by_the_user =
            history.user_failures >= policy.max_attempts || is_permanent && policy.blames_the_user_for(failure.reason);
        // A task that may be left out gets all its attempts for the user's failures, and as many again for others.
        let counted = if is_allowed { history.failures - history.user_failures } else { history.failures };
        if !is_spent_by_the_user && !is_permanent && counted < policy.max_attempts {
            return;
        }
        let times = if history.failures == 1 { String::new() } else { format!(" {} times", history.failures) };
        if !is_allowed {
            self.fail(reworded(failure, &format!("task {id} failed{times}")));
        } else if !is_spent_by_the_user {
            let lead = format!("task {id} failed{times}, in a way that maxFailedPercent does not cover");
            self.fail(reworded(failure, &lead));
        } else {
            self.record(Change::Skipped(id), now);
        }
    }

    /// Only now does a task's result count, and only now may other tasks see it.
    pub fn journaled(&mut self, change: Change) {
        let (id, record) = match change {
            Change::Skipped(task) => (task, None),
            Change::Attempt(record) => (record.id.task, Some(record)),
            _ => return,
        };
        let Some(group) = self.group_of_mut(id) else { return };
        let task = group.task(id.index);
        let is_its_end = match (&task.history.end, &record) {
            (Some(TaskEnd::Succeeded(success)), Some(record)) => success.0 == record.id,
            (Some(TaskEnd::Skipped), None) => true,
            _ => false,
        };
        if !is_its_end || task.state != TaskState::Ending {
            return;
        }
        if let Some(record) = record.filter(|record| !record.is_reused()) {
            group.timing.weight += task.weight;
            group.timing.tasks += 1;
            // A reducer is not slow while it waits for maps.
            group.timing.time += record.ended.saturating_sub(record.started.max(group.ready_at.unwrap_or(0)));
        }
        group.finish(id.index);
        if group.counters.user_defined() > MAX_USER_COUNTERS {
            let stage = group.plan.stage;
            self.fail_stage(stage, Failure::too_many_counters());
        }
        if self.groups.iter().map(|group| group.files).sum::<usize>() > MAX_OUTPUT_FILES {
            let message = format!("the output has over {MAX_OUTPUT_FILES} files; use fewer tasks or partitions");
            self.fail(Failure::new(Reason::TooManyTasks, message));
        }
    }

    /// Removes workers whose tasks other attempts have all finished.
    pub(super) fn stop_beaten_attempts(&mut self, now: Millis) {
        let is_beaten =
            |attempt: &Attempt| self.task(attempt.id.task).is_some_and(|it| it.state == TaskState::Finished);
        let beaten =
            self.workers.iter().filter(|(_, worker)| !worker.is_idle() && worker.attempts.iter().all(is_beaten));
        for id in Vec::from_iter(beaten.map(|(&id, _)| id)) {
            self.remove_worker(id, superseded(), now);
        }
    }

    /// Removes workers that are silent, or whose attempt hangs or has lost to another.
    pub(super) fn expire_attempts(&mut self, now: Millis) {
        self.stop_beaten_attempts(now);
        let doomed = self.workers.iter().filter_map(|(&id, worker)| {
            if worker.is_ready() && now.saturating_sub(worker.heard_at) > WORKER_SILENCE {
                return Some((id, Failure::new(Reason::Disrupted, "its worker stopped answering")));
            }
            // Only a worker that still answers can show that the program, and not its node, has stopped.
            let active_at = worker.attempts.iter().map(|attempt| attempt.active_at).min()?;
            let idle_for = worker.heard_at.saturating_sub(active_at);
            let limit = self.policy.task_timeout.filter(|&limit| idle_for > limit)?;
            let advice = "print reporter:status: lines to stderr, or raise taskTimeout";
            let message = format!("it read, wrote and reported nothing for {}s; {advice}", limit / 1000);
            Some((id, Failure::new(Reason::Timeout, message)))
        });
        for (id, failure) in doomed.collect::<Vec<_>>() {
            self.remove_worker(id, failure, now);
        }
    }

    pub(super) fn attempts_in(&self, group: &Group) -> impl Iterator<Item = &Attempt> {
        let attempts = self.workers.values().flat_map(|worker| &worker.attempts).take_while(|_| group.running > 0);
        attempts.filter(|attempt| attempt.id.task.group() == group.plan.id)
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
