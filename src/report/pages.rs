//! Lists from the API server, with only one page in memory at a time.

use std::fmt::Debug;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

use crate::pods::bounded;

/// Stops after the page that brings `kept` to `enough`. After an error, `kept` holds the pages before it.
pub async fn list_by_pages<K: Clone + DeserializeOwned + Debug, T>(
    api: &Api<K>,
    mut listing: ListParams,
    kept: &mut Vec<T>,
    enough: usize,
    keep: impl Fn(&K) -> Option<T>,
) -> kube::Result<()> {
    loop {
        let page = bounded(api.list(&listing)).await?;
        kept.extend(page.iter().filter_map(&keep));
        listing.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if listing.continue_token.is_none() || kept.len() >= enough {
            return Ok(());
        }
    }
}
