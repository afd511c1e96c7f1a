//! Amazon S3, and stores that speak its protocol.

use std::{
    collections::HashMap,
    error::Error,
    ops::Range,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{
    Attribute, Attributes, ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential},
    client::{HttpClient, HttpConnector, HttpRequestBody},
    multipart::{MultipartStore, PartId},
    path::Path,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;

use super::{Backend, Credentials, ErrorKind, Listing, Location, Object, Result, StoreError, UploadRef};

const OWNER: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("kmr-attempt"));
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One pool of connections for the process. It follows no redirect, so requests go only to the named endpoint.
static HTTP: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    // A job's image may have no certificates of its own.
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().flat_map(|der| reqwest::Certificate::from_der(der));
    reqwest::Client::builder()
        .tls_certs_merge(roots)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(60))
        .pool_idle_timeout(Duration::from_secs(15))
        .user_agent(concat!("kmr/", env!("CARGO_PKG_VERSION")))
        .build()
});

#[derive(Debug)]
struct SharedPool;

impl HttpConnector for SharedPool {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let client =
            HTTP.as_ref().map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(HttpClient::new(client.clone()))
    }
}

pub struct S3 {
    credentials: Credentials,
    buckets: Mutex<HashMap<String, Arc<AmazonS3>>>,
}

