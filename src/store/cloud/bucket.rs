//! A client for one bucket, and the meaning of its errors.

use std::{
    error::Error,
    io,
    sync::{Arc, atomic::AtomicBool},
};

use object_store::{
    ObjectStore, RetryConfig, StaticCredentialProvider,
    aws::{AmazonS3, AmazonS3Builder},
    azure::{AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder},
    gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder},
    list::PaginatedListStore,
    multipart::MultipartStore,
};

use super::{
    AnyError,
    login::{self, NotLoggedIn},
    reply::Refusal,
    transport::{TooLarge, Transport},
};
use crate::{
    api::{Checksum, Encryption},
    store::{
        AddressPolicy, Cloud, Credentials, ErrorKind, Location, StoreError,
        addresses::Forbidden,
        credentials::{Access, Login},
    },
};

pub enum Client {
    S3(AmazonS3),
    Google(GoogleCloudStorage),
    Azure(MicrosoftAzure),
}

pub trait Objects: ObjectStore + MultipartStore + PaginatedListStore {}
impl<T: ObjectStore + MultipartStore + PaginatedListStore> Objects for T {}

pub struct Bucket {
    pub client: Client,
    pub access: Access,
    pub transport: Transport,
    /// Whether an object that was read had a version id.
    pub keeps_versions: AtomicBool,
}

impl Bucket {
    pub fn open(name: &str, access: Access, policy: &AddressPolicy) -> Result<Self, AnyError> {
        let transport = Transport::shared(access.authority.as_deref(), policy.check(&access.endpoint)?)?;
        let client = match access.cloud {
            Cloud::S3 => Client::S3(s3(name, &access, &transport)?),
            Cloud::Google => Client::Google(google(name, &access, &transport)?),
            Cloud::Azure => Client::Azure(azure(name, &access, &transport)?),
        };
        Ok(Self { client, access, transport, keeps_versions: false.into() })
    }

    pub fn objects(&self) -> &dyn Objects {
        match &self.client {
            Client::S3(client) => client,
            Client::Google(client) => client,
            Client::Azure(client) => client,
        }
    }

    /// The endpoint's URL, with no slash at the end.
    pub fn endpoint(&self) -> &str {
        endpoint(&self.access)
    }

    pub fn explain(&self, verb: &str, at: &Location, error: &(dyn Error + 'static)) -> StoreError {
        let refusal = cause::<Refusal>(error);
        let (kind, why) = if let Some(refusal) = refusal {
            match refusal.origin.as_ref().is_none_or(|origin| *origin == self.access.endpoint.origin()) {
                true => refusal.meaning(self.access.cloud, verb),
                false => refusal.meaning_for_login(),
            }
        } else if let Some(too_large) = cause::<TooLarge>(error) {
            (ErrorKind::TooLarge, too_large.to_string())
        } else if let Some(forbidden) = cause::<Forbidden>(error) {
            (ErrorKind::Refused, forbidden.to_string())
        } else if let Some(not_logged_in) = cause::<NotLoggedIn>(error) {
            (ErrorKind::Refused, not_logged_in.to_string())
        } else if let Some(bad_name) = cause::<object_store::path::Error>(error) {
            (ErrorKind::Refused, format!("{bad_name}; rename that object"))
        } else {
            let fix = match cause::<rustls::Error>(error) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    "put its CA in the Secret as ca.crt, or name it in AWS_CA_BUNDLE".into()
                }
                _ => format!("check {}", Credentials::endpoint_variable(self.access.cloud)),
            };
            let root = causes(error).last().unwrap_or(error);
            (ErrorKind::Unavailable, format!("cannot reach {} ({root}); {fix}", self.endpoint()))
        };
        let object = refusal.and_then(|refusal| refusal.key.as_ref()).map_or(at.clone(), |key| at.with_key(key));
        StoreError::new(kind, format!("cannot {verb} {object}: {why}"))
    }
}

/// `error`, and all that led to it.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        // `io::Error::source` would skip the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => (*error).source(),
    })
}

fn cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    causes(error).find_map(|error| error.downcast_ref())
}

fn endpoint(access: &Access) -> &str {
    access.endpoint.as_str().trim_end_matches('/')
}

/// A builder that makes one try at each request, over `transport`, with the login's variables.
macro_rules! builder {
    ($builder:ty, $access:expr, $transport:expr) => {{
        let one_try = RetryConfig { max_retries: 0, ..Default::default() };
        let mut builder = <$builder>::new().with_http_connector($transport.clone()).with_retry(one_try);
        if let Login::Variables(variables) = &$access.login {
            for (name, value) in variables {
                builder = builder.with_config(name.to_lowercase().parse()?, value);
            }
        }
        builder.with_skip_signature(matches!($access.login, Login::Anonymous))
    }};
}

// A client with no keys gets empty ones, which it never sends, so that it has no provider that asks a metadata address.

fn s3(name: &str, access: &Access, transport: &Transport) -> Result<AmazonS3, AnyError> {
    let settings = &access.settings;
    let mut builder = builder!(AmazonS3Builder, access, transport)
        .with_bucket_name(name)
        .with_region(&access.region)
        .with_endpoint(endpoint(access))
        .with_allow_http(true)
        .with_request_payer(settings.requester_pays == Some(true));
    builder = match &access.login {
        Login::Variables(_) => builder,
        Login::AwsProfile(profile) => builder.with_credentials(login::aws_profile(profile.clone())),
        _ => builder.with_access_key_id("").with_secret_access_key(""),
    };
    let checksum = settings.checksum.map(|checksum| match checksum {
        Checksum::Sha256 => "sha256",
        Checksum::Crc64Nvme => "crc64nvme",
    });
    let encryption = settings.encryption.map(|encryption| match encryption {
        Encryption::SseS3 => "AES256",
        Encryption::SseKms => "aws:kms",
        Encryption::DsseKms => "aws:kms:dsse",
    });
    for (key, value) in [
        ("aws_checksum_algorithm", checksum),
        ("aws_server_side_encryption", encryption),
        ("aws_sse_kms_key_id", settings.kms_key.as_deref()),
    ] {
        if let Some(value) = value {
            builder = builder.with_config(key.parse()?, value);
        }
    }
    Ok(builder.build()?)
}

fn google(name: &str, access: &Access, transport: &Transport) -> Result<GoogleCloudStorage, AnyError> {
    let builder = builder!(GoogleCloudStorageBuilder, access, transport).with_bucket_name(name);
    let builder = match &access.login {
        Login::Variables(_) => builder,
        Login::Gcloud => builder.with_credentials(login::gcloud()),
        Login::GoogleMetadata(host) => builder.with_credentials(login::google_metadata(host, transport.clone())),
        _ => builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() }))),
    };
    // The library's error text could quote the key.
    let unusable = "GOOGLE_SERVICE_ACCOUNT_KEY, or the file that GOOGLE_APPLICATION_CREDENTIALS names, \
                    is not the JSON key of a service account or a user";
    Ok(builder.with_base_url(endpoint(access)).build().map_err(|_| unusable)?)
}

fn azure(name: &str, access: &Access, transport: &Transport) -> Result<MicrosoftAzure, AnyError> {
    let builder = builder!(MicrosoftAzureBuilder, access, transport)
        .with_account(&access.account)
        .with_container_name(name)
        .with_endpoint(endpoint(access).to_owned())
        .with_allow_http(true);
    let builder = match &access.login {
        Login::Variables(_) => builder,
        Login::AzureCli => builder.with_use_azure_cli(true),
        _ => builder.with_credentials(Arc::new(StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new())))),
    };
    Ok(builder.build()?)
}
