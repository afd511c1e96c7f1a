//! Publishes all of a run's outputs, or none. Every step can be repeated, by the same writer or by a successor.
//!
//! Every output loses its old `_SUCCESS` before any file changes, and has all its files before any gets a new one.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::time::{Instant, sleep};

pub use super::commit_plan::{CommitManifest, CommitPlan, OutputCommit, OutputManifest, any_expired, prepare};
use super::{
    ErrorKind, Location, Store, StoreError, UploadRef, claim,
    documents::{encode, encode_marker},
    history,
    journal::{Decision, Event, Journal, JournalError, LEASE, Result},
    output::{COMMITTING, Committing, SUCCESS, Success},
    staging::Staging,
};
use crate::model::{Counters, Failure, PendingFile, Reason};

const COMMIT_STARTED: &str = "COMMIT_STARTED";
const COMMIT_SUCCESS: &str = "COMMIT_SUCCESS";
const COMMIT_FAIL: &str = "COMMIT_FAIL";
pub const MARKERS: [&str; 3] = [COMMIT_STARTED, COMMIT_SUCCESS, COMMIT_FAIL];
const CONCURRENT_REQUESTS: usize = 16;
const MAX_ROUNDS: usize = 4;
/// How long an output may refuse even reads. The kubelet takes up to two minutes to bring a pod its rotated keys.
const ROTATION_PATIENCE: Duration = Duration::from_secs(180);
const ROTATION_PAUSE: Duration = Duration::from_secs(5);

/// How a run ended.
pub type Outcome = std::result::Result<(), Failure>;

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

/// Ends a run that cannot go on: with its commit if that is decided, and otherwise with `failure`.
pub async fn conclude_or_abort(journal: &mut Journal, failure: Failure, ended_place: Option<&str>) -> Result<Outcome> {
    let abort = Decision::Abort(failure);
    let decision = journal.interrupt(Event::Decided(abort.clone())).await?;
    conclude(journal, decision.unwrap_or(abort), ended_place).await
}

/// How a commit ended, if it has.
pub async fn marked_outcome(staging: &Staging) -> super::Result<Option<Outcome>> {
    let [success, failure] = [COMMIT_SUCCESS, COMMIT_FAIL].map(|marker| staging.folder.join(marker));
    let (has_succeeded, failure) = futures::join!(staging.store.exists(&success), staging.store.get_json(&failure));
    Ok(if has_succeeded? { Some(Ok(())) } else { failure?.map(Err) })
}

/// Whether the run has committed and has its history, so that nothing is left to conclude.
pub async fn has_succeeded(staging: &Staging) -> super::Result<bool> {
    Ok(staging.store.exists(&staging.folder.join(COMMIT_SUCCESS)).await?
        && staging.store.exists(&staging.history()).await?)
}

async fn commit(journal: &mut Journal, plan: &CommitPlan, ended_place: Option<&str>) -> Result<Outcome> {
    let staging = journal.staging.clone();
    // Nobody can have begun a commit before the entry that decides it.
    if !journal.has_just_decided() {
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
    }
    let mut rounds = 1..MAX_ROUNDS;
    let mut first_refusal = None;
    loop {
        let (outcome, has_claims) = futures::join!(marked_outcome(&staging), has_latest_claims(&staging, plan));
        // Once an outcome is marked, the output may already belong to another run.
        if let Some(outcome) = outcome? {
            return Ok(outcome);
        }
        // After a purge, a late request may have brought job.json back, and then the journal proves nothing.
        if !has_claims? {
            return marked_outcome(&staging).await?.ok_or(JournalError::Gone);
        }
        match publish(journal, plan).await {
            Ok(()) => return Ok(Ok(())),
            Err(JournalError::Store(error)) if error.kind != ErrorKind::Unavailable => {
                let is_patient = first_refusal.get_or_insert_with(Instant::now).elapsed() < ROTATION_PATIENCE;
                if !(is_patient && refuses_reads(&staging.store, plan).await) {
                    return give_up(journal, plan, error).await;
                }
                tracing::warn!(%error, "waiting for new keys to an output");
                sleep(ROTATION_PAUSE).await;
            }
            Err(JournalError::Store(error)) if rounds.next().is_some() => {
                tracing::warn!(%error, "repeating the commit")
            }
            Err(error) => return Err(error),
        }
    }
}

async fn has_latest_claims(staging: &Staging, plan: &CommitPlan) -> super::Result<bool> {
    let claims = Vec::from_iter(plan.outputs.iter().map(|output| claim::is_latest(staging, &output.location)));
    Ok(try_join_all(claims).await?.into_iter().all(|is_latest| is_latest))
}

