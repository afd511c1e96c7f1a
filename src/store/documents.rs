//! The JSON documents that kmr stores, and how much of them the operator holds at once.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError},
};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};

use super::{ErrorKind, Location, Result, StoreError};
use crate::model::FORMAT_VERSION;

/// Room for the plan or the commit of a job with a million files.
pub const MAX_DOCUMENT: u64 = 512 << 20;
/// What the operator reads. Tenants can write these documents, and must not be able to use up its memory.
pub const MAX_SHARED_DOCUMENT: u64 = 64 << 20;
/// What the operator reads without waiting for the tenant's turn.
pub const SMALL_DOCUMENT: u64 = 512 << 10;
/// A parsed value takes many times the two bytes in which it can be written.
const MAX_SHARED_VALUES: usize = 3_000_000;

pub fn fits_the_operator(document: &[u8]) -> bool {
    let values = memchr::memchr3_iter(b',', b'[', b'{', document);
    document.len() as u64 <= MAX_SHARED_DOCUMENT && values.count() <= MAX_SHARED_VALUES
}

/// A namespace, whose large documents are read one at a time. No tenant waits for another.
#[derive(Clone)]
pub struct Tenant {
    turn: Arc<Mutex<()>>,
    /// Set for a reader that keeps the turn, once it has it, until the reader is dropped.
    kept: Option<Arc<OnceCell<OwnedMutexGuard<()>>>>,
}

impl Tenant {
    pub fn named(namespace: &str) -> Self {
        // The operator opens stores only for the namespaces that the chart lists.
        static TURNS: std::sync::Mutex<BTreeMap<String, Arc<Mutex<()>>>> = std::sync::Mutex::new(BTreeMap::new());
        let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
        Self { turn: turns.entry(namespace.to_owned()).or_default().clone(), kept: None }
    }

    pub fn keeping_turn(&self) -> Self {
        Self { turn: self.turn.clone(), kept: Some(self.kept.clone().unwrap_or_default()) }
    }

    /// The turn lasts for as long as the bytes are held.
    pub async fn in_turn(&self, download: impl Future<Output = Result<Bytes>>) -> Result<Bytes> {
        struct Held(Bytes, #[expect(dead_code, reason = "it is held, not read")] OwnedMutexGuard<()>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        if let Some(kept) = &self.kept {
            kept.get_or_init(|| self.turn.clone().lock_owned()).await;
            return download.await;
        }
        let turn = self.turn.clone().lock_owned().await;
        Ok(Bytes::from_owner(Held(download.await?, turn)))
    }
}

/// A stored document: its own fields, after the version of the format.
#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    document: &'a T,
}

pub fn encode(document: &impl Serialize) -> Bytes {
    encode_as(FORMAT_VERSION, document)
}

/// For claims, and for the markers in an output. Other tools and runs of 0.1 read them, so they stay in format 1.
pub fn encode_marker(marker: &impl Serialize) -> Bytes {
    encode_as(1, marker)
}

fn encode_as(format: u32, document: &impl Serialize) -> Bytes {
    serde_json::to_vec(&Versioned { format, document }).expect("stored documents are structs with string keys").into()
}

pub fn decode<T: DeserializeOwned>(at: &Location, bytes: &[u8]) -> Result<T> {
    decode_or_migrate::<T, T>(at, bytes)
}

/// `Old` is the document's shape in format 1.
pub fn decode_or_migrate<T: DeserializeOwned, Old: DeserializeOwned + Into<T>>(
    at: &Location,
    bytes: &[u8],
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let unreadable = |why: String| StoreError::new(ErrorKind::Unreadable, format!("cannot read {at}: {why}"));
    let Version { format } = serde_json::from_slice(bytes).map_err(|error| unreadable(error.to_string()))?;
    if format > FORMAT_VERSION {
        return Err(unreadable(format!("it has format {format}, and this kmr knows {FORMAT_VERSION}; upgrade kmr")));
    }
    let document =
        if format == 1 { serde_json::from_slice(bytes).map(Old::into) } else { serde_json::from_slice(bytes) };
    document.map_err(|error| unreadable(error.to_string()))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_document_holds_up_only_its_own_tenant() {
        let read = |tenant: &Tenant| tenant.in_turn(async { Ok(Bytes::new()) }).now_or_never();
        let slow = Tenant::named("slow");
        let mut stalled = Box::pin(slow.in_turn(std::future::pending()));
        assert!(futures::poll!(&mut stalled).is_pending());
        assert!(read(&Tenant::named("slow")).is_none());
        assert!(read(&Tenant::named("other")).is_some());
        drop(stalled);

        let keeper = slow.keeping_turn();
        assert!(read(&keeper).is_some() && read(&keeper).is_some());
        assert!(read(&slow).is_none());
        drop(keeper);
        assert!(read(&slow).is_some());
    }

    #[test]
    fn a_document_of_very_many_tiny_values_does_not_fit_the_operator() {
        assert!(fits_the_operator(&vec![b' '; 8 << 20]));
        assert!(!fits_the_operator("0,".repeat(4 << 20).as_bytes()));
    }
}
