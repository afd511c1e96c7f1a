//! The web page and its data, on a port of this machine.
//!
//! They come from the operator, through the API server. For someone who may not port-forward to it, this process serves
//! them itself, with the job's Secret.

use std::{
    io::IsTerminal,
    net::Ipv4Addr,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpListener,
};

use super::{
    cluster::{Cluster, Target, job_name},
    display,
};
use crate::{
    pods::bounded,
    report::{Report, reader::Reader},
    signals,
    web::{self, Door},
};

pub const USUAL_PORT: u16 = 7471;
const OPERATOR: &str = "app.kubernetes.io/name=kmr,app.kubernetes.io/component=operator";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kmr ui\n  kmr ui wordcount -n etl --port 0")]
pub struct Args {
    /// Default: the list of jobs.
    #[arg(value_parser = job_name)]
    job: Option<String>,
    /// The port on this machine; 0 picks a free one.
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// Only prints the address.
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn ui(args: Args, outer: Target) -> anyhow::Result<()> {
    let (stopped, cluster) = (signals::termination()?, args.target.or(outer).connect().await?);
    let gateway = Gateway::open(&cluster, args.port).await?;
    let route = args.job.map_or(String::new(), |name| format!("#/{}/{name}", cluster.namespace));
    let url = format!("{}/{route}", gateway.origin);
    super::print(&format!("{url}\n"))?;
    display::say("Serving the page at that address until Ctrl-C.");
    if !args.no_browser && std::io::stdout().is_terminal() {
        drop(Command::new("xdg-open").arg(url).stdout(Stdio::null()).stderr(Stdio::null()).spawn());
    }
    stopped.await;
    Ok(())
}

pub struct Gateway {
    origin: String,
    namespace: String,
    http: reqwest::Client,
}

impl Gateway {
    pub async fn open(cluster: &Cluster, port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let origin = format!("http://{}", listener.local_addr()?);
        match tunnel(cluster).await {
            Ok(_) => drop(tokio::spawn(forward(listener, cluster.clone()))),
            Err(error) => {
                tracing::debug!("reading the store from here: {error:#}");
                let reader =
                    Reader::new(cluster.client.clone(), vec![cluster.namespace.clone()], Arc::new(cluster.clone()));
                tokio::spawn(axum::serve(listener, web::router(reader.into(), Door::Private)).into_future());
            }
        }
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(120)).build()?;
        Ok(Self { origin, namespace: cluster.namespace.clone(), http })
    }

    /// `path` is a job's name and what follows it.
    pub async fn text(&self, path: &str, run: Option<i32>, from: usize) -> anyhow::Result<String> {
        let run = run.map_or(String::new(), |run| format!("&run={run}"));
        let asked =
            self.http.get(format!("{}/api/jobs/{}/{path}?from={from}{run}", self.origin, self.namespace)).send();
        let response = asked.await.map_err(|_| anyhow!("the connection to the operator broke; try again"))?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{text}");
        Ok(text)
    }

    pub async fn json<T: DeserializeOwned>(&self, path: &str, run: Option<i32>, from: usize) -> anyhow::Result<T> {
        serde_json::from_str(&self.text(path, run, from).await?)
            .context("the operator is of another version; install that kmr")
    }

    /// Without the attempts that have ended, which may be very many.
    pub async fn outline(&self, name: &str, run: Option<i32>) -> anyhow::Result<Report> {
        self.json(name, run, usize::MAX).await
    }
}

/// The replicas that serve the cluster's namespace. `KMR_NAMESPACE` says where to look, for those who may not search.
async fn operators(Cluster { client, namespace }: &Cluster) -> kube::Result<Vec<Pod>> {
    let list = async |pods: Api<Pod>| bounded(pods.list(&ListParams::default().labels(OPERATOR))).await;
    let within = |namespace: &str| Api::namespaced(Client::clone(client), namespace);
    let mut pods = match std::env::var("KMR_NAMESPACE") {
        Ok(given) => list(within(&given)).await?,
        Err(_) => match list(Api::all(client.clone())).await {
            Ok(pods) => pods,
            Err(_) => list(within("kmr-system")).await?,
        },
    };
    let flag = format!("--job-namespace={namespace}");
    let serves = |pod: &Pod| {
        pod.spec.iter().flat_map(|spec| &spec.containers).any(|it| it.args.iter().flatten().any(|word| *word == flag))
    };
    let is_ready = |pod: &Pod| {
        pod.status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten())
            .any(|it| it.type_ == "Ready" && it.status == "True")
    };
    pods.items.retain(|pod| is_ready(pod) && pod.metadata.deletion_timestamp.is_none());
    pods.items.sort_by_key(|pod| !serves(pod));
    Ok(pods.items)
}

async fn tunnel(cluster: &Cluster) -> anyhow::Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
    let pod = operators(cluster).await?.into_iter().next().context("no operator is ready")?;
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), &pod.namespace().unwrap_or_default());
    let mut forwarder = bounded(pods.portforward(&pod.name_any(), &[web::PRIVATE_PORT])).await?;
    forwarder.take_stream(web::PRIVATE_PORT).context("the port was not opened")
}

/// Each connection finds a replica afresh, so the page outlasts an upgrade.
async fn forward(listener: TcpListener, cluster: Cluster) {
    while let Ok((mut near, _)) = listener.accept().await {
        let cluster = cluster.clone();
        tokio::spawn(async move {
            match tunnel(&cluster).await {
                Ok(mut far) => drop(copy_bidirectional(&mut near, &mut far).await),
                Err(error) => tracing::warn!("cannot reach the operator: {error:#}"),
            }
        });
    }
}
