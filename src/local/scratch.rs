//! A local run's working folder. If its process is killed, the next run removes it.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

const PREFIX: &str = "kmr-";
/// Made once the folder is locked, so a folder that has it and is not locked is a dead run's.
const WAS_LOCKED: &str = ".kmr-scratch";

pub struct Scratch {
    // The folder is removed before its lock is let go.
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn create() -> io::Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        remove_dead(&parent);
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let lock = File::open(&folder)?;
        // On a file system with no locks, nothing could show that the run is dead.
        if lock.lock().is_ok() {
            File::create(folder.path().join(WAS_LOCKED))?;
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().to_owned()
    }
}

fn remove_dead(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
            && path.join(WAS_LOCKED).exists()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(path);
        }
    }
}
