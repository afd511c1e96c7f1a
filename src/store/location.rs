//! Where an object or folder is.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

const SCHEMES: [(&str, Cloud); 9] = [
    ("s3", Cloud::S3),
    ("s3a", Cloud::S3),
    ("s3n", Cloud::S3),
    ("gs", Cloud::Google),
    ("az", Cloud::Azure),
    ("abfs", Cloud::Azure),
    ("abfss", Cloud::Azure),
    ("wasb", Cloud::Azure),
    ("wasbs", Cloud::Azure),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cloud {
    S3,
    Google,
    Azure,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::S3, Self::Google, Self::Azure];

    fn scheme(self) -> &'static str {
        ["s3", "gs", "az"][self as usize]
    }

    fn of_scheme(scheme: &str) -> Option<Self> {
        SCHEMES.into_iter().find(|(known, _)| *known == scheme).map(|(_, cloud)| cloud)
    }
}

/// An object's key or an absolute path. Names are taken as they are written: `%20` is three characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Location {
    /// `None` on the local file system. In Azure the name is `container@account`, if the URL gave the account.
    bucket: Option<(Cloud, String)>,
    /// The key or path, with no `/` at either end.
    key: String,
}

impl Location {
    pub fn bucket_in(cloud: Cloud, name: &str) -> Self {
        Self { bucket: Some((cloud, name.to_owned())), key: String::new() }
    }

    pub fn bucket(&self) -> Option<&str> {
        self.bucket.as_ref()?.1.split('@').next()
    }

    /// The Azure account, if the URL gave one.
    pub fn account(&self) -> Option<&str> {
        Some(self.bucket.as_ref()?.1.split_once('@')?.1)
    }

    /// The one spelling that an `az://` and an `abfss://` URL of this place share.
    pub fn without_account(&self) -> Self {
        Self { bucket: self.cloud().zip(self.bucket().map(str::to_owned)), key: self.key.clone() }
    }

    /// A URL with no Azure account may mean any account.
    fn shares_bucket_with(&self, other: &Self) -> bool {
        let accounts_agree = || self.account().zip(other.account()).is_none_or(|(ours, theirs)| ours == theirs);
        self.bucket == other.bucket
            || self.cloud() == other.cloud() && self.bucket() == other.bucket() && accounts_agree()
    }

    pub fn cloud(&self) -> Option<Cloud> {
        self.bucket.as_ref().map(|(cloud, _)| *cloud)
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.bucket.is_none().then(|| Path::new("/").join(&self.key))
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        Self { bucket: self.bucket.clone(), key: key.into() }
    }

    pub fn join(&self, path: impl fmt::Display) -> Self {
        self.with_key(if self.key.is_empty() { path.to_string() } else { format!("{}/{path}", self.key) })
    }

    pub fn parent(&self) -> Self {
        self.with_key(self.key.rsplit_once('/').map_or("", |(parent, _)| parent))
    }

    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    /// The path from `folder` down to this, which is empty if they are the same.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.key.strip_prefix(&folder.key).filter(|_| self.shares_bucket_with(folder))?;
        if folder.key.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.below(folder).is_some()
    }

    /// For deciding on access: a URL that names another Azure account, or none, may lead outside `folder`.
    pub fn is_surely_within(&self, folder: &Self) -> bool {
        self.bucket == folder.bucket && self.is_within(folder)
    }

    /// The same place with symbolic links followed, as far as it exists.
    pub fn resolved(&self) -> Self {
        let Some(path) = self.local_path() else { return self.clone() };
        let real =
            path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
        real.and_then(|real| real.to_str()?.parse().ok()).unwrap_or_else(|| self.clone())
    }

    /// The URL with a scheme even for a local path, as Hadoop gives it to programs.
    pub fn uri(&self) -> String {
        if self.bucket.is_some() { self.to_string() } else { format!("file:{self}") }
    }
}

/// Whether `path` is meant for an object store, and not for this machine.
pub fn is_stored(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| Cloud::of_scheme(scheme).is_some())
}

