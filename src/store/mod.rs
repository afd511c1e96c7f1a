//! Object storage, and the protocols that kmr builds on it: staging, the journal, claims and the commit.

pub mod admission;
pub mod claim;
pub mod cleanup;
mod client;
mod cloud;
pub mod commit;
mod credentials;
mod fs;
pub mod glob;
pub mod history;
pub mod journal;
pub mod listing;
mod location;
pub mod output;
pub mod probe;
pub mod staging;
pub mod submit;
pub mod upload;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
pub use client::{Patience, Store};
pub use credentials::Credentials;
pub use location::{Cloud, Location, is_stored};

use crate::model::{Failure, Reason};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    NoBucket,
    AlreadyExists,
    /// The object is no longer the version that was asked for.
    Changed,
    /// Asking again will not help: wrong keys, no permission, or a request the store does not support.
    Refused,
    Full,
    /// The request may or may not have taken effect, and may work if repeated.
    Unavailable,
    /// A stored document is not what this version writes.
    Unreadable,
}

impl StoreError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let reason = match error.kind {
            ErrorKind::Refused | ErrorKind::NoBucket => Reason::StoreDenied,
            ErrorKind::Unavailable => Reason::StoreUnavailable,
            ErrorKind::Full => Reason::DiskFull,
            ErrorKind::Changed => Reason::InputChanged,
            ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::Unreadable => Reason::Internal,
        };
        Self::new(reason, error.message)
    }
}

impl From<StoreError> for std::io::Error {
    fn from(error: StoreError) -> Self {
        Failure::from(error).into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub location: Location,
    pub size: u64,
    /// Changes whenever the content does.
    pub version: String,
}

/// What is directly in a folder.
#[derive(Debug, Default)]
pub struct Listing {
    /// Whether the folder is there even if it is empty.
    pub exists: bool,
    pub objects: Vec<Object>,
    pub folders: Vec<Location>,
}

/// A multipart upload, which any process can complete or abort.
#[derive(Clone, Copy, Debug)]
pub struct UploadRef<'a> {
    pub target: &'a Location,
    pub id: &'a str,
}

/// One try at each operation. [`Store`] adds the retries.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The whole object. One over `limit` bytes is [`ErrorKind::Unreadable`].
    async fn get(&self, at: &Location, limit: u64) -> Result<Bytes>;
    async fn read(&self, at: &Location, range: Range<u64>, version: Option<&str>) -> Result<Bytes>;
    async fn head(&self, at: &Location) -> Result<Object>;
    async fn put(&self, at: &Location, bytes: Bytes) -> Result<()>;
    /// Writes only if nothing is there.
    async fn create(&self, at: &Location, bytes: Bytes) -> Result<()>;
    async fn list(&self, folder: &Location) -> Result<Listing>;
    /// Every object below `folder`, at any depth.
    async fn list_deep(&self, folder: &Location) -> Result<Vec<Location>>;
    /// Objects that are already gone are no error. All are in one bucket.
    async fn delete(&self, objects: &[Location]) -> Result<()>;

    /// Returns the upload's id. `owner` ends up in the object's metadata. A file system keeps the data in `scratch`.
    async fn begin_upload(&self, target: &Location, owner: &str, scratch: &Location) -> Result<String>;
    /// Returns the part's receipt.
    async fn put_part(&self, upload: UploadRef<'_>, index: usize, offset: u64, bytes: Bytes) -> Result<String>;
    /// Makes sure that the parts sent so far outlive a power cut.
    async fn sync_upload(&self, _upload: UploadRef<'_>) -> Result<()> {
        Ok(())
    }
    async fn complete_upload(&self, upload: UploadRef<'_>, parts: &[String], owner: &str) -> Result<()>;
    async fn abort_upload(&self, upload: UploadRef<'_>) -> Result<()>;
    /// Whether the object at the upload's target came from that upload.
    async fn is_published(&self, upload: UploadRef<'_>, owner: &str, size: u64) -> Result<bool>;
    /// The ids of the unfinished uploads to `target`, or `None` if the store will not say.
    async fn pending_uploads(&self, target: &Location) -> Result<Option<Vec<String>>>;
}
