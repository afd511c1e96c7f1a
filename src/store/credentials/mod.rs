//! The keys and addresses of object stores. No metadata service is asked unless a variable names it.

mod access;
mod shell;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

pub use access::{Access, Login, check_buckets};
use k8s_openapi::api::core::v1::Secret;
use url::Url;

use super::Cloud;
use crate::api::BucketSpec;

const GOOGLE_KEY: &str = "GOOGLE_SERVICE_ACCOUNT_KEY";
const AZURE_ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT_NAME";
const AZURE_KEY: &str = "AZURE_STORAGE_ACCOUNT_KEY";
const AZURE_SAS: &str = "AZURE_STORAGE_SAS_TOKEN";
const AZURE_CONNECTION: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// The variables that hold endpoints, in the order of [`Cloud`].
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT"];
/// Settings for buckets, as a JSON list, that hold for every job in this environment.
const BUCKETS_VARIABLE: &str = "KMR_BUCKETS";

/// Variables that a platform or a shell sets. They name files and services, so no Secret may set them.
const IDENTITY: [&str; 12] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GCE_METADATA_HOST",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_TENANT_ID",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_AUTHORITY_HOST",
];

/// Keys and settings for object stores. Errors are worded to follow the name of their source, such as a Secret.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    /// The variables, by their main names. Those of a bucket with its own keys keep their prefix.
    values: BTreeMap<String, String>,
    /// PEM certificates to trust, besides the public ones.
    authority: Option<String>,
    /// The job's settings come first, and then those of the environment.
    buckets: Vec<BucketSpec>,
}

impl Credentials {
    /// The keys of the storage Secret, and the environment variables, that are read.
    pub const VARIABLES: [&str; 16] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        ENDPOINTS[0],
        "AWS_ENDPOINT_URL_S3",
        GOOGLE_KEY,
        ENDPOINTS[1],
        AZURE_ACCOUNT,
        "AZURE_STORAGE_ACCOUNT",
        AZURE_KEY,
        "AZURE_STORAGE_KEY",
        AZURE_SAS,
        AZURE_CONNECTION,
        ENDPOINTS[2],
    ];
    /// The values of these variables, with any prefix, must not show in a log.
    pub const CONFIDENTIAL: [&str; 9] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        GOOGLE_KEY,
        AZURE_KEY,
        "AZURE_STORAGE_KEY",
        AZURE_SAS,
        AZURE_CONNECTION,
        "AZURE_CLIENT_SECRET",
    ];
    /// The key of the storage Secret that holds certificates to trust.
    pub const AUTHORITY: &str = "ca.crt";

    /// The keys of the storage Secret that a job with these settings reads.
    pub fn keys_of_secret(buckets: &[BucketSpec]) -> Vec<String> {
        let own = buckets.iter().filter_map(|bucket| bucket.keys_prefix.as_deref());
        let prefixes: BTreeSet<_> = own.chain([""]).collect();
        let variables = prefixes.iter().flat_map(|prefix| Self::VARIABLES.map(|name| format!("{prefix}{name}")));
        variables.chain([Self::AUTHORITY.to_owned()]).collect()
    }

    pub fn from_secret(secret: &Secret) -> Result<Self, String> {
        let entries = secret.data.iter().flatten();
        Self::read(entries.map(|(key, value)| (key.clone(), String::from_utf8_lossy(&value.0).into_owned())), &[])?
            .with_some_keys()
    }

    /// Reads the keys from a mounted Secret.
    pub fn from_folder(folder: &Path) -> Result<Self, String> {
        let read = |folder: &Path| {
            let files = fs::read_dir(folder).into_iter().flatten().flatten();
            let entry =
                |file: fs::DirEntry| file.file_name().into_string().ok().zip(fs::read_to_string(file.path()).ok());
            Self::read(files.filter_map(entry), &[])?.with_some_keys()
        };
        // The kubelet swaps this link, so all the keys come from one version of the Secret.
        let version = folder.join("..data").canonicalize().unwrap_or_else(|_| folder.to_owned());
        let credentials = read(&version);
        if version.exists() { credentials } else { read(folder) }
    }

    /// Reads the keys from environment variables alone, and from no file in the home folder.
    pub fn from_environment(with_identity: bool) -> Result<Self, String> {
        let advice = if with_identity { ", or the variables of a workload identity" } else { "" };
        let credentials = Self::of_variables(&environment(), if with_identity { &IDENTITY } else { &[] })?;
        credentials
            .with_some_keys()
            .map_err(|problem| format!("to use object storage, the environment {problem}{advice}"))
    }

    /// What the clouds' own commands would use in this shell. That may be nothing, which a public bucket allows.
    pub fn from_shell() -> Result<Self, String> {
        let mut variables = environment();
        let logins = shell::complete(&mut variables)?;
        let mut credentials = Self::of_variables(&variables, &IDENTITY)?;
        credentials.values.extend(logins);
        Ok(credentials)
    }

    fn of_variables(variables: &BTreeMap<String, String>, identity: &[&str]) -> Result<Self, String> {
        let read = Self::read(variables.clone().into_iter(), identity);
        let mut credentials = read.map_err(|problem| format!("the environment {problem}"))?;
        let authority = variables.get("AWS_CA_BUNDLE").map(fs::read_to_string).transpose();
        credentials.authority =
            authority.map_err(|error| format!("cannot read the file that AWS_CA_BUNDLE names: {error}"))?;
        if let Some(json) = variables.get(BUCKETS_VARIABLE) {
            credentials.buckets = access::parse_buckets(json).map_err(|why| format!("{BUCKETS_VARIABLE}: {why}"))?;
        }
        Ok(credentials)
    }

    fn read(entries: impl Iterator<Item = (String, String)>, identity: &[&str]) -> Result<Self, String> {
        let mut credentials = Self::default();
        let mut prefixes = BTreeSet::new();
        for (name, value) in entries {
            // `echo key | base64` leaves a newline.
            let value = value.trim().to_owned();
            let prefix = Self::VARIABLES.iter().find_map(|known| name.strip_suffix(known));
            if name == Self::AUTHORITY && !value.is_empty() {
                credentials.authority = Some(value);
            } else if !value.is_empty() && (prefix.is_some() || identity.contains(&name.as_str())) {
                prefixes.extend(prefix.map(str::to_owned));
                credentials.values.insert(name, value);
            }
        }
        prefixes.iter().for_each(|prefix| credentials.use_main_names(prefix));
        // A variable with a prefix may be meant for another program, so it is checked only when a bucket uses it.
        credentials.check("")?;
        Ok(credentials)
    }

    /// Renames the aliases that the clouds' commands accept to the main names, with those commands' precedence.
    fn use_main_names(&mut self, prefix: &str) {
        let mut take = |name: &str| self.values.remove(&format!("{prefix}{name}"));
        let s3_endpoint = take("AWS_ENDPOINT_URL_S3");
        let aliases = [
            ("AWS_REGION", "AWS_DEFAULT_REGION"),
            (AZURE_ACCOUNT, "AZURE_STORAGE_ACCOUNT"),
            (AZURE_KEY, "AZURE_STORAGE_KEY"),
        ];
        let mut fallbacks: Vec<_> =
            aliases.into_iter().filter_map(|(main, alias)| Some((main, take(alias)?))).collect();
        fallbacks.extend(take(AZURE_CONNECTION).iter().flat_map(|text| connection_string(text)));
        for (name, value) in fallbacks {
            self.values.entry(format!("{prefix}{name}")).or_insert(value);
        }
        self.values.extend(s3_endpoint.map(|endpoint| (format!("{prefix}{}", ENDPOINTS[0]), endpoint)));
    }

    fn check(&self, prefix: &str) -> Result<(), String> {
        let mut given =
            Self::VARIABLES.into_iter().chain(IDENTITY).filter_map(|name| Some((name, self.get(prefix, name)?)));
        match given.find_map(|(name, value)| Some((name, problem_with(name, value)?))) {
            Some((name, problem)) => Err(format!("has a value for {prefix}{name} that {problem}")),
            None => Ok(()),
        }
    }

    fn with_some_keys(self) -> Result<Self, String> {
        let endings = self.values.keys().flat_map(|name| Self::VARIABLES.map(|known| name.strip_suffix(known)));
        let opens = |prefix| Cloud::ALL.into_iter().any(|cloud| self.login(cloud, prefix).is_ok());
        let opens_a_cloud = endings.flatten().chain([""]).any(opens);
        match opens_a_cloud {
            true => Ok(self),
            false => Err("needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or keys for Google or Azure".into()),
        }
    }

    fn get(&self, prefix: &str, name: &str) -> Option<&str> {
        self.values.get(&format!("{prefix}{name}")).map(String::as_str)
    }

    pub(super) fn endpoint_variable(cloud: Cloud) -> &'static str {
        ENDPOINTS[cloud as usize]
    }
}

