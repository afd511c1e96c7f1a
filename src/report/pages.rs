//! Lists from the API server, with only a few pages in memory at a time.

use std::fmt::Debug;

use futures::TryStreamExt;
use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::pods::pages;

/// Each object may take over a megabyte.
const PAGE: usize = 25;
/// For the whole process. A permit waits only on the API server, never on a tenant's store.
static PAGES_IN_MEMORY: Semaphore = Semaphore::const_new(2);

/// Looks at about `most` objects, whether or not it keeps them. After an error, `kept` holds the pages before it.
pub async fn list_by_pages<K: Clone + DeserializeOwned + Debug + Send + Sync, T>(
    api: &Api<K>,
    listing: ListParams,
    kept: &mut Vec<T>,
    most: usize,
    keep: impl Fn(&K) -> Option<T>,
) -> kube::Result<()> {
    let mut pages = pages(api, listing.limit(PAGE as u32));
    let mut listed = 0;
    loop {
        let _room = PAGES_IN_MEMORY.acquire().await;
        let Some(page) = pages.try_next().await? else { return Ok(()) };
        if listed >= most {
            tracing::warn!("only the first {most} are listed; delete those that are no longer needed");
            return Ok(());
        }
        listed += page.len().max(PAGE);
        kept.extend(page.iter().filter_map(&keep));
    }
}