/// The bucket's name in a URL's authority, which in Azure may be `container@account.dfs.core.windows.net`.
fn bucket_name(cloud: Cloud, authority: &str) -> Result<String, String> {
    let is_plain = |name: &str, punctuation: &[u8]| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
    };
    match authority.split_once('@') {
        Some((container, host)) if cloud == Cloud::Azure && is_plain(container, b".-_") => {
            let suffixes = [".dfs.core.windows.net", ".blob.core.windows.net"];
            let account = suffixes.iter().find_map(|suffix| host.strip_suffix(suffix)).unwrap_or(host);
            let advice =
                "the host is not one of Azure's public cloud; write az://CONTAINER, and set AZURE_STORAGE_ENDPOINT";
            if is_plain(account, b"") { Ok(format!("{container}@{account}")) } else { Err(advice.into()) }
        }
        _ if is_plain(authority, b".-_") => Ok(authority.to_owned()),
        _ => Err("the bucket's name may hold only letters, digits, dots and dashes; \
                  keys belong in the storage Secret or the environment"
            .into()),
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (bucket, path) = match text.split_once("://") {
            _ if text.starts_with('/') => (None, text),
            Some((scheme, rest)) if let Some(cloud) = Cloud::of_scheme(scheme) => {
                let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
                (Some((cloud, bucket_name(cloud, authority)?)), key)
            }
            Some(("hdfs" | "webhdfs" | "viewfs", _)) => {
                return Err(format!(
                    "{text} is in HDFS, which kmr does not read; \
                     copy it with `hadoop distcp {text} s3a://BUCKET/PATH` and use s3://BUCKET/PATH"
                ));
            }
            _ if text.starts_with("file:/") => (None, &text["file:".len()..]),
            _ => return Err(format!("{text:?} is not a location; write s3://BUCKET/PATH, or the same with gs or az")),
        };
        let segments: Vec<_> = path.split('/').filter(|segment| !["", "."].contains(segment)).collect();
        if bucket.is_some() && (segments.contains(&"..") || path.contains(|c: char| c.is_ascii_control())) {
            return Err(format!("{text:?} holds `..` or a control character; write the key out plainly"));
        }
        Ok(Self { bucket, key: segments.join("/") })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bucket {
            Some((cloud, bucket)) => write!(f, "{}://{bucket}/{}", cloud.scheme(), self.key),
            None => write!(f, "/{}", self.key),
        }
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal_and_names_are_literal() {
        assert_eq!(at("s3a://b/x//y/"), at("s3://b/x/y"));
        assert_eq!(at("file:///tmp/./x"), at("/tmp/x"));
        assert_eq!(at("s3://b/a b%20+#?é").key(), "a b%20+#?é");
    }

    #[test]
    fn a_folder_holds_only_whole_names() {
        assert_eq!(at("s3://b/out/x/y").below(&at("s3://b/out")), Some("x/y"));
        assert_eq!(at("s3://b/out").below(&at("s3://b")), Some("out"));
        assert_eq!(at("s3://b/output").below(&at("s3://b/out")), None);
        assert_eq!(at("s3://c/out").below(&at("s3://b/out")), None);
        assert_eq!(at("gs://b/out").below(&at("s3://b/out")), None);
    }

    #[test]
    fn hadoops_urls_for_azure_name_a_container_and_its_account() {
        let place = at("abfss://c@lake.dfs.core.windows.net/x/y");
        assert_eq!(place, at("wasbs://c@lake.blob.core.windows.net/x/y"));
        assert_eq!(place, at(&place.to_string()));
        assert_eq!((place.bucket(), place.account()), (Some("c"), Some("lake")));
        assert_eq!(place.below(&at("az://c/x")), Some("y"));
        assert_eq!(place.below(&at("az://c@other/x")), None);
        assert!(place.is_surely_within(&at("az://c@lake/x")) && !place.is_surely_within(&at("az://c/x")));
        assert!(!at("az://c/x/y").is_surely_within(&at("az://c@lake/x")));
        assert!("abfss://c@lake.example.com/x".parse::<Location>().is_err());
    }

    #[test]
    fn keys_in_a_url_are_refused_and_not_repeated() {
        assert!(!"s3n://AKIA:hunter2@bucket/x".parse::<Location>().unwrap_err().contains("hunter2"));
        assert!("s3://../x".parse::<Location>().is_err());
    }
}
