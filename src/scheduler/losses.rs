//! Runs a finished task again when its output is lost, and voids what came from that output.
//!
//! Programs may draw random numbers, so a task that runs again may send its records elsewhere. Readers of both of its
//! outputs would double some records and drop others. So if the new output has another digest than the lost one,
//! everything that came from the lost one is void.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, JobState, Readiness, Scheduler, group::Group};
use crate::model::{AttemptId, Change, Failure, GroupId, Loss, Millis, TaskEnd, TaskId, Totals, Voided};

/// How often one task's output, or a finished round of one stage, is made again.
const MAX_LOSSES: u32 = 3;

impl Scheduler {
    /// Runs the tasks of these attempts again. An attempt that is no longer its task's success changes nothing.
    pub fn lose(&mut self, mut loss: Loss, now: Millis) {
        loss.attempts.retain(|&attempt| self.is_current(attempt));
        if loss.attempts.is_empty() || self.failure.is_some() {
            return;
        }
        if self.state == JobState::Committing {
            self.enter(JobState::Running);
        }
        while let Some(task) = loss.attempts.iter().map(|attempt| attempt.task).find(|&task| self.needs_restart(task)) {
            self.restart_stage(task, &loss.cause, now);
            loss.attempts.retain(|&attempt| self.is_current(attempt));
        }
        let is_spent = |task: &TaskId| self.task(*task).is_some_and(|task| task.history.losses >= MAX_LOSSES);
        if let Some(task) = loss.attempts.iter().map(|attempt| attempt.task).find(is_spent) {
            return self.fail_for_losses(task, &loss.cause);
        }
        // A speculative attempt that is still running must not end a task that is queued again.
        self.stop_beaten_attempts(now);
        if !loss.attempts.is_empty() {
            self.record(Change::Lost(loss), now);
        }
        // A reducer that waits for a lost map must not hold the only kind of worker that can run that map.
        let is_in_the_way = |group: &Group| {
            group.plan.shared_workers.is_some()
                && group.plan.fetches.is_some()
                && self.readiness(group) != Readiness::Ready
        };
        let in_the_way = self.groups.iter().filter(|group| is_in_the_way(group)).map(|group| group.plan.id).collect();
        self.stop_attempts_in(in_the_way, "what it reads was lost, and is being made again", now);
    }

    /// Whatever took one object may have taken its neighbours, and finding them one at a time would take long.
    pub(super) fn lose_damaged(&mut self, source: AttemptId, cause: Failure, now: Millis) {
        let is_first_report = self.is_current(source);
        self.lose(Loss { attempts: self.lost_with(source), cause }, now);
        let Some(group) = self.group_mut(source.task.group()) else { return };
        let neighbours = group.objects();
        if is_first_report && !group.is_being_verified && !neighbours.is_empty() {
            group.is_being_verified = true;
            self.actions.push_back(Action::Verify(source.task.group(), neighbours));
        }
    }

    /// Takes the answer to an [`Action::Verify`].
    pub fn verified(&mut self, group: GroupId, missing: Loss, now: Millis) {
        if let Some(group) = self.group_mut(group) {
            group.is_being_verified = false;
        }
        self.lose(missing, now);
    }

    fn is_current(&self, attempt: AttemptId) -> bool {
        self.output(attempt.task).is_some_and(|(current, _)| *current == attempt)
    }

    /// A finished round of a stage that repeats cannot be redone alone. What it read has been deleted, and its counters
    /// have decided whether another round follows.
    fn needs_restart(&self, task: TaskId) -> bool {
        task.round.is_repeated() && self.round_is_done(task.round)
    }

    fn restart_stage(&mut self, task: TaskId, cause: &Failure, now: Millis) {
        let Some(stage_index) = self.index_of(task.round.stage) else { return };
        if self.stages[stage_index].history.restarts >= MAX_LOSSES {
            self.fail_for_losses(task, cause);
        }
        let mut voided = self.voided_by(task);
        voided.groups.clear();
        voided.rounds.push(task.round);
        self.record(Change::Voided(voided), now);
    }

    fn fail_for_losses(&mut self, task: TaskId, cause: &Failure) {
        let message = format!("the output of task {task} was lost {} times: {cause}", MAX_LOSSES + 1);
        self.fail(Failure { task: Some(task.to_string()), ..Failure::new(cause.reason, message) });
    }

    pub(super) fn apply_loss(&mut self, attempts: &[AttemptId]) {
        let mut by_group = BTreeMap::<GroupId, Vec<u32>>::new();
        for attempt in attempts.iter().filter(|&&attempt| self.is_current(attempt)) {
            by_group.entry(attempt.task.group()).or_default().push(attempt.task.index);
        }
        for (id, indexes) in by_group {
            let Some(group) = self.group_mut(id) else { continue };
            group.lose(&indexes);
            let stage_index = group.plan.stage;
            self.stages[stage_index].is_done = false;
        }
    }

