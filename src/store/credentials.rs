//! The keys and addresses of object stores. They are always explicit: no metadata service is asked by default.

use std::{collections::BTreeMap, fs, path::Path};

use k8s_openapi::api::core::v1::Secret;
use url::Url;

use super::Cloud;

const GOOGLE_KEY: &str = "GOOGLE_SERVICE_ACCOUNT_KEY";
const AZURE_ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
/// By [`Cloud`].
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT"];

/// What a platform sets for workload identity. These name files and services, so no Secret may set them.
const IDENTITY: [&str; 11] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GCE_METADATA_HOST",
    "GCE_METADATA_IP",
    "AZURE_CLIENT_ID",
    "AZURE_TENANT_ID",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_AUTHORITY_HOST",
];

/// Each set of variables that opens a cloud. With less than a whole set, its client would try a metadata address.
const WAYS_IN: [(Cloud, &[&str]); 7] = [
    (Cloud::S3, &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]),
    (Cloud::S3, &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"]),
    (Cloud::S3, &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]),
    (Cloud::Google, &[GOOGLE_KEY]),
    (Cloud::Google, &["GCE_METADATA_HOST", "GCE_METADATA_IP"]),
    (Cloud::Azure, &[AZURE_ACCOUNT, "AZURE_STORAGE_ACCOUNT_KEY"]),
    (Cloud::Azure, &[AZURE_ACCOUNT, "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"]),
];

/// Its errors say what is wrong with the source, to follow the source's name in a sentence.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    values: BTreeMap<&'static str, String>,
    /// PEM certificates to trust, besides the public ones.
    pub(super) authority: Option<String>,
}

