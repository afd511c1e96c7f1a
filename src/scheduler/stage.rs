//! The tasks of one kind, and their queue.

use std::collections::VecDeque;

use crate::model::{AttemptId, Millis, TaskId, TaskKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Queued,
    Running,
    /// This attempt has ended the task, and the journal does not say so yet.
    Sealed(AttemptId),
    Succeeded,
    /// It failed, and the job goes on without it.
    Skipped,
}

#[derive(Debug)]
pub struct Task {
    pub state: TaskState,
    /// How much work it is, relative to the others.
    pub weight: u64,
    pub attempts: u32,
    pub running: u32,
    pub failures: u32,
    /// Those of the failures that the user's program or data caused.
    pub user_failures: u32,
    pub disruptions: u32,
    pub speculated: bool,
}

#[derive(Debug, Default)]
pub struct Stage {
    tasks: Vec<Task>,
    pub queue: VecDeque<u32>,
    /// Running tasks that should get a second attempt.
    pub stragglers: Vec<u32>,
    /// Attempts, not tasks.
    pub running: usize,
    pub succeeded: usize,
    pub finished: usize,
    /// Tasks that have used up their attempts.
    pub given_up: usize,
    /// The memory to ask for since an attempt ran out.
    pub raised_memory: u64,
    /// Sums over the tasks that succeeded.
    pub time_spent: Millis,
    pub weight_done: u64,
}

impl Stage {
    pub fn of(weights: impl Iterator<Item = u64>) -> Self {
        let task = |weight| Task {
            state: TaskState::Queued,
            weight,
            attempts: 0,
            running: 0,
            failures: 0,
            user_failures: 0,
            disruptions: 0,
            speculated: false,
        };
        Self { tasks: weights.map(task).collect(), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn is_done(&self) -> bool {
        self.finished == self.tasks.len()
    }

    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.index as usize]
    }

    pub fn task_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.tasks[id.index as usize]
    }

    fn queued(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.tasks).filter(|(_, task)| task.state == TaskState::Queued).map(|(index, _)| index)
    }

    /// Only before any attempt runs.
    pub fn unfinished(&self, kind: TaskKind) -> Vec<TaskId> {
        self.queued().map(|index| TaskId { round: Default::default(), kind, index }).collect()
    }

    /// Tasks that have been tried go first: if one is going to fail the job, the sooner the better.
    pub fn fill_queue(&mut self) {
        let mut queue: Vec<_> = self.queued().collect();
        queue.sort_by_key(|&index| self.tasks[index as usize].attempts == 0);
        self.queue = queue.into();
    }

    /// How many attempts are waiting for a worker.
    pub fn backlog(&self) -> usize {
        self.queue.len() + self.stragglers.len()
    }

    /// The next task to attempt, and whether that is speculation.
    pub fn take(&mut self) -> Option<(u32, bool)> {
        self.queue.pop_front().map(|index| (index, false)).or_else(|| Some((self.stragglers.pop()?, true)))
    }

    pub fn seal(&mut self, by: AttemptId) {
        self.stragglers.retain(|&index| index != by.task.index);
        self.task_mut(by.task).state = TaskState::Sealed(by);
    }

    /// Queues the task again if its last attempt has ended without sealing it.
    pub fn retry_if_idle(&mut self, id: TaskId) {
        let task = self.task_mut(id);
        if task.state == TaskState::Running && task.running == 0 {
            task.state = TaskState::Queued;
            self.stragglers.retain(|&index| index != id.index);
            self.queue.push_front(id.index);
        }
    }

    pub fn finish(&mut self, id: TaskId, state: TaskState) {
        self.task_mut(id).state = state;
        self.finished += 1;
        self.succeeded += usize::from(state == TaskState::Succeeded);
    }
}

impl Task {
    pub fn is_open(&self) -> bool {
        matches!(self.state, TaskState::Queued | TaskState::Running)
    }
}
