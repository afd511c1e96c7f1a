//! `kmr appmaster`: the process in an AppMaster's pod.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    process::ExitCode,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context;
use axum::Router;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::{
    net::TcpSocket,
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use super::{
    AppMaster, Inbox, Links, Message, Tuning,
    children::{Children, Parent},
    http,
    launcher::Launcher,
};
use crate::{
    api::{self, JobSpec, manifest::parse_spec, names::REPORT_ANNOTATION, result_hash},
    plan::{self, Job},
    pods::{EXIT_DISRUPTED, Installation, PORT, Run, WorkerTemplate, bounded, limits::Limits},
    protocol::{Master, TOKEN_VARIABLE},
    scheduler::{JobState, Progress},
    signals,
    store::{
        ErrorKind, Location, StoreError, cleanup, commit,
        journal::{Decision, Journal, JournalError, writer_in},
        staging::Staging,
    },
    system,
};

/// Keeps a job to one write a second, besides changes of state.
const REPORT_PAUSE: Duration = Duration::from_secs(1);
const MAX_EARLIER_ATTEMPTS: usize = 2000;
const RUNNING_PAUSE: Duration = Duration::from_secs(2);
const LAST_CALLS: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    pod: String,
    /// An earlier AppMaster's pod that is known to have ended.
    #[arg(long)]
    ended_pod: Option<String>,
    #[arg(long)]
    staging: Location,
    #[arg(long)]
    job_digest: String,
    #[arg(long)]
    job_uid: String,
    #[command(flatten)]
    installation: Installation,
    /// Where the storage Secret is mounted.
    #[arg(long)]
    keys: Option<std::path::PathBuf>,
    #[arg(long, env = "KMR_POD_IP")]
    pod_ip: IpAddr,
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: String,
    #[arg(long, env = crate::store::sealed::KEY_VARIABLE, hide_env_values = true)]
    staging_key: Option<String>,
}

pub async fn main(args: Args) -> anyhow::Result<ExitCode> {
    let terminated = signals::termination()?;
    let client = Client::try_default().await.context("cannot reach the API server")?;
    run(args, client, Box::new(listen_on_tcp), terminated).await
}

fn listen_on_tcp(address: SocketAddr, router: Router) -> io::Result<()> {
    const BACKLOG: u32 = 1024;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    system::spawn(axum::serve(socket.listen(BACKLOG)?, router).into_future());
    Ok(())
}

/// Starts to answer workers at an address.
type Listen = Box<dyn FnOnce(SocketAddr, Router) -> io::Result<()> + Send>;

pub async fn run(
    args: Args,
    client: Client,
    listen: Listen,
    terminated: impl Future<Output = ()>,
) -> anyhow::Result<ExitCode> {
    let progress = OnceLock::new();
    let outcome = tokio::select! {
        biased;
        outcome = serve(args, client, listen, &progress) => outcome,
        () = async { terminated.await; finish_committing(progress.get()).await } => return Ok(EXIT_DISRUPTED.into()),
    };
    match outcome {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error) if is_disruption(&error) => {
            tracing::warn!("stopping: {error:#}");
            Ok(EXIT_DISRUPTED.into())
        }
        Err(error) => Err(error),
    }
}

/// What deletes this pod may also delete the job and its keys, so that nobody else could finish a started commit.
async fn finish_committing(progress: Option<&watch::Receiver<Progress>>) {
    if let Some(mut progress) = progress.filter(|progress| progress.borrow().state == JobState::Committing).cloned() {
        tracing::info!("asked to stop, but finishing the commit first");
        _ = progress.wait_for(|progress| progress.state != JobState::Committing).await;
    }
}

/// Whether a replacement should not count against `appMaster.maxAttempts`.
fn is_disruption(error: &anyhow::Error) -> bool {
    let passes = |error: &StoreError| error.kind == ErrorKind::Unavailable;
    match error.downcast_ref() {
        Some(JournalError::Store(error)) => passes(error),
        Some(JournalError::Fenced | JournalError::Gone) => true,
        None => error.downcast_ref().is_some_and(passes),
    }
}

