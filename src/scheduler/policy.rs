//! The settings that the scheduler works by. They may change while a run goes on.

use crate::model::{Millis, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// In the order of the graph's stages.
    pub stages: Vec<StagePolicy>,
    /// The most workers of any one kind of pod, over all stages.
    pub max_workers: usize,
    pub pod_reuse: bool,
    pub task_timeout: Option<Millis>,
    pub startup_timeout: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StagePolicy {
    /// Merges run under this one too.
    pub map: TaskPolicy,
    pub reduce: TaskPolicy,
    pub pooling: Pooling,
    /// As [`TaskPolicy::revision`], for a pod that runs both maps and reduces.
    pub shared_revision: u64,
    pub slow_start: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Map workers and reduce workers.
    Separate,
    /// This many workers run the maps and then the reduces.
    Shared(usize),
    /// One worker runs a round that turns out to be small. Any other round has separate workers.
    SharedIfSmall,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskPolicy {
    /// The most workers for one group.
    pub parallelism: usize,
    /// How many attempts one worker may run at once.
    pub slots: usize,
    pub max_attempts: u32,
    pub max_failed_percent: usize,
    /// Without code of the user's, a hang or a lack of memory is kmr's own failure.
    pub runs_user_code: bool,
    pub speculative: bool,
    pub memory: u64,
    pub max_memory: u64,
    /// A hash of all that goes into the pod. Tasks with the same one share pods, and a new one replaces the pods.
    pub revision: u64,
}

/// Which of a stage's two sets of settings a group of tasks runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Map,
    Reduce,
}

impl StagePolicy {
    pub(super) fn side(&self, side: Side) -> &TaskPolicy {
        match side {
            Side::Map => &self.map,
            Side::Reduce => &self.reduce,
        }
    }
}

impl TaskPolicy {
    /// Whether the user's program or data caused a failure. No other failure may leave a task out of the result.
    pub(super) fn blames_the_user_for(&self, reason: Reason) -> bool {
        match reason {
            Reason::ProgramFailed | Reason::BadInput | Reason::BadOutput | Reason::RecordTooLarge => true,
            Reason::Timeout | Reason::OutOfMemory => self.runs_user_code,
            _ => false,
        }
    }
}
