//! The web page and its data, on a port of this machine.
//!
//! They come from the operator, through the API server. For someone who may not port-forward to it, this process serves
//! them itself, with the job's Secret.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::{core::v1::Pod, rbac::v1::RoleBinding};
use kube::{Api, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpListener,
};

use super::cluster::Cluster;
use crate::{
    pods::bounded,
    report::{Report, reader::Reader},
    web::{self, Door},
};

const OPERATOR: &str = "app.kubernetes.io/name=kmr,app.kubernetes.io/component=operator,!kmr.dev/role";

pub struct Gateway {
    pub origin: String,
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

/// Never found by labels alone, which any tenant can put on a pod.
async fn operators_namespace(Cluster { client, namespace }: &Cluster) -> String {
    if let Ok(given) = std::env::var("KMR_NAMESPACE") {
        return given;
    }
    let binding = bounded(Api::<RoleBinding>::namespaced(client.clone(), namespace).get("kmr-operator")).await;
    binding.ok().and_then(|binding| binding.subjects?.pop()?.namespace).unwrap_or("kmr-system".into())
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

async fn tunnel(cluster: &Cluster) -> anyhow::Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), &operators_namespace(cluster).await);
    let replicas = bounded(pods.list(&ListParams::default().labels(OPERATOR))).await?;
    let pod = replicas.into_iter().find(is_ready).context("no operator is ready")?;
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
