//! What a run's tasks have produced, as the commit needs it.

use crate::{
    model::{Failure, INPUTS_GROUP, Reason, TaskId, TaskKind},
    scheduler::Results,
    splitting::Plan,
    store::{
        commit::{CommitManifest, OutputManifest},
        output::{Skipped, Sources},
        staging::StagedJob,
    },
};

/// It is an error if more files were passed over than the job allows.
pub fn of(results: Results, plan: &Plan, job: &StagedJob) -> Result<CommitManifest, Failure> {
    let spec = &job.spec;
    let Results { mut counters, files, skipped, mut failed_files, .. } = results;
    spec.inputs.iter().for_each(|named| counters.add(INPUTS_GROUP, &named.name, 0));
    let pieces = |task: TaskId| if task.kind == TaskKind::Map { &plan.splits[task.index as usize][..] } else { &[] };
    failed_files.sort_unstable();
    for (input, index) in spec.all_inputs().zip(0..) {
        let is_of_this_input =
            |task| pieces(task).first().is_some_and(|it| plan.files[it.file as usize].input == index);
        if let Some((_, url)) =
            failed_files.iter().filter(|(task, _)| is_of_this_input(*task)).nth(input.max_failed_files())
        {
            let message = format!("the mapper failed on more files than input.maxFailedFiles allows, such as {url}");
            return Err(Failure { input: Some(url.clone()), ..Failure::new(Reason::ProgramFailed, message) });
        }
    }
    let whole = |task| (task, pieces(task).iter().map(|piece| plan.files[piece.file as usize].url.clone()).collect());
    let in_part = failed_files.into_iter().map(|(task, url)| (task, vec![url]));
    let mut skipped: Vec<_> = skipped.into_iter().map(whole).chain(in_part).collect();
    skipped.sort_unstable();
    let skipped = skipped.into_iter().map(|(task, inputs)| Skipped { task: task.to_string(), inputs }).collect();
    let input = plan.files.iter().map(|file| (file.url.as_str(), file.size, file.version.as_str()));
    let output = OutputManifest { location: job.outputs[0].clone(), settings: spec.output.clone(), files, skipped };
    Ok(CommitManifest { outputs: vec![output], counters, sources: Sources::of(&job.files, input) })
}