/// An output may have keys of its own, which can be rotated while those of staging still work.
async fn refuses_reads(store: &Store, plan: &CommitPlan) -> bool {
    for output in &plan.outputs {
        if find_marker(store, plan, output).await.is_err_and(|error| error.kind == ErrorKind::Refused) {
            return true;
        }
    }
    false
}

async fn others_may_hold_a_lease(journal: &Journal, ended_place: Option<&str>) -> Result<bool> {
    let since_decision = journal.decided_in().unwrap_or(0)..journal.len();
    let has_ended = |writer: &str| writer.rsplit_once('/').map(|(place, _)| place) == ended_place;
    let entries = journal.entries(since_decision);
    entries.try_any(|entry| std::future::ready(!journal.is_own(&entry) && !has_ended(&entry.writer))).await
}

/// Those of a run that has succeeded. Unlike its `_SUCCESS`, they stay when the output is deleted.
pub async fn counters(staging: &Staging) -> Result<Option<Counters>> {
    let marker = staging.store.get(&staging.folder.join(COMMIT_STARTED)).await?;
    Ok(marker.as_deref().and_then(Success::parse).map(|success| success.counters))
}

async fn publish(journal: &mut Journal, plan: &CommitPlan) -> Result<()> {
    let staging = &journal.staging.clone();
    let store = &staging.store;
    let started = encode_marker(&plan.outputs.first().map_or_else(|| plan.without_files(), |it| plan.success(it)));
    journal.under_lease(store.put(&staging.folder.join(COMMIT_STARTED), started)).await?;

    let mut unfinished = Vec::new();
    for output in &plan.outputs {
        let notice = output.location.join(COMMITTING);
        match find_marker(store, plan, output).await? {
            // An earlier committer began to take this `_SUCCESS` back, and was cut off.
            Marker::Ours if store.exists(&notice).await? => journal.under_lease(store.delete(&[notice])).await?,
            Marker::Ours => {}
            marker => unfinished.push((output, marker)),
        }
    }
    for (output, marker) in &unfinished {
        mark_as_committing(journal, plan, output, *marker).await?;
    }
    for (output, _) in &unfinished {
        replace_files(journal, output).await?;
    }
    for (output, _) in &unfinished {
        let success = encode_marker(&plan.success(output));
        journal.under_lease(store.delete(&[output.location.join(COMMITTING)])).await?;
        journal.under_lease(store.put(&output.location.join(SUCCESS), success)).await?;
    }
    journal.under_lease(store.put(&staging.folder.join(COMMIT_SUCCESS), encode(&plan.identity))).await
}

/// Puts `_COMMITTING` in the place of whichever `_SUCCESS` is there.
async fn mark_as_committing(
    journal: &mut Journal,
    plan: &CommitPlan,
    output: &OutputCommit,
    marker: Marker,
) -> Result<()> {
    let store = journal.staging.store.clone();
    let files = output.publish.iter().map(|file| &file.name).chain(&output.delete).cloned().collect();
    let notice = encode_marker(&Committing { identity: plan.identity.clone(), files });
    journal.under_lease(store.put(&output.location.join(COMMITTING), notice)).await?;
    if marker != Marker::Absent {
        journal.under_lease(store.delete(&[output.location.join(SUCCESS)])).await?;
    }
    Ok(())
}

async fn replace_files(journal: &mut Journal, output: &OutputCommit) -> Result<()> {
    let staging = &journal.staging.clone();
    let store = &staging.store;
    for_each_file(output, |file, target| async move {
        let upload = UploadRef { target: &target, id: &file.upload };
        store.publish(upload, &file.parts, &staging.owner(file.attempt), file.size).await
    })
    .await?;
    for names in output.delete.chunks(1000) {
        let leftovers: Vec<_> = names.iter().map(|name| output.location.join(name)).collect();
        journal.under_lease(store.delete(&leftovers)).await?;
    }
    store.remove_empty_folders(&folders_of_deleted(output)).await?;
    Ok(for_each_file(output, |file, target| async move { check_present(store, file, &target).await }).await?)
}

async fn for_each_file<'a, F>(
    output: &'a OutputCommit,
    request: impl Fn(&'a PendingFile, Location) -> F,
) -> super::Result<()>
where
    F: Future<Output = super::Result<()>>,
{
    let files = &output.publish;
    let requests = stream::iter(0..files.len());
    let requests = requests.map(|index| request(&files[index], output.location.join(&files[index].name)));
    requests.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}

/// S3 may accept the completion of an upload and keep nothing, if its key was deleted after the upload began.
async fn check_present(store: &Store, file: &PendingFile, target: &Location) -> super::Result<()> {
    match store.head(target).await? {
        Some(found) if found.size == file.size => Ok(()),
        _ => Err(StoreError::new(ErrorKind::NotFound, format!("{target} was deleted or replaced while the job ran"))),
    }
}

