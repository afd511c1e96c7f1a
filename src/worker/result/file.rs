//! A whole result as a file, for a program to find in its working directory.

use std::{
    fs::Permissions,
    io::{self, BufWriter, Read},
    os::unix::fs::PermissionsExt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::{NamedTempFile, TempPath};

use super::ResultText;
use crate::{
    model::{Failure, Reason, StageName},
    protocol::ResultPiece,
    worker::{attempt::Attempt, fetch::read_staged, retained::Files},
};

/// Every worker of the stage fetches the file, and keeps it on its disk.
const MAX_SIZE: u64 = 256 << 20;
const CONCURRENT_REQUESTS: usize = 8;

/// Root may write to a read-only file. Any write changes this time, which is that of every fetched file.
fn time_of_an_untouched_file() -> SystemTime {
    const YEAR_2000: Duration = Duration::from_secs(946_684_800);
    SystemTime::UNIX_EPOCH + YEAR_2000
}

/// The file lasts for as long as the returned path is held.
pub fn as_file(attempt: &Attempt, files: &Files, name: &str, source: StageName) -> io::Result<Arc<TempPath>> {
    let Some((_, pieces)) = attempt.assignment.result_files.iter().find(|(given, _)| given == name) else {
        return Err(io::Error::other(format!("the AppMaster did not say where the file {name} is")));
    };
    check_size(name, source, pieces.iter().map(|piece| piece.size).sum())?;
    let attempts = pieces.iter().map(|piece| piece.attempt).collect();
    let is_untouched =
        |file: &TempPath| file.metadata().and_then(|it| it.modified()).ok() == Some(time_of_an_untouched_file());
    files.results.retain(|stage, file| *stage != source || is_untouched(file));
    files.results.get_or_make(source, attempts, &attempt.live, fetch(attempt, pieces))
}

fn check_size(name: &str, source: StageName, size: u64) -> Result<(), Failure> {
    if size <= MAX_SIZE {
        return Ok(());
    }
    let message = format!(
        "the result of the stage {source} has {}Mi, and may have {}Mi to become the file {name}; \
         make it smaller, or read it as one of inputs and join it in the reducer",
        size.div_ceil(1 << 20),
        MAX_SIZE >> 20
    );
    Err(Failure::new(Reason::InvalidSpec, message))
}

/// The stored pieces go to the disk first, since decoding one must not wait for the network.
async fn fetch(attempt: &Attempt<'_>, pieces: &[ResultPiece]) -> io::Result<TempPath> {
    let chunks = pieces.iter().flat_map(|piece| {
        let starts = piece.range.clone().step_by(attempt.chunk as usize);
        starts.map(|start| (piece.attempt, start..piece.range.end.min(start + attempt.chunk)))
    });
    let mut chunks = stream::iter(chunks)
        .map(|(source, range)| read_staged(&attempt.staging, source, range))
        .buffered(CONCURRENT_REQUESTS);
    let mut download = NamedTempFile::new_in(&attempt.workspace.scratch)?;
    while let Some(chunk) = chunks.try_next().await? {
        io::copy(&mut Bytes::reader(chunk), &mut download)?;
        attempt.live.activity.note()?;
    }

    let stored = download.reopen()?;
    let mut text = BufWriter::new(tempfile::Builder::new().prefix("result.").tempfile_in(&attempt.context.scratch)?);
    for piece in pieces {
        let own = (&stored).take(piece.stored_size());
        let separator = attempt.context.job.plan.separator_of(piece.attempt);
        let mut lines = ResultText::new(own, piece, separator, &attempt.staging, attempt.live.activity.clone());
        io::copy(&mut lines, &mut text)?;
    }
    let file = text.into_inner()?;
    // No attempt may spoil the file for the next.
    file.as_file().set_permissions(Permissions::from_mode(0o444))?;
    file.as_file().set_modified(time_of_an_untouched_file())?;
    Ok(file.into_temp_path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_past_the_limit_is_refused_for_good() {
        let top = "top".parse().unwrap();
        assert!(check_size("top.txt", top, MAX_SIZE).is_ok());
        let failure = check_size("top.txt", top, MAX_SIZE + 1).unwrap_err();
        assert!(failure.reason.is_permanent() && failure.message.contains("top has 257Mi, and may have 256Mi"));
    }
}
