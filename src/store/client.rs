//! The store as the rest of kmr uses it: any location, with bounded retries.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep, timeout},
};

use super::{
    Backend, Credentials, ErrorKind, Listing, Location, Object, Result, StoreError, UploadRef, cloud::Clouds,
    fs::FileSystem,
};
use crate::model::{Counters, FORMAT_VERSION, STORE_GROUP};

/// Room for the plan or the commit of a job with a million files.
const MAX_DOCUMENT: u64 = 512 << 20;
/// What the operator reads. Tenants can write these documents, and must not be able to use up its memory.
pub const MAX_SHARED_DOCUMENT: u64 = 64 << 20;
const SMALL_DOCUMENT: u64 = 2 << 20;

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
    /// The only folder that may be used.
    confined_to: Option<Arc<Location>>,
    /// An object that these keys could read. If they no longer can, they are being rotated.
    canary: Option<Arc<Location>>,
    /// Whether the process serves many tenants.
    is_shared: bool,
}

const GETS: usize = 0;
const PUTS: usize = 1;

impl Store {
    /// Object storage only: a job in a cluster must not reach the files of the pod that serves it.
    pub fn for_cluster(credentials: Credentials, patience: Patience) -> Self {
        Self::over(Arc::new(Clouds::new(credentials, None)), patience)
    }

    /// With the keys in a mounted Secret, as they change, or else with the pod's workload identity.
    pub fn for_pod(keys: Option<PathBuf>) -> Result<Self, String> {
        let credentials = match &keys {
            Some(folder) => Credentials::from_folder(folder).map_err(|why| format!("the storage Secret {why}"))?,
            None => Credentials::from_environment(true)?,
        };
        Ok(Self::over(Arc::new(Clouds::new(credentials, keys)), Patience::LONG))
    }

    pub fn over(objects: Arc<dyn Backend>, patience: Patience) -> Self {
        let files = Err("a job in a cluster can use only s3://, gs:// and az:// URLs".into());
        Self {
            objects: Ok(objects),
            files,
            patience,
            counts: Arc::default(),
            confined_to: None,
            canary: None,
            is_shared: false,
        }
    }

    /// Local files, and object storage if the environment has keys.
    pub fn for_this_machine(with_identity: bool) -> Self {
        let objects = Credentials::from_environment(with_identity).map(|keys| Arc::new(Clouds::new(keys, None)) as _);
        Self { objects, files: Ok(Arc::new(FileSystem)), ..Self::over(Arc::new(FileSystem), Patience::SHORT) }
    }

    pub fn for_operator(credentials: Credentials) -> Self {
        Self { is_shared: true, ..Self::for_cluster(credentials, Patience::SHORT) }
    }

    pub fn confined_to(self, root: Location) -> Self {
        Self { confined_to: Some(root.into()), ..self }
    }

    /// Whether it holds the operator's own identity, which must never touch a job's input or output.
    pub fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    /// From now on, outwaits a time in which even `readable` is refused.
    pub fn outwaiting_rotation(&self, readable: Location) -> Self {
        Self { canary: Some(readable.into()), ..self.clone() }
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
        let backend = self.backend(at)?;
        let (started, mut pause, mut was_refused) = (Instant::now(), Duration::from_millis(50), false);
        loop {
            let mut outcome = within(self.patience.each_try, at, request(backend)).await;
            if let (Err(error @ StoreError { kind: ErrorKind::Refused, .. }), Some(canary)) =
                (&mut outcome, &self.canary)
            {
                let check = within(self.patience.each_try, canary, self.backend(canary)?.head(canary)).await;
                let keys_are_dead = check.is_err_and(|error| error.kind == ErrorKind::Refused);
                // The keys may have been replaced between the request and the check, so one refusal proves nothing.
                if !std::mem::replace(&mut was_refused, !keys_are_dead) || keys_are_dead {
                    error.kind = ErrorKind::Unavailable;
                }
            }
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

    pub(super) fn backend(&self, at: &Location) -> Result<&dyn Backend> {
        let refused = |why: &str| StoreError::new(ErrorKind::Refused, format!("{at}: {why}"));
        if let Some(root) = self.confined_to.as_ref().filter(|root| !at.is_within(root)) {
            return Err(refused(&format!("the operator uses its own identity only under {root}")));
        }
        let backend = if at.bucket().is_some() { &self.objects } else { &self.files };
        backend.as_deref().map_err(|why| refused(why))
    }

    pub async fn get(&self, at: &Location) -> Result<Option<Bytes>> {
        if_found(self.retry(at, |backend| self.get_once(backend, at)).await)
    }

    /// A shared process holds one large document at a time.
    async fn get_once(&self, backend: &dyn Backend, at: &Location) -> Result<Bytes> {
        static TURN: Mutex<()> = Mutex::const_new(());
        struct Held(Bytes, #[expect(dead_code, reason = "it is held, not read")] MutexGuard<'static, ()>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        match backend.get(at, if self.is_shared { SMALL_DOCUMENT } else { MAX_DOCUMENT }).await {
            Err(error) if self.is_shared && error.kind == ErrorKind::Unreadable => {
                let turn = TURN.lock().await;
                Ok(Bytes::from_owner(Held(backend.get(at, MAX_SHARED_DOCUMENT).await?, turn)))
            }
            outcome => outcome,
        }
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
            match create(backend, at, bytes.clone()).await {
                Ok(()) => Ok(bytes.clone()),
                Err(error) if error.kind == ErrorKind::AlreadyExists => if_found(self.get_once(backend, at).await)?
                    .ok_or_else(|| StoreError::new(ErrorKind::Unavailable, format!("{at} is being written"))),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Tries to create `at`, which exists and holds `bytes`, to see whether the store honours create-if-absent.
    pub async fn check_conditional_writes(&self, at: &Location, bytes: Bytes) -> Result<()> {
        match self.retry(at, |backend| create(backend, at, bytes.clone())).await {
            Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
            Ok(()) => Err(super::probe::unfit_store()),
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
        objects.iter().try_for_each(|object| self.backend(object).map(drop))?;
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
            match backend.complete_upload(upload, parts, owner).await {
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

async fn within<T>(limit: Duration, at: &Location, request: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(StoreError::new(ErrorKind::Unavailable, format!("the store gave no answer in time about {at}")));
    timeout(limit, request).await.unwrap_or_else(late)
}

/// Some stores leave the loser of a race unanswered, so this waits less long than other requests do.
pub(super) async fn create(backend: &dyn Backend, at: &Location, bytes: Bytes) -> Result<()> {
    let limit = Duration::from_secs(15 + (bytes.len() >> 20) as u64);
    within(limit, at, backend.create(at, bytes)).await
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