/// The variables that are set to some text.
fn environment() -> BTreeMap<String, String> {
    let text = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    text.filter(|(_, value)| !value.is_empty()).collect()
}

/// The variables that an Azure connection string stands for.
fn connection_string(text: &str) -> Vec<(&'static str, String)> {
    let fields: BTreeMap<_, _> = text.split(';').filter_map(|field| field.trim().split_once('=')).collect();
    let field = |name| fields.get(name).map(|value| value.to_string());
    let by_suffix = || Some(format!("https://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?));
    let endpoint = field("BlobEndpoint").or_else(by_suffix);
    let in_host = || Some(Url::parse(endpoint.as_deref()?).ok()?.domain()?.split_once(".blob.")?.0.to_owned());
    let variables = [
        (AZURE_ACCOUNT, field("AccountName").or_else(in_host)),
        (AZURE_KEY, field("AccountKey")),
        (AZURE_SAS, field("SharedAccessSignature")),
        (ENDPOINTS[2], endpoint),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn problem_with(name: &str, value: &str) -> Option<&'static str> {
    match name {
        GOOGLE_KEY | "GOOGLE_APPLICATION_CREDENTIALS" => None,
        _ if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
            Some("has a character that is not printable ASCII")
        }
        "AWS_REGION" | AZURE_ACCOUNT if !is_label(value) => Some("is not a plain name"),
        _ if ENDPOINTS.contains(&name) && parse_endpoint(value).is_none() => {
            Some("is not a URL such as http://minio.storage:9000")
        }
        _ => None,
    }
}

/// Whether `text` can be part of a host name without changing the host's domain.
fn is_label(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn parse_endpoint(text: &str) -> Option<Url> {
    let has_login = |url: &Url| !url.username().is_empty() || url.password().is_some();
    let plain = |url: &Url| !has_login(url) && url.query().is_none() && url.fragment().is_none();
    let sendable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok();
    Url::parse(text).ok().filter(|url| plain(url) && sendable(url))
}

#[cfg(test)]
mod tests;
