//! The state of a run's tasks, in place of all the changes that led to it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AttemptCounts, AttemptId, Counters, PendingFile, RoundPlan, StageName, TaskId, TaskOutput};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub attempts: AttemptCounts,
    pub stages: Vec<SavedStage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedStage {
    pub name: StageName,
    pub history: StageHistory,
    /// The rounds that are still of use, oldest first.
    pub rounds: Vec<Arc<RoundPlan>>,
    /// Those of their tasks that have been attempted.
    pub tasks: Vec<(TaskId, TaskHistory)>,
}

/// What a stage keeps from one round to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageHistory {
    /// How often it has had to start again from its first round.
    pub restarts: u32,
    /// The memory to ask for since a map, or a reducer, ran out.
    pub raised_memory: [u64; 2],
    /// The counters of the group `Job`, which count attempts whether or not their work still stands.
    pub attempts: Counters,
    /// Of the rounds that are no longer kept.
    pub earlier: Totals,
}

/// What finished tasks add up to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub counters: Counters,
    pub maps: usize,
    pub reduces: usize,
    pub skipped: Vec<TaskId>,
    /// The whole files that a mapper failed on, and that were passed over.
    pub failed_files: Vec<(TaskId, String)>,
    /// The files of rejected records. Those of every round are published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<PendingFile>,
}

/// What the journal says about one task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskHistory {
    pub attempts: u32,
    pub failures: u32,
    /// Those of the failures that the user's program or data caused.
    pub user_failures: u32,
    pub disruptions: u32,
    /// How often its output was lost.
    pub losses: u32,
    /// The digest of the output that was lost last, which other tasks may have read.
    pub lost_digest: Option<String>,
    pub end: Option<TaskEnd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskEnd {
    Succeeded(Box<(AttemptId, TaskOutput)>),
    Skipped,
}
