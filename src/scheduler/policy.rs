//! The settings that the scheduler works by.

use crate::model::{Millis, Reason, TaskKind};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub map: StagePolicy,
    pub reduce: StagePolicy,
    pub pooling: Pooling,
    pub slow_start: f64,
    pub pod_reuse: bool,
    pub task_timeout: Option<Millis>,
    pub startup_timeout: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Map workers and reduce workers.
    Separate,
    /// This many workers run the maps and then the reduces.
    Shared(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StagePolicy {
    pub parallelism: usize,
    pub max_attempts: u32,
    pub max_failed_percent: usize,
    /// Without code of the user's, a hang or a lack of memory is kmr's own failure.
    pub runs_user_code: bool,
    pub speculative: bool,
    pub memory: u64,
    pub max_memory: u64,
    /// Changes when pods should be replaced by ones with other resources.
    pub revision: u64,
}

impl StagePolicy {
    /// Whether the user's program or data caused a failure. No other failure may leave a task out of the result.
    pub(super) fn blames_the_user_for(&self, reason: Reason) -> bool {
        match reason {
            Reason::ProgramFailed | Reason::BadInput | Reason::BadOutput | Reason::RecordTooLarge => true,
            Reason::Timeout | Reason::OutOfMemory => self.runs_user_code,
            _ => false,
        }
    }
}

impl Policy {
    pub fn stage(&self, kind: TaskKind) -> &StagePolicy {
        // Merges run in map pods.
        if kind == TaskKind::Reduce { &self.reduce } else { &self.map }
    }
}