impl S3 {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, buckets: Mutex::default() }
    }

    fn endpoint(&self) -> String {
        let given = self.credentials.endpoint.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        given.unwrap_or_else(|| self.credentials.origin())
    }

    fn open(&self, at: &Location) -> Result<(Arc<AmazonS3>, Path)> {
        let refused = |error: &dyn Error| StoreError::new(ErrorKind::Refused, format!("cannot use {at}: {error}"));
        let (name, path) = (at.bucket().unwrap_or_default(), Path::parse(at.key()).map_err(|error| refused(&error))?);
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bucket) = buckets.get(name) {
            return Ok((bucket.clone(), path));
        }
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_endpoint(self.endpoint())
            .with_allow_http(true)
            .with_region(&self.credentials.region)
            .with_access_key_id(&self.credentials.key_id)
            .with_secret_access_key(&self.credentials.secret)
            .with_http_connector(SharedPool)
            // Enough for one page of a long listing to stumble. The caller does the patient retrying.
            .with_retry(RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(2), ..Default::default() });
        if let Some(token) = &self.credentials.session_token {
            builder = builder.with_token(token);
        }
        let bucket = Arc::new(builder.build().map_err(|error| refused(&error))?);
        buckets.insert(name.to_owned(), bucket.clone());
        Ok((bucket, path))
    }

    async fn call<T, F>(&self, verb: &str, at: &Location, request: impl FnOnce(Arc<AmazonS3>, Path) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let (bucket, path) = self.open(at)?;
        request(bucket, path).await.map_err(|error| self.explain(verb, at, &error))
    }

    fn explain(&self, verb: &str, at: &Location, error: &object_store::Error) -> StoreError {
        use object_store::Error::*;
        static REPLY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"status code: (\d{3})(?s:.*?<Code>(\w{1,64})</Code>)?").expect("the pattern is valid")
        });
        let text = error.to_string();
        let reply = REPLY.captures(&text);
        let part = |index| reply.as_ref().and_then(|reply| reply.get(index)).map_or("", |found| found.as_str());
        let (status, code) = (part(1), part(2));
        let answer = format!("the store answered {status} {code}").trim_end().to_owned();
        let (kind, why) = match (error, status, code) {
            (.., "NoSuchBucket") => (ErrorKind::NoBucket, "the bucket does not exist; create it or fix the URL".into()),
            (NotFound { .. }, ..) | (.., "NoSuchUpload") => (ErrorKind::NotFound, "it does not exist".into()),
            (AlreadyExists { .. }, ..) if verb == "create" => (ErrorKind::AlreadyExists, "it exists".into()),
            (Precondition { .. }, ..) => (ErrorKind::Changed, "it has changed".into()),
            (InvalidPath { source }, ..) => (ErrorKind::Refused, format!("{source}; rename that object")),
            (.., "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
                (ErrorKind::Refused, format!("{answer}; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
            }
            (_, "401" | "403", _) => (ErrorKind::Refused, format!("{answer}; give these keys access to the bucket")),
            (_, "507", _) => (ErrorKind::Full, format!("{answer}; free some space in the store")),
            (_, "408" | "409" | "429", _) | (.., "RequestTimeout" | "IncompleteBody") => {
                (ErrorKind::Unavailable, answer)
            }
            _ if status.starts_with(['3', '4']) || status == "501" || text.contains("redirect") => {
                let answer = if status.is_empty() { "the store answered with a redirect" } else { &answer };
                (ErrorKind::Refused, format!("{answer}; check AWS_ENDPOINT_URL and AWS_REGION"))
            }
            (_, "", _) => {
                let cause = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
                let (origin, cause) = (self.credentials.origin(), cause.unwrap_or(error));
                (ErrorKind::Unavailable, format!("cannot reach {origin} ({cause}); check AWS_ENDPOINT_URL"))
            }
            _ => (ErrorKind::Unavailable, answer),
        };
        StoreError::new(kind, format!("cannot {verb} {at}: {why}"))
    }

    /// `ListMultipartUploads`, which object_store lacks. Returns the status and the body.
    async fn list_uploads(&self, target: &Location) -> Result<(http::StatusCode, Bytes), Box<dyn Error + Send + Sync>> {
        let Credentials { key_id, secret, session_token, region, .. } = self.credentials.clone();
        let (bucket, prefix) = (target.bucket().unwrap_or_default(), utf8_percent_encode(target.key(), UNRESERVED));
        let url = format!("{}/{bucket}?prefix={prefix}&uploads=", self.endpoint());
        let mut request = http::Request::get(url).body(HttpRequestBody::empty())?;
        let credential = AwsCredential { key_id, secret_key: secret, token: session_token };
        AwsAuthorizer::new(&credential, "s3", &region).try_authorize(&mut request, None)?;
        let response = SharedPool.connect(&ClientOptions::new())?.execute(request).await?;
        let status = response.status();
        let (mut chunks, mut body) = (response.into_body().bytes_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await?.filter(|_| body.len() < 4 << 20) {
            body.extend_from_slice(&chunk);
        }
        Ok((status, body.into()))
    }
}

fn object(sibling: &Location, meta: ObjectMeta) -> Object {
    Object { location: sibling.with_key(meta.location), size: meta.size, version: meta.e_tag.unwrap_or_default() }
}

#[async_trait]
impl Backend for S3 {
    async fn get(&self, at: &Location, limit: u64) -> Result<Bytes> {
        let bytes = self.call("read", at, |bucket, path| async move {
            let reply = bucket.get(&path).await?;
            Ok(if reply.meta.size <= limit { Some(reply.bytes().await?) } else { None })
        });
        bytes.await?.ok_or_else(|| StoreError::new(ErrorKind::Unreadable, format!("{at} is over {limit} bytes")))
    }

    async fn read(&self, at: &Location, range: Range<u64>, version: Option<&str>) -> Result<Bytes> {
        let if_match = version.filter(|version| !version.is_empty()).map(str::to_owned);
        let options = GetOptions { range: Some(range.into()), if_match, ..Default::default() };
        self.call("read", at, |bucket, path| async move { bucket.get_opts(&path, options).await?.bytes().await }).await
    }

    async fn head(&self, at: &Location) -> Result<Object> {
        self.call("read", at, |bucket, path| async move { Ok(object(at, bucket.head(&path).await?)) }).await
    }

    async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.call("write", at, |bucket, path| async move { bucket.put(&path, bytes.into()).await.map(drop) }).await
    }

    async fn create(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.call("create", at, |bucket, path| async move {
            bucket.put_opts(&path, bytes.into(), PutMode::Create.into()).await.map(drop)
        })
        .await
    }

    async fn list(&self, folder: &Location) -> Result<Listing> {
        let found =
            self.call("list", folder, |bucket, path| async move { bucket.list_with_delimiter(Some(&path)).await });
        let found = found.await?;
        let exists = folder.key().is_empty() || !found.objects.is_empty() || !found.common_prefixes.is_empty();
        // Consoles and S3A mark a folder with an empty object whose key ends in a slash.
        let objects = found.objects.into_iter().map(|meta| object(folder, meta)).filter(|o| o.location != *folder);
        let folders = found.common_prefixes.into_iter().map(|prefix| folder.with_key(prefix));
        Ok(Listing { exists, objects: objects.collect(), folders: folders.collect() })
    }

    async fn list_deep(&self, folder: &Location) -> Result<Vec<Location>> {
        self.call("list", folder, |bucket, path| {
            bucket.list(Some(&path)).map_ok(|meta| folder.with_key(meta.location)).try_collect()
        })
        .await
    }

    async fn delete(&self, objects: &[Location]) -> Result<()> {
        let Some(first) = objects.first() else { return Ok(()) };
        let paths: Vec<_> = objects.iter().map(|object| Ok(Path::parse(object.key())?)).collect();
        let deleted = self.call("delete", first, |bucket, _| {
            bucket.delete_stream(stream::iter(paths).boxed()).try_for_each(|_| async { Ok(()) })
        });
        deleted.await
    }

    async fn begin_upload(&self, target: &Location, owner: &str, _: &Location) -> Result<String> {
        let options = Attributes::from_iter([(OWNER, owner.to_owned())]).into();
        self.call("write", target, |bucket, path| async move { bucket.create_multipart_opts(&path, options).await })
            .await
    }

    async fn put_part(&self, upload: UploadRef<'_>, index: usize, _: u64, bytes: Bytes) -> Result<String> {
        self.call("write", upload.target, |bucket, path| async move {
            Ok(bucket.put_part(&path, &upload.id.to_owned(), index, bytes.into()).await?.content_id)
        })
        .await
    }

    async fn complete_upload(&self, upload: UploadRef<'_>, parts: &[String]) -> Result<()> {
        let parts = parts.iter().map(|receipt| PartId { content_id: receipt.clone() }).collect();
        self.call("complete the upload to", upload.target, |bucket, path| async move {
            bucket.complete_multipart(&path, &upload.id.to_owned(), parts).await.map(drop)
        })
        .await
    }

    async fn abort_upload(&self, upload: UploadRef<'_>) -> Result<()> {
        self.call("abort the upload to", upload.target, |bucket, path| async move {
            bucket.abort_multipart(&path, &upload.id.to_owned()).await
        })
        .await
    }

    async fn is_published(&self, upload: UploadRef<'_>, owner: &str, size: u64) -> Result<bool> {
        self.call("read", upload.target, |bucket, path| async move {
            let reply = bucket.get_opts(&path, GetOptions { head: true, ..Default::default() }).await?;
            Ok(reply.meta.size == size && reply.attributes.get(&OWNER).is_some_and(|found| **found == *owner))
        })
        .await
    }

    async fn pending_uploads(&self, target: &Location) -> Result<Option<Vec<String>>> {
        #[derive(Deserialize)]
        struct Uploads {
            #[serde(rename = "Upload", default)]
            uploads: Vec<Upload>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Upload {
            key: String,
            upload_id: String,
        }
        let unavailable = |why: &dyn std::fmt::Display| {
            StoreError::new(ErrorKind::Unavailable, format!("cannot list the uploads to {target}: {why}"))
        };
        let (status, body) = self.list_uploads(target).await.map_err(|error| unavailable(&error))?;
        match status.as_u16() {
            200 => {
                let Uploads { uploads } = quick_xml::de::from_reader(&body[..]).map_err(|error| unavailable(&error))?;
                Ok(Some(uploads.into_iter().filter(|found| found.key == target.key()).map(|u| u.upload_id).collect()))
            }
            408 | 429 | 500 | 502.. => Err(unavailable(&status)),
            _ => Ok(None),
        }
    }
}
