//! Connects an admitted job's AppMaster to workers in this process, and runs them to the end.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

use super::{PLACE, Workers, scratch::Scratch};
use crate::{
    appmaster::{AppMaster, Links, Message, Order, Tuning},
    model::Failure,
    plan::{self, Extent, Job},
    scheduler::Progress,
    signals,
    store::{
        Patience,
        commit::Outcome,
        journal::writer_in,
        staging::{StagedJob, Staging},
    },
    worker::{self, WorkerContext},
};

pub async fn execute(
    staging: &Staging,
    staged: &StagedJob,
    extent: Extent,
    workers: Workers,
    show: impl Fn(&Progress),
    stopped: impl Future<Output = Failure>,
) -> anyhow::Result<Outcome> {
    let staging = Staging {
        store: staging.store.with_patience(Patience::LONG).keeping_in(staged.reuse.as_ref()),
        ..staging.clone()
    };
    let job = Arc::new(Job::of(staged)?.limited_to(extent));
    let spec = plan::spec_of(staged)?;
    let scratch = Scratch::create().context("cannot create a working folder; check TMPDIR")?;
    let tuning = Tuning::on_this_machine(spec, workers.count)?;
    let (master, Links { inbox, orders, mut progress }) = AppMaster::new(staging.clone(), job.clone(), tuning);
    let context = WorkerContext::new(staging, job, Arc::new(inbox.clone()), scratch.path(), false)
        .with_jvms(workers.jvms)
        .with_echo(workers.echo)
        .with_variables(workers.variables);
    let interruptions = async {
        inbox.send(Message::Abort(stopped.await)).await;
        if let Ok(again) = signals::termination() {
            again.await;
        }
    };
    let showing = async {
        // `show` may pass over a change that comes too soon, and a slow task may bring no other for a long time.
        while timeout(Duration::from_secs(1), progress.changed()).await.unwrap_or(Ok(())).is_ok() {
            show(&progress.borrow_and_update());
        }
    };
    let running = pin!(async { tokio::join!(master.run(writer_in(PLACE), None), launch(context, orders), showing).0 });
    tokio::select! {
        outcome = running => Ok(outcome?),
        () = interruptions => Err(anyhow!("stopped without cleaning up")),
    }
}

async fn launch(context: WorkerContext, mut orders: mpsc::UnboundedReceiver<Order>) {
    let context = Arc::new(context);
    let mut dismissals = BTreeMap::new();
    let mut workers = JoinSet::new();
    while let Some(order) = orders.recv().await {
        match order {
            Order::Epoch(_) => {}
            Order::Remove(worker) => drop(dismissals.remove(&worker)),
            Order::Launch(launch) => {
                let (dismiss, dismissed) = oneshot::channel::<()>();
                dismissals.insert(launch.worker, dismiss);
                let dismissed = async { drop(dismissed.await) };
                let resources = &launch.settings.resources;
                workers.spawn(worker::serve(
                    context.clone(),
                    launch.worker,
                    resources.memory(),
                    resources.slots(),
                    dismissed,
                ));
            }
        }
        while workers.try_join_next().is_some() {}
    }
    drop(dismissals);
    workers.join_all().await;
}
