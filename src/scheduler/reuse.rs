//! Under `reuse`, a group's tasks wait until the driver has said which of them an earlier run has done.

use super::{Action, Readiness, Scheduler, group::Group};
use crate::model::{AttemptEnd, AttemptId, AttemptRecord, Change, GroupId, Millis, TaskId, TaskOutput};

/// The journal is given no more reused tasks of a group than this at once, which bounds their memory.
const MAX_UNJOURNALED: usize = 2000;
/// Once so many of a group's reused outputs have turned out damaged, the others are made again too.
const MAX_DAMAGED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    Closed,
    /// One attempt may start. It runs no step, and finds what the fingerprints need to know from inside a worker.
    Surveying {
        /// Whether its tasks are sure to run, so that their workers may start meanwhile.
        will_run: bool,
    },
}

pub fn describe_damage(source: AttemptId) -> String {
    format!("what an earlier run kept of {} is missing or damaged", source.task)
}

impl Scheduler {
    /// The groups that wait for nothing but the driver, each with whether all that it reads is finished.
    pub fn closed_groups(&self) -> Vec<(GroupId, bool)> {
        let closed = self.groups.iter().filter(|group| group.gate == Gate::Closed && !group.is_done());
        let with_sources = closed.map(|group| (group.plan.id, self.readiness_of_sources(group)));
        let unblocked = with_sources.filter(|(_, readiness)| *readiness != Readiness::Blocked);
        unblocked.map(|(id, readiness)| (id, readiness == Readiness::Ready)).collect()
    }

    /// Lets one survey start. The group closes again when that has succeeded.
    pub fn survey(&mut self, group: GroupId, will_run: bool) {
        self.group_mut(group).into_iter().for_each(|group| group.gate = Gate::Surveying { will_run });
    }

    pub fn is_surveying(&self, group: GroupId) -> bool {
        self.group(group).is_some_and(Group::is_surveying)
    }

    /// Lets the tasks run that were not reused.
    pub fn open(&mut self, group: GroupId) {
        if let Some(group) = self.group_mut(group) {
            group.gate = Gate::Open;
            group.fill_queue();
        }
    }

    /// A task whose output has been lost must run, since that may have been the kept one.
    pub fn may_reuse(&self, id: TaskId) -> bool {
        self.group_of(id).is_some_and(|group| {
            let task = group.task(id.index);
            task.is_open() && task.history.losses == 0 && self.stages[group.plan.stage].history.restarts == 0
        })
    }

    /// How many more of the group's tasks [`Self::reuse`] may be given before the journal has caught up.
    pub fn room_for_reused(&self, group: GroupId) -> usize {
        self.group(group).map_or(0, |group| MAX_UNJOURNALED.saturating_sub(group.ended - group.finished))
    }

    /// Ends a task of a closed group with no worker.
    pub fn reuse(&mut self, task: TaskId, output: TaskOutput, now: Millis) {
        let Some(group) = self.group_of(task).filter(|_| self.may_reuse(task) && self.verdict().is_none()) else {
            return;
        };
        let stage_index = group.plan.stage;
        let number = group.task(task.index).history.attempts.max(self.stages[stage_index].first_attempt_number);
        let stage = &mut self.stages[stage_index];
        stage.unused_attempt_number = stage.unused_attempt_number.max(number + 1);
        let record = AttemptRecord {
            id: AttemptId { task, epoch: self.epoch, number },
            worker: String::new(),
            node: None,
            memory: 0,
            speculative: false,
            started: now,
            ended: now,
            end: AttemptEnd::Succeeded(output),
            intake: Default::default(),
        };
        self.record(Change::Attempt(record.into()), now);
    }

    /// For a driver that has no journal.
    pub fn take_as_journaled(&mut self) {
        while let Some(Action::Journal(change)) = self.actions.pop_back_if(|it| matches!(it, Action::Journal(_))) {
            self.journaled(change);
        }
    }

    /// When the group's tasks last had all that they read, or 0 if they do not now.
    pub fn ready_since(&self, group: GroupId) -> Millis {
        self.group(group).and_then(|group| group.ready_at).unwrap_or(0)
    }

    /// Whether all of a group's tasks are finished.
    pub fn is_done(&self, group: GroupId) -> bool {
        self.group(group).is_some_and(Group::is_done)
    }

    pub(super) fn is_reused(&self, attempt: AttemptId) -> bool {
        self.output(attempt.task).is_some_and(|(current, output)| *current == attempt && output.reused)
    }

    /// What to count as lost when the object of `source` is damaged. Each loss starts its readers over.
    pub(super) fn lost_with(&self, source: AttemptId) -> Vec<AttemptId> {
        match self
            .group_of(source.task)
            .filter(|group| self.is_reused(source) && group.count_losses() + 1 >= MAX_DAMAGED)
        {
            Some(group) => group.outputs().filter(|(_, output)| output.reused).map(|(attempt, _)| *attempt).collect(),
            None => vec![source],
        }
    }
}
