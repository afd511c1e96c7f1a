//! Publishes a run's output. Every step can be repeated, by the same writer or by a successor.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    ErrorKind, Listing, Location, Store, StoreError, UploadRef, claim,
    client::{MAX_SHARED_DOCUMENT, encode},
    history,
    journal::{Decision, Journal, JournalError, LEASE, Result},
    output::{self, PublishedFile, SUCCESS, Skipped, Success},
    staging::{StagedJob, Staging},
};
use crate::{
    api::{OutputMode, OutputSpec},
    model::{Counters, Failure, PendingFile, Reason},
};

const COMMIT_STARTED: &str = "COMMIT_STARTED";
const COMMIT_SUCCESS: &str = "COMMIT_SUCCESS";
const COMMIT_FAIL: &str = "COMMIT_FAIL";
pub const MARKERS: [&str; 3] = [COMMIT_STARTED, COMMIT_SUCCESS, COMMIT_FAIL];
const CONCURRENT_REQUESTS: usize = 16;
const MAX_ROUNDS: usize = 4;

/// How a run ended.
pub type Outcome = std::result::Result<(), Failure>;

/// Fixes what a commit publishes and deletes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitPlan {
    pub output: Location,
    pub publish: Vec<PendingFile>,
    /// The paths below the output folder that an overwrite removes.
    pub delete: Vec<String>,
    pub success: Success,
}

/// What the tasks of a run produced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Harvest {
    pub files: Vec<PendingFile>,
    pub counters: Counters,
    pub skipped: Vec<Skipped>,
}

/// Looks at the output folder as it is now, and says what to journal.
pub async fn prepare(staging: &Staging, job: &StagedJob, harvest: Harvest) -> super::Result<Decision> {
    let Harvest { mut files, counters, skipped } = harvest;
    files.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some([first, second]) = files.array_windows().find(|[a, b]| a.name == b.name) {
        let (name, first, second) = (&first.name, first.attempt.task, second.attempt.task);
        let message = format!("tasks {first} and {second} both wrote {name}; put the task's number in the file's name");
        return Ok(Decision::Abort(Failure::new(Reason::ProgramFailed, message)));
    }
    let (spec, partitions) = (&job.spec.output, partitions(&job.spec.output, &files));
    if partitions.len() > spec.max_partitions() {
        return Ok(Decision::Abort(Failure::too_many_partitions(spec.max_partitions())));
    }
    let present = staging.store.list(&job.output).await?;
    let old = match spec.mode() {
        OutputMode::ErrorIfExists if output::is_empty(&present) => Vec::new(),
        OutputMode::ErrorIfExists => return Ok(Decision::Abort(output::exists(&job.output))),
        OutputMode::Overwrite => old_output(&staging.store, spec, present).await?,
        OutputMode::OverwritePartitions => {
            list_all(&staging.store, partitions.iter().map(|name| job.output.join(name)).collect()).await?
        }
    };
    let replaced: BTreeSet<_> = files.iter().map(|file| file.name.as_str()).chain([SUCCESS]).collect();
    let leftovers = old.iter().filter_map(|object| object.below(&job.output)).filter(|name| !replaced.contains(name));
    let delete = leftovers.map(str::to_owned).collect();
    let published = files.iter().map(|file| PublishedFile { name: file.name.clone(), size: file.size }).collect();
    let success = Success { identity: job.identity.clone(), files: published, counters, skipped };
    let plan = CommitPlan { output: job.output.clone(), publish: files, delete, success };
    // The operator must be able to read it back, in its journal entry.
    if job.identity.namespace.is_some() && encode(&plan).len() as u64 > MAX_SHARED_DOCUMENT - 4096 {
        let message =
            format!("{} files are too many for one commit; use fewer tasks or partitions", plan.publish.len());
        return Ok(Decision::Abort(Failure::new(Reason::TooManyTasks, message)));
    }
    Ok(Decision::Commit(plan))
}

/// The folders, such as `dt=1/hour=2`, that `files` are in.
fn partitions<'a>(spec: &OutputSpec, files: &'a [PendingFile]) -> BTreeSet<&'a str> {
    let is_partition = |folder: &&str| {
        let columns = folder.split('/').map(|name| name.split_once('=').map(|(column, _)| column));
        columns.eq(spec.partition_by.iter().map(|column| Some(column.as_str())))
    };
    files.iter().filter_map(|file| Some(file.name.rsplit_once('/')?.0)).filter(is_partition).collect()
}

/// The files directly in the output, and those of all its partitions. Any other folder is someone else's.
pub async fn old_output(
    store: &Store,
    spec: &OutputSpec,
    Listing { objects, mut folders, .. }: Listing,
) -> super::Result<Vec<Location>> {
    let prefix = spec.partition_by.first().map(|column| format!("{column}="));
    folders.retain(|folder| prefix.as_ref().is_some_and(|prefix| folder.name().starts_with(prefix)));
    Ok([objects.into_iter().map(|object| object.location).collect(), list_all(store, folders).await?].concat())
}

async fn list_all(store: &Store, folders: Vec<Location>) -> super::Result<Vec<Location>> {
    let listings = stream::iter(folders).map(|folder| async move { store.list_deep(&folder).await });
    listings.buffered(CONCURRENT_REQUESTS).try_concat().await
}

/// Whether the store has dropped any of these uploads, as a bucket's lifecycle rule does to old ones.
pub async fn any_expired(staging: &Staging, output: &Location, files: &[PendingFile]) -> super::Result<bool> {
    let checks = stream::iter(0..files.len()).map(|index| async move {
        let pending = staging.store.pending_uploads(&output.join(&files[index].name)).await?;
        Ok(pending.is_some_and(|ids| !ids.contains(&files[index].upload)))
    });
    checks.buffer_unordered(CONCURRENT_REQUESTS).try_any(std::future::ready).await
}

