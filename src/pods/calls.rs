//! What all calls to the API server have in common.

use std::{fmt::Debug, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream};
use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// The client itself would wait for ever on a connection that has gone quiet.
pub fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> impl Future<Output = kube::Result<T>> {
    timeout(Duration::from_secs(30), call).map(|ended| ended.map_err(|late| kube::Error::Service(late.into()))?)
}

/// `listing` says how long a page is. Each is asked for only once the one before it has been taken.
pub fn pages<K: Clone + DeserializeOwned + Debug + Send + Sync>(
    api: &Api<K>,
    listing: ListParams,
) -> impl Stream<Item = kube::Result<Vec<K>>> + Send + Unpin {
    let pages = stream::try_unfold(Some(listing), move |listing| async move {
        let Some(listing) = listing else { return Ok(None) };
        let page = bounded(api.list(&listing)).await?;
        let token = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok(Some((page.items, token.map(|token| listing.continue_token(&token)))))
    });
    pages.boxed()
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// For an object whose name is never used for another, so that one that is there already counts as created.
///
/// A busy ResourceQuota answers with the same code, 409, and has created nothing.
pub fn unless_it_exists<T>(created: kube::Result<T>) -> kube::Result<()> {
    match created {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => created.map(drop),
    }
}
