//! Probes and metrics.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};

use super::{Operator, lock};

pub fn router(operator: Arc<Operator>) -> Router {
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
