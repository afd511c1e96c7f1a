//! Runs a job in this process, with the same AppMaster and workers as in a cluster.

use std::{
    collections::BTreeMap,
    fs,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::sleep,
};

use super::{AppMaster, Links, Message, Order};
use crate::{
    api::{manifest::Manifest, result_hash, to_json},
    model::{Failure, Reason, now, random_hex},
    scheduler::Progress,
    signals,
    store::{
        Location, Patience, Store, claim, cleanup,
        commit::{self, Outcome},
        journal::{Decision, Event, Journal, writer_in},
        listing,
        output::{Places, Success, check_writable},
        probe,
        staging::{Identity, StagedJob, Staging, run_folder},
        submit::{Submission, stage},
    },
    worker::{self, Site},
};

/// What the journal calls the place where a local run's writer is.
const PLACE: &str = "local";

/// `inspect` sees the staging folder of a run that has ended, before it is removed.
pub async fn run(
    manifest: &Manifest,
    workers: usize,
    show: impl Fn(&Progress),
    inspect: impl AsyncFnOnce(&Staging),
) -> anyhow::Result<Success> {
    let Places { output, staging_root } = Places::of(&manifest.spec)?;
    let store = Store::for_this_machine(manifest.spec.uses_workload_identity());
    let mut stopped = pin!(signals::termination()?);
    tokio::select! {
        waited = wait_for_input(&store, manifest) => waited?,
        () = &mut stopped => return Err(Failure::new(Reason::Killed, "the job was interrupted").into()),
    }
    let lock = LocalRoot::lock(&store, &staging_root).await?;
    let run = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S"), random_hex::<4>());
    let staging = Staging { store: store.clone(), folder: run_folder(&staging_root, None, &manifest.name, &run) };
    let hash = result_hash(&to_json(&manifest.spec));
    let submission = Submission {
        identity: Identity { namespace: None, name: manifest.name.clone(), run, hash },
        start_time: now(),
        spec: &manifest.spec,
        output: output.clone(),
        config_maps: &manifest.config_maps,
    };
    let outcome = match admit(&staging, submission).await {
        Ok(job) => execute(&staging, job, workers, show, stopped).await?,
        Err(failure) => Err(failure),
    };
    let success = match outcome {
        Ok(()) => Success::find(&store, &output).await?.context("_SUCCESS was removed as soon as it was written"),
        Err(failure) => Err(failure.into()),
    };
    inspect(&staging).await;
    // No resource will ever be deleted to clear this up.
    if let Err(error) = cleanup::purge(&staging).await {
        tracing::debug!(%error, "cannot clean up");
    }
    lock.into_iter().for_each(LocalRoot::remove);
    success
}

