//! The store as the rest of kmr uses it: any location, with bounded retries.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Backend, Credentials, ErrorKind, Listing, Location, Object, Result, StoreError, UploadRef, fs::FileSystem, s3::S3,
};
use crate::model::{Counters, FORMAT_VERSION, STORE_GROUP};

/// Room for the plan or the commit of a job with a million files.
const MAX_DOCUMENT: u64 = 512 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long to keep repeating a request that fails.
    pub retrying: Duration,
    /// How long one try may take, including its body or all its pages.
    pub each_try: Duration,
}

impl Patience {
    /// For a job's own pods, which have nothing better to do than outwait an outage.
    pub const LONG: Self = Self { retrying: Duration::from_secs(120), each_try: Duration::from_secs(300) };
    /// For the operator and for commands, which should say soon that something is wrong.
    pub const SHORT: Self = Self { retrying: Duration::from_secs(4), each_try: Duration::from_secs(60) };
}

#[derive(Clone)]
pub struct Store {
    objects: Result<Arc<dyn Backend>, String>,
    files: Result<Arc<dyn Backend>, String>,
    patience: Patience,
    /// Requests for objects' content: reads, then writes. Each try counts.
    counts: Arc<[AtomicU64; 2]>,
}

const GETS: usize = 0;
const PUTS: usize = 1;

impl Store {
    /// Object storage only: a job in a cluster must not reach the files of the pod that serves it.
    pub fn for_cluster(credentials: Credentials, patience: Patience) -> Self {
        Self::over(Arc::new(S3::new(credentials)), patience)
    }

    pub fn over(objects: Arc<dyn Backend>, patience: Patience) -> Self {
        Self {
            objects: Ok(objects),
            files: Err("a job in a cluster can use only s3:// URLs".into()),
            patience,
            counts: Arc::default(),
        }
    }

    /// Local files, and S3 if the environment has keys.
    pub fn for_this_machine(patience: Patience) -> Self {
        let objects = Credentials::from_environment().map(|credentials| Arc::new(S3::new(credentials)) as _);
        Self { objects, files: Ok(Arc::new(FileSystem)), patience, counts: Arc::default() }
    }

    pub fn with_patience(&self, patience: Patience) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn with_new_counts(&self) -> Self {
        Self { counts: Arc::default(), ..self.clone() }
    }

    pub fn add_counts_to(&self, counters: &mut Counters) {
        let counts =
            ["GET_REQUESTS", "PUT_REQUESTS"].into_iter().zip(self.counts.iter().map(|count| count.load(Relaxed)));
        counts.filter(|(_, count)| *count > 0).for_each(|(name, count)| counters.add(STORE_GROUP, name, count as i64));
    }

    fn counted<F>(&self, kind: usize, at: &Location, request: F) -> F {
        self.counts[kind].fetch_add(at.bucket().is_some().into(), Relaxed);
        request
    }

