//! Decides what runs where, and when a job is done. Events and the time go in, actions come out. No I/O, no clock.
//!
//! A driver calls `init`, `replay` for each journaled attempt, `set_up` and `start`. It then reports what happens,
//! calls `settle` after each batch of events and at least once a second, and carries out `poll_action`, until there
//! is a `verdict`.

mod attempts;
mod fleet;
mod nodes;
mod policy;
mod progress;
mod speculation;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

pub use attempts::{Next, suggests_lack_of_memory};
use fleet::Worker;
pub use fleet::{PodShape, PodState};
use nodes::Nodes;
pub use policy::{Policy, Pooling, StagePolicy};
pub use progress::Progress;
use serde::{Deserialize, Serialize};
use stage::{Stage, TaskState};

use crate::model::{
    AttemptCounts, AttemptEnd, AttemptId, AttemptRecord, Counters, Failure, Millis, PendingFile, Reason, ShuffleOutput,
    TaskId, TaskKind, WorkerId,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    #[default]
    New,
    /// The tasks are known, and the journal is being replayed.
    Inited,
    /// What earlier AppMasters left is being cleared away.
    Setup,
    Running,
    Committing,
    Failing,
    Killing,
    Succeeded,
    Failed,
    Killed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Launch {
        worker: WorkerId,
        shape: PodShape,
        avoid: Vec<String>,
    },
    /// Ends the worker, and with it any attempt that it runs.
    Remove(WorkerId),
    /// To be passed to [`Scheduler::journaled`] once it is durable, in order.
    Journal(AttemptRecord),
}

/// What the tasks that are final have produced.
#[derive(Debug, Default)]
pub struct Results {
    pub counters: Counters,
    pub files: Vec<PendingFile>,
    /// What reducers read, in the order that it was finished.
    pub map_outputs: Vec<(AttemptId, ShuffleOutput)>,
    /// By map, what merges read.
    pub unmerged: BTreeMap<u32, (AttemptId, ShuffleOutput)>,
    pub skipped: Vec<TaskId>,
    pub failed_files: Vec<(TaskId, String)>,
}

pub struct Scheduler {
    state: JobState,
    epoch: u64,
    policy: Policy,
    maps: Stage,
    merges: Stage,
    reduces: Stage,
    workers: BTreeMap<WorkerId, Worker>,
    workers_launched: u32,
    /// Workers that crashed before they took an attempt, since the last one that did not.
    failed_starts: u32,
    /// Since when the work that is due has had no worker.
    stalled_since: Option<Millis>,
    /// When reducers last had to make room for maps. No more start until the maps have had room for a while.
    preempted_at: Option<Millis>,
    /// When a map's pod was last seen to lack room.
    maps_lacked_room_at: Millis,
    /// How many of the next pods avoid no node, in place of pods that found no room elsewhere.
    launches_anywhere: usize,
    maps_done_at: Option<Millis>,
    nodes: Nodes,
    ended: AttemptCounts,
    /// Each task's last failure in the journal, until set-up.
    replayed_failures: BTreeMap<TaskId, AttemptRecord>,
    results: Results,
    failure: Option<Failure>,
    actions: VecDeque<Action>,
}

impl Scheduler {
    pub fn new(epoch: u64, policy: Policy) -> Self {
        Self {
            state: JobState::New,
            epoch,
            policy,
            maps: Stage::default(),
            merges: Stage::default(),
            reduces: Stage::default(),
            workers: BTreeMap::new(),
            workers_launched: 0,
            failed_starts: 0,
            stalled_since: None,
            preempted_at: None,
            maps_lacked_room_at: 0,
            launches_anywhere: 0,
            maps_done_at: None,
            nodes: Nodes::default(),
            ended: AttemptCounts::default(),
            replayed_failures: BTreeMap::new(),
            results: Results::default(),
            failure: None,
            actions: VecDeque::new(),
        }
    }

    pub fn init(&mut self, split_sizes: impl Iterator<Item = u64>, merges: u32, reduces: u32) {
        self.enter(JobState::Inited);
        self.maps = Stage::of(split_sizes);
        self.merges = Stage::of((0..merges).map(|_| 1));
        self.reduces = Stage::of((0..reduces).map(|_| 1));
    }

    /// Takes in an attempt that an earlier AppMaster journaled.
    pub fn replay(&mut self, record: AttemptRecord) {
        let task = self.stage_mut(record.id.task.kind).task_mut(record.id.task);
        task.attempts = task.attempts.max(record.id.number + 1);
        self.account_for(&record);
        match record.end {
            AttemptEnd::Failed(_) => drop(self.replayed_failures.insert(record.id.task, record)),
            _ => self.journaled(record),
        }
    }

