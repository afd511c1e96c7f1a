//! Where an object or folder is.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

const SCHEMES: [&str; 5] = ["s3", "s3a", "s3n", "gs", "az"];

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
}

/// An object's key or an absolute path. Names are taken as they are written: `%20` is three characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Location {
    /// `None` on the local file system.
    bucket: Option<(Cloud, String)>,
    /// With no `/` at either end.
    key: String,
}

impl Location {
    pub fn bucket(&self) -> Option<&str> {
        self.bucket.as_ref().map(|(_, name)| name.as_str())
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
        let rest = self.key.strip_prefix(&folder.key).filter(|_| self.bucket == folder.bucket)?;
        if folder.key.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    pub fn is_within(&self, folder: &Self) -> bool {
        self.below(folder).is_some()
    }

    /// The same place with symbolic links followed, as far as it exists.
    pub fn resolved(&self) -> Self {
        let Some(path) = self.local_path() else { return self.clone() };
        let real =
            path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)));
        real.and_then(|real| real.to_str()?.parse().ok()).unwrap_or_else(|| self.clone())
    }

    /// With a scheme even for a local path, as Hadoop gives it to programs.
    pub fn uri(&self) -> String {
        if self.bucket.is_some() { self.to_string() } else { format!("file:{self}") }
    }
}

/// Whether `path` is meant for an object store, and not for this machine.
pub fn is_stored(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (bucket, path) = match text.split_once("://") {
            _ if text.starts_with('/') => (None, text),
            Some((scheme, rest)) if SCHEMES.contains(&scheme) => {
                let cloud = Cloud::ALL.into_iter().find(|cloud| cloud.scheme() == scheme).unwrap_or(Cloud::S3);
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
                if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.bytes().all(allowed) {
                    return Err("the bucket's name may hold only letters, digits, dots and dashes; \
                                keys belong in the storage Secret or the environment"
                        .into());
                }
                (Some((cloud, bucket.to_owned())), key)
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
    fn keys_in_a_url_are_refused_and_not_repeated() {
        assert!(!"s3n://AKIA:hunter2@bucket/x".parse::<Location>().unwrap_err().contains("hunter2"));
        assert!("s3://../x".parse::<Location>().is_err());
    }
}
