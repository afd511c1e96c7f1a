//! A group: tasks that run the same step, read the same groups, and wait in one queue.

use std::collections::VecDeque;

use super::{
    policy::Side,
    reuse::Gate,
    task_counters::{CounterTable, TaskCounters},
};
use crate::model::{
    AttemptId, Counters, GroupId, Millis, ObjectId, Role, TaskEnd, TaskHistory, TaskId, TaskOutput, Totals,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TaskState {
    #[default]
    Queued,
    Running,
    /// It has succeeded or been skipped, and the journal does not say so yet.
    Ending,
    Finished,
}

#[derive(Debug, Default)]
pub struct Task {
    pub state: TaskState,
    /// How much work it is, relative to the others.
    pub weight: u64,
    /// Its output here has no counters, since those are kept in a smaller form.
    pub history: TaskHistory,
    counters: TaskCounters,
    /// How many of its attempts are running.
    pub running: u32,
    pub speculated: bool,
}

/// What is fixed about a group when its round is planned.
#[derive(Debug)]
pub struct GroupPlan {
    pub id: GroupId,
    /// The index of its stage in the graph.
    pub stage: usize,
    pub side: Side,
    /// How many workers run the whole round, unless maps and reduces have separate ones.
    pub shared_workers: Option<usize>,
    /// The groups that must have finished before any of its tasks starts.
    pub reads: Vec<GroupId>,
    /// A group whose outputs its tasks fetch one by one, so that they may start before it has finished.
    pub fetches: Option<GroupId>,
    /// Whether `maxFailedPercent` applies. It does not to tasks that only move other tasks' records.
    pub may_skip: bool,
    pub is_gated: bool,
}

#[derive(Debug)]
pub struct Group {
    pub plan: GroupPlan,
    pub gate: Gate,
    tasks: Vec<Task>,
    pub queue: VecDeque<u32>,
    /// Running tasks that should get a second attempt.
    pub stragglers: Vec<u32>,
    /// How many attempts are running. One task may have two.
    pub running: usize,
    /// Tasks that are ending or finished, and those of them that were skipped.
    pub ended: usize,
    pub skipped: usize,
    pub finished: usize,
    /// The tasks that have succeeded, in order. A lost one leaves a gap, so that readers keep their places.
    pub successes: Vec<Option<u32>>,
    /// Sums over the finished tasks.
    pub counters: Counters,
    pub files: usize,
    table: CounterTable,
    /// What the successes so far say about how long a task takes.
    pub timing: Timing,
    /// Since when all that it reads has been there.
    pub ready_at: Option<Millis>,
    /// Whether its objects in staging have been deleted, because no task needs them any more.
    pub is_deleted: bool,
    /// Whether the store is being asked which of its objects are missing. Its readers would only fail meanwhile.
    pub is_being_verified: bool,
    /// Whether an attempt has failed beside others in one worker, so that each now gets a worker to itself.
    pub needs_whole_workers: bool,
}

#[derive(Debug, Default)]
pub struct Timing {
    pub tasks: usize,
    pub time: Millis,
    pub weight: u64,
}

impl GroupPlan {
    pub fn role(&self) -> Role {
        match (self.shared_workers, self.side) {
            (Some(_), _) => Role::Uber,
            (None, Side::Map) => Role::Map,
            (None, Side::Reduce) => Role::Reduce,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = GroupId> {
        self.reads.iter().copied().chain(self.fetches)
    }
}

impl Group {
    pub fn new(plan: GroupPlan, weights: impl Iterator<Item = u64>) -> Self {
        let tasks: Vec<_> = weights.map(|weight| Task { weight, ..Task::default() }).collect();
        Self {
            gate: if plan.is_gated { Gate::Closed } else { Gate::Open },
            plan,
            queue: (0..tasks.len() as u32).collect(),
            tasks,
            stragglers: Vec::new(),
            running: 0,
            ended: 0,
            skipped: 0,
            finished: 0,
            successes: Vec::new(),
            counters: Counters::default(),
            files: 0,
            table: CounterTable::default(),
            timing: Timing::default(),
            ready_at: None,
            is_deleted: false,
            is_being_verified: false,
            needs_whole_workers: false,
        }
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_done(&self) -> bool {
        self.finished == self.tasks.len()
    }

    pub fn task(&self, index: u32) -> &Task {
        &self.tasks[index as usize]
    }

    pub fn task_mut(&mut self, index: u32) -> &mut Task {
        &mut self.tasks[index as usize]
    }

    fn all(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        self.tasks.iter().zip(0..).map(|(task, index)| (self.plan.id.task(index), task))
    }

    /// Of the tasks that have finished with success, in the order of the tasks.
    pub fn outputs(&self) -> impl Iterator<Item = &(AttemptId, TaskOutput)> {
        self.tasks.iter().filter_map(Task::output)
    }

    /// The finished attempts that have an object in staging. An empty result has none.
    pub fn objects(&self) -> Vec<ObjectId> {
        self.outputs().filter_map(|(attempt, output)| output.object(*attempt)).collect()
    }

    /// How many of its tasks have lost an output.
    pub fn count_losses(&self) -> usize {
        self.tasks.iter().filter(|task| task.history.losses > 0).count()
    }

    /// About how many JSON values its tasks take in a checkpoint.
    pub fn saved_size(&self) -> usize {
        const OF_A_TASK: usize = 30;
        const OF_A_FILE: usize = 10;
        const OF_A_SLICE: usize = 7;
        let of_output = |output: &TaskOutput| {
            let offsets = output.shuffle.as_ref().map_or(0, |shuffle| {
                shuffle.partition_ends.len() + OF_A_SLICE * (shuffle.slices.len() + shuffle.map_slices.len())
            });
            let segments = output.result.as_ref().map_or(0, |result| result.ends.len() + result.sizes.len());
            let files = output.files.iter().chain(output.rejected.as_deref());
            offsets + segments + files.map(|file| OF_A_FILE + file.parts.len()).sum::<usize>()
        };
        let attempted = self.tasks.iter().filter(|task| task.history.attempts > 0);
        attempted.map(|task| OF_A_TASK + task.counters.len() + task.output().map_or(0, |it| of_output(&it.1))).sum()
    }

    /// Tasks that have been tried go first: if one is going to fail the job, the sooner the better.
    pub fn fill_queue(&mut self) {
        let queued = self.all().filter(|(_, task)| task.state == TaskState::Queued);
        let mut queue: Vec<_> = queued.map(|(id, _)| id.index).collect();
        queue.sort_by_key(|&index| self.task(index).history.attempts == 0);
        self.queue = queue.into();
    }

    /// How many attempts are waiting for a worker.
    pub fn backlog(&self) -> usize {
        self.queue.len() + self.stragglers.len()
    }

    pub fn is_surveying(&self) -> bool {
        matches!(self.gate, Gate::Surveying { .. })
    }

    pub fn can_start_one(&self) -> bool {
        self.backlog() > 0 && !(self.is_surveying() && self.running > 0)
    }

    /// The next task to attempt, and whether that is speculation.
    pub fn take(&mut self) -> Option<(u32, bool)> {
        self.queue.pop_front().map(|index| (index, false)).or_else(|| Some((self.stragglers.pop()?, true)))
    }

    /// Queues the task again if its last attempt has ended without ending it.
    pub fn retry_if_idle(&mut self, index: u32) {
        let task = self.task_mut(index);
        if task.state == TaskState::Running && task.running == 0 {
            task.state = TaskState::Queued;
            self.stragglers.retain(|&straggler| straggler != index);
            self.queue.push_front(index);
        }
    }

    pub fn end(&mut self, index: u32, mut end: TaskEnd) {
        self.stragglers.retain(|&straggler| straggler != index);
        self.ended += 1;
        let task = &mut self.tasks[index as usize];
        match &mut end {
            TaskEnd::Succeeded(success) => {
                let output = &mut success.1;
                task.counters = self.table.pack(&std::mem::take(&mut output.counters));
                // Only reports show these, and reports read the journal.
                output.heaviest_keys = Vec::new();
            }
            TaskEnd::Skipped => self.skipped += 1,
        }
        task.state = TaskState::Ending;
        task.history.end = Some(end);
        task.history.lost_digest = None;
    }

    /// For a task whose end is now in the journal.
    pub fn finish(&mut self, index: u32) {
        let task = &mut self.tasks[index as usize];
        task.state = TaskState::Finished;
        self.finished += 1;
        if let Some((_, output)) = task.output() {
            self.table.add_to(&mut self.counters, &task.counters);
            self.files += output.count_files();
            self.successes.push(Some(index));
        }
    }

    /// Queues these finished tasks again, and remembers what their readers may have seen.
    pub fn lose(&mut self, indexes: &[u32]) {
        for &index in indexes {
            let task = &mut self.tasks[index as usize];
            let Some((_, output)) = task.output() else { continue };
            self.files -= output.count_files();
            // Format 1 has no digests, and the empty one equals no other.
            task.history.lost_digest = Some(output.digest.clone().unwrap_or_default());
            task.history.losses += 1;
            task.history.end = None;
            task.state = TaskState::Queued;
            self.ended -= 1;
            self.finished -= 1;
            self.queue.push_back(index);
        }
        self.successes.iter_mut().for_each(|slot| _ = slot.take_if(|index| self.tasks[*index as usize].is_open()));
        self.counters = Counters::default();
        for task in self.tasks.iter().filter(|task| task.output().is_some()) {
            self.table.add_to(&mut self.counters, &task.counters);
        }
        self.is_deleted = false;
    }

    /// The same tasks with nothing done. Their attempts keep counting, so that no attempt's name is used twice.
    pub fn start_again(self) -> Self {
        let mut fresh = Self::new(self.plan, self.tasks.iter().map(|task| task.weight));
        for (task, old) in fresh.tasks.iter_mut().zip(self.tasks) {
            task.history.attempts = old.history.attempts;
            task.history.losses = old.history.losses;
        }
        fresh
    }

    /// Adds what the finished tasks counted and left out.
    pub fn add_to(&self, totals: &mut Totals) {
        totals.counters.merge(&self.counters);
        for (id, task) in self.all().filter(|(_, task)| task.state == TaskState::Finished) {
            match task.output() {
                Some((_, output)) => {
                    totals.failed_files.extend(output.failed_files.iter().map(|url| (id, url.clone())));
                    totals.rejected.extend(output.rejected.as_deref().cloned());
                }
                None => totals.skipped.push(id),
            }
        }
    }

    /// The whole history of each task that has one.
    pub fn histories(&self) -> impl Iterator<Item = (TaskId, TaskHistory)> {
        self.all().filter(|(_, task)| task.history.attempts > 0).map(|(id, task)| {
            let mut history = task.history.clone();
            if let Some(TaskEnd::Succeeded(success)) = &mut history.end {
                self.table.add_to(&mut success.1.counters, &task.counters);
            }
            (id, history)
        })
    }

    pub fn restore(&mut self, index: u32, history: TaskHistory) {
        self.task_mut(index).history = TaskHistory { end: None, ..history };
        if let Some(end) = history.end {
            self.end(index, end);
            self.finish(index);
        }
    }
}

impl Task {
    pub fn is_open(&self) -> bool {
        matches!(self.state, TaskState::Queued | TaskState::Running)
    }

    /// `None` until its success is in the journal.
    pub fn output(&self) -> Option<&(AttemptId, TaskOutput)> {
        match (&self.history.end, self.state) {
            (Some(TaskEnd::Succeeded(success)), TaskState::Finished) => Some(success),
            _ => None,
        }
    }
}
