//! Ends a run from outside, through its journal.

use super::decide::Why;
use crate::{
    model::{Failure, Reason},
    store::{
        Location, cleanup,
        commit::{self, Outcome},
        journal::{Decision, Event, Journal, JournalError, Result},
        probe,
        staging::Staging,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Undecided,
    /// The commit is decided, and is left to an AppMaster.
    Committing,
    Ended(Outcome),
}

/// `ended_pod` is an AppMaster's pod that is known to have ended.
pub async fn wind_up(staging: &Staging, why: &Why, writer: String, ended_pod: Option<&str>) -> Result<Ending> {
    let gone = || Failure::new(Reason::Internal, format!("{} was deleted; rerun the job", staging.job()));
    if *why == Why::Confirm && commit::has_succeeded(staging).await? {
        return Ok(Ending::Ended(Ok(())));
    }
    if !staging.store.exists(&staging.job()).await? {
        return Ok(Ending::Ended(Err(gone())));
    }
    let attempt = async {
        let mut journal = Journal::open(staging.as_staged().await?, writer).await?;
        let decision = match why {
            Why::Stop(failure) | Why::Finish(failure) => {
                journal.interrupt(Event::Decided(Decision::Abort(failure.clone()))).await?
            }
            Why::Suspend => journal.interrupt(Event::Suspended).await?,
            Why::Confirm | Why::Replace(_) => journal.decision().await?,
        };
        let Some(decision) = decision else { return Ok(Ending::Undecided) };
        let may_commit_here = matches!(why, Why::Finish(_)) && !staging.store.is_confined();
        let is_for_an_app_master = matches!(decision, Decision::Commit(_)) && !may_commit_here;
        if is_for_an_app_master && commit::marked_outcome(staging).await?.is_none() {
            return Ok(Ending::Committing);
        }
        commit::conclude(&mut journal, decision, ended_pod).await.map(Ending::Ended)
    };
    match attempt.await {
        Err(JournalError::Gone) => Ok(Ending::Ended(Err(gone()))),
        ending => ending,
    }
}

fn orphaned() -> Failure {
    Failure::new(Reason::Killed, "its job no longer exists")
}

/// Like [`end_orphan`], with the keys of another job. Keys that cannot write all the outputs would fail a decided
/// commit, so that is left alone, and the output that is closed to them is returned.
pub async fn end_orphan_if_allowed(staging: &Staging, writer: String) -> Result<Option<Location>> {
    if wind_up(staging, &Why::Stop(orphaned()), writer.clone(), None).await? == Ending::Committing {
        for output in staging.find_job().await?.map(|job| job.outputs).unwrap_or_default() {
            if !probe::may_commit_to(staging, &output).await? {
                return Ok(Some(output));
            }
        }
    }
    end_orphan(staging, writer).await.map(|()| None)
}

/// Ends a run whose resource is gone, which frees its claim.
pub async fn end_orphan(staging: &Staging, writer: String) -> Result<()> {
    if wind_up(staging, &Why::Finish(orphaned()), writer, None).await? == Ending::Committing {
        return Ok(());
    }
    // A staging folder with no history belongs to a purged run, and holds only what late requests wrote after the
    // purge.
    match staging.find_job().await? {
        Some(job) if staging.store.exists(&staging.history()).await? => {
            Ok(cleanup::sweep(staging, &job.outputs).await?)
        }
        _ => Ok(cleanup::purge(staging).await?),
    }
}
