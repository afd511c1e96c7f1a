//! A run's folder in the store, and the job that is staged there.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    ErrorKind, Location, Result, Store, StoreError,
    documents::{decode, encode},
};
use crate::{
    api::JobSpec,
    model::{AttemptId, Failure, Millis, Reason, RunningAttempt, sha256},
};

/// Files are staged in chunks, so that copying one takes little memory and leaves no pending upload behind.
const CHUNK: u64 = 8 << 20;
pub const MAX_FILE: u64 = 16 << 30;
/// The largest `job.json` in a cluster. A resource is smaller, but `job.json` also names each chunk of its files.
const MAX_SHARED_JOB: u64 = 4 << 20;
/// How much of the end of stderr an attempt's log holds.
pub const MAX_LOG: usize = 256 << 10;

/// Names a run, wherever it is recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// `None` for a run outside any cluster.
    pub namespace: Option<String>,
    pub name: String,
    pub run: String,
    pub hash: String,
}

/// `job.json`. It holds no credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StagedJob {
    #[serde(flatten)]
    pub identity: Identity,
    pub start_time: Millis,
    pub output: Location,
    #[serde(deserialize_with = "read_staged_spec")]
    pub spec: JobSpec,
    pub files: Vec<StagedFile>,
}

/// Every version after 0.1 writes `hadoopRules` out when it stages a job.
fn read_staged_spec<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<JobSpec, D::Error> {
    let spec = JobSpec::deserialize(deserializer)?;
    Ok(JobSpec { is_staged_by_0_1: spec.hadoop_rules.is_none(), ..spec })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    pub name: String,
    pub extract: bool,
    /// The SHA-256 digests of its pieces, which are also their names under `files/`.
    pub chunks: Vec<String>,
}

/// `live/running.json`.
#[derive(Default, Serialize, Deserialize)]
struct Running {
    attempts: Vec<RunningAttempt>,
}

pub enum FileSource {
    Bytes(Bytes),
    Object(Location),
}

/// The folder `<root>/<namespace>/<name>/<run>`.
#[derive(Clone)]
pub struct Staging {
    pub store: Store,
    pub folder: Location,
}

/// Where runs are staged unless the spec says otherwise.
pub fn default_root(output: &Location) -> Location {
    match output.bucket() {
        Some(_) => output.with_key("_kmr"),
        // Beside the output, so that publishing a part is a rename.
        None => output.parent().join(format!("_kmr-{}", output.name())),
    }
}

pub fn run_folder(root: &Location, namespace: Option<&str>, name: &str, run: &str) -> Location {
    root.join(format!("{}/{name}/{run}", namespace.unwrap_or("_local")))
}

fn checked(at: &Location, found: Option<Bytes>, digest: &str) -> Result<Bytes> {
    match found {
        Some(bytes) if sha256(&bytes) == digest => Ok(bytes),
        Some(_) => Err(StoreError::new(ErrorKind::Unreadable, format!("{at} was altered; rerun the job"))),
        None => Err(StoreError::new(ErrorKind::NotFound, format!("{at} was deleted; rerun the job"))),
    }
}

impl Staging {
    /// For a run's pod: opens the store, and loads the job that the pod was made for.
    pub async fn open_in_pod(keys: Option<PathBuf>, folder: Location, digest: &str) -> Result<(Self, StagedJob)> {
        let store = Store::for_pod(keys).map_err(|why| StoreError::new(ErrorKind::Refused, why))?;
        let staging = Self { store, folder };
        let staging = Self { store: staging.store.outwaiting_rotation(staging.job()), ..staging };
        let job = staging.load_job(digest).await?;
        Ok((staging, job))
    }

    pub fn root(&self) -> Location {
        self.folder.parent().parent().parent()
    }

    pub fn job(&self) -> Location {
        self.folder.join("job.json")
    }

    pub fn history(&self) -> Location {
        self.folder.join("history.json")
    }

    pub fn shuffle(&self, attempt: AttemptId) -> Location {
        self.folder.join(format!("shuffle/{attempt}"))
    }

    pub fn logs(&self) -> Location {
        self.folder.join("logs")
    }

    pub fn log(&self, attempt: AttemptId) -> Location {
        self.logs().join(attempt)
    }

