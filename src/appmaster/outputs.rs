//! Looks in the store for what finished tasks wrote, and deletes what no task needs any more.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    model::{AttemptId, Failure, Loss, Reason},
    plan::Plan,
    scheduler::Scheduler,
    store::{self, Depth, commit, staging::Staging},
};

/// How many finished tasks have their uploads checked at once.
const CONCURRENT_CHECKS: usize = 32;
const DELETIONS_AT_ONCE: usize = 1000;

/// The finished tasks whose uploads the store has dropped, as a bucket's lifecycle rule does to old ones.
pub async fn expired(staging: &Staging, plan: &Plan, scheduler: &Scheduler) -> store::Result<Loss> {
    let checks = scheduler.uploads().filter_map(|(attempt, files)| {
        let output = &plan.stage(attempt.task.round.stage).ok()?.output.as_ref()?.location;
        Some(async move { store::Result::Ok(commit::any_expired(staging, output, files).await?.then_some(attempt)) })
    });
    let checked: Vec<_> = stream::iter(Vec::from_iter(checks)).buffered(CONCURRENT_CHECKS).try_collect().await?;
    let message = "the store dropped an unfinished upload; relax the bucket's lifecycle rule";
    Ok(Loss { attempts: checked.into_iter().flatten().collect(), cause: Failure::new(Reason::CommitFailed, message) })
}

/// Those of these attempts whose objects are not in staging. If the store will not say, their readers find out.
pub async fn missing(staging: Staging, attempts: Vec<AttemptId>) -> Loss {
    let mut unseen = BTreeMap::from_iter(attempts.into_iter().map(|attempt| (staging.shuffle(attempt), attempt)));
    if let Some(folder) = unseen.keys().next().map(|object| object.parent()) {
        let listing = staging.store.pages(&folder, Depth::Deep).try_for_each(|page| {
            page.objects.iter().for_each(|object| _ = unseen.remove(&object.location));
            std::future::ready(Ok(()))
        });
        if listing.await.is_err() {
            unseen.clear();
        }
    }
    let cause = Failure::new(Reason::CorruptShuffle, "objects are missing from staging; let nothing delete from there");
    Loss { attempts: unseen.into_values().collect(), cause }
}

/// No attempt's name is used twice, so a deletion that is late, or comes from a replaced AppMaster, harms nothing.
pub async fn delete(staging: Staging, attempts: Vec<AttemptId>) {
    for attempts in attempts.chunks(DELETIONS_AT_ONCE) {
        let objects: Vec<_> = attempts.iter().map(|&attempt| staging.shuffle(attempt)).collect();
        if let Err(error) = staging.store.delete(&objects).await {
            return tracing::warn!(%error, "leaving objects that no task needs until the run ends");
        }
    }
}
