//! The states of a job, as Hadoop names them.

use serde::{Deserialize, Serialize};

use crate::model::{Failure, Reason};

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

impl JobState {
    pub(super) fn leads_to(self, next: Self) -> bool {
        use JobState::*;
        matches!(
            (self, next),
            (New, Inited)
                | (Inited, Setup)
                | (Setup, Running)
                | (Running, Committing)
                // An upload was found to have expired, before the decision was journaled.
                | (Committing, Running)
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
