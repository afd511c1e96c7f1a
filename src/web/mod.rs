//! The web page, and the same data as JSON.

pub mod page;
mod viewer;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    middleware::map_response,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use kube::api::DynamicObject;
use serde::Deserialize;
pub use viewer::Door;
use viewer::Viewer;

use crate::{
    model::{AttemptId, Failure},
    report::{LogVersions, Record, Report, Summary, reader::Reader},
};

/// In the operator's pod, on the loopback address, which only a port-forward reaches.
pub const PRIVATE_PORT: u16 = 8081;

#[derive(Clone)]
struct Site {
    reader: Arc<Reader>,
    door: Door,
}

pub fn router(reader: Arc<Reader>, door: Door) -> Router {
    Router::new()
        .route("/", get(async || Html(page::html(None))))
        .route("/api/jobs", get(jobs))
        .route("/api/jobs/{namespace}/{name}", get(report))
        .route("/api/jobs/{namespace}/{name}/logs", get(logs))
        .route("/api/jobs/{namespace}/{name}/logs/{attempt}", get(log))
        .layer(map_response(guard))
        .with_state(Site { reader, door })
}

async fn guard(response: Response) -> impl IntoResponse {
    (
        [
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::CACHE_CONTROL, "no-store"),
        ],
        response,
    )
}

/// Its text is for the person who asked.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 401 => {
                Self(StatusCode::UNAUTHORIZED, "the token is not valid".into())
            }
            kube::Error::Api(status) if status.code == 403 => Self(StatusCode::FORBIDDEN, status.message),
            other => Failure::from(other).into(),
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::BAD_GATEWAY, failure.message)
    }
}

#[derive(Deserialize)]
struct Address {
    namespace: String,
    name: String,
    attempt: Option<AttemptId>,
}

#[derive(Deserialize)]
struct Options {
    run: Option<i32>,
    #[serde(default)]
    from: usize,
}

impl Site {
    async fn find(
        &self,
        Viewer(viewer): &Viewer,
        Address { namespace, name, .. }: &Address,
        run: Option<i32>,
    ) -> Result<DynamicObject, Refusal> {
        // They become part of a path on the API server.
        let are_names = [namespace, name].into_iter().all(|name| crate::api::names::is_valid(name));
        let job = if are_names { self.reader.find(viewer, namespace, name).await? } else { None };
        let missing = |what: String| Refusal(StatusCode::NOT_FOUND, what);
        let job =
            job.ok_or_else(|| missing(format!("there is no job {name} in {namespace}; kmr list -A shows all")))?;
        let runs = crate::api::status_of(&job).run_number.unwrap_or(0);
        match run {
            Some(run) if !(1..=runs).contains(&run) => {
                Err(missing(format!("{name} has no run {run}; its latest is {runs}")))
            }
            _ => Ok(job),
        }
    }
}

async fn jobs(State(site): State<Site>, Viewer(viewer): Viewer) -> Result<Json<Vec<Summary>>, Refusal> {
    Ok(Json(site.reader.list(&viewer).await?))
}

async fn report(
    State(site): State<Site>,
    viewer: Viewer,
    Path(at): Path<Address>,
    Query(options): Query<Options>,
) -> Result<Json<Report>, Refusal> {
    let job = site.find(&viewer, &at, options.run).await?;
    Ok(Json(site.reader.report(&job, options.run, options.from).await))
}

async fn logs(
    State(site): State<Site>,
    viewer: Viewer,
    Path(at): Path<Address>,
    Query(options): Query<Options>,
) -> Result<Json<LogVersions>, Refusal> {
    let staging = site.reader.staging(&site.find(&viewer, &at, options.run).await?, options.run).await?;
    Ok(Json(Record::log_versions(&staging).await?))
}

async fn log(
    State(site): State<Site>,
    viewer: Viewer,
    Path(at): Path<Address>,
    Query(options): Query<Options>,
) -> Result<String, Refusal> {
    let staging = site.reader.staging(&site.find(&viewer, &at, options.run).await?, options.run).await?;
    let empty = || Refusal(StatusCode::NOT_FOUND, "the attempt wrote nothing to stderr".into());
    Record::log(&staging, at.attempt.ok_or_else(empty)?).await?.ok_or_else(empty)
}