/// Carries out the run's decision, and writes its history.
///
/// `ended_place` names a pod that is known to have ended, whose lease therefore need not be waited out.
pub async fn conclude(journal: &mut Journal, decision: Decision, ended_place: Option<&str>) -> Result<Outcome> {
    let outcome = match decision {
        Decision::Abort(failure) => Err(failure),
        Decision::Commit(plan) => commit(journal, &plan, ended_place).await?,
    };
    history::write(journal, &outcome).await?;
    Ok(outcome)
}

/// How a commit ended, if it has.
pub async fn marked_outcome(staging: &Staging) -> super::Result<Option<Outcome>> {
    if staging.store.exists(&staging.folder.join(COMMIT_SUCCESS)).await? {
        return Ok(Some(Ok(())));
    }
    Ok(staging.store.get_json(&staging.folder.join(COMMIT_FAIL)).await?.map(Err))
}

async fn commit(journal: &mut Journal, plan: &CommitPlan, ended_place: Option<&str>) -> Result<Outcome> {
    let staging = journal.staging.clone();
    if let Some(outcome) = marked_outcome(&staging).await? {
        return Ok(outcome);
    }
    if !journal.wrote_last() {
        journal.take_over(Vec::new()).await?;
    }
    if others_may_hold_a_lease(journal, ended_place).await? {
        tracing::info!("waiting for an earlier committer's lease to run out");
        sleep(2 * LEASE).await;
    }
    let mut rounds = 1..MAX_ROUNDS;
    loop {
        // Once an outcome is marked, the output may already belong to another run.
        if let Some(outcome) = marked_outcome(&staging).await? {
            return Ok(outcome);
        }
        // After a purge, a late request may have brought job.json back, and then the journal proves nothing.
        if !claim::is_latest(&staging, &plan.output).await? {
            return marked_outcome(&staging).await?.ok_or(JournalError::Gone);
        }
        match publish(journal, plan).await {
            Ok(()) => return Ok(Ok(())),
            Err(JournalError::Store(error)) if error.kind != ErrorKind::Unavailable => {
                return give_up(journal, plan, error).await;
            }
            Err(JournalError::Store(error)) if rounds.next().is_some() => {
                tracing::warn!(%error, "repeating the commit")
            }
            Err(error) => return Err(error),
        }
    }
}

async fn others_may_hold_a_lease(journal: &Journal, ended_place: Option<&str>) -> Result<bool> {
    let since_decision = journal.decided_in().unwrap_or(0)..journal.len();
    let has_ended = |writer: &str| writer.rsplit_once('/').map(|(place, _)| place) == ended_place;
    let entries = journal.entries(since_decision);
    entries.try_any(|entry| std::future::ready(!journal.is_own(&entry) && !has_ended(&entry.writer))).await
}

async fn publish(journal: &mut Journal, plan: &CommitPlan) -> Result<()> {
    let staging = &journal.staging.clone();
    let (store, success) = (&staging.store, plan.output.join(SUCCESS));
    let manifest = encode(&plan.success);
    journal.under_lease(store.put(&staging.folder.join(COMMIT_STARTED), manifest.clone())).await?;

    let present = store.get(&success).await?;
    if !is_ours(present.as_deref(), plan) {
        if present.is_some() {
            journal.under_lease(store.delete(std::slice::from_ref(&success))).await?;
        }
        let completions = stream::iter(0..plan.publish.len()).map(|index| async move {
            let file = &plan.publish[index];
            let upload = UploadRef { target: &plan.output.join(&file.name), id: &file.upload };
            store.publish(upload, &file.parts, &staging.owner(file.attempt), file.size).await
        });
        completions.buffer_unordered(CONCURRENT_REQUESTS).try_collect::<()>().await?;
        for names in plan.delete.chunks(1000) {
            let leftovers: Vec<_> = names.iter().map(|name| plan.output.join(name)).collect();
            journal.under_lease(store.delete(&leftovers)).await?;
        }
        journal.under_lease(store.put(&success, manifest.clone())).await?;
    }
    journal.under_lease(store.put(&staging.folder.join(COMMIT_SUCCESS), encode(&plan.success.identity))).await
}

fn is_ours(success: Option<&[u8]>, plan: &CommitPlan) -> bool {
    success.and_then(Success::parse).is_some_and(|success| success.identity == plan.success.identity)
}

/// Marks a commit that retrying cannot mend. That never comes with a `_SUCCESS` of this run.
async fn give_up(journal: &mut Journal, plan: &CommitPlan, error: StoreError) -> Result<Outcome> {
    let staging = journal.staging.clone();
    if is_ours(staging.store.get(&plan.output.join(SUCCESS)).await?.as_deref(), plan) {
        return Err(error.into());
    }
    // A successor may be publishing what we could not. Past this point, nobody else is.
    journal.append(Vec::new()).await?;
    for file in &plan.publish {
        let upload = UploadRef { target: &plan.output.join(&file.name), id: &file.upload };
        match journal.under_lease(staging.store.abort_upload(upload)).await {
            Err(JournalError::Store(error)) if error.kind != ErrorKind::Unavailable => break,
            outcome => outcome?,
        }
    }
    let message =
        format!("the commit failed, and {} may be incomplete: {error}; rerun with a mode that overwrites", plan.output);
    let failure = Failure::new(Reason::CommitFailed, message);
    journal.under_lease(staging.store.put(&staging.folder.join(COMMIT_FAIL), encode(&failure))).await?;
    Ok(Err(failure))
}
