//! How far a job is, in a form whose size does not grow with it.

use serde::{Deserialize, Serialize};

use super::{JobState, PodState, Scheduler, attempts::Attempt};
use crate::model::{AttemptCounts, RunningAttempt, StageProgress, TaskKind};

const SETUP_SHARE: f64 = 0.05;
const TASKS_SHARE: f64 = 0.9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub state: JobState,
    /// Finished tasks and all tasks, once they are known.
    pub maps: Option<(usize, usize)>,
    pub reduces: Option<(usize, usize)>,
    pub percent: u8,
    pub attempts: AttemptCounts,
    /// What holds the job up.
    pub waiting_for: Option<String>,
    /// The memory of new map and reduce pods, where it is more than the spec asks for.
    pub raised_memory: (Option<u64>, Option<u64>),
    /// Empty for a job without `stages`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageProgress>,
}

impl Scheduler {
    pub fn progress(&self) -> Progress {
        let kinds = [TaskKind::Map, TaskKind::Reduce];
        let shares: Vec<_> = kinds.into_iter().filter_map(|kind| self.share_done(kind)).collect();
        let tasks = if shares.is_empty() { 1.0 } else { shares.iter().sum::<f64>() / shares.len() as f64 };
        let fraction = match self.state {
            JobState::New | JobState::Inited | JobState::Setup => 0.0,
            _ => SETUP_SHARE + TASKS_SHARE * tasks,
        };
        let [maps, reduces] = kinds.map(|kind| Some((self.stage(kind).finished, self.stage(kind).len())));
        let raised = |kind| Some(self.memory(kind)).filter(|&memory| memory > self.policy.stage(kind).memory);
        Progress {
            state: self.state,
            maps,
            reduces,
            percent: (fraction * 100.0).round() as u8,
            attempts: self.ended,
            waiting_for: match self.obstacle() {
                Some(PodState::Queued(why)) => Some(why.clone()),
                Some(PodState::Stuck(failure)) => Some(failure.message.clone()),
                _ => None,
            },
            raised_memory: (raised(TaskKind::Map), raised(TaskKind::Reduce)),
            stages: Vec::new(),
        }
    }

    pub fn running(&self) -> Vec<RunningAttempt> {
        let running = self.workers.iter().filter_map(|(name, worker)| {
            let Attempt { id, speculative, started, ref heartbeat, .. } = *worker.attempt()?;
            let node = worker.node.clone();
            let progress = heartbeat.progress;
            Some(RunningAttempt { id, worker: name.to_string(), node, speculative, started, progress })
        });
        running.collect()
    }

    fn share_done(&self, kind: TaskKind) -> Option<f64> {
        let stage = self.stage(kind);
        let first_attempts = self.attempts(kind).filter(|attempt| !attempt.speculative);
        let running: f64 = first_attempts.map(|attempt| f64::from(attempt.heartbeat.progress).clamp(0.0, 1.0)).sum();
        (stage.len() > 0).then(|| ((stage.finished as f64 + running) / stage.len() as f64).min(1.0))
    }
}
