//! Publishes a run's output. Every step can be repeated, by the same writer or by a successor.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    ErrorKind, Location, Store, StoreError, UploadRef, claim,
    documents::{encode, fits_the_operator},
    history,
    journal::{Decision, Journal, JournalError, LEASE, Result},
    old_output,
    output::{COMMITTING, Committing, PublishedFile, SUCCESS, Skipped, Sources, Success},
    staging::{StagedJob, Staging},
};
use crate::model::{Counters, Failure, PendingFile, Reason};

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
pub struct CommitManifest {
    pub files: Vec<PendingFile>,
    pub counters: Counters,
    pub skipped: Vec<Skipped>,
    pub sources: Sources,
}

/// Looks at the output folder as it is now, and says what to journal.
pub async fn prepare(
    staging: &Staging,
    job: &StagedJob,
    manifest: CommitManifest,
) -> super::Result<CommitPlan, Failure> {
    let CommitManifest { mut files, counters, skipped, sources } = manifest;
    files.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some([first, second]) = files.array_windows().find(|[a, b]| a.name == b.name) {
        let tasks = format!("tasks {} and {}", first.attempt.task, second.attempt.task);
        let message = format!("{tasks} both wrote {}; put the task's number in the file's name", first.name);
        return Err(Failure::new(Reason::ProgramFailed, message));
    }
    let spec = &job.spec.output;
    let written: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
    if written.contains(&COMMITTING) {
        return Err(Failure::new(
            Reason::ProgramFailed,
            format!("{COMMITTING} cannot be part of the output; rename it"),
        ));
    }
    if old_output::partitions(spec, written.iter().copied()).len() > spec.max_partitions() {
        return Err(Failure::too_many_partitions(spec.max_partitions()));
    }
    let old = old_output::replaced(&staging.store, &job.output, spec, &written).await?;
    let is_left_over = |name: &&str| *name != SUCCESS && written.binary_search(name).is_err();
    let delete =
        old.iter().filter_map(|file| file.below(&job.output)).filter(is_left_over).map(str::to_owned).collect();
    let published = files.iter().map(|file| PublishedFile { name: file.name.clone(), size: file.size }).collect();
    let success =
        Success { identity: job.identity.clone(), files: published, counters, skipped, sources: Some(sources) };
    let plan = CommitPlan { output: job.output.clone(), publish: files, delete, success };
    // The operator must be able to read it back, with the rest of its journal entry.
    if job.identity.namespace.is_some() && !fits_the_operator(&[&encode(&plan), &[b','; 4096][..]].concat()) {
        let files = plan.publish.len() + plan.delete.len();
        let message = format!("{files} files are too many for one commit; use fewer tasks or partitions");
        return Err(Failure::new(Reason::TooManyTasks, message));
    }
    Ok(plan)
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
    let store = &staging.store;
    let manifest = encode(&plan.success);
    journal.under_lease(store.put(&staging.folder.join(COMMIT_STARTED), manifest.clone())).await?;

    let marker = find_marker(store, plan).await?;
    if marker != Marker::Ours {
        let [success, committing] = [SUCCESS, COMMITTING].map(|name| [plan.output.join(name)]);
        let files = plan.publish.iter().map(|file| &file.name).chain(&plan.delete).cloned().collect();
        let notice = encode(&Committing { identity: plan.success.identity.clone(), files });
        journal.under_lease(store.put(&committing[0], notice)).await?;
        if marker == Marker::Another {
            journal.under_lease(store.delete(&success)).await?;
        }
        for_each_file(plan, |file, target| async move {
            let upload = UploadRef { target: &target, id: &file.upload };
            store.publish(upload, &file.parts, &staging.owner(file.attempt), file.size).await
        })
        .await?;
        for names in plan.delete.chunks(1000) {
            let leftovers: Vec<_> = names.iter().map(|name| plan.output.join(name)).collect();
            journal.under_lease(store.delete(&leftovers)).await?;
        }
        store.remove_empty_folders(&folders_of_deleted(plan)).await?;
        for_each_file(plan, |file, target| async move { check_present(store, file, &target).await }).await?;
        journal.under_lease(store.delete(&committing)).await?;
        journal.under_lease(store.put(&success[0], manifest.clone())).await?;
    }
    journal.under_lease(store.put(&staging.folder.join(COMMIT_SUCCESS), encode(&plan.success.identity))).await
}

async fn for_each_file<'a, F>(
    plan: &'a CommitPlan,
    request: impl Fn(&'a PendingFile, Location) -> F,
) -> super::Result<()>
where
    F: Future<Output = super::Result<()>>,
{
    let requests = stream::iter(0..plan.publish.len());
    let requests = requests.map(|index| request(&plan.publish[index], plan.output.join(&plan.publish[index].name)));
    requests.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}

/// S3 may accept the completion of an upload and keep nothing, if its key was deleted after the upload began.
async fn check_present(store: &Store, file: &PendingFile, target: &Location) -> super::Result<()> {
    match store.head(target).await? {
        Some(found) if found.size == file.size => Ok(()),
        _ => Err(StoreError::new(ErrorKind::NotFound, format!("{target} was deleted or replaced while the job ran"))),
    }
}

/// Each comes before the one that holds it.
fn folders_of_deleted(plan: &CommitPlan) -> Vec<Location> {
    let folders = plan.delete.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at]));
    BTreeSet::from_iter(folders).into_iter().rev().map(|folder| plan.output.join(folder)).collect()
}

/// The output's `_SUCCESS`.
#[derive(PartialEq)]
enum Marker {
    Absent,
    Ours,
    Another,
}

async fn find_marker(store: &Store, plan: &CommitPlan) -> super::Result<Marker> {
    let is_ours = |bytes: &[u8]| serde_json::from_slice(bytes).is_ok_and(|found| plan.success.identity == found);
    Ok(match store.get(&plan.output.join(SUCCESS)).await? {
        None => Marker::Absent,
        Some(bytes) if is_ours(&bytes) => Marker::Ours,
        Some(_) => Marker::Another,
    })
}

/// Marks a commit that retrying cannot mend. That never comes with a `_SUCCESS` of this run.
async fn give_up(journal: &mut Journal, plan: &CommitPlan, error: StoreError) -> Result<Outcome> {
    let staging = journal.staging.clone();
    if find_marker(&staging.store, plan).await? == Marker::Ours {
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
