//! Finishes a commit whose job has lost its Secret, as when a GitOps tool prunes both.
//!
//! The leader keeps the keys of running jobs in memory. It uses them only to end the run of a deleted job, or to
//! finish a commit that is decided.

use super::{
    Operator,
    decide::Why,
    ending::{Ending, wind_up},
    lock,
    observe::Observed,
    steps::Result,
};
use crate::{
    api::Phase,
    model::{Failure, Reason},
    scheduler::JobState,
    store::{journal::writer_in, staging::Staging},
};

impl Operator {
    /// Reads the Secret when the job is first seen running, and again as its commit starts, in case of a rotation.
    pub(super) async fn remember_store(&self, seen: &Observed) {
        let phase = seen.status.phase();
        if !phase.is_running() || seen.status.secret_name.is_none() {
            lock(&self.last_stores).remove(&seen.uid);
            return;
        }
        let report = seen.pod.as_ref().and_then(|pod| pod.report.as_ref());
        let starts_to_commit = phase != Phase::Committing && report.is_some_and(|it| it.state == JobState::Committing);
        let is_known = lock(&self.last_stores).contains_key(&seen.uid);
        if (starts_to_commit || !is_known)
            && let Ok(staging) = self.staging_of_started_run(seen).await
        {
            lock(&self.last_stores).insert(seen.uid.clone(), staging.store);
        }
    }

    /// Ends a run with the keys in memory. If those may not be used, returns `failure`, which says why the job's store
    /// cannot be opened.
    pub(super) async fn wind_up_without_secret(&self, seen: &Observed, why: &Why, failure: Failure) -> Result<Ending> {
        let is_deleted = seen.deleted_at.is_some();
        // A namespace that is being deleted loses the Role that reads its Secrets.
        let is_gone = failure.reason == Reason::SecretMissing || failure.reason == Reason::Disrupted && is_deleted;
        let store = lock(&self.last_stores).get(&seen.uid).filter(|_| is_gone).cloned();
        let folder = seen.status.staging.as_ref().and_then(|url| url.parse().ok());
        let Some(staging) = store.zip(folder).map(|(store, folder)| Staging { store, folder }) else {
            return Err(failure);
        };
        let first = if is_deleted { why } else { &Why::Confirm };
        match (wind_up(&staging, first, writer_in("operator"), seen.ended_pod()).await?, why) {
            (Ending::Undecided, _) => Err(failure),
            // A new AppMaster would have no keys.
            (Ending::Committing, Why::Replace(how) | Why::Finish(how)) => {
                Ok(wind_up(&staging, &Why::Finish(how.clone()), writer_in("operator"), seen.ended_pod()).await?)
            }
            (ending, _) => Ok(ending),
        }
    }
}
