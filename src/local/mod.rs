//! Runs a job in this process, with the same AppMaster and workers as in a cluster.

mod execution;
pub mod kept;
mod locks;
mod recovery;
mod root;
mod run_lock;
pub mod scratch;
mod shuffle_memory;
pub mod trial;

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
pub use execution::execute;
use root::LocalRoot;
use run_lock::RunLock;
use scratch::Scratch;
use tokio::time::sleep;

use crate::{
    admission::{
        self,
        submit::{Submission, stage},
        waiting,
    },
    api::{manifest::Manifest, result_hash, to_json},
    model::{Failure, Reason, TaskId, now, random_hex},
    plan::{self, Extent, Job, Output, Plan},
    scheduler::Progress,
    signals,
    store::{
        ErrorKind, Location, Store, claim, cleanup,
        commit::Outcome,
        journal::JournalError,
        output::Success,
        probe,
        staging::{Identity, StagedJob, Staging, run_folder},
    },
    worker::{
        WorkerContext,
        java::IdleJvms,
        query_check::{Unchecked, check_queries},
        replay::NoMaster,
        variables::Variables,
    },
};

/// What the journal calls the place where a local run's writer is.
const PLACE: &str = "local";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The user asked for this job.
    Chosen,
    /// The same, and it is to reuse nothing.
    Fresh,
    /// Another job depends on it. It fails with `AlreadyDone` if its output is up to date and may not be replaced.
    Dependency,
    /// It is to read only so many records of each input.
    Sample(u64),
}

#[derive(Clone)]
pub struct Workers {
    /// How many tasks run at once.
    pub count: usize,
    pub variables: Variables,
    /// JVMs to share with other runs. By default a run has its own.
    pub jvms: Option<Arc<IdleJvms>>,
    /// Is given what each task's programs log, as it comes.
    pub echo: Option<fn(TaskId, &[u8])>,
}

/// Returns each output with its `_SUCCESS`. `inspect` sees an ended run's staging folder before it is removed.
pub async fn run(
    manifest: &Manifest,
    purpose: Purpose,
    workers: Workers,
    show: impl Fn(&Progress),
    inspect: impl AsyncFnOnce(&Staging),
) -> anyhow::Result<Vec<(Location, Success)>> {
    run_until(signals::termination()?, manifest, purpose, workers, show, inspect).await
}

/// As [`run`], for a run that ends as killed once `stopped` completes.
pub async fn run_until(
    stopped: impl Future<Output = ()>,
    manifest: &Manifest,
    purpose: Purpose,
    workers: Workers,
    show: impl Fn(&Progress),
    inspect: impl AsyncFnOnce(&Staging),
) -> anyhow::Result<Vec<(Location, Success)>> {
    let extent =
        Extent { sample: if let Purpose::Sample(records) = purpose { Some(records) } else { None }, up_to: None };
    let mut plan = plan::compile(&manifest.spec)?;
    plan.limit_to(extent);
    let outputs = plan.output_locations();
    let store = Store::on_this_machine(manifest.spec.buckets());
    let run = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S"), random_hex::<4>());
    let mut staging =
        Staging { store: store.clone(), folder: run_folder(&plan.staging_root, None, &manifest.name, &run) };
    let reuse = kept::to_stage(&plan, &manifest.name, &store, purpose == Purpose::Fresh)?;
    // What a run with `reuse` writes must outlast the process.
    if reuse.is_none() {
        staging.store = store.holding_in_memory(staging.objects(), shuffle_memory::budget()?);
    }
    let mut stopped = pin!(reason_to_stop(stopped, manifest.spec.active_deadline()));
    tokio::select! {
        waited = wait_for_input(&staging, &plan) => waited?,
        failure = &mut stopped => return Err(failure.into()),
    }
    let _root = LocalRoot::enter(&staging, outputs.clone()).await?;
    if let Some(folder) = staging.folder.local_path() {
        locks::create_private_folder(&folder).map_err(Failure::from)?;
    }
    let needs_lock = reuse.is_some() && staging.folder.bucket().is_some();
    let lock =
        needs_lock.then(|| RunLock::take(&staging.folder)).transpose().context("cannot write in XDG_CACHE_HOME")?;
    let hash = result_hash(&to_json(&manifest.spec));
    let submission = Submission {
        identity: Identity { namespace: None, name: manifest.name.clone(), run, hash },
        start_time: now(),
        spec: &manifest.spec,
        outputs: outputs.clone(),
        config_maps: &manifest.config_maps,
        reuse: reuse.clone(),
        is_forced: false,
    };
    let admitted = tokio::select! {
        admitted = admit(&staging, submission, purpose, &workers.variables) => admitted,
        failure = &mut stopped => Err(failure),
    };
    let outcome = match admitted {
        Ok(job) => match execute(&staging, &job, extent, workers, show, stopped).await {
            Err(error) if is_disk_full(&error) && staging.folder.bucket().is_none() => {
                free_the_disk(&staging, error).await?
            }
            ended => ended?,
        },
        Err(failure) => Err(failure),
    };
    let success = match outcome {
        Ok(()) => markers(&store, outputs).await,
        Err(failure) => Err(failure.into()),
    };
    inspect(&staging).await;
    // A local run has no resource whose deletion would remove its staging folder later.
    match cleanup::purge(&staging).await {
        Ok(()) => lock.into_iter().for_each(RunLock::release),
        Err(error) => tracing::debug!(%error, "cannot clean up"),
    }
    if let Some(reuse) = reuse
        && let Err(error) = kept::sweep_others(&store, &reuse.scope.folder).await
    {
        tracing::debug!(%error, "cannot sweep what other jobs have kept");
    }
    success
}