    /// Voids the task's readers if they have seen anything but `end`.
    pub(super) fn void_readers_unless_same(&mut self, id: TaskId, end: &TaskEnd, now: Millis) {
        let digest = if let TaskEnd::Succeeded(success) = end { success.1.digest.as_ref() } else { None };
        let differs = match self.task(id).and_then(|task| task.history.lost_digest.as_ref()) {
            Some(lost) => digest != Some(lost),
            // Format 1 does not journal that a task was skipped, so its readers may have finished without it.
            None => *end != TaskEnd::Skipped && self.readers_in_round(id).any(|group| group.ended > 0),
        };
        if differs {
            let voided = self.voided_by(id);
            self.cancel_requests_after(id);
            if !voided.groups.is_empty() || !voided.rounds.is_empty() {
                self.record(Change::Voided(voided), now);
            }
        }
    }

    fn readers_in_round(&self, task: TaskId) -> impl Iterator<Item = &Group> {
        self.groups_in(task.round).skip_while(move |group| group.plan.id != task.group()).skip(1)
    }

    /// The indexes of the stages that read the task's result, directly or not.
    fn stages_after(&self, task: TaskId) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let own = self
            .index_of(task.round.stage)
            .filter(|&stage_index| !self.stages[stage_index].shape.copies_in(task.round));
        for (stage_index, stage) in self.stages.iter().enumerate() {
            if stage.shape.sources().any(|source| Some(source) == own || reached.contains(&source)) {
                reached.insert(stage_index);
            }
        }
        reached
    }

    fn voided_by(&self, cause: TaskId) -> Voided {
        let later = self.stages_after(cause).into_iter().flat_map(|stage_index| &self.stages[stage_index].rounds);
        let groups = self.readers_in_round(cause).map(|group| group.plan.id).collect();
        Voided { cause, groups, rounds: later.map(|round| round.id).collect() }
    }

    /// A round that is being planned was cut to fit the old output.
    fn cancel_requests_after(&mut self, task: TaskId) {
        self.stages_after(task).into_iter().for_each(|stage_index| self.stages[stage_index].request = None);
    }

    pub(super) fn apply_void(&mut self, voided: &Voided, now: Millis) {
        let stage_indexes = BTreeSet::from_iter(voided.rounds.iter().filter_map(|round| self.index_of(round.stage)));
        let is_void =
            |group: &&Group| stage_indexes.contains(&group.plan.stage) || voided.groups.contains(&group.plan.id);
        let void = self.groups.iter().filter(is_void).map(|group| group.plan.id).collect();
        self.stop_attempts_in(void, &format!("it came from an output of {} that is void", voided.cause), now);
        self.cancel_requests_after(voided.cause);

        let kept =
            std::mem::take(&mut self.groups).into_iter().filter(|group| !stage_indexes.contains(&group.plan.stage));
        let reset = |group: Group| if voided.groups.contains(&group.plan.id) { group.start_again() } else { group };
        self.groups = kept.map(reset).collect();
        let is_void = |task: &TaskId| {
            voided.groups.contains(&task.group()) || voided.rounds.iter().any(|round| round.stage == task.round.stage)
        };
        self.replayed_failures.retain(|task, _| !is_void(task));
        for stage_index in stage_indexes {
            let stage = &mut self.stages[stage_index];
            stage.history.restarts += u32::from(stage.shape.name == voided.cause.round.stage);
            stage.history.earlier = Totals::default();
            stage.rounds.clear();
            stage.request = None;
            stage.is_done = false;
            stage.first_attempt_number = stage.unused_attempt_number;
        }
    }

    fn stop_attempts_in(&mut self, groups: BTreeSet<GroupId>, why: &str, now: Millis) {
        let busy = self.workers.iter().filter_map(|(&id, worker)| Some((id, worker.group()?)));
        let workers: Vec<_> = busy.filter(|(_, group)| groups.contains(group)).map(|(id, _)| id).collect();
        self.dismiss(workers, why, now);
    }

    /// Keeps staging bounded, however many stages and rounds there are.
    pub(super) fn delete_unneeded_outputs(&mut self) {
        for index in 0..self.groups.len() {
            let group = &self.groups[index];
            if group.is_deleted || self.may_be_needed(group) {
                continue;
            }
            let objects = Vec::from_iter(group.objects().iter().map(|object| object.attempt));
            self.actions.extend((!objects.is_empty()).then_some(Action::Delete(objects)));
            self.groups[index].is_deleted = true;
        }
    }

    /// An output is kept until the rounds that read it have ended, so that a loss within them costs only one task.
    fn may_be_needed(&self, group: &Group) -> bool {
        // Where one output was lost, more may be. Deleting this one again would use up its tasks' allowance of losses.
        if group.count_losses() > 0 {
            return true;
        }
        let id = group.plan.id;
        let stage = &self.stages[group.plan.stage];
        let readers = self.groups.iter().filter(|reader| reader.plan.sources().any(|source| source == id));
        if !self.round_is_done(id.round) || readers.map(|it| it.plan.id.round).any(|round| !self.round_is_done(round)) {
            return true;
        }
        let mut later =
            self.stages.iter().filter(|later| later.shape.sources().any(|stage_index| stage_index == group.plan.stage));
        // A stage that has started again has new groups, which know nothing of the loss.
        let was_lost = stage.history.restarts > 0;
        stage.result_group() == Some(id) && (was_lost || !stage.is_done || later.any(|later| !later.is_done))
    }
}
