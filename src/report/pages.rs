//! Lists from the API server, with only a few pages in memory at a time.

use std::fmt::Debug;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::pods::bounded;

/// Each object may take over a megabyte.
const PAGE: usize = 25;
/// For the whole process. A permit waits only on the API server, never on a tenant's store.
static PAGES_IN_MEMORY: Semaphore = Semaphore::const_new(2);

/// Looks at about `most` objects, whether or not it keeps them. After an error, `kept` holds the pages before it.
pub async fn list_by_pages<K: Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    listing: ListParams,
    kept: &mut Vec<T>,
    most: usize,
    keep: impl Fn(&K) -> Option<T>,
) -> kube::Result<()> {
    let mut listing = listing.limit(PAGE as u32);
    for _ in 0..most.div_ceil(PAGE) {
        let _room = PAGES_IN_MEMORY.acquire().await;
        let page = bounded(api.list(&listing)).await?;
        kept.extend(page.iter().filter_map(&keep));
        listing.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if listing.continue_token.is_none() {
            break;
        }
    }
    Ok(())
}
