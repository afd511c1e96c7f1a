//! The files that were staged with the job. A process fetches them once, and each working directory links to them.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    sync::Arc,
};

use tempfile::{TempDir, TempPath};

use super::{WorkerContext, archive, attempt::Attempt, live::Live, result};
use crate::{
    engine::is_machines_fault,
    model::{Failure, Reason},
    store::staging::StagedFile,
};

/// Keeps the files that a working directory links to, even if the worker drops them or fetches newer ones.
pub struct LinkedFiles {
    _shipped: Arc<TempDir>,
    _results: Vec<Arc<TempPath>>,
}

impl LinkedFiles {
    /// A stage's files share one folder, since a program may look for its modules beside its real path.
    pub fn create(attempt: &Attempt, working_dir: &Path) -> io::Result<Self> {
        let Attempt { context, live, stage, retained, .. } = attempt;
        let job = &context.job;
        let list = job.files_of(stage.name);
        let first = job.plan.stages.iter().find(|other| job.files_of(other.name) == list).unwrap_or(stage);
        let shipped = retained.files.shipped.get_or_make(first.name, (), live, fetch_all(context, list, live))?;
        list.iter().try_for_each(|file| symlink(shipped.path().join(&file.name), working_dir.join(&file.name)))?;
        // The check of a job's queries comes before any stage has a result.
        let has_results = !attempt.assignment.result_files.is_empty();
        let results = stage.result_files.iter().filter(|_| has_results).map(|(name, source)| {
            let file = result::as_file(attempt, &retained.files, name, *source)?;
            symlink(&*file, working_dir.join(name)).map(|()| file)
        });
        Ok(Self { _shipped: shipped, _results: results.collect::<io::Result<_>>()? })
    }
}

async fn fetch_all(context: &WorkerContext, list: &[StagedFile], live: &Live) -> io::Result<TempDir> {
    let cache = tempfile::Builder::new().prefix("files.").tempdir_in(&context.scratch)?;
    for file in list {
        fetch(context, file, &cache.path().join(&file.name), live).await?;
    }
    Ok(cache)
}

/// `path` must be on the scratch disk.
pub async fn fetch(context: &WorkerContext, file: &StagedFile, path: &Path, live: &Live) -> io::Result<()> {
    let mut download = tempfile::NamedTempFile::new_in(&context.scratch)?;
    for digest in &file.chunks {
        download.write_all(&context.staging.get_chunk(digest).await?)?;
        live.activity.note()?;
    }
    if file.extract {
        let unpacked = archive::unpack(download.reopen()?, path, &live.activity);
        live.activity.note().and(unpacked.map_err(|error| blame(&file.name, error)))
    } else {
        // Any file may be a program, and no attempt may spoil it for the next.
        download.persist(path)?.set_permissions(Permissions::from_mode(0o555))
    }
}

fn blame(name: &str, error: io::Error) -> io::Error {
    // The tar library wraps the system's errors in its own.
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let is_ours = causes.any(|cause| cause.downcast_ref().is_some_and(is_machines_fault))
        || error.get_ref().and_then(|it| it.downcast_ref::<Failure>()).is_some_and(|it| it.reason != Reason::BadInput);
    if is_ours {
        return error;
    }
    let advice = "it must be a zip or tar archive whose entries stay inside it";
    Failure::new(Reason::BadInput, format!("cannot unpack {name}: {:.500}; {advice}", error.to_string())).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_is_not_blamed_for_the_machine() {
        let reason = |error| Failure::from(blame("lib", error)).reason;
        assert_eq!(reason(io::Error::from_raw_os_error(libc::ENOSPC)), Reason::DiskFull);
        assert_eq!(reason(io::Error::from_raw_os_error(libc::EMFILE)), Reason::Internal);
        assert_eq!(reason(io::ErrorKind::UnexpectedEof.into()), Reason::BadInput);
    }
}
