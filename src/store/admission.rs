//! What is checked in the store before a run gets any worker.

use super::{
    Location, Store, listing, output,
    staging::{Identity, StagedJob, Staging},
};
use crate::{api::JobSpec, model::Failure};

/// Why the job cannot be staged yet.
pub async fn reason_to_wait(
    staging: &Staging,
    spec: &JobSpec,
    output: &Location,
    identity: &Identity,
) -> Result<Option<String>, Failure> {
    output::check_not_done(&staging.store, output, identity).await?;
    Ok(listing::awaited_marker(&staging.store, spec).await?.map(|marker| format!("{marker} is not there yet")))
}

/// Checked once the output is claimed.
pub async fn check_output(store: &Store, job: &StagedJob) -> Result<(), Failure> {
    output::check_writable(store, &job.output, job.spec.output.mode()).await
}
