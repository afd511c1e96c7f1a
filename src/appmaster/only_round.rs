//! The tasks of a job without stages, which has one round.

use crate::{
    engine::splits::{InputFile, Split},
    model::{Failure, Reason, RoundId, RoundPlan},
    plan::Job,
    splitting::{self, FileSplits},
    store::staging::Staging,
};

pub struct Plan {
    pub file_splits: FileSplits,
    pub round: RoundPlan,
}

impl Plan {
    pub async fn of(staging: &Staging, job: &Job, file_splits: FileSplits) -> Result<Self, Failure> {
        if job.plan.stage(Default::default()).is_err() {
            return Err(Failure::new(Reason::InvalidSpec, "this AppMaster cannot run stages"));
        }
        let round = match file_splits.staged_round() {
            Some(round) => round,
            None => splitting::plan_round(staging, &job.plan, &file_splits, RoundId::default(), &[]).await?,
        };
        Ok(Self { file_splits, round })
    }

    pub fn files(&self) -> &[InputFile] {
        self.file_splits.files(self.round.id.stage)
    }

    pub fn splits(&self) -> &[Split] {
        self.file_splits.of_round(self.round.id)
    }

    pub fn input_size(&self) -> u64 {
        self.files().iter().map(|file| file.size).sum()
    }
}