    async fn retry<'a, T, F>(&'a self, at: &Location, request: impl Fn(&'a dyn Backend) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let backend = if at.bucket().is_some() { &self.objects } else { &self.files };
        let backend = backend.as_ref().map_err(|why| StoreError::new(ErrorKind::Refused, format!("{at}: {why}")))?;
        let (started, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let outcome = timeout(self.patience.each_try, request(&**backend)).await.unwrap_or_else(|_| {
                Err(StoreError::new(ErrorKind::Unavailable, format!("the store gave no answer in time about {at}")))
            });
            match outcome {
                Err(error) if error.kind == ErrorKind::Unavailable && started.elapsed() < self.patience.retrying => {
                    tracing::debug!(%error, "retrying");
                    sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                    pause = (pause * 2).min(Duration::from_secs(3));
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn get(&self, at: &Location) -> Result<Option<Bytes>> {
        if_found(self.retry(at, |backend| backend.get(at, MAX_DOCUMENT)).await)
    }

    pub async fn get_json<T: DeserializeOwned>(&self, at: &Location) -> Result<Option<T>> {
        self.get(at).await?.map(|bytes| decode(at, &bytes)).transpose()
    }

    pub async fn read(&self, at: &Location, range: Range<u64>, version: Option<&str>) -> Result<Bytes> {
        self.retry(at, |backend| self.counted(GETS, at, backend.read(at, range.clone(), version))).await
    }

    pub async fn head(&self, at: &Location) -> Result<Option<Object>> {
        if_found(self.retry(at, |backend| backend.head(at)).await)
    }

    pub async fn exists(&self, at: &Location) -> Result<bool> {
        Ok(self.head(at).await?.is_some())
    }

    pub async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.retry(at, |backend| self.counted(PUTS, at, backend.put(at, bytes.clone()))).await
    }

    /// Writes `bytes` unless something is there, and returns whichever is there now.
    ///
    /// A repeated request can lose to its own first try, and S3 also reports a conflict while another request is
    /// merely in flight. So only reading back tells who won.
    pub async fn create_or_get(&self, at: &Location, bytes: Bytes) -> Result<Bytes> {
        let bytes = &bytes;
        self.retry(at, |backend| async move {
            match backend.create(at, bytes.clone()).await {
                Ok(()) => Ok(bytes.clone()),
                Err(error) if error.kind == ErrorKind::AlreadyExists => if_found(backend.get(at, MAX_DOCUMENT).await)?
                    .ok_or_else(|| StoreError::new(ErrorKind::Unavailable, format!("{at} is being written"))),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Tries to create `at`, which exists and holds `bytes`, to see whether the store honours create-if-absent.
    pub async fn check_conditional_writes(&self, at: &Location, bytes: Bytes) -> Result<()> {
        match self.retry(at, |backend| backend.create(at, bytes.clone())).await {
            Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
            Ok(()) => Err(StoreError::new(
                ErrorKind::Refused,
                "the store ignores If-None-Match, so output could be written twice; use one with conditional writes",
            )),
        }
    }

    /// In name order.
    pub async fn list(&self, folder: &Location) -> Result<Listing> {
        let mut listing = self.retry(folder, |backend| backend.list(folder)).await?;
        listing.objects.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        listing.folders.sort_unstable();
        Ok(listing)
    }

    pub async fn list_deep(&self, folder: &Location) -> Result<Vec<Location>> {
        self.retry(folder, |backend| backend.list_deep(folder)).await
    }

    /// The highest number among the names in `folder`.
    pub async fn last_number(&self, folder: &Location) -> Result<Option<u64>> {
        Ok(self.list_deep(folder).await?.iter().filter_map(|entry| entry.name().parse().ok()).max())
    }

    pub async fn delete(&self, objects: &[Location]) -> Result<()> {
        for batch in objects.chunks(10_000) {
            self.retry(&batch[0], |backend| backend.delete(batch)).await?;
        }
        Ok(())
    }

    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        self.delete(&self.list_deep(folder).await?).await
    }

    pub async fn begin_upload(&self, target: &Location, owner: &str, scratch: &Location) -> Result<String> {
        self.retry(target, |backend| backend.begin_upload(target, owner, scratch)).await
    }

    pub async fn put_part(&self, upload: UploadRef<'_>, index: usize, offset: u64, bytes: Bytes) -> Result<String> {
        self.retry(upload.target, |backend| {
            self.counted(PUTS, upload.target, backend.put_part(upload, index, offset, bytes.clone()))
        })
        .await
    }

    pub async fn sync_upload(&self, upload: UploadRef<'_>) -> Result<()> {
        self.retry(upload.target, |backend| backend.sync_upload(upload)).await
    }

    /// Makes the upload visible, unless it already is. "No such upload" proves nothing either way: the upload may
    /// have been completed or may have expired, and only the object's metadata tells which.
    pub async fn publish(&self, upload: UploadRef<'_>, parts: &[String], owner: &str, size: u64) -> Result<()> {
        self.retry(upload.target, |backend| async move {
            match backend.complete_upload(upload, parts).await {
                Err(_) if if_found(backend.is_published(upload, owner, size).await)? == Some(true) => Ok(()),
                outcome => outcome,
            }
        })
        .await
    }

    pub async fn abort_upload(&self, upload: UploadRef<'_>) -> Result<()> {
        if_found(self.retry(upload.target, |backend| backend.abort_upload(upload)).await).map(drop)
    }

    pub async fn pending_uploads(&self, target: &Location) -> Result<Option<Vec<String>>> {
        self.retry(target, |backend| backend.pending_uploads(target)).await
    }
}

fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A stored document: its own fields, after the version of the format.
#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    document: &'a T,
}

pub(super) fn encode(document: &impl Serialize) -> Bytes {
    let versioned = Versioned { format: FORMAT_VERSION, document };
    serde_json::to_vec(&versioned).expect("stored documents are structs with string keys").into()
}

pub(super) fn decode<T: DeserializeOwned>(at: &Location, bytes: &[u8]) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let unreadable = |why: String| StoreError::new(ErrorKind::Unreadable, format!("cannot read {at}: {why}"));
    let Version { format } = serde_json::from_slice(bytes).map_err(|error| unreadable(error.to_string()))?;
    if format > FORMAT_VERSION {
        return Err(unreadable(format!("it has format {format}, and this kmr knows {FORMAT_VERSION}; upgrade kmr")));
    }
    serde_json::from_slice(bytes).map_err(|error| unreadable(error.to_string()))
}