    pub fn set_up(&mut self) {
        for (task, record) in std::mem::take(&mut self.replayed_failures) {
            if let (true, AttemptEnd::Failed(failure)) = (self.stage(task.kind).task(task).is_open(), &record.end) {
                self.give_up_if_spent(record.id, failure);
                self.journaled(record);
            }
        }
        if self.state != JobState::Inited {
            return;
        }
        self.enter(JobState::Setup);
        // A merge or reducer that finished without some maps binds the others, even if `maxAttempts` was raised since.
        if self.merges.succeeded + self.reduces.succeeded > 0 {
            for task in self.maps.unfinished(TaskKind::Map) {
                if self.maps.task(task).user_failures == 0 {
                    let message = format!("later tasks finished without task {task}, which was lost; rerun the job");
                    return self.fail(Failure::new(Reason::Internal, message));
                }
                self.maps.finish(task, TaskState::Skipped);
                self.results.skipped.push(task);
            }
        }
        TaskKind::ALL.into_iter().for_each(|kind| self.stage_mut(kind).fill_queue());
    }

    pub fn start(&mut self) {
        if self.state == JobState::Setup {
            self.enter(JobState::Running);
        }
    }

    /// Applies to attempts and pods from now on.
    pub fn retune(&mut self, policy: Policy) {
        self.policy = Policy { pooling: self.policy.pooling, ..policy };
    }

    /// Acts on the time, and on all events since the last call.
    pub fn settle(&mut self, now: Millis) {
        if self.state != JobState::Running {
            return self.remove_all_workers(now);
        }
        if self.maps_are_done() {
            self.maps_done_at.get_or_insert(now);
        }
        if self.maps_are_done() && self.reduces.is_done() {
            self.remove_all_workers(now);
            return self.enter(JobState::Committing);
        }
        self.expire_attempts(now);
        self.pick_stragglers(now);
        if self.state == JobState::Running {
            self.scale(now);
            self.watch_for_stall(now);
        }
        if self.state != JobState::Running {
            self.remove_all_workers(now);
        }
    }

    /// Fails or kills the job, unless its fate is sealed.
    pub fn abort(&mut self, failure: Failure, now: Millis) {
        self.fail(failure);
        self.remove_all_workers(now);
    }

    fn fail(&mut self, failure: Failure) {
        if self.verdict().is_none() {
            self.enter(if failure.reason == Reason::Killed { JobState::Killing } else { JobState::Failing });
            self.failure = Some(failure);
        }
    }

    /// Whether to commit or to abort, once that is known.
    pub fn verdict(&self) -> Option<Result<(), Failure>> {
        match self.state {
            JobState::New | JobState::Inited | JobState::Setup | JobState::Running => None,
            _ => Some(self.failure.clone().map_or(Ok(()), Err)),
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn results(&self) -> &Results {
        &self.results
    }

    pub fn take_results(&mut self) -> Results {
        std::mem::take(&mut self.results)
    }

    /// Whether [`Results::map_outputs`] is complete.
    pub fn maps_are_done(&self) -> bool {
        self.due() == TaskKind::Reduce
    }

    fn enter(&mut self, next: JobState) {
        assert!(self.state.leads_to(next), "a job cannot go from {:?} to {next:?}", self.state);
        self.state = next;
    }

    fn stage(&self, kind: TaskKind) -> &Stage {
        [&self.maps, &self.merges, &self.reduces][kind as usize]
    }

    fn stage_mut(&mut self, kind: TaskKind) -> &mut Stage {
        match kind {
            TaskKind::Map => &mut self.maps,
            TaskKind::Merge => &mut self.merges,
            TaskKind::Reduce => &mut self.reduces,
        }
    }

    /// The kind of task that the job cannot get on without.
    fn due(&self) -> TaskKind {
        if self.maps.is_done() && self.merges.is_done() { TaskKind::Reduce } else { self.due_of_map_workers() }
    }

    fn due_of_map_workers(&self) -> TaskKind {
        if self.maps.is_done() { TaskKind::Merge } else { TaskKind::Map }
    }

    /// The tasks whose output reducers read.
    fn sources(&self) -> &Stage {
        if self.merges.len() > 0 { &self.merges } else { &self.maps }
    }
}

impl JobState {
    fn leads_to(self, next: Self) -> bool {
        use JobState::*;
        matches!(
            (self, next),
            (New, Inited)
                | (Inited, Setup)
                | (Setup, Running)
                | (Running, Committing)
                | (New | Inited | Setup | Running, Failing | Killing)
        )
    }

    /// Where a job ends, once the store has its outcome. Even a commit can fail.
    pub fn after(outcome: &Result<(), Failure>) -> Self {
        match outcome {
            Ok(()) => Self::Succeeded,
            Err(failure) if failure.reason == Reason::Killed => Self::Killed,
            Err(_) => Self::Failed,
        }
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Killed)
    }
}