/// Each folder comes before the one that holds it.
fn folders_of_deleted(output: &OutputCommit) -> Vec<Location> {
    let folders = output.delete.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at]));
    BTreeSet::from_iter(folders).into_iter().rev().map(|folder| output.location.join(folder)).collect()
}

/// An output's `_SUCCESS`.
#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Absent,
    Ours,
    Another,
}

async fn find_marker(store: &Store, plan: &CommitPlan, output: &OutputCommit) -> super::Result<Marker> {
    let is_ours = |bytes: &[u8]| serde_json::from_slice(bytes).is_ok_and(|found| plan.identity == found);
    Ok(match store.get(&output.location.join(SUCCESS)).await? {
        None => Marker::Absent,
        Some(bytes) if is_ours(&bytes) => Marker::Ours,
        Some(_) => Marker::Another,
    })
}

/// `None` if the store gave an error that retrying cannot mend.
fn if_possible<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(JournalError::Store(error)) if error.kind != ErrorKind::Unavailable => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Marks a commit that retrying cannot mend, once no output that can be read has a `_SUCCESS` of this run.
async fn give_up(journal: &mut Journal, plan: &CommitPlan, error: StoreError) -> Result<Outcome> {
    let staging = journal.staging.clone();
    let mut markers = Vec::new();
    for output in &plan.outputs {
        markers.push(if_possible(find_marker(&staging.store, plan, output).await.map_err(Into::into))?);
    }
    if markers.iter().all(|marker| *marker == Some(Marker::Ours)) {
        return Err(error.into());
    }
    // A successor may be publishing what this writer could not. Once this append succeeds, there is none.
    journal.append(Vec::new()).await?;
    let mut taken_back = Ok(());
    for (output, marker) in plan.outputs.iter().zip(&markers) {
        match marker {
            Some(Marker::Ours) => taken_back = taken_back.and(take_back(journal, plan, output).await),
            Some(Marker::Absent) => _ = if_possible(mark_again_if_changed(journal, plan, output).await)?,
            Some(Marker::Another) | None => {}
        }
    }
    taken_back?;
    for output in &plan.outputs {
        abort_uploads(journal, output).await?;
    }
    let outputs = match &plan.outputs[..] {
        [only] => only.location.to_string(),
        _ => "each of the job's outputs".into(),
    };
    let mut message =
        format!("the commit failed, and {outputs} may be incomplete: {error}; rerun with a mode that overwrites");
    if let Some((output, _)) = plan.outputs.iter().zip(&markers).find(|(_, marker)| marker.is_none()) {
        message += &format!("; {} cannot be read, so any {SUCCESS} there was left", output.location);
    }
    let failure = Failure::new(Reason::CommitFailed, message);
    journal.under_lease(staging.store.put(&staging.folder.join(COMMIT_FAIL), encode(&failure))).await?;
    Ok(Err(failure))
}

/// An output has neither marker if its `_SUCCESS` was refused. All its changes are made by then, so one stands for all.
async fn mark_again_if_changed(journal: &mut Journal, plan: &CommitPlan, output: &OutputCommit) -> Result<()> {
    let staging = &journal.staging;
    let is_changed = match (output.publish.first(), output.delete.first()) {
        (Some(file), _) => {
            let upload = UploadRef { target: &output.location.join(&file.name), id: &file.upload };
            staging.store.is_published(upload, &staging.owner(file.attempt), file.size).await?
        }
        (None, Some(name)) => !staging.store.exists(&output.location.join(name)).await?,
        (None, None) => false,
    };
    if is_changed { mark_as_committing(journal, plan, output, Marker::Absent).await } else { Ok(()) }
}

/// A store that is full, or that refuses writes, may still let the `_SUCCESS` be deleted.
async fn take_back(journal: &mut Journal, plan: &CommitPlan, output: &OutputCommit) -> Result<()> {
    let store = journal.staging.store.clone();
    if_possible(mark_as_committing(journal, plan, output, Marker::Absent).await)?;
    journal.under_lease(store.delete(&[output.location.join(SUCCESS)])).await
}

async fn abort_uploads(journal: &mut Journal, output: &OutputCommit) -> Result<()> {
    let store = journal.staging.store.clone();
    for file in &output.publish {
        let upload = UploadRef { target: &output.location.join(&file.name), id: &file.upload };
        if if_possible(journal.under_lease(store.abort_upload(upload)).await)?.is_none() {
            break;
        }
    }
    Ok(())
}
