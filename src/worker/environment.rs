//! The variables that a command finds: Hadoop's, and a few of kmr's own.

use std::process::Command;

use super::{attempt::Attempt, variables};
use crate::{
    api::TaskSpec,
    engine::splits::{InputFile, Piece},
    model::{InputFormat, TaskKind, properties},
    protocol::{STARTED_BY_VARIABLE, TOKEN_VARIABLE},
    store::Location,
};

pub fn apply(command: &mut Command, attempt: &Attempt, task: &TaskSpec, piece: Option<&(InputFile, Piece)>) {
    command.env_remove(TOKEN_VARIABLE).env_remove(STARTED_BY_VARIABLE);
    variables::apply(command, attempt.assignment.attempt.task.kind);
    let given = attempt.spec.properties.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let name = [("mapreduce.job.name", attempt.context.job.identity.name.clone())];
    for (property, value) in
        name.into_iter().chain(given).chain(facts(attempt)).chain(piece.into_iter().flat_map(input))
    {
        for name in properties::spellings(property) {
            let variable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            // A long property is refused, so only the list of input paths can be too long. A part of it would mislead.
            if value.len() <= properties::MAX_VALUE || attempt.spec.is_staged_by_0_1 {
                command.env(variable, &value[..value.floor_char_boundary(properties::MAX_VALUE)]);
            }
        }
    }
    command.env("TMPDIR", attempt.temp_dir()).env("KMR_OUTPUT_DIR", attempt.side_output_dir());
    command.envs(attempt.input_name().map(|name| ("KMR_INPUT", name)));
    if let Some((file, _)) = piece.filter(|_| attempt.spec.input.format() == InputFormat::WholeFile) {
        command.env("KMR_INPUT_FILE", attempt.local_copy_of(&file.url));
    }
    command.envs(piece.map(|(file, _)| ("KMR_INPUT_URL", &file.url)));
    // The pod has those with a `valueFrom` already.
    let plain = task.env.iter().filter(|variable| variable.value_from.is_none());
    command.envs(plain.map(|variable| (&variable.name, variable.value.as_deref().unwrap_or_default())));
}

fn facts<'a>(attempt: &Attempt) -> Vec<(&'a str, String)> {
    let job = &attempt.context.job;
    let id = attempt.assignment.attempt;
    let is_map = id.task.kind == TaskKind::Map;
    let job_id = format!("{}_0001", job.start_time);
    let task_id = format!("{job_id}_{}_{:06}", if is_map { 'm' } else { 'r' }, id.task.index);
    let inputs = job.spec.all_inputs().flat_map(|input| &input.paths).map(|path| uri(path)).collect::<Vec<_>>();
    vec![
        ("mapreduce.job.id", format!("job_{job_id}")),
        ("mapreduce.job.maps", attempt.assignment.maps.to_string()),
        ("mapreduce.job.reduces", attempt.assignment.reduces.to_string()),
        ("mapreduce.task.id", format!("task_{task_id}")),
        // As in Hadoop, a later AppMaster's attempts start at a multiple of 1000.
        ("mapreduce.task.attempt.id", format!("attempt_{task_id}_{}", id.epoch * 1000 + u64::from(id.number))),
        ("mapreduce.task.partition", id.task.index.to_string()),
        ("mapreduce.task.ismap", is_map.to_string()),
        ("mapreduce.task.output.dir", attempt.side_output_dir().display().to_string()),
        ("mapreduce.input.fileinputformat.inputdir", inputs.join(",")),
        ("mapreduce.output.fileoutputformat.outputdir", job.outputs[0].uri()),
    ]
}

fn input<'a>((file, piece): &(InputFile, Piece)) -> [(&'a str, String); 3] {
    [
        ("mapreduce.map.input.file", uri(&file.url)),
        ("mapreduce.map.input.start", piece.start.to_string()),
        ("mapreduce.map.input.length", piece.length.to_string()),
    ]
}

fn uri(path: &str) -> String {
    path.parse::<Location>().map_or_else(|_| path.to_owned(), |location| location.uri())
}