async fn markers(store: &Store, outputs: Vec<Location>) -> anyhow::Result<Vec<(Location, Success)>> {
    let mut markers = Vec::new();
    for output in outputs {
        let success = Success::find(store, &output).await?.context("_SUCCESS was removed as soon as it was written")?;
        markers.push((output, success));
    }
    Ok(markers)
}

/// Completes when the run is interrupted, or when `deadline` has passed since it was first polled.
pub async fn reason_to_stop(interrupted: impl Future<Output = ()>, deadline: Option<Duration>) -> Failure {
    tokio::select! {
        () = interrupted => Failure::new(Reason::Killed, "the job was interrupted"),
        () = sleep(deadline.unwrap_or_default()), if deadline.is_some() => Failure::deadline_exceeded(),
    }
}

fn is_disk_full(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(JournalError::Store(error)) if error.kind == ErrorKind::Full)
}

/// For a run that could not even write its journal. With the space that this frees, a decided commit may still finish.
async fn free_the_disk(staging: &Staging, error: anyhow::Error) -> anyhow::Result<Outcome> {
    let job = staging.find_job().await?.context("the run's staging folder has been deleted")?;
    recovery::settle(staging).await?;
    for output in &job.outputs {
        if Success::find(&staging.store, output).await?.is_none_or(|success| success.identity != job.identity) {
            return Ok(Err(Failure::new(Reason::DiskFull, format!("the disk is full ({error}); free some space"))));
        }
    }
    Ok(Ok(()))
}

async fn wait_for_input(staging: &Staging, plan: &Plan) -> Result<(), Failure> {
    let mut announced = None;
    while let Some(why) = waiting::awaited(staging, plan).await? {
        if announced.replace(why.clone()) != announced {
            tracing::warn!("waiting: {why}");
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn admit(
    staging: &Staging,
    submission: Submission<'_>,
    purpose: Purpose,
    variables: &Variables,
) -> Result<StagedJob, Failure> {
    if staging.folder.bucket().is_some() {
        probe::race(staging).await?;
    }
    let staged = staging.load_job(&stage(staging, submission).await?).await?;
    while let Some(claim) = claim::acquire(staging, &staged.identity, &staged.outputs).await? {
        if let Some(dead) = RunLock::of_dead_run(&claim.staging) {
            dead.end(&Staging { store: staging.store.clone(), folder: claim.staging }).await?;
            continue;
        }
        let advice = format!("wait for it or, if it is dead, delete {}", claim.to_delete_if_dead());
        let message = format!("the job {} is writing {}; {advice}", claim.holder.name, claim.output);
        return Err(Failure::new(Reason::OutputExists, message));
    }
    let job = Arc::new(Job::of(&staged)?);
    // A job that may replace all its outputs is meant to run each time.
    match purpose == Purpose::Dependency && !job.plan.outputs().all(Output::replaces) {
        true => admission::check_dependency(&staging.store, &job).await?,
        false => admission::check_all_writable(&staging.store, &job.plan).await?,
    }
    if job.plan.has_queries() && !job.plan.checks_queries_first() {
        let scratch = Scratch::create()?;
        let context = WorkerContext::new(staging.clone(), job, Arc::new(NoMaster::default()), scratch.path(), false);
        let checked = check_queries(context.with_variables(variables.clone())).await;
        checked.map_err(|(Unchecked::Refused(failure) | Unchecked::NoDuckDb(failure))| failure)?;
    }
    Ok(staged)
}