async fn serve(
    args: Args,
    client: Client,
    listen: Listen,
    shared_progress: &OnceLock<watch::Receiver<Progress>>,
) -> anyhow::Result<()> {
    let staging = Staging::in_pod(args.keys.clone(), args.staging_key.as_deref(), args.staging.clone())?;
    let (staging, job) = match staging.join_run(&args.job_digest).await {
        Err(error) if error.kind == ErrorKind::Sealed => {
            return end_without_key(&args, client, staging, error, shared_progress).await;
        }
        joined => joined?,
    };
    let spec = plan::spec_of(&job)?;
    let job = Arc::new(Job::of(&job)?);
    let address = SocketAddr::new(args.pod_ip, PORT);
    let template = worker_template(&args, &job, &spec, address);
    let pods = Api::namespaced(client.clone(), &template.run.namespace);
    let jobs = api::jobs(client.clone(), &template.run.namespace);

    // Otherwise the first pods could be launched with resources that have since been corrected.
    let (live, limits) =
        tokio::join!(bounded(jobs.get(&job.identity.name)), Limits::of(client, &template.run.namespace));
    let parent = spec.jar.is_some().then(|| Parent::of(&template.run, spec.clone()));
    let generation = live.as_ref().ok().and_then(|live| live.metadata.generation);
    let edited = live.ok().and_then(|live| live_tuning(&live, &job, &limits));
    let tuning = edited.map_or_else(|| Tuning::in_cluster(spec, &limits), Ok)?;
    let (master, Links { inbox, orders, progress }) = AppMaster::new(staging.clone(), job.clone(), tuning);
    shared_progress.get_or_init(|| progress.clone());
    let answering: Arc<dyn Master> = match parent {
        Some(parent) => Arc::new(Children {
            parent,
            jobs: jobs.clone(),
            pods: pods.clone(),
            pod: args.pod.clone(),
            staging: staging.clone(),
            inbox: inbox.clone(),
        }),
        None => Arc::new(inbox.clone()),
    };
    listen(address, http::router(answering, &args.token))?;
    system::spawn(follow_edits(jobs, job.clone(), generation, limits, inbox.clone()));
    system::spawn(show_running(staging.clone(), inbox.clone()));
    let launching = system::spawn(Launcher::new(pods.clone(), template, inbox).run(orders));
    let reporting = system::spawn(report(pods, args.pod.clone(), progress));

    match master.run(writer_in(&args.pod), args.ended_pod.as_deref()).await? {
        Ok(()) => tracing::info!("the job succeeded"),
        Err(failure) => tracing::warn!("the job did not succeed: {failure}"),
    }
    // The operator does all this again. Doing it here keeps a large job's deletions out of the operator.
    let last_calls = timeout(LAST_CALLS, async { (launching.await, reporting.await) });
    let outputs = job.plan.output_locations();
    let (_, swept) = tokio::join!(last_calls, cleanup::sweep(&staging, &outputs));
    Ok(swept?)
}

/// Without the run's key no task can run, but a commit that is decided can be finished.
async fn end_without_key(
    args: &Args,
    client: Client,
    staging: Staging,
    error: StoreError,
    shared_progress: &OnceLock<watch::Receiver<Progress>>,
) -> anyhow::Result<()> {
    let (progress, watched) = watch::channel(Progress::default());
    shared_progress.get_or_init(|| watched.clone());
    let reporting = system::spawn(report(Api::default_namespaced(client), args.pod.clone(), watched));
    let mut journal = Journal::open(staging, writer_in(&args.pod)).await?;
    if let Some(Decision::Commit(_)) = journal.decision().await? {
        progress.send_modify(|progress| progress.state = JobState::Committing);
    }
    // What this pod writes is not sealed, so that the operator can read it with any key or none.
    journal.staging.store = journal.staging.store.clone().with_key(None);
    let outcome = commit::conclude_or_abort(&mut journal, error.into(), args.ended_pod.as_deref()).await?;
    progress.send_modify(|progress| progress.state = JobState::after(&outcome));
    drop(progress);
    drop(timeout(LAST_CALLS, reporting).await);
    Ok(())
}

