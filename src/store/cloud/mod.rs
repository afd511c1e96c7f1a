//! S3, Google Cloud Storage and Azure Blob Storage.

mod azure;
mod bucket;
mod s3;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use azure::Blobs;
use bucket::{Bucket, Client, Objects};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{Attribute, Attributes, GetOptions, ObjectMeta, PutMode, multipart::PartId, path::Path};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

use super::{Backend, Cloud, Credentials, ErrorKind, Listing, Location, Object, Result, StoreError, UploadRef};

/// In an object's metadata. Azure allows no dash in the name, and some proxies drop an underscore.
const OWNER: &str = "kmrattempt";
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const KEYS_CHECK: Duration = Duration::from_secs(1);

pub struct Clouds {
    /// A mounted Secret, whose keys may be rotated.
    folder: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    credentials: Credentials,
    read_at: Instant,
    buckets: BTreeMap<Location, Arc<Bucket>>,
}

impl Clouds {
    pub fn new(credentials: Credentials, folder: Option<PathBuf>) -> Self {
        Self { folder, state: Mutex::new(State { credentials, read_at: Instant::now(), buckets: BTreeMap::new() }) }
    }

    fn open(&self, at: &Location) -> Result<(Arc<Bucket>, Path)> {
        let refused = |why: String| StoreError::new(ErrorKind::Refused, format!("cannot use {at}: {why}"));
        let path = Path::parse(at.key()).map_err(|error| refused(error.to_string()))?;
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = self.folder.as_ref().filter(|_| state.read_at.elapsed() > KEYS_CHECK) {
            state.read_at = Instant::now();
            // If the Secret has been deleted, its last keys may still work.
            if let Some(rotated) = Credentials::from_folder(folder).ok().filter(|found| *found != state.credentials) {
                (state.credentials, state.buckets) = (rotated, BTreeMap::new());
            }
        }
        if let Some(bucket) = state.buckets.get(&at.with_key("")) {
            return Ok((bucket.clone(), path));
        }
        let bucket = Bucket::open(at.cloud().unwrap_or(Cloud::S3), at.bucket().unwrap_or_default(), &state.credentials);
        let bucket = Arc::new(bucket.map_err(|error| refused(error.to_string()))?);
        state.buckets.insert(at.with_key(""), bucket.clone());
        Ok((bucket, path))
    }
}

/// Makes a request with the client and path for a location, and explains its failure.
macro_rules! call {
    ($clouds:expr, $verb:expr, $at:expr, |$objects:ident, $path:ident| $request:expr) => {{
        let (bucket, $path) = $clouds.open($at)?;
        let $objects: &dyn Objects = bucket.objects();
        let outcome: object_store::Result<_> = async { $request }.await;
        outcome.map_err(|error| bucket.explain($verb, $at, &error))
    }};
}

fn object(sibling: &Location, meta: ObjectMeta) -> Object {
    Object { location: sibling.with_key(meta.location), size: meta.size, version: meta.e_tag.unwrap_or_default() }
}

fn only_metadata() -> GetOptions {
    GetOptions { head: true, ..Default::default() }
}

#[async_trait]
impl Backend for Clouds {
    async fn get(&self, at: &Location, limit: u64) -> Result<Bytes> {
        let bytes = call!(self, "read", at, |objects, path| {
            let reply = objects.get_opts(&path, GetOptions::default()).await?;
            Ok(if reply.meta.size <= limit { Some(reply.bytes().await?) } else { None })
        });
        bytes?.ok_or_else(|| StoreError::new(ErrorKind::Unreadable, format!("{at} is over {limit} bytes")))
    }

    async fn read(&self, at: &Location, range: Range<u64>, version: Option<&str>) -> Result<Bytes> {
        let if_match = version.filter(|version| !version.is_empty()).map(str::to_owned);
        let options = GetOptions { range: Some(range.into()), if_match, ..Default::default() };
        call!(self, "read", at, |objects, path| objects.get_opts(&path, options).await?.bytes().await)
    }

    async fn head(&self, at: &Location) -> Result<Object> {
        call!(self, "read", at, |objects, path| Ok(object(at, objects.get_opts(&path, only_metadata()).await?.meta)))
    }

