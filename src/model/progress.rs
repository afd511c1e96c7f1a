//! How far a stage is, in a form whose size grows neither with its tasks nor with its rounds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::StageName;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StageProgress {
    pub name: StageName,
    pub state: StageState,
    /// The latest round, in a stage that repeats.
    pub round: Option<u32>,
    /// Finished tasks and all tasks of the latest round, once they are known.
    pub maps: Option<(usize, usize)>,
    pub reduces: Option<(usize, usize)>,
    /// By `Group/Name`, over all rounds: the records that it read and wrote, and the first few of its own counters.
    pub counters: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum StageState {
    /// What it reads is not ready.
    #[default]
    Waiting,
    Running,
    Succeeded,
    /// The run failed because of this stage.
    Failed,
    /// The run ended while this stage was running.
    Stopped,
}
