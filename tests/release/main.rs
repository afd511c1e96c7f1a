//! What the docs of 0.1.0 showed keeps working, and the reports of its runs say the same. See README.md.

mod breaks;
#[path = "support/bucket.rs"]
#[expect(dead_code, reason = "the crate's own tests use the rest")]
mod bucket;
mod commands;
#[path = "support/recorded.rs"]
mod recorded;
mod reports;
mod schemas;

use std::{path::Path, process::Command};

/// It knows no store, and no cluster but that of the file `kubeconfig` in `folder`.
fn kmr(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmr"));
    command.env_clear().env("KUBECONFIG", folder.join("kubeconfig")).env("HOME", folder).current_dir(folder);
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