    async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        call!(self, "write", at, |objects, path| objects.put_opts(&path, bytes.into(), Default::default()).await)
            .map(drop)
    }

    async fn create(&self, at: &Location, bytes: Bytes) -> Result<()> {
        let options = PutMode::Create.into();
        call!(self, "create", at, |objects, path| objects.put_opts(&path, bytes.into(), options).await).map(drop)
    }

    async fn list(&self, folder: &Location) -> Result<Listing> {
        let found = call!(self, "list", folder, |objects, path| objects.list_with_delimiter(Some(&path)).await)?;
        let exists = folder.key().is_empty() || !found.objects.is_empty() || !found.common_prefixes.is_empty();
        // Consoles and S3A mark a folder with an empty object whose key ends in a slash.
        let objects = found.objects.into_iter().map(|meta| object(folder, meta)).filter(|o| o.location != *folder);
        let folders = found.common_prefixes.into_iter().map(|prefix| folder.with_key(prefix));
        Ok(Listing { exists, objects: objects.collect(), folders: folders.collect() })
    }

    async fn list_deep(&self, folder: &Location) -> Result<Vec<Location>> {
        call!(self, "list", folder, |objects, path| {
            objects.list(Some(&path)).map_ok(|meta| folder.with_key(meta.location)).try_collect().await
        })
    }

    async fn delete(&self, doomed: &[Location]) -> Result<()> {
        let Some(first) = doomed.first() else { return Ok(()) };
        let (bucket, _) = self.open(first)?;
        if let Client::Azure(client) = &bucket.client {
            let blobs = Blobs(&bucket, client);
            let deletions = stream::iter(0..doomed.len()).map(|index| blobs.delete(&doomed[index]));
            return deletions.buffer_unordered(16).try_collect().await;
        }
        let paths: Vec<_> = doomed.iter().map(|object| Ok(Path::parse(object.key())?)).collect();
        let mut deletions = bucket.objects().delete_stream(stream::iter(paths).boxed());
        while let Some(deletion) = deletions.next().await {
            match deletion {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(bucket.explain("delete", first, &error)),
            }
        }
        Ok(())
    }

    async fn begin_upload(&self, target: &Location, owner: &str, _: &Location) -> Result<String> {
        if target.cloud() == Some(Cloud::Azure) {
            return Ok(azure::new_upload());
        }
        let options = Attributes::from_iter([(Attribute::Metadata(OWNER.into()), owner.to_owned())]).into();
        call!(self, "write", target, |objects, path| objects.create_multipart_opts(&path, options).await)
    }

    async fn put_part(&self, upload: UploadRef<'_>, index: usize, _: u64, bytes: Bytes) -> Result<String> {
        let (bucket, path) = self.open(upload.target)?;
        if let Client::Azure(client) = &bucket.client {
            return Blobs(&bucket, client).put_part(upload, index, bytes).await;
        }
        let part = bucket.objects().put_part(&path, &upload.id.to_owned(), index, bytes.into()).await;
        Ok(part.map_err(|error| bucket.explain("write", upload.target, &error))?.content_id)
    }

    async fn complete_upload(&self, upload: UploadRef<'_>, parts: &[String], owner: &str) -> Result<()> {
        let (bucket, path) = self.open(upload.target)?;
        if let Client::Azure(client) = &bucket.client {
            return Blobs(&bucket, client).complete(upload, parts, owner).await;
        }
        let parts = parts.iter().map(|receipt| PartId { content_id: receipt.clone() }).collect();
        let completed = bucket.objects().complete_multipart(&path, &upload.id.to_owned(), parts).await;
        completed.map(drop).map_err(|error| bucket.explain("complete the upload to", upload.target, &error))
    }

    async fn abort_upload(&self, upload: UploadRef<'_>) -> Result<()> {
        call!(self, "abort the upload to", upload.target, |objects, path| {
            objects.abort_multipart(&path, &upload.id.to_owned()).await
        })
    }

    async fn is_published(&self, upload: UploadRef<'_>, owner: &str, size: u64) -> Result<bool> {
        let reply = call!(self, "read", upload.target, |objects, path| objects.get_opts(&path, only_metadata()).await)?;
        let found = reply.attributes.get(&Attribute::Metadata(OWNER.into()));
        Ok(reply.meta.size == size && found.is_some_and(|found| **found == *owner))
    }

    async fn pending_uploads(&self, target: &Location) -> Result<Option<Vec<String>>> {
        let (bucket, _) = self.open(target)?;
        match &bucket.client {
            Client::S3(client) => s3::pending(&bucket, client, target).await.map_err(|why| {
                StoreError::new(ErrorKind::Unavailable, format!("cannot list the uploads to {target}: {why}"))
            }),
            Client::Azure(client) => Blobs(&bucket, client).pending(target).await.map(Some),
            Client::Google(_) => Ok(None),
        }
    }
}
