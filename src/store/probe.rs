//! Tries out a store, and the keys to it. Passing proves nothing, but failing does.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::{
    ErrorKind, Location, Result, StoreError, UploadRef, client::create, if_allowed, output::SUCCESS, staging::Staging,
};
use crate::model::random_hex;

const WRITERS: u8 = 4;
/// A writer that gets no answer counts as a loser.
const PATIENCE: Duration = Duration::from_secs(3);

/// Looks for a store that lets two writers create one object.
pub async fn race(staging: &Staging) -> Result<()> {
    // Among the job's files, so that it is swept away with them.
    let at = &staging.folder.join(format!("files/probe-{}", random_hex::<8>()));
    let backend = staging.store.backend(at)?;
    let writes = (0..WRITERS).map(|writer| timeout(PATIENCE, create(backend, at, vec![writer].into())));
    let winners = join_all(writes).await.into_iter().filter(|outcome| matches!(outcome, Ok(Ok(())))).count();
    if winners > 1 { Err(unfit_store()) } else { Ok(()) }
}

/// Whether these keys may read, delete and write in `output`. No object appears there.
pub async fn may_commit_to(staging: &Staging, output: &Location) -> Result<bool> {
    let store = &staging.store;
    let target = &output.join("_kmr-probe");
    let requests = async {
        store.get(&output.join(SUCCESS)).await?;
        store.delete(std::slice::from_ref(target)).await?;
        let id = &store.begin_upload(target, "probe", &staging.folder.join("pending")).await?;
        let upload = UploadRef { target, id };
        // On Azure, beginning an upload takes no request.
        let sent = store.put_part(upload, 0, 0, "-".into()).await;
        if_allowed(store.abort_upload(upload).await)?;
        sent.map(|_| true)
    };
    if_allowed(requests.await)
}

pub(super) fn unfit_store() -> StoreError {
    let problem = "the store does not honour create-if-absent, so output could be written twice";
    StoreError::new(ErrorKind::Refused, format!("{problem}; use one with atomic conditional writes"))
}
