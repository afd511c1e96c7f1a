//! The output folder: whether a run may write it, and the `_SUCCESS` that vouches for it.

use serde::{Deserialize, Serialize};

use super::{
    Location, Store,
    client::if_allowed,
    listing::rules::{is_folder_marker, partition_column},
    staging::{Identity, StagedFile},
};
use crate::model::{Counters, Failure, OutputMode, Reason, sha256};

pub const SUCCESS: &str = "_SUCCESS";
/// In the output from before a commit changes anything until all its files are in place.
pub const COMMITTING: &str = "_COMMITTING";
/// The folder of rejected records, which each commit replaces.
pub const REJECTED: &str = "_rejected";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Success {
    #[serde(flatten)]
    pub identity: Identity,
    pub files: Vec<PublishedFile>,
    pub counters: Counters,
    pub skipped: Vec<Skipped>,
    /// Whether the parts are CSV with no header, which they cannot show by themselves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_header: bool,
    /// `None` if 0.1 wrote the marker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<Sources>,
}

/// Digests of what decides the result, besides the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub files: String,
    pub input: String,
}

/// What [`COMMITTING`] holds.
#[derive(Serialize, Deserialize)]
pub struct Committing {
    #[serde(flatten)]
    pub identity: Identity,
    /// All that the commit publishes or deletes. If it fails, the next `Overwrite` removes these.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PublishedFile {
    pub name: String,
    pub size: u64,
}

/// A task that failed, or a file that its mapper failed on, and that was tolerated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub task: String,
    pub inputs: Vec<String>,
}

impl Success {
    /// `None` for the marker of another tool, which may be empty or any JSON.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    pub async fn find(store: &Store, output: &Location) -> super::Result<Option<Self>> {
        Ok(store.get(&output.join(SUCCESS)).await?.as_deref().and_then(Self::parse))
    }
}

impl Sources {
    /// `input` has each file's URL, size and version.
    pub fn of<'a>(files: &[StagedFile], input: impl Iterator<Item = (&'a str, u64, &'a str)>) -> Self {
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        // A listing and a HEAD may differ in whether they quote an ETag.
        input.for_each(|(url, size, version)| {
            digest.update(format!("{url}\0{size}\0{}\0", version.trim_matches('"')).as_bytes())
        });
        // Where a file is staged says nothing about its content.
        let files = Vec::from_iter(files.iter().map(|file| StagedFile { shared: None, shipped: None, ..file.clone() }));
        Self { files: sha256(crate::api::to_json(&files).to_string().as_bytes()), input: hex::encode(digest.finish()) }
    }
}

impl Committing {
    pub async fn find(store: &Store, output: &Location) -> super::Result<Option<Self>> {
        Ok(store.get(&output.join(COMMITTING)).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }
}

/// Checked once the output is claimed, before any worker starts. It reads one page of names, however many there are.
pub async fn check_writable(store: &Store, output: &Location, mode: OutputMode) -> Result<(), Failure> {
    // The keys may reach only `out/*`, and in a bucket an empty object `out` just marks the folder.
    let as_object = async { if output.key().is_empty() { Ok(None) } else { if_allowed(store.head(output).await) } };
    let as_folder = async {
        match mode {
            OutputMode::ErrorIfExists => check_absent(store, output).await,
            _ => Ok(store.first_page(output).await.map(drop)?),
        }
    };
    let (object, folder_check) = futures::join!(as_object, as_folder);
    if object?.is_some_and(|object| object.size > 0 || output.bucket().is_none()) {
        return Err(Failure::new(Reason::OutputExists, format!("the output {output} is a file; name a folder")));
    }
    folder_check
}

/// How deep it looks for files that no job wrote.
const MAX_PARTITION_DEPTH: usize = 8;

pub async fn check_absent(store: &Store, output: &Location) -> Result<(), Failure> {
    let mut present = store.first_page(output).await?;
    present.objects.retain(|object| !is_folder_marker(object, &[]));
    if present.objects.is_empty() && present.folders.is_empty() {
        return Ok(());
    }
    // A table's files are all in its partitions, and the first of those stands for the rest.
    let mut folders = present.folders;
    for _ in 0..MAX_PARTITION_DEPTH {
        let Some(partition) = folders.iter().find(|folder| partition_column(folder.name()).is_some()) else { break };
        let below = store.first_page(partition).await?;
        present.objects.extend(below.objects.into_iter().filter(|object| !is_folder_marker(object, &below.folders)));
        folders = below.folders;
    }
    let is_a_jobs = |name: &str| {
        name.starts_with("part-")
            || [SUCCESS, COMMITTING].contains(&name)
            || name.starts_with('.') && name.ends_with(".crc")
    };
    let files = present.objects.iter().map(|object| &object.location);
    let mut foreign = Vec::from_iter(files.filter(|file| !is_a_jobs(file.name())).filter_map(|it| it.below(output)));
    if !foreign.is_empty()
        && let Some(success) = Success::find(store, output).await?
    {
        foreign.retain(|name| success.files.binary_search_by(|file| file.name.as_str().cmp(name)).is_err());
    }
    foreign.sort_unstable();
    foreign.truncate(3);
    let advice = match foreign.is_empty() {
        true => "; delete it, choose another path, or set output.mode to Overwrite".into(),
        false => format!(", and holds files that no job wrote, such as {}; choose another path", foreign.join(", ")),
    };
    Err(Failure::new(Reason::OutputExists, format!("the output {output} already exists{advice}")))
}
