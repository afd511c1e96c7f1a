//! `kmr run --task`: one map, on the split that it had.

use std::sync::Arc;

use anyhow::{Context, ensure};

use super::display;
use crate::{
    admission::submit::{Submission, stage},
    api::manifest::Manifest,
    local::scratch::Scratch,
    model::{AttemptId, Failure, TaskId, TaskKind, now},
    plan::Places,
    signals,
    splitting::{self, Plan},
    store::{
        Location, Store,
        staging::{Identity, Staging},
    },
    worker::{
        WorkerContext,
        replay::{NoMaster, replay},
    },
};

pub async fn main(manifest: &Manifest, task: TaskId, recorded: Option<Location>) -> anyhow::Result<()> {
    ensure!(
        task.kind == TaskKind::Map,
        "only a map can be replayed, since a reducer's input is deleted when its run ends"
    );
    let spec = &manifest.spec;
    let store = Store::on_this_machine(spec.buckets());
    let plan: Plan = match recorded {
        None => splitting::make(&store, spec, &Places::of(spec)?.output).await?,
        Some(folder) => {
            let found =
                super::cluster::with_key_of_run(Staging { store: store.clone(), folder }).await?.find_plan().await?;
            found.context("no run has its splits there; give --staging the job's status.staging")?
        }
    };
    ensure!(
        (task.index as usize) < plan.splits.len(),
        "there is no {task}, since the job has {} maps",
        plan.splits.len()
    );
    let assignment = plan.assignment(AttemptId { task, epoch: 0, number: 0 });
    for (file, piece) in &assignment.pieces {
        display::say(&format!("Reading {} bytes from offset {} of {}.", piece.length, piece.start, file.url));
    }

    // The task's files, and any that it writes, stay in a temporary folder that is removed when this process ends.
    let stopped = signals::termination()?;
    let temporary = Scratch::create()?;
    let scratch = temporary.path();
    let root: Location = scratch.to_string_lossy().parse().map_err(anyhow::Error::msg)?;
    let staging = Staging { store, folder: root.join("staging/_local/replay/run") };
    let identity = Identity { namespace: None, name: manifest.name.clone(), run: "replay".into(), hash: String::new() };
    let submission = Submission {
        identity,
        start_time: now(),
        spec,
        output: root.join("output"),
        config_maps: &manifest.config_maps,
    };
    let job = Arc::new(staging.load_job(&stage(&staging, submission).await?).await?);
    let context =
        WorkerContext { staging, job, master: Arc::new(NoMaster), scratch, in_pod: false, files: Default::default() };
    let (outcome, log) = replay(context, assignment, stopped).await;
    String::from_utf8_lossy(&log).lines().for_each(display::say);
    let counters = outcome.map_err(|failure| Failure { stderr: None, ..failure })?;
    display::say(&format!("{}Succeeded: {task}", display::counters(&counters)));
    Ok(())
}