async fn wait_for_input(store: &Store, manifest: &Manifest) -> Result<(), Failure> {
    let (began, mut announced) = (Instant::now(), None);
    while let Some(marker) = listing::awaited_marker(store, &manifest.spec).await? {
        if manifest.spec.active_deadline().is_some_and(|deadline| began.elapsed() > deadline) {
            return Err(Failure::deadline_exceeded());
        }
        if announced.replace(marker.clone()) != announced {
            tracing::warn!("waiting for {marker}");
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn admit(staging: &Staging, submission: Submission<'_>) -> Result<StagedJob, Failure> {
    if staging.folder.bucket().is_some() {
        probe::race(staging).await?;
    }
    let job = staging.load_job(&stage(staging, submission).await?).await?;
    if let Some(claim) = claim::acquire(staging, &job).await? {
        let (name, marker) = (claim.holder.name, claim.staging.join("job.json"));
        let message =
            format!("the job {name} is writing {}; wait for it or, if it is dead, delete {marker}", job.output);
        return Err(Failure::new(Reason::OutputExists, message));
    }
    check_writable(&staging.store, &job.output, job.spec.output.mode()).await?;
    Ok(job)
}

pub async fn execute(
    staging: &Staging,
    job: StagedJob,
    workers: usize,
    show: impl Fn(&Progress),
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<Outcome> {
    let staging = Staging { store: staging.store.with_patience(Patience::LONG), ..staging.clone() };
    let (job, scratch) = (Arc::new(job), tempfile::Builder::new().prefix("kmr-").tempdir()?);
    let (master, Links { inbox, orders, mut progress }) = AppMaster::new(staging.clone(), job.clone(), Some(workers));
    let site = Site {
        staging,
        job: job.clone(),
        master: Arc::new(inbox.clone()),
        scratch: std::path::absolute(scratch.path())?,
        in_pod: false,
        files: Default::default(),
    };
    let interruptions = async {
        let deadline = job.spec.active_deadline();
        let failure = tokio::select! {
            () = stopped => Failure::new(Reason::Killed, "the job was interrupted"),
            () = sleep(deadline.unwrap_or_default()), if deadline.is_some() => Failure::deadline_exceeded(),
        };
        inbox.send(Message::Abort(failure)).await;
        if let Ok(again) = signals::termination() {
            again.await;
        }
    };
    let showing = async {
        while progress.changed().await.is_ok() {
            show(&progress.borrow_and_update());
        }
    };
    let running = pin!(async { tokio::join!(master.run(writer_in(PLACE), None), launch(site, orders), showing).0 });
    tokio::select! {
        outcome = running => Ok(outcome?),
        () = interruptions => Err(anyhow!("stopped without cleaning up")),
    }
}

async fn launch(site: Site, mut orders: mpsc::UnboundedReceiver<Order>) {
    let (site, mut dismissals, mut workers) = (Arc::new(site), BTreeMap::new(), JoinSet::new());
    while let Some(order) = orders.recv().await {
        match order {
            Order::Epoch(_) => {}
            Order::Remove(worker) => drop(dismissals.remove(&worker)),
            Order::Launch(launch) => {
                let (dismiss, dismissed) = oneshot::channel::<()>();
                dismissals.insert(launch.worker, dismiss);
                let dismissed = async { drop(dismissed.await) };
                workers.spawn(worker::serve(site.clone(), launch.worker, launch.resources.memory(), dismissed));
            }
        }
        while workers.try_join_next().is_some() {}
    }
    drop(dismissals);
    workers.join_all().await;
}

/// A staging root on this machine. Its lock proves that any run found in it is dead.
struct LocalRoot {
    path: std::path::PathBuf,
    _lock: fs::File,
}

impl LocalRoot {
    /// Also ends what a dead run left: its commit is finished if it was decided, and otherwise it is aborted.
    async fn lock(store: &Store, root: &Location) -> anyhow::Result<Option<Self>> {
        let Some(path) = root.local_path() else { return Ok(None) };
        let opened = fs::create_dir_all(&path).and_then(|()| fs::File::open(&path));
        let lock = opened.with_context(|| format!("cannot create {root}; choose an output in a writable folder"))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(anyhow!("another kmr is writing the same output, and holds {root}; wait for it to end"));
        }
        for job in store.list(&root.join("_local")).await?.folders {
            for folder in store.list(&job).await?.folders {
                settle(Staging { store: store.clone(), folder }).await?;
            }
        }
        Ok(Some(Self { path, _lock: lock }))
    }

    /// Removes only what is ours, since `storage.staging` may name any folder.
    fn remove(self) {
        for ours in ["_local", "_claims"] {
            _ = fs::remove_dir_all(self.path.join(ours));
        }
        _ = fs::remove_dir(&self.path);
    }
}

async fn settle(staging: Staging) -> anyhow::Result<()> {
    if staging.find_job().await?.is_some() {
        let mut journal = Journal::open(staging.clone(), writer_in(PLACE)).await?;
        let abort = Decision::Abort(Failure::new(Reason::Killed, "its process died"));
        if let Some(decision) = journal.interrupt(Event::Decided(abort)).await? {
            drop(commit::conclude(&mut journal, decision, Some(PLACE)).await?);
        }
    }
    Ok(cleanup::purge(&staging).await?)
}
