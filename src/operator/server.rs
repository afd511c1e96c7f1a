//! Serves probes, metrics and the web page. A standby does too.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::Context;
use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use kube::{Config, api::DynamicObject};
use tokio::net::TcpListener;

use super::{Operator, lock, observe::Observed};
use crate::{
    model::Failure,
    report::reader::{Reader, Stores},
    store::staging::Staging,
    web::{self, Door},
};

pub async fn start(operator: &Arc<Operator>, cluster: Config) -> anyhow::Result<()> {
    let reader = Arc::new(Reader::new(operator.client.clone(), operator.args.job_namespaces.clone(), operator.clone()));
    serve(operator.args.listen, router(operator.clone())).await?;
    serve((Ipv4Addr::LOCALHOST, web::PRIVATE_PORT).into(), web::router(reader.clone(), Door::Private)).await?;
    if let Some(address) = operator.args.ui_listen {
        serve(address, web::router(reader, Door::Token(cluster.into()))).await?;
    }
    Ok(())
}

async fn serve(address: SocketAddr, router: Router) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

#[async_trait]
impl Stores for Operator {
    async fn open(&self, job: &DynamicObject) -> Result<Staging, Failure> {
        self.staging(&Observed::of(job, jiff::Timestamp::now()).map_err(kube::Error::SerdeError)?).await
    }
}

fn router(operator: Arc<Operator>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(operator)
}

/// A standby is ready too, or a rolling update could never finish.
async fn readiness(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    match operator.is_ready.load(Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the resource definitions\n"),
    }
}

async fn metrics(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    let text = operator.metrics.render(&lock(&operator.roster), |namespace| operator.is_enabled(namespace));
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
