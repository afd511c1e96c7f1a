//! `kmr worker`: the process in a map or reduce pod.

use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::WorkerContext;
use crate::{
    model::WorkerId,
    plan::Job,
    protocol::{LONG_POLL, Master, Reply, Request, TOKEN_VARIABLE},
    signals,
    store::{Location, staging::Staging},
};

/// After this long without an answer, the AppMaster has been replaced or has given up on this worker.
const LOSS_OF_CONTACT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    id: WorkerId,
    /// The AppMaster's address and port.
    #[arg(long)]
    master: SocketAddr,
    #[arg(long)]
    staging: Location,
    #[arg(long)]
    job_digest: String,
    /// Where the storage Secret is mounted.
    #[arg(long)]
    keys: Option<std::path::PathBuf>,
    /// What the job asked for, in bytes.
    #[arg(long)]
    memory: u64,
    /// What the container got, in bytes. A LimitRange may make it less.
    #[arg(long, env = "KMR_MEMORY_LIMIT")]
    memory_limit: u64,
    /// How many attempts it may be given at once.
    #[arg(long)]
    slots: u32,
    #[arg(long)]
    scratch: std::path::PathBuf,
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: String,
    #[arg(long, env = crate::store::sealed::KEY_VARIABLE, hide_env_values = true)]
    staging_key: Option<String>,
}

/// Returns whether a signal stopped it.
pub async fn main(args: Args) -> anyhow::Result<bool> {
    let termination = signals::termination()?;
    // An empty list of roots, because the job's image may have none and this client needs none.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(3 * LONG_POLL).build()?;
    run(args, Box::new(client), termination).await
}

pub async fn run(args: Args, network: Box<dyn Network>, termination: impl Future<Output = ()>) -> anyhow::Result<bool> {
    let mut was_terminated = false;
    let terminated = async {
        termination.await;
        was_terminated = true;
    };
    let (staging, job) =
        Staging::in_pod(args.keys, args.staging_key.as_deref(), args.staging)?.join_run(&args.job_digest).await?;
    let job = Arc::new(Job::of(&job)?);
    let master = Arc::new(Remote { network, address: args.master, token: args.token, lost: OnceLock::new() });
    let context = WorkerContext::new(staging, job, master.clone(), args.scratch, true);
    super::serve(Arc::new(context), args.id, args.memory.min(args.memory_limit), args.slots, terminated).await;
    match master.lost.get() {
        Some(why) => Err(anyhow!("cannot reach the AppMaster; check for a NetworkPolicy: {why}")),
        None => Ok(was_terminated),
    }
}

/// Makes one try at a call to the AppMaster.
#[async_trait]
pub trait Network: Send + Sync {
    async fn try_call(&self, master: SocketAddr, token: &str, request: &Request) -> anyhow::Result<Reply>;
}

#[async_trait]
impl Network for reqwest::Client {
    async fn try_call(&self, master: SocketAddr, token: &str, request: &Request) -> anyhow::Result<Reply> {
        let response = self.post(format!("http://{master}/call")).bearer_auth(token).json(request).send().await?;
        if !response.status().is_success() {
            bail!("the answer was {}", response.status());
        }
        response.json().await.context("the answer was unreadable")
    }
}

struct Remote {
    network: Box<dyn Network>,
    address: SocketAddr,
    token: String,
    /// Why contact was given up.
    lost: OnceLock<String>,
}

#[async_trait]
impl Master for Remote {
    async fn call(&self, request: Request) -> Reply {
        let began = Instant::now();
        loop {
            match self.network.try_call(self.address, &self.token, &request).await {
                Ok(reply) => return reply,
                Err(error) if began.elapsed() > LOSS_OF_CONTACT => {
                    self.lost.get_or_init(|| format!("{error:#}"));
                    return Reply::Exit;
                }
                Err(_) => sleep(Duration::from_millis(500)).await,
            }
        }
    }
}

/// Copies this program to where a container of the job's own image can run it.
pub fn install(to: &std::path::Path) -> anyhow::Result<()> {
    fs::copy(std::env::current_exe()?, to).map(drop).with_context(|| format!("cannot copy kmr to {}", to.display()))
}
