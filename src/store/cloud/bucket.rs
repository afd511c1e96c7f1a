//! A client for one bucket, and the meaning of its errors.

use std::{
    collections::HashMap,
    error::Error,
    sync::{LazyLock, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::TryStreamExt;
use http::StatusCode;
use object_store::{
    ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    azure::{MicrosoftAzure, MicrosoftAzureBuilder},
    client::{HttpClient, HttpConnector, HttpRequest},
    gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder},
    multipart::MultipartStore,
};
use regex::Regex;

use crate::store::{Cloud, Credentials, ErrorKind, Location, Result, StoreError};

pub type AnyError = Box<dyn Error + Send + Sync>;

/// Connections that follow no redirect, so that requests go only to the named endpoint.
#[derive(Clone, Debug)]
struct Pool(HttpClient);

impl HttpConnector for Pool {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Pool {
    fn trusting(authority: Option<&String>) -> Result<Self, AnyError> {
        const MAX_POOLS: usize = 32;
        static POOLS: LazyLock<Mutex<HashMap<Option<String>, Pool>>> = LazyLock::new(Mutex::default);
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pool) = pools.get(&authority.cloned()) {
            return Ok(pool.clone());
        }
        let private = authority.map(|pem| reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default());
        if private.as_ref().is_some_and(Vec::is_empty) {
            return Err("ca.crt or AWS_CA_BUNDLE holds no certificate in PEM form".into());
        }
        // A job's image may have no certificates of its own.
        let public =
            webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().flat_map(|der| reqwest::Certificate::from_der(der));
        let client = reqwest::Client::builder()
            .tls_certs_merge(public.chain(private.into_iter().flatten()))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(60))
            .pool_idle_timeout(Duration::from_secs(15))
            .user_agent(concat!("kmr/", env!("CARGO_PKG_VERSION")))
            .build()?;
        if pools.len() == MAX_POOLS {
            pools.clear();
        }
        Ok(pools.entry(authority.cloned()).or_insert(Self(HttpClient::new(client))).clone())
    }
}

pub enum Client {
    S3(AmazonS3),
    Google(GoogleCloudStorage),
    Azure(MicrosoftAzure),
}

pub trait Objects: ObjectStore + MultipartStore {}
impl<T: ObjectStore + MultipartStore> Objects for T {}

pub struct Bucket {
    pub client: Client,
    pub credentials: Credentials,
    pub endpoint: String,
    cloud: Cloud,
    pool: Pool,
}

impl Bucket {
    pub fn open(cloud: Cloud, name: &str, credentials: &Credentials) -> Result<Self, AnyError> {
        credentials.check_opens(cloud)?;
        let (pool, endpoint) = (Pool::trusting(credentials.authority.as_ref())?, credentials.endpoint(cloud));
        // Enough for one page of a long listing to stumble. The caller does the patient retrying.
        let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(2), ..Default::default() };
        macro_rules! configured {
            ($builder:ty, $prefix:literal) => {{
                let mut builder = <$builder>::new().with_http_connector(pool.clone()).with_retry(retry);
                for (key, value) in credentials.settings($prefix) {
                    builder = builder.with_config(key.parse()?, value);
                }
                builder
            }};
        }
        let client = match cloud {
            Cloud::S3 => {
                let builder = configured!(AmazonS3Builder, "AWS_").with_region(credentials.region());
                Client::S3(builder.with_bucket_name(name).with_endpoint(&endpoint).with_allow_http(true).build()?)
            }
            Cloud::Google => {
                let builder = configured!(GoogleCloudStorageBuilder, "GOOGLE_").with_bucket_name(name);
                // The library's own words could quote the key.
                let unusable = |_| "GOOGLE_SERVICE_ACCOUNT_KEY is not the JSON key of a service account";
                Client::Google(builder.with_base_url(&endpoint).build().map_err(unusable)?)
            }
            Cloud::Azure => {
                let builder = configured!(MicrosoftAzureBuilder, "AZURE_").with_container_name(name);
                Client::Azure(builder.with_endpoint(endpoint.clone()).with_allow_http(true).build()?)
            }
        };
        Ok(Self { client, credentials: credentials.clone(), endpoint, cloud, pool })
    }

    pub fn objects(&self) -> &dyn Objects {
        match &self.client {
            Client::S3(client) => client,
            Client::Google(client) => client,
            Client::Azure(client) => client,
        }
    }

    /// For the few requests that object_store lacks.
    pub async fn send(&self, request: HttpRequest) -> Result<(StatusCode, Bytes), AnyError> {
        const MAX_REPLY: usize = 16 << 20;
        let response = self.pool.0.execute(request).await?;
        let status = response.status();
        let (mut chunks, mut body) = (response.into_body().bytes_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await?.filter(|_| body.len() < MAX_REPLY) {
            body.extend_from_slice(&chunk);
        }
        Ok((status, body.into()))
    }

    /// Of a reply it repeats only the status and code, since the rest may quote a key or token.
    pub fn explain(&self, verb: &str, at: &Location, error: &object_store::Error) -> StoreError {
        use object_store::Error::*;
        static REPLY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"status code: (\d{3})(?s:.*?<Code>(\w{1,64})</Code>)?").expect("the pattern is valid")
        });
        let text = error.to_string();
        let reply = REPLY.captures(&text);
        let part = |index| reply.as_ref().and_then(|reply| reply.get(index)).map_or("", |found| found.as_str());
        let (status, code, address) = (part(1), part(2), Credentials::endpoint_variable(self.cloud));
        let answer = format!("the store answered {status} {code}").trim_end().to_owned();
        let (kind, why) = match (error, status, code) {
            (.., "NoSuchBucket" | "ContainerNotFound") => {
                (ErrorKind::NoBucket, "the bucket does not exist; create it or fix the URL".into())
            }
            (NotFound { .. }, ..) | (.., "NoSuchUpload" | "BlobNotFound" | "InvalidBlockList") => {
                (ErrorKind::NotFound, "it does not exist".into())
            }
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
                let region = if self.cloud == Cloud::S3 { " and AWS_REGION" } else { "" };
                (ErrorKind::Refused, format!("{answer}; check {address}{region}"))
            }
            (_, "", _) => {
                let cause = std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last();
                let cause = cause.unwrap_or(error).to_string();
                let fix = match cause.contains("certificate") {
                    true => "put its CA in the Secret as ca.crt, or name it in AWS_CA_BUNDLE".into(),
                    false => format!("check {address}"),
                };
                (ErrorKind::Unavailable, format!("cannot reach {} ({cause}); {fix}", self.endpoint))
            }
            _ => (ErrorKind::Unavailable, answer),
        };
        StoreError::new(kind, format!("cannot {verb} {at}: {why}"))
    }
}
