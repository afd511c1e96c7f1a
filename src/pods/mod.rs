//! A run's pods: what they look like, and what Kubernetes says about them.

mod calls;
mod disk;
mod image;
pub mod limits;
mod metadata;
mod placement;
mod references;
mod refusal;
mod run;
mod secrets;
mod settings;
mod state;
mod summary;
#[cfg(test)]
mod tests;
pub mod version;
mod worker;

pub use calls::{bounded, has_code, pages, unless_it_exists};
pub use disk::DefaultDisk;
pub use image::{ImageChoice, PulledImage, pulled_image};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams},
};
pub use metadata::brief_metadata;
pub use references::versions_of_references;
pub use refusal::is_namespace_terminating;
pub use run::{COMMIT_GRACE, Installation, Run, TOKEN_KEY};
pub use settings::WorkerSettings;
pub use state::{deleted, has_terminated, state};
pub use summary::PodSummary;
pub use worker::{Launch, WorkerTemplate};

use crate::scheduler::PodState;

/// Where the AppMaster listens.
pub const PORT: u16 = 7470;
/// With this code an AppMaster or a worker says that it stopped through no fault of its own.
pub const EXIT_DISRUPTED: u8 = 75;

pub async fn create(api: &Api<Pod>, pod: &Pod) -> Result<(), PodState> {
    unless_it_exists(bounded(api.create(&PostParams::default(), pod)).await).map_err(|error| refusal::state(&error))
}

/// Does not keep the reply, which holds each of the pods in full.
pub async fn delete_all(api: &Api<Pod>, selection: &ListParams) -> kube::Result<()> {
    let request = kube::core::Request::new(api.resource_url()).delete_collection(&DeleteParams::default(), selection);
    let request = request.map_err(kube::Error::BuildRequest)?;
    let client = api.clone().into_client();
    bounded(async {
        // A reply that is left unread closes its connection, and the next call would have to make another.
        _ = futures::io::copy_buf(client.request_stream(request).await?, &mut futures::io::sink()).await;
        Ok(())
    })
    .await
}

pub async fn delete(api: &Api<Pod>, name: &str) -> kube::Result<()> {
    match bounded(api.delete(name, &DeleteParams::default())).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}