    /// What marks an object as written by `attempt` of this run and no other.
    pub fn owner(&self, attempt: AttemptId) -> String {
        format!("{}/{attempt}", self.folder.name())
    }

    pub async fn stage_file(&self, name: &str, extract: bool, source: FileSource) -> Result<StagedFile, Failure> {
        let mut chunks = Vec::new();
        match source {
            FileSource::Bytes(bytes) => {
                for start in (0..bytes.len()).step_by(CHUNK as usize) {
                    chunks.push(self.put_chunk(bytes.slice(start..bytes.len().min(start + CHUNK as usize))).await?);
                }
            }
            FileSource::Object(at) => {
                let missing = || format!("the file {at} does not exist; upload it or fix its url in files");
                let object =
                    self.store.head(&at).await?.ok_or_else(|| Failure::new(Reason::InputMissing, missing()))?;
                if object.size > MAX_FILE {
                    let message = format!("the file {at} is over 16Gi; put it in the image, or read it from the store");
                    return Err(Failure::new(Reason::InvalidSpec, message));
                }
                for start in (0..object.size).step_by(CHUNK as usize) {
                    let range = start..object.size.min(start + CHUNK);
                    chunks.push(self.put_chunk(self.store.read(&at, range, Some(&object.version)).await?).await?);
                }
            }
        }
        Ok(StagedFile { name: name.to_owned(), extract, chunks })
    }

    async fn put_chunk(&self, bytes: Bytes) -> Result<String> {
        let digest = sha256(&bytes);
        self.store.put(&self.folder.join(format!("files/{digest}")), bytes).await?;
        Ok(digest)
    }

    pub async fn get_chunk(&self, digest: &str) -> Result<Bytes> {
        let at = self.folder.join(format!("files/{digest}"));
        checked(&at, self.store.get_at_most(&at, CHUNK).await?, digest)
    }

    /// Returns the digest of `job.json`. If the job is staged already, that one stands.
    pub async fn stage_job(&self, job: &StagedJob) -> Result<String> {
        let ours = encode(&crate::api::to_json(job));
        if self.store.is_shared() && ours.len() as u64 > MAX_SHARED_JOB {
            return Err(StoreError::new(ErrorKind::TooLarge, "the job's files are too large; put some in the image"));
        }
        let staged = self.store.create_or_get(&self.job(), ours).await?;
        self.store.check_conditional_writes(&self.job(), staged.clone()).await?;
        Ok(sha256(&staged))
    }

    /// A job's programs can write to staging, so whoever launches pods or runs commands checks the digest.
    pub async fn load_job(&self, digest: &str) -> Result<StagedJob> {
        decode(&self.job(), &checked(&self.job(), self.get_job().await?, digest)?)
    }

    /// `None` if the run is not staged yet, or no longer.
    pub async fn find_job(&self) -> Result<Option<StagedJob>> {
        self.get_job().await?.map(|bytes| decode(&self.job(), &bytes)).transpose()
    }

    async fn get_job(&self) -> Result<Option<Bytes>> {
        let at = self.job();
        if self.store.is_shared() {
            self.store.get_at_most(&at, MAX_SHARED_JOB).await
        } else {
            self.store.get(&at).await
        }
    }

    pub async fn note_running(&self, attempts: &[RunningAttempt]) -> Result<()> {
        self.store.put(&self.folder.join("live/running.json"), encode(&Running { attempts: attempts.into() })).await
    }

    pub async fn running(&self) -> Result<Vec<RunningAttempt>> {
        Ok(self.store.get_json::<Running>(&self.folder.join("live/running.json")).await?.unwrap_or_default().attempts)
    }

    pub async fn find_plan<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.store.get_json(&self.folder.join("splits.json")).await
    }

    /// Returns the plan that all AppMasters of the run use: this one, unless another got there first.
    pub async fn fix_plan<T: Serialize + DeserializeOwned>(&self, plan: T) -> Result<T> {
        let at = self.folder.join("splits.json");
        let ours = encode(&plan);
        let fixed = self.store.create_or_get(&at, ours.clone()).await?;
        if fixed == ours { Ok(plan) } else { decode(&at, &fixed) }
    }
}
