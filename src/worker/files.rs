//! The files that were staged with the job. A process fetches them once, and each working directory links to them.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    sync::Arc,
};

use tempfile::TempDir;

use super::{WorkerContext, archive, attempt::Attempt, live::Live, retained::Files};
use crate::{
    engine::is_machines_fault,
    model::{Failure, Reason},
    store::staging::StagedFile,
};

/// A stage's files share one folder, since a program may look for its modules beside its real path.
pub fn link(attempt: &Attempt, files: &Files) -> io::Result<Arc<TempDir>> {
    let Attempt { context, live, stage, .. } = attempt;
    let list = context.job.files_of(stage.name);
    let first = context.job.plan.stages.iter().find(|other| context.job.files_of(other.name) == list).unwrap_or(stage);
    let folder = files.shipped.get_or_make(first.name, (), live, fetch_all(context, list, live))?;
    list.iter().try_for_each(|file| symlink(folder.path().join(&file.name), attempt.working_dir().join(&file.name)))?;
    Ok(folder)
}

async fn fetch_all(context: &WorkerContext, list: &[StagedFile], live: &Live) -> io::Result<TempDir> {
    let cache = tempfile::Builder::new().prefix("files.").tempdir_in(&context.scratch)?;
    for StagedFile { name, extract, chunks } in list {
        let mut download = tempfile::NamedTempFile::new_in(&context.scratch)?;
        for digest in chunks {
            download.write_all(&context.staging.get_chunk(digest).await?)?;
            live.activity.note()?;
        }
        let path = cache.path().join(name);
        if *extract {
            let unpacked = archive::unpack(download.reopen()?, &path, &live.activity);
            live.activity.note().and(unpacked.map_err(|error| blame(name, error)))?;
        } else {
            // Any file may be a program, and no attempt may spoil it for the next.
            download.persist(&path)?.set_permissions(Permissions::from_mode(0o555))?;
        }
    }
    Ok(cache)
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
