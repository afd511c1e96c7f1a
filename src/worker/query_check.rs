//! Checks a job's queries on this machine, with no task.

use std::{io, sync::Arc};

use super::{WorkerContext, attempt::Attempt, live::Live, python::Queries, retained::Retained};
use crate::{
    model::{AttemptId, Failure},
    protocol::Assignment,
};

/// The check reads no rows.
const MEMORY: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unchecked {
    #[error(transparent)]
    Refused(Failure),
    /// There is no Python, say, or pip has failed.
    #[error(transparent)]
    NoDuckDb(Failure),
}

pub async fn check_queries(context: WorkerContext) -> Result<(), Unchecked> {
    let live = Arc::new(Live::new());
    let _stop = live.stop_on_drop();
    let work = tokio::task::spawn_blocking(move || {
        let Some((stage, kind, query)) = context
            .job
            .plan
            .stages
            .iter()
            .find_map(|stage| stage.queries().next().map(|(kind, query)| (stage, kind, query)))
        else {
            return Ok(());
        };
        let task = stage.name.round(stage.repeat.is_some().into()).task(kind, 0);
        let assignment = Assignment::empty(AttemptId { task, epoch: 0, number: 0 });
        let no_duckdb = |error: io::Error| Unchecked::NoDuckDb(error.into());
        let retained = Retained::default();
        let attempt = Attempt::prepare(&context, assignment, MEMORY, live, &retained).map_err(no_duckdb)?;
        Queries::launch(&attempt, query)
            .map_err(no_duckdb)?
            .check_all()
            .map_err(|error| Unchecked::Refused(error.into()))
    });
    work.await.map_err(|error| Unchecked::NoDuckDb(io::Error::other(error).into()))?
}
