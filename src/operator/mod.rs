//! Turns `MapReduceJob`s into runs. Each reconcile observes, decides one step, takes it, and writes status once.

mod access;
mod app_masters;
mod cleanup;
pub mod cron;
pub mod decide;
pub mod ending;
mod events;
mod job_calls;
mod kept;
mod keys;
mod lease;
mod metrics;
pub mod observe;
mod recent;
mod reconcile;
mod recount;
mod roster;
mod secrets;
mod server;
mod shares;
mod shipped;
mod staging_key;
mod start;
pub mod status;
mod steps;
mod summary;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    collections::HashMap,
    net::SocketAddr,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use futures::{FutureExt, TryFutureExt};
use kube::{Client, Config, runtime::events::Recorder};
use lease::Candidate;
use metrics::Metrics;
use roster::Roster;
use serde_json::Value;
use shares::Shares;
use tokio::time::sleep;

use crate::{
    api::schema,
    pods::{Installation, bounded},
    store::{Location, Store},
    system,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    installation: Installation,
    /// A namespace in which jobs may run. Repeat it for each.
    #[arg(long = "job-namespace")]
    job_namespaces: Vec<String>,
    /// Watches only those namespaces, and so needs no ClusterRole.
    #[arg(long)]
    namespaced: bool,
    /// A store that jobs may use, such as https://s3.eu-west-1.amazonaws.com. Repeat it for each. Default: any.
    #[arg(long = "allowed-endpoint")]
    allowed_endpoints: Vec<url::Url>,
    /// How many jobs a namespace may run at once.
    #[arg(long, default_value_t = 20)]
    max_running_jobs: usize,
    /// NAMESPACE=NUMBER: the same, for one namespace. Repeat it for each.
    #[arg(long, value_parser = parse_cap)]
    max_running_jobs_in: Vec<(String, usize)>,
    /// Allows workload identity. The operator uses its own identity only under this URL.
    #[arg(long)]
    identity_root: Option<Location>,
    /// Where probes and metrics are served.
    #[arg(long, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// Serves the web page here too, to those who bring a Kubernetes token.
    #[arg(long)]
    ui_listen: Option<SocketAddr>,
    /// The address under which people reach that page.
    #[arg(long)]
    ui_url: Option<String>,
}

fn parse_cap(text: &str) -> Result<(String, usize), String> {
    let parsed = text.split_once('=').and_then(|(namespace, cap)| Some((namespace.to_owned(), cap.parse().ok()?)));
    parsed.ok_or_else(|| "write NAMESPACE=NUMBER".into())
}

pub struct Operator {
    args: Args,
    client: Client,
    recorder: Recorder,
    metrics: Metrics,
    roster: Mutex<Roster>,
    app_master_pods: Mutex<app_masters::AppMasterPods>,
    /// By UID, the jobs whose latest steps all failed. After a restart the count begins again.
    failing_since: Mutex<HashMap<String, jiff::Timestamp>>,
    /// By job UID, the store that each running job's Secret last opened.
    last_stores: Mutex<HashMap<String, Store>>,
    /// By namespace, what a sweep of a scope holds while it goes on.
    sweeps: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    shares: Shares,
    leading_since: std::sync::OnceLock<jiff::Timestamp>,
    is_ready: std::sync::atomic::AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into its message, so that it costs one resource and can show in that resource's status.
fn without_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    // These futures are large, and each caller would otherwise hold and copy them again.
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map_err(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("the operator panicked ({}); this is a bug in kmr, so please report it", said.unwrap_or("no message"))
    })
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    ensure!(args.identity_root.as_ref().is_none_or(|root| root.bucket().is_some()), "--identity-root must be a URL");
    let mut terminated = pin!(crate::signals::termination()?);
    let cluster = Config::infer().await.context("cannot find the API server")?;
    let operator = Operator::new(args, Client::try_from(cluster.clone())?);
    server::start(&operator, cluster).await?;
    tokio::select! {
        biased;
        () = &mut terminated => return Ok(()),
        () = operator.wait_for_definitions() => operator.is_ready.store(true, Relaxed),
    }
    operator.serve(terminated).await
}

impl Operator {
    pub fn new(args: Args, client: Client) -> Arc<Self> {
        Arc::new(Self {
            roster: Mutex::new(Roster::new(args.max_running_jobs, args.max_running_jobs_in.iter().cloned().collect())),
            shares: Shares::new(&args.job_namespaces),
            app_master_pods: Mutex::default(),
            last_stores: Mutex::default(),
            sweeps: Mutex::default(),
            args,
            recorder: Recorder::new(client.clone(), "kmr-operator".into()),
            client,
            metrics: Metrics::new(),
            failing_since: Mutex::default(),
            leading_since: Default::default(),
            is_ready: false.into(),
        })
    }

    /// Waits for the Lease, and leads until it is lost or `terminated` completes.
    pub async fn serve(self: Arc<Self>, terminated: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut candidate = Candidate::new(self.client.clone());
        let leading = async {
            candidate.win().await;
            tracing::info!(namespaces = ?self.args.job_namespaces, "leading, and watching for jobs");
            self.metrics.leader.set(1);
            self.leading_since.get_or_init(system::now);
            tokio::select! {
                biased;
                error = candidate.hold() => error,
                _ = async { tokio::join!(self.clone().watch_jobs(), cron::run(self.clone())) } => {
                    anyhow::anyhow!("the watches ended")
                }
            }
        };
        // Every step can be cut short and repeated, so there is nothing to wait for.
        tokio::select! {
            biased;
            () = terminated => {}
            error = leading => return Err(error),
        }
        candidate.resign().await;
        tracing::info!("stopped on request");
        Ok(())
    }

    /// Waits for current CRDs. With older ones, the API server would silently drop part of every status.
    async fn wait_for_definitions(&self) {
        let mut pause = Duration::from_millis(250);
        while let Err(error) = self.check_definitions().await {
            tracing::warn!("not ready: {error:#}");
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    async fn check_definitions(&self) -> anyhow::Result<()> {
        let request = http::Request::get("/openapi/v3/apis/kmr.dev/v1").body(Vec::new())?;
        let served: Value = bounded(self.client.request(request)).await.context("cannot read kmr's definitions")?;
        for definition in schema::definitions() {
            let kind = definition["spec"]["names"]["kind"].as_str().unwrap_or_default();
            let served = &served["components"]["schemas"][format!("dev.kmr.v1.{kind}")];
            if let Some(field) = schema::missing_field(schema::schema_of(&definition), served) {
                anyhow::bail!("the definition of {kind} lacks {field}; apply the output of `kmr crd`");
            }
        }
        Ok(())
    }

    /// The namespaces to watch for jobs, where `None` is all of them.
    fn scopes(&self) -> Vec<Option<&str>> {
        match self.args.namespaced {
            true => self.args.job_namespaces.iter().map(|namespace| Some(namespace.as_str())).collect(),
            false => vec![None],
        }
    }

    fn is_enabled(&self, namespace: &str) -> bool {
        self.args.job_namespaces.iter().any(|enabled| enabled == namespace)
    }
}
