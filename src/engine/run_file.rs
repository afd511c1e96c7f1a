//! Reads a run's file without running the process out of descriptors, however many merges are going on.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rustix::process::{Resource, getrlimit};

use super::run::SharedPath;

/// How many files all of the process's runs hold open.
static HELD: AtomicU64 = AtomicU64::new(0);

pub struct RunFile {
    path: SharedPath,
    position: u64,
    /// `None` if there was no descriptor to spare. The file is then opened for each read.
    held: Option<File>,
}

impl RunFile {
    pub fn open(path: SharedPath, position: u64) -> io::Result<Self> {
        let file = open(&path)?;
        // The rest is for pipes, connections and spills.
        let share = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        let may_hold = HELD.fetch_update(Relaxed, Relaxed, |held| (held < share).then_some(held + 1)).is_ok();
        Ok(Self { path, position, held: may_hold.then_some(file) })
    }
}

fn open(path: &SharedPath) -> io::Result<File> {
    File::open((**path).as_ref())
}

impl Read for RunFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = match &self.held {
            Some(file) => file.read_at(into, self.position)?,
            None => open(&self.path)?.read_at(into, self.position)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        if self.held.is_some() {
            HELD.fetch_sub(1, Relaxed);
        }
    }
}
