//! Explains a process of the user's that has ended badly.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use super::attempt::Attempt;
use crate::model::{Failure, Reason};

/// With less room than this on its disk, a program's failure is put down to the disk.
const NEARLY_FULL: u64 = 1 << 20;

/// `name` is what messages call the process. `advice` follows the words on how it ended, unless the disk is full.
pub fn failure(attempt: &Attempt, name: &str, status: ExitStatus, advice: &str) -> Failure {
    let (code, message) = match (status.code(), status.signal().unwrap_or_default()) {
        (Some(code), _) => (code, format!("the {name} exited with code {code}")),
        (None, signal) => (128 + signal, format!("the {name} was ended by signal {signal}")),
    };
    let failure = full_disk(attempt, &message);
    let failure = failure.unwrap_or_else(|| Failure::new(Reason::ProgramFailed, format!("{message}{advice}")));
    Failure { exit_code: Some(code), ..failure }
}

/// If the disk is full, the failure that blames it for what `message` says.
pub fn full_disk(attempt: &Attempt, message: &str) -> Option<Failure> {
    let disk = rustix::fs::statvfs(attempt.working_dir()).ok()?;
    let is_full = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < NEARLY_FULL;
    let failure = is_full.then(|| Failure::from(io::Error::from(io::ErrorKind::StorageFull)))?;
    Some(Failure { message: format!("{message}, and {failure}"), ..failure })
}
