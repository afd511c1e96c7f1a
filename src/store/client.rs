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
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{
    AddressPolicy, Backend, Credentials, Depth, ErrorKind, Listing, Location, Object, Result, StoreError, UploadRef,
    cloud::Clouds,
    documents::{self, MAX_DOCUMENT, MAX_SHARED_DOCUMENT, SMALL_DOCUMENT, Tenant, decode},
    fs::FileSystem,
    sealed::StagingKey,
};
use crate::{
    api::BucketSpec,
    model::{Counters, STORE_GROUP},
};

/// A transfer may take longer than other requests, for as long as it moves this many bytes a second.
const SLOWEST_TRANSFER: u64 = 8 << 10;
/// Ends a listing whose store never stops giving continuation tokens.
const MAX_PAGES: usize = 20_000;
/// How many names a whole listing may hold: in a job's own process, and in the operator.
const MAX_LISTED: usize = 2_000_000;
const MAX_SHARED_LISTED: usize = 50_000;

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long to keep repeating a request that fails.
    pub retrying: Duration,
    /// How long one try may take, apart from the time for its bytes. Each page of a listing is a request of its own.
    pub each_try: Duration,
}

impl Patience {
    /// For a job's own pods, which wait for an outage to end.
    pub const LONG: Self = Self { retrying: Duration::from_secs(120), each_try: Duration::from_secs(300) };
    /// For the operator and for commands, which should say soon that something is wrong.
    pub const SHORT: Self = Self { retrying: Duration::from_secs(4), each_try: Duration::from_secs(60) };
}

#[derive(Clone)]
pub struct Store {
    objects: Result<Arc<dyn Backend>, String>,
    /// The real object stores. `objects` is the same value, except in tests that use a fake.
    clouds: Option<Arc<Clouds>>,
    files: Result<Arc<dyn Backend>, String>,
    patience: Patience,
    /// Requests for objects' content: reads, then writes. Each try counts.
    counts: Arc<[AtomicU64; 2]>,
    /// The only folder that may be used.
    confined_to: Option<Arc<Location>>,
    /// An object that these keys could once read. If the store refuses that too, the keys are being rotated.
    known_readable: Option<Arc<Location>>,
    /// The namespace that the requests are for, in a process that serves many.
    tenant: Option<Tenant>,
    /// What seals staging in object storage. Without one, nothing is sealed and nothing sealed can be read.
    pub(super) key: Option<StagingKey>,
}

const GETS: usize = 0;
const PUTS: usize = 1;

impl Store {
    /// Object storage only: a job in a cluster must not reach the files of the pod that serves it.
    pub fn for_cluster(credentials: Credentials, patience: Patience) -> Self {
        Self::over_clouds(Clouds::new(credentials, None, AddressPolicy::Any), patience)
    }

    /// With the keys in a mounted Secret, as they change, or else with the pod's workload identity.
    pub fn for_pod(keys: Option<PathBuf>) -> Result<Self, String> {
        let credentials = match &keys {
            Some(folder) => Credentials::from_folder(folder).map_err(|why| format!("the storage Secret {why}"))?,
            None => Credentials::from_environment(true)?,
        };
        Ok(Self::over_clouds(Clouds::new(credentials.with_buckets_of_pod()?, keys, AddressPolicy::Any), Patience::LONG))
    }

    fn over_clouds(clouds: Clouds, patience: Patience) -> Self {
        #[cfg(test)]
        if let Some(fake) = crate::system::simulated::Process::fake() {
            return Self::over(fake, patience);
        }
        let clouds = Arc::new(clouds);
        Self { clouds: Some(clouds.clone()), ..Self::over(clouds, patience) }
    }

    pub fn over(objects: Arc<dyn Backend>, patience: Patience) -> Self {
        let files = Err("a job in a cluster can use only s3://, gs:// and az:// URLs".into());
        Self {
            objects: Ok(objects),
            clouds: None,
            files,
            patience,
            counts: Arc::default(),
            confined_to: None,
            known_readable: None,
            tenant: None,
            key: None,
        }
    }

    /// Local files, and object storage with the keys that the clouds' own commands would find.
    pub fn on_this_machine(buckets: &[BucketSpec]) -> Self {
        let store = match Credentials::from_shell() {
            Ok(credentials) => Self::for_cluster(credentials.with_buckets(buckets), Patience::SHORT),
            Err(why) => Self { objects: Err(why), ..Self::over(Arc::new(FileSystem), Patience::SHORT) },
        };
        Self { files: Ok(Arc::new(FileSystem)), key: Some(StagingKey::User), ..store }
    }

    pub fn for_operator(credentials: Credentials, policy: AddressPolicy) -> Self {
        Self::over_clouds(Clouds::new(credentials, None, policy), Patience::SHORT)
    }

    /// Bounds what the jobs of `namespace` can make this process hold.
    pub fn serving(self, namespace: &str) -> Self {
        Self { tenant: Some(Tenant::named(namespace)), ..self }
    }

