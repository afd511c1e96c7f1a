//! Saves the state of all tasks in the journal, so that replay takes no longer as rounds go by.

use super::{Action, Scheduler, graph::Stage};
use crate::model::{Change, Checkpoint, SavedStage};

/// A checkpoint of this many tasks costs little, whatever has happened since the last one.
const FEW_TASKS: usize = 500;
/// A checkpoint is one journal entry, which the operator must be able to read.
const MAX_TASKS: usize = 20_000;
/// A larger checkpoint waits for a change for every so many of its tasks, or a large stage beside a small one that
/// repeats would be written out again for each round.
const TASKS_PER_CHANGE: usize = 4;

impl Scheduler {
    pub(super) fn write_checkpoint(&mut self) {
        let size: usize = self.groups.iter().map(|group| group.ended + group.files).sum();
        let worthwhile = (self.changes_since_checkpoint * TASKS_PER_CHANGE).clamp(FEW_TASKS, MAX_TASKS);
        if self.changes_since_checkpoint == 0 || size > worthwhile {
            return;
        }
        let save = |(place, stage): (usize, &Stage)| {
            let groups = self.groups.iter().filter(|group| group.plan.stage == place);
            SavedStage {
                name: stage.shape.name,
                history: stage.history.clone(),
                rounds: stage.rounds.clone(),
                tasks: groups.flat_map(|group| group.histories()).collect(),
            }
        };
        let checkpoint =
            Checkpoint { attempts: self.ended, stages: self.stages.iter().enumerate().map(save).collect() };
        self.changes_since_checkpoint = 0;
        self.actions.push_back(Action::Journal(Change::Checkpoint(checkpoint.into())));
    }

    pub(super) fn restore(&mut self, checkpoint: Checkpoint) {
        self.ended = checkpoint.attempts;
        self.groups.clear();
        self.replayed_failures.clear();
        self.changes_since_checkpoint = 0;
        for saved in checkpoint.stages {
            let Some(place) = self.place_of(saved.name) else { continue };
            self.stages[place].rounds.clear();
            saved.rounds.into_iter().for_each(|round| self.add_round(round));
            self.stages[place].history = saved.history;
            for (id, history) in saved.tasks {
                if let Some(group) = self.group_of_mut(id) {
                    group.restore(id.index, history);
                }
            }
        }
    }
}
