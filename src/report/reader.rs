//! Finds the jobs that a viewer may see, and reads their reports and logs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, future::OptionFuture, stream};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use tokio::{sync::Semaphore, time::timeout};

use super::{Record, Report, Summary, kept, pages::list_by_pages};
use crate::{
    api::{self, status_of},
    model::Failure,
    pods::{bounded, has_code},
    store::staging::Staging,
};

const MAX_JOBS: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(30);
const CACHED_RUNS: usize = 4;
const CONCURRENT_NAMESPACES: usize = 16;

/// Opens the staging folder that a job's status names.
#[async_trait]
pub trait Stores: Send + Sync {
    async fn open(&self, job: &DynamicObject) -> Result<Staging, Failure>;
}

type SharedRecord = Arc<tokio::sync::Mutex<Record>>;

pub struct Reader {
    /// For kept histories. Jobs are read as the viewer.
    pub client: Client,
    /// For each namespace, a turn to read its store. So one that hangs leaves `reading` enough for the others.
    turns: BTreeMap<String, Semaphore>,
    /// A large job's report takes tens of megabytes, in a process that has other work.
    reading: Semaphore,
    stores: Arc<dyn Stores>,
    /// By the job's place and the run's number, the latest first.
    records: Mutex<VecDeque<((String, i32), SharedRecord)>>,
}

impl Reader {
    pub fn new(client: Client, namespaces: Vec<String>, stores: Arc<dyn Stores>) -> Self {
        let turns = namespaces.into_iter().map(|namespace| (namespace, Semaphore::new(1))).collect();
        Self { client, turns, reading: Semaphore::new(4), stores, records: Mutex::default() }
    }

    /// Passes over the namespaces in which `viewer` may not list jobs.
    pub async fn list(&self, viewer: &Client) -> kube::Result<Vec<Summary>> {
        let lists = stream::iter(self.turns.keys().cloned().collect::<Vec<_>>()).map(|namespace| async move {
            match summaries(viewer, &self.client, Some(&namespace)).await {
                Err(error) if has_code(&error, 403) => Ok(Vec::new()),
                listed => listed,
            }
        });
        lists.buffer_unordered(CONCURRENT_NAMESPACES).try_concat().await.map(newest_first)
    }

    pub async fn find(&self, viewer: &Client, namespace: &str, name: &str) -> kube::Result<Option<DynamicObject>> {
        if let Some(job) = bounded(api::jobs(viewer.clone(), namespace).get_opt(name)).await? {
            return Ok(Some(job));
        }
        let deleted = kept::list(self.client.clone(), namespace, Some(name)).await?;
        Ok(deleted.into_iter().max_by_key(|job| status_of(job).start_time))
    }

    /// Of the latest run, unless `run` names another.
    pub async fn staging(&self, job: &DynamicObject, run: Option<i32>) -> Result<Staging, Failure> {
        let latest = self.stores.open(job).await?;
        let earlier = run.map(|run| latest.folder.parent().join(format!("{}-{run}", job.uid().unwrap_or_default())));
        let folder = earlier.unwrap_or(latest.folder);
        Ok(Staging { folder, ..latest })
    }

    pub async fn report(&self, job: &DynamicObject, run: Option<i32>, from: usize) -> Report {
        let (status, mut report) = (status_of(job), Report::new(Summary::of(job)));
        let earlier = run.filter(|run| Some(*run) != status.run_number);
        match earlier {
            Some(run) => {
                let Summary { namespace, name, deleted, .. } = report.job;
                report.job = Summary { deleted, ..Summary::blank(namespace, name, run) };
            }
            None if kept::is_kept(job) => report.failure = status.failure,
            None => (report.failure, report.spec) = (status.failure, api::yaml::to_yaml(&job.data["spec"])),
        }
        if earlier.is_some() || status.job_digest.is_some() {
            let reading = async {
                let _turn = OptionFuture::from(self.turns.get(&report.job.namespace).map(Semaphore::acquire)).await;
                let _room = self.reading.acquire().await;
                let staging = self.staging(job, earlier).await?;
                report.staging = Some(format!("{}/", staging.folder));
                let record = self.record(job, report.job.run_number.unwrap_or(0));
                let mut record = record.lock().await;
                record.fill(&mut report, &staging, from).await?;
                if earlier.is_some() { record.conclude(&mut report, &staging).await } else { Ok(()) }
            };
            // What was read so far is kept, so the next try gets further.
            match timeout(PATIENCE, reading).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => report.unavailable = Some(failure.message),
                Err(_) => report.unavailable = Some("the store is slow to answer; try again".into()),
            }
        }
        report
    }

    fn record(&self, job: &DynamicObject, run: i32) -> SharedRecord {
        let key = (format!("{:?}", (job.namespace(), api::status_of(job).staging, kept::is_kept(job))), run);
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = records.iter().position(|(other, _)| *other == key).and_then(|place| records.remove(place));
        let (key, record) = cached.unwrap_or((key, Arc::default()));
        records.push_front((key, record.clone()));
        records.truncate(CACHED_RUNS);
        record
    }
}

/// Of one namespace with its kept histories, or else of all.
pub async fn summaries(viewer: &Client, keeper: &Client, namespace: Option<&str>) -> kube::Result<Vec<Summary>> {
    let jobs = api::jobs_in(viewer.clone(), namespace);
    let mut found = Vec::new();
    list_by_pages(&jobs, ListParams::default().limit(100), &mut found, MAX_JOBS, |job| Some(Summary::of(job))).await?;
    if let Some(namespace) = namespace {
        found.extend(kept::list(keeper.clone(), namespace, None).await?.iter().map(Summary::of));
    }
    Ok(newest_first(found))
}

fn newest_first(mut jobs: Vec<Summary>) -> Vec<Summary> {
    jobs.sort_by_key(|job| Reverse(job.start_time.unwrap_or(u64::MAX)));
    jobs
}
