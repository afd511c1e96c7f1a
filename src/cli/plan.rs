//! `kmr plan`: what a job would do.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use super::source::{ParameterArgs, Source};
use crate::{
    api::{self, JobSpec, OutputMode},
    engine::splits::Piece,
    model::{TaskId, TaskKind},
    plan::Places,
    splitting,
    store::{Store, old_output, output::check_writable},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmr plan job.yaml | less")]
pub struct Args {
    /// A manifest with MapReduceJobs, or - for standard input.
    file: PathBuf,
    #[command(flatten)]
    parameters: ParameterArgs,
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    for (index, job) in Source::read(&args.file, &args.parameters)?.local_jobs()?.into_iter().enumerate() {
        let yaml = api::yaml::to_yaml(&describe(&job.name, job.spec).await?);
        super::print(&format!("{}{yaml}", if index == 0 { "" } else { "---\n" }))?;
    }
    Ok(())
}

async fn describe(name: &str, spec: JobSpec) -> anyhow::Result<Value> {
    let reason_for_one_reducer = spec.reason_for_one_reducer();
    let spec = spec.with_defaults();
    let store = Store::on_this_machine(spec.buckets());
    let places = Places::of(&spec)?;
    places.check_not_read_back(&spec)?;
    let output = places.output;
    let plan = splitting::make(&store, &spec, &output).await?;
    let piece = |piece: &Piece| json!({"url": plan.files[piece.file as usize].url, "start": piece.start, "length": piece.length});
    let task = |index| TaskId { round: Default::default(), kind: TaskKind::Map, index }.to_string();
    let splits: BTreeMap<_, Value> =
        plan.splits.iter().zip(0..).map(|(split, index)| (task(index), split.iter().map(piece).collect())).collect();
    let mut document =
        json!({"name": name, "spec": spec, "maps": splits.len(), "reducers": plan.reduces, "splits": splits});
    if let Some(reason) = reason_for_one_reducer {
        document["whyOneReducer"] = reason.into();
    }

    let writable = async {
        check_writable(&store, &output, spec.output.mode()).await?;
        old_output::check_layout(&store, &output, &spec.output).await
    };
    if let Err(failure) = writable.await {
        document["wouldFail"] = failure.message.into();
        return Ok(api::to_json(&document));
    }
    let old = old_output::everything(&store, &output, &spec.output);
    match spec.output.mode() {
        OutputMode::ErrorIfExists => {}
        OutputMode::Overwrite => document["deletes"] = json!(old.await?),
        // Which partitions it writes is known only once it has run.
        OutputMode::OverwritePartitions => {
            let mut old = old.await?;
            old.retain(|file| file.parent() != output);
            document["mayDelete"] = json!(old);
        }
    }
    Ok(api::to_json(&document))
}