impl Credentials {
    /// The keys of the storage Secret, and the environment variables, that are read.
    pub const VARIABLES: [&str; 10] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        ENDPOINTS[0],
        GOOGLE_KEY,
        ENDPOINTS[1],
        AZURE_ACCOUNT,
        "AZURE_STORAGE_ACCOUNT_KEY",
        ENDPOINTS[2],
    ];
    pub const CONFIDENTIAL: [&str; 5] =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", GOOGLE_KEY, "AZURE_STORAGE_ACCOUNT_KEY"];
    /// In the storage Secret.
    pub const AUTHORITY: &str = "ca.crt";

    /// The keys of the storage Secret that a job with these settings reads.
    pub fn keys_of_secret(buckets: &[crate::api::BucketSpec]) -> Vec<String> {
        let own = buckets.iter().filter_map(|bucket| bucket.keys_prefix.as_deref());
        let prefixes: std::collections::BTreeSet<_> = own.chain([""]).collect();
        let variables = prefixes.iter().flat_map(|prefix| Self::VARIABLES.map(|name| format!("{prefix}{name}")));
        variables.chain([Self::AUTHORITY.to_owned()]).collect()
    }

    pub fn from_secret(secret: &Secret) -> Result<Self, String> {
        Self::read(&[], |key| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned()))
    }

    /// From a mounted Secret.
    pub fn from_folder(folder: &Path) -> Result<Self, String> {
        // The kubelet swaps this link, so all the keys come from one version of the Secret.
        let version = folder.join("..data").canonicalize().unwrap_or_else(|_| folder.to_owned());
        let read = Self::read(&[], |key| fs::read_to_string(version.join(key)).ok());
        if version.exists() { read } else { Self::read(&[], |key| fs::read_to_string(folder.join(key)).ok()) }
    }

    pub fn from_environment(with_identity: bool) -> Result<Self, String> {
        let bundle = std::env::var("AWS_CA_BUNDLE").ok().filter(|path| !path.is_empty());
        let authority = bundle.map(fs::read_to_string).transpose();
        let authority = authority.map_err(|error| format!("cannot read the file that AWS_CA_BUNDLE names: {error}"))?;
        let lookup = |name: &str| if name == Self::AUTHORITY { authority.clone() } else { std::env::var(name).ok() };
        let advice = if with_identity { ", or the variables of a workload identity" } else { "" };
        Self::read(if with_identity { &IDENTITY } else { &[] }, lookup)
            .map_err(|problem| format!("to use object storage, the environment {problem}{advice}"))
    }

    fn read(extra: &[&'static str], lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        // `echo key | base64` leaves a newline.
        let value = |name: &str| Some(lookup(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let values = Self::VARIABLES.iter().chain(extra).filter_map(|&name| Some((name, value(name)?)));
        let credentials = Self { values: values.collect(), authority: value(Self::AUTHORITY) };
        credentials.values.iter().try_for_each(|(name, value)| check(name, value))?;
        match credentials.clouds().next() {
            Some(_) => Ok(credentials.clone()),
            None => Err("needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or keys for Google or Azure".into()),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The variables that are set, in the spelling of object_store's configuration.
    pub(super) fn settings(&self, prefix: &str) -> impl Iterator<Item = (String, &str)> {
        let own = self.values.iter().filter(move |(name, _)| name.starts_with(prefix));
        own.map(|(name, value)| (name.to_lowercase(), value.as_str()))
    }

    pub(super) fn check_opens(&self, cloud: Cloud) -> Result<(), String> {
        let mut ways = WAYS_IN.iter().filter(|way| way.0 == cloud).map(|way| way.1).peekable();
        let usual = ways.peek().map(|names| names.join(" and ")).unwrap_or_default();
        let is_open = ways.any(|names| names.iter().all(|name| self.values.contains_key(name)));
        if is_open { Ok(()) } else { Err(format!("it needs {usual}")) }
    }

    fn clouds(&self) -> impl Iterator<Item = Cloud> {
        Cloud::ALL.into_iter().filter(|&cloud| self.check_opens(cloud).is_ok())
    }

    pub(super) fn region(&self) -> &str {
        self.get("AWS_REGION").unwrap_or("us-east-1")
    }

    pub(super) fn azure_account(&self) -> &str {
        self.get(AZURE_ACCOUNT).unwrap_or_default()
    }

    pub(super) fn endpoint_variable(cloud: Cloud) -> &'static str {
        ENDPOINTS[cloud as usize]
    }

    /// With no slash at the end.
    pub(super) fn endpoint(&self, cloud: Cloud) -> String {
        match (self.get(ENDPOINTS[cloud as usize]).and_then(parse_endpoint), cloud) {
            (Some(given), _) => given.as_str().trim_end_matches('/').to_owned(),
            (None, Cloud::S3) => format!("https://s3.{}.amazonaws.com", self.region()),
            (None, Cloud::Google) => "https://storage.googleapis.com".into(),
            (None, Cloud::Azure) => format!("https://{}.blob.core.windows.net", self.azure_account()),
        }
    }

    /// The scheme, host and port of each store that requests could go to.
    pub fn origins(&self) -> impl Iterator<Item = String> {
        let origin =
            |endpoint: String| Url::parse(&endpoint).map_or(endpoint, |url| url.origin().ascii_serialization());
        self.clouds().map(move |cloud| origin(self.endpoint(cloud)))
    }
}

fn check(name: &str, value: &str) -> Result<(), String> {
    let is_label = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let problem = match name {
        GOOGLE_KEY => return Ok(()),
        _ if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => "has a character that is not printable ASCII",
        // These become part of a host name.
        "AWS_REGION" | AZURE_ACCOUNT if !is_label => "is not a plain name",
        _ if ENDPOINTS.contains(&name) && parse_endpoint(value).is_none() => {
            "is not a URL such as http://minio.storage:9000"
        }
        _ => return Ok(()),
    };
    Err(format!("has a value for {name} that {problem}"))
}

fn parse_endpoint(text: &str) -> Option<Url> {
    let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
    let plain = |url: &Url| !has_login(url) && url.query().is_none() && url.fragment().is_none();
    let sendable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok();
    Url::parse(text).ok().filter(|url| plain(url) && sendable(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Credentials, String> {
        let keys = [("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", "secret")];
        Credentials::read(&[], |name| pairs.iter().chain(&keys).find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn a_trailing_newline_is_not_part_of_a_key() {
        assert_eq!(read(&[]).unwrap().get("AWS_ACCESS_KEY_ID"), Some("id"));
    }

    #[test]
    fn missing_keys_and_values_that_would_misdirect_a_request_are_refused() {
        for bad in [
            ("AWS_SECRET_ACCESS_KEY", ""),
            ("AWS_SESSION_TOKEN", "a\nb"),
            ("AWS_REGION", "x.example/"),
            ("AWS_ENDPOINT_URL", "minio:9000"),
            (AZURE_ACCOUNT, "x.example/"),
        ] {
            assert!(read(&[bad]).err().unwrap().contains(bad.0), "{bad:?}");
        }
    }

    #[test]
    fn a_secret_opens_only_the_clouds_that_it_has_keys_for_and_cannot_name_an_identity() {
        let names = [AZURE_ACCOUNT, "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"];
        let credentials = read(&names.map(|name| (name, "x"))).unwrap();
        assert_eq!(credentials.origins().collect::<Vec<_>>(), ["https://s3.us-east-1.amazonaws.com"]);
        assert!(credentials.check_opens(Cloud::Azure).unwrap_err().contains("AZURE_STORAGE_ACCOUNT_KEY"));
    }
}
