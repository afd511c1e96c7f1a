//! Ends a run from outside, through its journal.

use super::decide::Why;
use crate::{
    model::{Failure, Reason},
    store::{
        cleanup,
        commit::{self, Outcome},
        journal::{Decision, Event, Journal, JournalError, Result},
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
    if !staging.store.exists(&staging.job()).await? {
        return Ok(Ending::Ended(Err(gone())));
    }
    let attempt = async {
        let mut journal = Journal::open(staging.clone(), writer).await?;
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

/// Ends a run whose resource is gone, which frees its claim.
pub async fn end_orphan(staging: &Staging, writer: String) -> Result<()> {
    let why = Why::Finish(Failure::new(Reason::Killed, "its job no longer exists"));
    if wind_up(staging, &why, writer, None).await? == Ending::Committing {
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