fn worker_template(args: &Args, job: &Job, spec: &JobSpec, master: SocketAddr) -> WorkerTemplate {
    let run = Run {
        namespace: job.identity.namespace.clone().unwrap_or_default(),
        job_name: job.identity.name.clone(),
        job_uid: args.job_uid.clone(),
        id: job.identity.run.clone(),
        staging: args.staging.to_string(),
        job_digest: args.job_digest.clone(),
        secret_name: args.keys.as_ref().map(|_| spec.secret_name().to_owned()),
        buckets: spec.buckets().to_vec(),
        installation: args.installation.clone(),
    };
    WorkerTemplate { run, master }
}

/// From the live spec, if that is valid and still asks for this run's result.
fn live_tuning(live: &DynamicObject, job: &Job, limits: &Limits) -> Option<Tuning> {
    let spec = parse_spec(&live.data["spec"]).ok().filter(|_| result_hash(&live.data["spec"]) == job.identity.hash)?;
    Tuning::in_cluster(spec, limits).ok()
}

/// `generation` is that of the spec which the AppMaster has already.
async fn follow_edits(
    jobs: Api<DynamicObject>,
    job: Arc<Job>,
    mut generation: Option<i64>,
    limits: Limits,
    inbox: Inbox,
) {
    let config = watcher::Config::default().fields(&format!("metadata.name={}", job.identity.name));
    let mut edits = pin!(watcher(jobs, config).default_backoff().applied_objects());
    while let Some(edit) = edits.next().await {
        match edit {
            Ok(live) if std::mem::replace(&mut generation, live.metadata.generation) != generation => {
                if let Some(tuning) = live_tuning(&live, &job, &limits) {
                    inbox.send(Message::Retune(tuning.into())).await;
                }
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot watch the job for edits"),
        }
    }
}

/// The journal has only attempts that have ended. Ends once the run is decided.
async fn show_running(staging: Staging, inbox: Inbox) {
    let mut shown = Vec::new();
    sleep(RUNNING_PAUSE).await;
    // Nothing else records the attempts that earlier AppMasters left unfinished.
    let mut earlier = staging.running().await.unwrap_or_default();
    earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER_ATTEMPTS));
    loop {
        let (reply, replied) = oneshot::channel();
        inbox.send(Message::ListRunning(reply)).await;
        let Ok(running) = replied.await else { return };
        if running != shown && staging.note_running(&[&earlier[..], &running].concat()).await.is_ok() {
            shown = running;
        }
        sleep(RUNNING_PAUSE).await;
    }
}

/// Ends after the AppMaster's last report.
async fn report(pods: Api<Pod>, name: String, mut progress: watch::Receiver<Progress>) {
    // The first report says that the AppMaster has started, however long the input then takes to list.
    progress.mark_changed();
    while progress.changed().await.is_ok() {
        let shown = progress.borrow_and_update().clone();
        let text = api::to_json(&shown).to_string();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {REPORT_ANNOTATION: text}}}));
        if let Err(error) = bounded(pods.patch_metadata(&name, &PatchParams::default(), &patch)).await {
            tracing::warn!(%error, "cannot report progress");
            progress.mark_changed();
            sleep(REPORT_PAUSE).await;
        }
        let mut states = progress.clone();
        let has_moved_on = |now: &Progress| now.state != shown.state || now.state != JobState::Running;
        drop(timeout(REPORT_PAUSE, async { states.wait_for(has_moved_on).await.map(drop) }).await);
    }
}
