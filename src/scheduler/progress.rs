//! How far a job is, in a form whose size does not grow with it.

use serde::{Deserialize, Serialize};

use super::{JobState, PodState, Scheduler, attempts::Attempt, group::Group, policy::Side};
use crate::model::{AttemptCounts, Reused, RunningAttempt, StageProgress, StageState, TaskKind};

const SETUP_SHARE: f64 = 0.05;
const TASKS_SHARE: f64 = 0.9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub state: JobState,
    /// Finished tasks and all tasks, over the rounds that are planned so far.
    pub maps: Option<(usize, usize)>,
    pub reduces: Option<(usize, usize)>,
    pub percent: u8,
    pub attempts: AttemptCounts,
    /// What holds the job up.
    pub waiting_for: Option<String>,
    /// The most memory of new map and reduce pods, where it is more than the spec asks for.
    pub raised_memory: (Option<u64>, Option<u64>),
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<Reused>,
    /// Empty for a job without `stages`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageProgress>,
}

impl Scheduler {
    pub fn progress(&self) -> Progress {
        let stage_indexes = 0..self.stages.len();
        let tasks = stage_indexes.clone().map(|stage_index| self.share_of_stage(stage_index)).sum::<f64>()
            / self.stages.len() as f64;
        let fraction = match self.state {
            JobState::New | JobState::Inited | JobState::Setup => 0.0,
            _ => SETUP_SHARE + TASKS_SHARE * tasks,
        };
        let earlier = || self.stages.iter().map(|stage| &stage.history.earlier);
        let with_earlier = |kind, earlier: usize| {
            let (finished, all) = count(self.groups.iter(), kind);
            (!self.groups.is_empty()).then_some((earlier + finished, earlier + all))
        };
        let raised = |side| {
            let is_raised = |&stage_index: &usize| {
                self.memory(stage_index, side) > self.policy.stages[stage_index].side(side).memory
            };
            stage_indexes.clone().filter(is_raised).map(|stage_index| self.memory(stage_index, side)).max()
        };
        let named = stage_indexes.clone().filter(|&stage_index| !self.stages[stage_index].shape.name.is_empty());
        Progress {
            state: self.state,
            maps: with_earlier(TaskKind::Map, earlier().map(|totals| totals.maps).sum()),
            reduces: with_earlier(TaskKind::Reduce, earlier().map(|totals| totals.reduces).sum()),
            percent: (fraction * 100.0).round() as u8,
            attempts: self.ended,
            waiting_for: match self.obstacle() {
                Some((_, PodState::Queued(why))) => Some(why.clone()),
                Some((_, PodState::Stuck(failure))) => Some(failure.message.clone()),
                _ => None,
            },
            raised_memory: (raised(Side::Map), raised(Side::Reduce)),
            reused: self.reuses.then(|| self.reused()).flatten(),
            stages: named.map(|stage_index| self.stage_progress(stage_index)).collect(),
        }
    }

    fn reused(&self) -> Option<Reused> {
        let earlier = self.stages.iter().map(|stage| &stage.history.earlier.counters);
        Reused::of(self.groups.iter().map(|group| &group.counters).chain(earlier))
    }

    fn stage_progress(&self, stage_index: usize) -> StageProgress {
        let stage = &self.stages[stage_index];
        let state = match (stage.is_done, stage.rounds.is_empty()) {
            (true, _) => StageState::Succeeded,
            (_, true) => StageState::Waiting,
            _ => StageState::Running,
        };
        let state = self.failure.as_ref().map_or(state, |failure| state.stopped(stage.shape.name, Some(failure)));
        let round = stage.working_round().map(|round| round.id);
        StageProgress {
            name: stage.shape.name,
            state,
            round: round.map(|round| round.number).filter(|&number| number > 0),
            maps: round.map(|round| count(self.groups_in(round), TaskKind::Map)),
            reduces: round.map(|round| count(self.groups_in(round), TaskKind::Reduce)),
            counters: StageProgress::few_counters(&self.stage_counters(stage_index)),
        }
    }

    pub fn running(&self) -> Vec<RunningAttempt> {
        let running = self.workers.iter().flat_map(|(name, worker)| {
            worker.attempts.iter().map(|&Attempt { id, speculative, started, ref heartbeat, .. }| RunningAttempt {
                id,
                worker: name.to_string(),
                node: worker.node.clone(),
                speculative,
                started,
                progress: heartbeat.progress,
                intake: heartbeat.intake.clone(),
            })
        });
        running.collect()
    }

    /// As in Hadoop, maps and reduces are half each. A stage that repeats is taken to need all its rounds.
    fn share_of_stage(&self, stage_index: usize) -> f64 {
        let stage = &self.stages[stage_index];
        let Some(round) = stage.working_round().filter(|_| !stage.is_done) else { return f64::from(stage.is_done) };
        let counted = self.groups_in(round.id).filter(|group| group.len() > 0 && group.plan.id.kind != TaskKind::Merge);
        let shares: Vec<_> = counted.map(|group| self.share_of_group(group)).collect();
        let share = if shares.is_empty() { 1.0 } else { shares.iter().sum::<f64>() / shares.len() as f64 };
        match &stage.shape.repeat {
            Some(repeat) => (f64::from(round.id.number - 1) + share) / f64::from(repeat.max_rounds),
            None => share,
        }
    }

    fn share_of_group(&self, group: &Group) -> f64 {
        let first_attempts = self.attempts_in(group).filter(|attempt| !attempt.speculative);
        let running: f64 = first_attempts.map(|attempt| f64::from(attempt.heartbeat.progress).clamp(0.0, 1.0)).sum();
        ((group.ended as f64 + running) / group.len() as f64).min(1.0)
    }
}

/// The finished tasks of one kind, and all of them.
fn count<'a>(groups: impl Iterator<Item = &'a Group>, kind: TaskKind) -> (usize, usize) {
    let of_kind = groups.filter(|group| group.plan.id.kind == kind);
    of_kind.fold((0, 0), |(finished, all), group| (finished + group.finished, all + group.len()))
}