    pub fn is_shared(&self) -> bool {
        self.tenant.is_some()
    }

    /// A store for a reader that keeps what it has parsed. The tenant's other readers of large documents wait until it
    /// is dropped.
    pub(super) fn keeping_turn(&self) -> Self {
        Self { tenant: self.tenant.as_ref().map(Tenant::keeping_turn), ..self.clone() }
    }

    pub fn with_buckets(&self, buckets: &[BucketSpec]) -> Self {
        let Some(clouds) = self.clouds.as_ref().map(|clouds| Arc::new(clouds.with_buckets(buckets))) else {
            return self.clone();
        };
        Self { objects: Ok(clouds.clone()), clouds: Some(clouds), ..self.clone() }
    }

    pub fn confined_to(self, root: Location) -> Self {
        Self { confined_to: Some(root.into()), ..self }
    }

    /// Whether the store uses the operator's own identity, which must never touch a job's input or output.
    pub fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    /// A store that takes a refusal for a rotation of its keys, and retries, as long as `readable` is refused too.
    pub fn outwaiting_rotation(&self, readable: Location) -> Self {
        Self { known_readable: Some(readable.into()), ..self.clone() }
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
        self.retry_transfer(at, 0, request).await
    }

    /// The transport ends a try that falls silent. The time limit here ends one that moves too slowly.
    async fn retry_transfer<'a, T, F>(
        &'a self,
        at: &Location,
        size: u64,
        request: impl Fn(&'a dyn Backend) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let backend = self.backend(at)?;
        let limit = self.patience.each_try + Duration::from_secs(size / SLOWEST_TRANSFER);
        let started = Instant::now();
        let mut pause = Duration::from_millis(50);
        let mut was_refused = false;
        loop {
            let mut outcome = within(limit, at, request(backend)).await;
            if let (Err(error @ StoreError { kind: ErrorKind::Refused, .. }), Some(known_readable)) =
                (&mut outcome, &self.known_readable)
            {
                let check =
                    within(self.patience.each_try, known_readable, self.backend(known_readable)?.head(known_readable))
                        .await;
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
        if let Some(root) = self.confined_to.as_ref().filter(|root| !at.is_surely_within(root)) {
            return Err(refused(&format!("the operator uses its own identity only under {root}")));
        }
        let backend = if at.bucket().is_some() { &self.objects } else { &self.files };
        backend.as_deref().map_err(|why| refused(why))
    }

    pub async fn get(&self, at: &Location) -> Result<Option<Bytes>> {
        if_found(self.retry(at, |backend| self.get_once(backend, at)).await)
    }

    /// An object over `limit` bytes is [`ErrorKind::TooLarge`].
    pub async fn get_at_most(&self, at: &Location, limit: u64) -> Result<Option<Bytes>> {
        if_found(self.retry_transfer(at, limit, |backend| backend.get(at, limit)).await)
    }

    /// Like [`Self::get`], but an object that would have to wait for its tenant's turn is [`ErrorKind::TooLarge`].
    pub(super) async fn get_unless_large(&self, at: &Location) -> Result<Option<Bytes>> {
        if self.is_shared() { self.get_at_most(at, SMALL_DOCUMENT).await } else { self.get(at).await }
    }

    async fn get_once(&self, backend: &dyn Backend, at: &Location) -> Result<Bytes> {
        let Some(tenant) = &self.tenant else { return backend.get(at, MAX_DOCUMENT).await };
        match backend.get(at, SMALL_DOCUMENT).await {
            Err(error) if error.kind == ErrorKind::TooLarge => {
                let document = tenant.in_turn(backend.get(at, MAX_SHARED_DOCUMENT)).await?;
                let too_many = || StoreError::new(ErrorKind::TooLarge, format!("{at} holds too many values"));
                Some(document).filter(|document| documents::fits_the_operator(document)).ok_or_else(too_many)
            }
            outcome => outcome,
        }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, at: &Location) -> Result<Option<T>> {
        self.get(at).await?.map(|bytes| decode(at, &bytes)).transpose()
    }

    pub async fn read(&self, at: &Location, range: Range<u64>, version: Option<&str>) -> Result<Bytes> {
        let size = range.end - range.start;
        self.retry_transfer(at, size, |backend| self.counted(GETS, at, backend.read(at, range.clone(), version))).await
    }

    pub async fn head(&self, at: &Location) -> Result<Option<Object>> {
        if_found(self.retry(at, |backend| backend.head(at)).await)
    }

    pub async fn exists(&self, at: &Location) -> Result<bool> {
        Ok(self.head(at).await?.is_some())
    }

    pub async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.retry_transfer(at, bytes.len() as u64, |backend| self.counted(PUTS, at, backend.put(at, bytes.clone())))
            .await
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

    /// Each page is asked for only once the one before it has been taken, and is retried by itself.
    pub fn pages<'a>(&'a self, folder: &'a Location, depth: Depth) -> impl Stream<Item = Result<Listing>> + Unpin + 'a {
        let pages = stream::try_unfold(Some((0, None::<String>)), move |place| async move {
            let Some((number, token)) = place else { return Ok(None) };
            if number == MAX_PAGES {
                return Err(StoreError::new(
                    ErrorKind::TooLarge,
                    format!("{folder} has over {MAX_PAGES} pages of names"),
                ));
            }
            let page = self.retry(folder, |backend| backend.list(folder, depth, token.as_deref())).await?;
            Ok(Some((page.listing, page.next.map(|token| (number + 1, Some(token))))))
        });
        pages.boxed()
    }

    /// The first page that has any names, which is enough to tell whether the folder is empty.
    pub async fn first_page(&self, folder: &Location) -> Result<Listing> {
        let mut pages = self.pages(folder, Depth::Shallow);
        let mut exists = false;
        while let Some(page) = pages.try_next().await? {
            exists |= page.exists;
            if !page.objects.is_empty() || !page.folders.is_empty() {
                return Ok(page);
            }
        }
        Ok(Listing { exists, ..Listing::default() })
    }

    /// Lists the whole folder, in name order.
    pub async fn list(&self, folder: &Location) -> Result<Listing> {
        let mut listing = self.list_whole(folder, Depth::Shallow).await?;
        listing.objects.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        listing.folders.sort_unstable();
        listing.folders.dedup();
        listing.links.sort_unstable();
        Ok(listing)
    }

    pub async fn list_deep(&self, folder: &Location) -> Result<Vec<Location>> {
        Ok(self.list_whole(folder, Depth::Deep).await?.objects.into_iter().map(|object| object.location).collect())
    }

    async fn list_whole(&self, folder: &Location, depth: Depth) -> Result<Listing> {
        let limit = if self.is_shared() { MAX_SHARED_LISTED } else { MAX_LISTED };
        let mut pages = self.pages(folder, depth);
        let mut whole = Listing::default();
        while let Some(page) = pages.try_next().await? {
            whole.exists |= page.exists;
            whole.objects.extend(page.objects);
            whole.folders.extend(page.folders);
            whole.links.extend(page.links);
            if whole.objects.len() + whole.folders.len() > limit {
                let message = format!("{folder} holds over {limit} names; divide them among several folders");
                return Err(StoreError::new(ErrorKind::TooLarge, message));
            }
        }
        Ok(whole)
    }

    /// The highest number among the names in `folder`. Adding one to it cannot overflow.
    pub async fn last_number(&self, folder: &Location) -> Result<Option<u64>> {
        let highest = |page: Listing| page.objects.iter().filter_map(|it| it.location.name().parse::<u32>().ok()).max();
        let last = self
            .pages(folder, Depth::Deep)
            .try_fold(None, |last, page| std::future::ready(Ok(highest(page).max(last))));
        Ok(last.await?.map(u64::from))
    }

    pub async fn delete(&self, objects: &[Location]) -> Result<()> {
        objects.iter().try_for_each(|object| self.backend(object).map(drop))?;
        for batch in objects.chunks(10_000) {
            self.retry(&batch[0], |backend| backend.delete(batch)).await?;
        }
        Ok(())
    }

    pub async fn delete_folder(&self, folder: &Location) -> Result<()> {
        let mut pages = self.pages(folder, Depth::Deep);
        while let Some(page) = pages.try_next().await? {
            self.delete(&Vec::from_iter(page.objects.into_iter().map(|object| object.location))).await?;
        }
        Ok(())
    }

    /// Frees what a versioned bucket keeps of the deleted objects in `folder`, if these keys may do that.
    pub async fn delete_old_versions(&self, folder: &Location) -> Result<()> {
        let mut after = String::new();
        for _ in 0..MAX_PAGES {
            match self.retry(folder, |backend| backend.delete_old_versions(folder, &after)).await {
                Ok(Some(next)) => after = next,
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Ok(None) | Err(_) => break,
            }
        }
        Ok(())
    }

    pub async fn remove_empty_folders(&self, folders: &[Location]) -> Result<()> {
        let Some(first) = folders.first() else { return Ok(()) };
        self.retry(first, |backend| backend.remove_empty_folders(folders)).await
    }

    pub async fn begin_upload(&self, target: &Location, owner: &str, scratch: &Location) -> Result<String> {
        self.retry(target, |backend| backend.begin_upload(target, owner, scratch)).await
    }

    pub async fn put_part(&self, upload: UploadRef<'_>, index: usize, offset: u64, bytes: Bytes) -> Result<String> {
        self.retry_transfer(upload.target, bytes.len() as u64, |backend| {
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

/// Some stores never answer the loser of a race to create an object, so this request has a shorter time limit.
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

/// Ignores a refusal of an optional request, about a place that need not exist or be open to the job's keys.
pub fn if_allowed<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if matches!(error.kind, ErrorKind::Refused | ErrorKind::NoBucket) => Ok(T::default()),
        outcome => outcome,
    }
}
