//! Compiles a spec to a plan, or refuses it.
//!
//! A plan has no default left to work out and no resource type in it. It holds what shapes a job's result. Tuning and
//! pod settings may be edited while a job runs, so they stay in the spec.

mod compile;
mod input;
mod job;
mod output;
mod places;
mod step;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use compile::{compile, compile_begun};
pub use input::{Input, Source, SplitRule};
pub use job::{Job, spec_of, spec_to_stage};
pub use output::Output;
pub use step::{Command, Step};

use crate::{
    engine::{
        order::Order,
        partition::{Layout, Partitioner},
    },
    model::{Boundaries, Check, Failure, Reason, Repeat, RoundId, StageName, TaskKind},
    store::{Location, listing::FileSet},
};

#[derive(Debug)]
pub struct Plan {
    /// Each comes after the stages that it reads. At least one has an output.
    pub stages: Vec<Stage>,
    /// On the counters of all stages together.
    pub checks: Vec<Check>,
    pub staging_root: Location,
    /// Whether the job reaches the store with its pods' own identities, which the operator does not have.
    pub uses_workload_identity: bool,
    pub max_tasks: usize,
}

#[derive(Debug)]
pub struct Stage {
    pub name: StageName,
    /// There is at least one. [`Self::input`] says what a given round reads.
    pub inputs: Vec<Input>,
    /// In a stage that repeats, what takes the place of the first input from round 2 on: the round before's result.
    pub fed_back: Option<Input>,
    pub combine: Option<Step>,
    pub shuffle: Shuffle,
    pub reduce: Option<Reduce>,
    /// What stands between key and value in the lines of the result and the output.
    pub separator: String,
    pub output: Option<Output>,
    /// The objects that are copied into staging, to be beside each task. A staged job's plan no longer names them.
    pub copied_files: Vec<Location>,
    /// The files beside each task that hold another stage's result, by name.
    pub result_files: Vec<(String, StageName)>,
    /// Whether another stage or another round reads the result.
    pub keeps_result: bool,
    /// The smallest `splitSize` with which the result is read, if any reader states one.
    pub result_split_size: Option<u64>,
    pub repeat: Option<Repeat>,
    pub checks: Vec<Check>,
    pub properties: BTreeMap<String, String>,
    pub keeps_hadoop_rules: bool,
    /// The remaining tasks of a run that 0.1 staged must match its finished ones.
    pub is_staged_by_0_1: bool,
}

#[derive(Debug)]
pub struct Shuffle {
    pub order: Order,
    /// The ranges of `Partitioner::Ranges` are empty here, since each round samples its own.
    pub partitioner: Partitioner,
    /// Whether neighbouring maps' objects are merged. `None` leaves it to the size of the round.
    pub merges: Option<bool>,
}

#[derive(Debug)]
pub struct Reduce {
    pub step: Step,
    /// `None` leaves the number to the size of the round's input.
    pub tasks: Option<u32>,
    /// Why `tasks` is 1, where the spec does not say so itself.
    pub reason_for_one_task: Option<&'static str>,
}

impl Plan {
    /// The stage that a task of this plan names.
    pub fn stage(&self, name: StageName) -> Result<&Stage, Failure> {
        let found = self.stages.iter().find(|stage| stage.name == name);
        found.ok_or_else(|| Failure::new(Reason::Internal, format!("the job has no stage named {:?}", name.as_str())))
    }

    /// In the order of their stages.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.stages.iter().flat_map(|stage| &stage.output)
    }

    pub fn output_locations(&self) -> Vec<Location> {
        self.outputs().map(|output| output.location.clone()).collect()
    }

    /// The outputs in which a commit deletes files, so that no input may be there.
    pub fn replaced_locations(&self) -> Vec<Location> {
        self.outputs().filter(|output| output.replaces()).map(|output| output.location.clone()).collect()
    }

    /// The inputs of all stages that are files.
    pub fn file_sets(&self) -> impl Iterator<Item = &FileSet> {
        self.stages.iter().flat_map(|stage| &stage.inputs).filter_map(Input::files)
    }
}

impl Stage {
    /// The input with this index, as the round with this number reads it.
    pub fn input(&self, round: u32, index: usize) -> &Input {
        self.fed_back.as_ref().filter(|_| round > 1 && index == 0).unwrap_or(&self.inputs[index])
    }

    /// Whether the round runs no step, and only copies the last round's result to the output.
    pub fn only_copies(&self, round: RoundId) -> bool {
        self.repeat.is_some() && round.number == 0
    }

    /// The output that the round's last tasks write.
    pub fn output_of(&self, round: RoundId) -> Option<&Output> {
        self.output.as_ref().filter(|_| round.number == 0)
    }

    pub fn runs_user_code(&self, kind: TaskKind) -> bool {
        match kind {
            TaskKind::Map => self.inputs.iter().map(|input| &input.map).chain(&self.combine).any(Step::is_user_code),
            TaskKind::Merge => false,
            TaskKind::Reduce => self.reduce.as_ref().is_some_and(|reduce| reduce.step.is_user_code()),
        }
    }
}

impl Shuffle {
    pub fn is_ranged(&self) -> bool {
        matches!(self.partitioner, Partitioner::Ranges(_))
    }

    pub fn layout(&self, partitions: u32, boundaries: &Boundaries) -> Layout {
        let partitioner = match self.is_ranged() {
            true => Partitioner::Ranges(boundaries.0.iter().map(|key| key.0.clone()).collect()),
            false => self.partitioner.clone(),
        };
        Layout { order: self.order.clone(), partitioner, partitions }
    }
}

fn invalid(why: impl ToString) -> Failure {
    Failure::new(Reason::InvalidSpec, why.to_string())
}
