//! Removes what a run no longer needs. All of it may be repeated.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Depth, Location, Result, UploadRef, claim, documents::decode, staging::Staging, upload::UploadRecord};

const CONCURRENT_REQUESTS: usize = 16;
// A job chooses its store and can write its records, so these bound what a sweep holds.
const BATCH: usize = 200;
const MAX_RECORD: u64 = 16 << 10;
const MAX_UPLOADS_TO_ONE_KEY: usize = 100;
const MAX_UPLOAD_ID: usize = 1024;

/// Removes pending uploads, shuffle data and staged files. Only for a run whose history is written.
pub async fn sweep(staging: &Staging, outputs: &[Location]) -> Result<()> {
    let [shuffle, files, pending] = ["shuffle", "files", "pending"].map(|name| staging.folder.join(name));
    let store = &staging.store;
    let uploads = async {
        sweep_uploads(staging, outputs).await?;
        // Other runs may start to upload once the claims are withdrawn, so that comes second.
        futures::try_join!(store.delete_folder(&pending), claim::withdraw(staging, outputs))
    };
    futures::try_join!(uploads, store.delete_folder(&shuffle), store.delete_folder(&files))?;
    store.delete_old_versions(&staging.folder).await
}

async fn sweep_uploads(staging: &Staging, outputs: &[Location]) -> Result<()> {
    let uploads = staging.folder.join("uploads");
    let mut pages = staging.store.pages(&uploads, Depth::Deep);
    while let Some(page) = pages.try_next().await? {
        for batch in Vec::from_iter(page.objects.into_iter().map(|record| record.location)).chunks(BATCH) {
            abort_uploads(staging, outputs, batch).await?;
            staging.store.delete(batch).await?;
        }
    }
    Ok(())
}

/// A request to begin an upload whose reply was lost leaves an id that nobody knows, so the store is asked too.
async fn abort_uploads(staging: &Staging, outputs: &[Location], records: &[Location]) -> Result<()> {
    let store = &staging.store;
    let lookups = stream::iter(0..records.len()).map(|index| async move {
        let Some(record) = store.get_at_most(&records[index], MAX_RECORD).await? else { return Ok(None) };
        let record: UploadRecord = decode(&records[index], &record)?;
        if store.is_confined() && !staging.owns(&record.target) {
            return Ok(None);
        }
        let listed = store.pending_uploads(&record.target).await?;
        let plausible = |ids: Vec<String>| ids.into_iter().filter(|id| id.len() <= MAX_UPLOAD_ID);
        let listed = listed.map(|ids| Vec::from_iter(plausible(ids).take(MAX_UPLOADS_TO_ONE_KEY)));
        let may_be_pending = listed.as_ref().is_none_or(|ids| !ids.is_empty());
        Result::Ok(may_be_pending.then_some((record, listed)))
    });
    let found: Vec<_> = lookups.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
    // Asked after listing: if nobody has claimed the output even now, none of those uploads is a later run's.
    let mut ours = Vec::new();
    for output in outputs {
        let has_uploads = found.iter().flatten().any(|(record, _)| record.target.is_within(output));
        if has_uploads && claim::is_unfollowed(staging, output).await? {
            ours.push(output);
        }
    }

    let mut doomed = Vec::new();
    for (UploadRecord { target, id }, listed) in found.into_iter().flatten() {
        let all_are_ours = staging.owns(&target) || ours.iter().any(|folder| target.is_within(folder));
        let ids = listed.filter(|_| all_are_ours).unwrap_or_else(|| Vec::from_iter(id));
        doomed.extend(ids.into_iter().map(|id| (target.clone(), id)));
    }
    let aborts = stream::iter(doomed)
        .map(|(target, id)| async move { store.abort_upload(UploadRef { target: &target, id: &id }).await });
    aborts.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}

/// Removes all trace of a run that has ended, or never began.
pub async fn purge(staging: &Staging) -> Result<()> {
    if let Some(job) = staging.find_job().await? {
        sweep(staging, &job.outputs).await?;
        claim::release(staging, &job.outputs).await?;
        // First, so that a writer who finds the journal empty also finds the job gone.
        staging.store.delete(&[staging.job()]).await?;
    }
    staging.store.delete_folder(&staging.folder).await?;
    staging.store.delete_old_versions(&staging.folder).await
}
