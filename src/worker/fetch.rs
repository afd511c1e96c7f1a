//! Gathers a reducer's share of each map's output, while the other maps still run.

use std::{cell::Cell, fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;

use super::attempt::Attempt;
use crate::{
    engine::run::{INDEX_ENTRY, Run, RunData, Segments, SharedPath},
    model::{Failure, Reason},
    protocol::{MapOutput, Place, Reply, Request},
    store::{ErrorKind, Location},
};

const CONCURRENT_FETCHES: usize = 8;

struct Fetcher<'a> {
    attempt: &'a Attempt<'a>,
    free_memory: Cell<u64>,
    /// Holds all the runs that do not fit in memory.
    overflow: File,
    overflow_path: SharedPath,
    overflow_size: Cell<u64>,
}

/// The runs that hold any records, in the order of their maps. That order makes a job's output repeatable.
pub async fn fetch_all(attempt: &Attempt<'_>, memory: usize) -> io::Result<Vec<Run>> {
    let fetcher = Fetcher::new(attempt, memory)?;
    let mut runs = Vec::new();
    let mut from = 0;
    loop {
        // Waiting for maps is no reason to time out.
        attempt.live.activity.note()?;
        let request = Request::MapOutputs { reducer: attempt.assignment.attempt, from };
        let (outputs, next, complete) = match attempt.context.master.call(request).await {
            Reply::MapOutputs { outputs, next, complete } => (outputs, next, complete),
            Reply::Exit => return Err(Failure::new(Reason::Disrupted, "the AppMaster is gone").into()),
            _ => continue,
        };
        from = next;
        let fetches = outputs.iter().map(|output| async { Ok((output.attempt, fetcher.fetch(output).await?)) });
        let fetched: io::Result<Vec<_>> =
            stream::iter(fetches).buffer_unordered(CONCURRENT_FETCHES).try_collect().await;
        runs.extend(fetched?.into_iter().filter(|(_, run)| run.size() > 0));
        attempt.live.set_progress(from as u64, 3 * u64::from(attempt.assignment.sources));
        if complete {
            runs.sort_unstable_by_key(|(map, _)| *map);
            runs.dedup_by_key(|(map, _)| map.task);
            return Ok(runs.into_iter().map(|(_, run)| run).collect());
        }
    }
}

/// A merge's objects, each with its index at the end.
pub async fn fetch_whole(attempt: &Attempt<'_>, memory: usize) -> io::Result<Vec<Run>> {
    let fetcher = &Fetcher::new(attempt, memory)?;
    let index = INDEX_ENTRY * u64::from(attempt.assignment.reduces);
    let fetches = attempt.assignment.to_merge.iter().map(|(map, output)| async move {
        let place = Place::Known(0..output.index_offset + index);
        fetcher.fetch(&MapOutput { attempt: *map, widest_block: output.widest_block, place }).await
    });
    let fetched = stream::iter(fetches).buffered(CONCURRENT_FETCHES).enumerate().map(|(done, run)| {
        attempt.live.set_progress(done as u64, 2 * attempt.assignment.to_merge.len() as u64);
        run
    });
    fetched.try_collect().await
}

impl<'a> Fetcher<'a> {
    fn new(attempt: &'a Attempt, memory: usize) -> io::Result<Self> {
        let (overflow, path) = NamedTempFile::new_in(&attempt.workspace.scratch)?.into_parts();
        let free_memory = Cell::new(memory as u64);
        Ok(Self { attempt, free_memory, overflow, overflow_path: Arc::new(path), overflow_size: Cell::new(0) })
    }

    async fn fetch(&self, output: &MapOutput) -> io::Result<Run> {
        let object = self.attempt.staging.shuffle(output.attempt);
        let origin: Arc<str> = format!("the shuffle data of {}", output.attempt).into();
        let range = match &output.place {
            Place::Known(range) => range.clone(),
            Place::Indexed(index) => {
                let entry = index + INDEX_ENTRY * u64::from(self.attempt.assignment.attempt.task.index);
                Segments::parse_index_entry(&self.read(&object, entry..entry + INDEX_ENTRY).await?, &origin)?
            }
        };
        let data = match object.local_path() {
            Some(path) => RunData::File(Arc::new(path), range),
            None => self.download(&object, range).await?,
        };
        Ok(Run { data, widest_block: output.widest_block, origin })
    }

    async fn download(&self, object: &Location, range: Range<u64>) -> io::Result<RunData> {
        let size = range.end - range.start;
        let chunk = self.attempt.chunk;
        let chunks = range.clone().step_by(chunk as usize).map(|start| start..range.end.min(start + chunk));
        if let Some(left) = self.free_memory.get().checked_sub(size) {
            self.free_memory.set(left);
            let mut bytes = Vec::with_capacity(size as usize);
            for chunk in chunks {
                bytes.extend_from_slice(&self.read(object, chunk).await?);
            }
            return Ok(RunData::Memory(bytes.into()));
        }
        let start = self.overflow_size.replace(self.overflow_size.get() + size);
        for chunk in chunks {
            let offset = start + chunk.start - range.start;
            self.overflow.write_all_at(&self.read(object, chunk).await?, offset)?;
        }
        Ok(RunData::File(self.overflow_path.clone(), start..start + size))
    }

    async fn read(&self, object: &Location, range: Range<u64>) -> io::Result<bytes::Bytes> {
        self.attempt.live.activity.note()?;
        let length = range.end - range.start;
        match self.attempt.staging.store.read(object, range, None).await {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Err(error) if error.kind != ErrorKind::NotFound => Err(error.into()),
            _ => {
                let message = format!("{object} is missing or cut short; let nothing delete from staging, and rerun");
                Err(Failure::new(Reason::CorruptShuffle, message).into())
            }
        }
    }
}
