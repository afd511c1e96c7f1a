//! What a run's tasks have produced, as the commit needs it.

use super::only_round::Plan;
use crate::{
    model::{Failure, INPUTS_GROUP, Reason, TaskId, TaskKind},
    plan::Job,
    scheduler::Results,
    store::{
        commit::{CommitManifest, OutputManifest},
        output::Skipped,
    },
};

/// It is an error if more files were passed over than the job allows.
pub fn of(results: Results, plan: &Plan, job: &Job) -> Result<CommitManifest, Failure> {
    let stage = job.plan.stage(plan.round.id.stage)?;
    let Results { mut counters, files, skipped, mut failed_files, .. } = results;
    stage.inputs.iter().flat_map(|input| &input.name).for_each(|name| counters.add(INPUTS_GROUP, name, 0));
    let pieces = |task: TaskId| if task.kind == TaskKind::Map { &plan.splits()[task.index as usize][..] } else { &[] };
    failed_files.sort_unstable();
    for (input, index) in stage.inputs.iter().zip(0..) {
        let is_of_this_input =
            |task| pieces(task).first().is_some_and(|it| plan.files()[it.file as usize].input == index);
        if let Some((_, url)) =
            failed_files.iter().filter(|(task, _)| is_of_this_input(*task)).nth(input.max_failed_files)
        {
            let message = format!("the mapper failed on more files than input.maxFailedFiles allows, such as {url}");
            return Err(Failure { input: Some(url.clone()), ..Failure::new(Reason::ProgramFailed, message) });
        }
    }
    let whole = |task| (task, pieces(task).iter().map(|piece| plan.files()[piece.file as usize].url.clone()).collect());
    let in_part = failed_files.into_iter().map(|(task, url)| (task, vec![url]));
    let mut skipped: Vec<_> = skipped.into_iter().map(whole).chain(in_part).collect();
    skipped.sort_unstable();
    let skipped = skipped.into_iter().map(|(task, inputs)| Skipped { task: task.to_string(), inputs }).collect();
    let output = stage.output.as_ref().expect("a job without stages has an output");
    let output =
        OutputManifest { location: output.location.clone(), settings: output.settings.clone(), files, skipped };
    Ok(CommitManifest { outputs: vec![output], counters, sources: plan.file_splits.sources(job) })
}
