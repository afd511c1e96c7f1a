//! A job's status. Only the operator writes it, and its size does not grow with the job.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BucketSpec, Open, Size};
use crate::model::{AttemptCounts, Failure, Reason};

/// What the job is doing, or how it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// New, Submitted (staged, waiting its turn), Accepted (AppMaster pod made), Running, Committing, then Succeeded, Failed or Killed; or Suspended.
    pub phase: Option<Phase>,
    /// What the job is waiting for, or why it ended.
    pub message: Option<String>,
    /// What holds the job up, in one word: Dependency, Input, Turn, Output, Admission or Trouble.
    #[schemars(with = "Option<String>")]
    pub waiting_for: Option<Wait>,
    /// Reconciling, Stalled, Ready, Complete, Failed, Finished and Suspended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The current run: the resource's UID and `runNumber`. The kill and rerun annotations take this value.
    pub run: Option<String>,
    /// Counts the job's runs from 1.
    pub run_number: Option<i32>,
    /// A hash of the fields that decide the result. When it changes, a new run starts.
    pub hash: Option<String>,
    /// The URL of the run's working data, markers, logs and history.
    pub staging: Option<String>,
    /// The job's web page, if the chart has `ui.url`.
    pub tracking_url: Option<String>,
    /// The Secret that opens `staging`, unless workload identity does.
    pub secret_name: Option<String>,
    /// The run's `storage.buckets`, with which `staging` is opened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Open>", length(max = 32))]
    pub buckets: Vec<BucketSpec>,
    /// The SHA-256 digest of the staged job.json.
    pub job_digest: Option<String>,
    /// When the run began.
    pub start_time: Option<Time>,
    /// When the run was last resumed.
    pub resume_time: Option<Time>,
    /// When the run ended.
    pub completion_time: Option<Time>,
    /// Whether the ended run's pods, shuffle data, files and pending uploads have been dealt with.
    pub cleaned_up: Option<bool>,
    /// The run's current AppMaster.
    pub app_master: Option<AppMasterStatus>,
    /// Finished map tasks out of all, such as 3/8.
    pub maps: Option<String>,
    /// Finished reduce tasks out of all.
    pub reduces: Option<String>,
    /// How far the run is, such as 45%.
    pub progress: Option<String>,
    /// How the run's attempts have ended so far.
    pub attempts: Option<AttemptCounts>,
    /// The memory that worker pods were raised to after running out.
    pub raised_memory: Option<RaisedMemory>,
    /// Why the run failed.
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    New,
    Submitted,
    Accepted,
    Running,
    Committing,
    Succeeded,
    Failed,
    Killed,
    Suspended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Dependency,
    Input,
    /// Its namespace runs as many jobs as it may.
    Turn,
    /// Another job is writing it.
    Output,
    /// Quota or a scheduling gate holds the AppMaster's pod.
    Admission,
    /// Something that is missing or out of reach.
    Trouble,
}

impl Phase {
    /// Of a run that was aborted.
    pub fn after(reason: Reason) -> Self {
        match reason {
            Reason::AlreadyDone => Self::Succeeded,
            Reason::Killed => Self::Killed,
            _ => Self::Failed,
        }
    }

    /// Whether the job has, or is about to have, an AppMaster.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Accepted | Self::Running | Self::Committing)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Killed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppMasterStatus {
    /// Counts the run's AppMasters from 1.
    pub number: i32,
    /// The name of its pod.
    pub pod: String,
    /// Whether that pod has been created.
    pub launched: bool,
    /// How many earlier AppMasters crashed. These count against `appMaster.maxAttempts`.
    pub failures: i32,
    /// How many earlier AppMasters were evicted, deleted or lost with their node.
    pub disruptions: i32,
    /// The memory it was raised to after an earlier one ran out.
    pub raised_memory: Option<Size>,
    /// The previous AppMaster's pod, if it was seen to end.
    pub ended_pod: Option<String>,
    /// When its pod was let through a scheduling gate.
    pub admit_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RaisedMemory {
    /// For map pods.
    pub map: Option<Size>,
    /// For reduce pods.
    pub reduce: Option<Size>,
}

impl JobStatus {
    pub fn phase(&self) -> Phase {
        self.phase.unwrap_or(Phase::New)
    }
}
