//! A run's pods: what they look like, and what Kubernetes says about them.

pub mod limits;
mod run;
mod state;
pub mod version;
mod worker;

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, PostParams},
};
pub use run::{Installation, Run, TOKEN_KEY};
pub use state::{deleted, has_terminated, state};
pub use worker::WorkerTemplate;

use crate::{
    model::{Failure, Reason},
    scheduler::PodState,
};

/// Where the AppMaster listens.
pub const PORT: u16 = 7470;
/// With this code an AppMaster says that it stopped through no fault of its own.
pub const EXIT_DISRUPTED: u8 = 75;

/// The client itself would wait for ever on a connection that has gone quiet.
pub async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(Duration::from_secs(30), call)
        .await
        .unwrap_or_else(|late| Err(kube::Error::Service(late.into())))
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// A pod that is there already counts as created, since its name is never used for another.
pub async fn create(api: &Api<Pod>, pod: &Pod) -> Result<(), PodState> {
    match bounded(api.create(&PostParams::default(), pod)).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => Ok(()),
        Err(kube::Error::Api(status)) => Err(state::after_refusal(status.code, &status.message)),
        Err(error) => Err(PodState::Stuck(Failure::new(Reason::PodRefused, format!("cannot create a pod: {error}")))),
    }
}

pub async fn delete(api: &Api<Pod>, name: &str) -> kube::Result<()> {
    match bounded(api.delete(name, &DeleteParams::default())).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}
