//! The settings that the scheduler works by.

use crate::model::{Millis, TaskKind};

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
    pub speculative: bool,
    pub memory: u64,
    pub max_memory: u64,
    /// Changes when pods should be replaced by ones with other resources.
    pub revision: u64,
}

impl Policy {
    pub fn stage(&self, kind: TaskKind) -> &StagePolicy {
        // Merges run in map pods.
        if kind == TaskKind::Reduce { &self.reduce } else { &self.map }
    }
}
