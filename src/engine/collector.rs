//! Collects a map's output into sorted partitions, spilling to disk when memory is full.

use std::{
    io::{self, Write},
    sync::Arc,
    thread::{self, JoinHandle},
};

use tempfile::NamedTempFile;

use super::{
    Sink, Workspace,
    buffer::SortBuffer,
    merge::Merge,
    order::Encoding,
    partition::Layout,
    run::{Run, RunData, RunWriter, Segments, SharedPath},
};

struct Spill {
    path: SharedPath,
    segments: Segments,
}

/// Fills one half of its memory while a thread sorts and spills the other.
pub struct Collector<'a> {
    layout: &'a Layout,
    workspace: Workspace,
    encoding: Encoding,
    filling: SortBuffer,
    spilling: Option<JoinHandle<io::Result<Spill>>>,
    spills: Vec<Spill>,
    pub spilled_records: u64,
}

impl<'a> Collector<'a> {
    pub fn new(layout: &'a Layout, workspace: Workspace) -> Self {
        let filling = SortBuffer::new(workspace.memory / 2);
        let encoding = Encoding::default();
        Self { layout, workspace, encoding, filling, spilling: None, spills: Vec::new(), spilled_records: 0 }
    }

    /// Writes one segment for each partition.
    pub fn finish<W: Write>(&mut self, sink: W) -> io::Result<(W, Segments)> {
        let mut writer = RunWriter::new(sink, self.workspace.pulse.clone());
        if self.spilled_records == 0 {
            let mut buffer = self.filling.take();
            buffer.sort();
            buffer.write(self.layout.partitions, &mut writer)?;
        } else {
            for partition in 0..self.layout.partitions {
                self.merge(partition)?.write(&mut writer)?;
            }
        }
        Ok(writer.finish())
    }

    /// One partition's records, in order.
    pub fn merge(&mut self, partition: u32) -> io::Result<Merge> {
        if self.filling.records() > 0 {
            let last = self.filling.take();
            self.start_spill(last)?;
        }
        self.await_spill()?;
        let runs = self.spills.iter().map(|spill| Run {
            data: RunData::File(spill.path.clone(), Segments::range(&spill.segments.ends, partition as usize)),
            widest_block: spill.segments.widest_block,
            origin: "a spill file".into(),
        });
        Merge::open(runs.collect(), &self.workspace)
    }

    fn start_spill(&mut self, mut buffer: SortBuffer) -> io::Result<()> {
        self.await_spill()?;
        self.spilled_records += buffer.records();
        let (file, path) = NamedTempFile::new_in(&self.workspace.scratch)?.into_parts();
        let (partitions, mut writer) = (self.layout.partitions, RunWriter::new(file, self.workspace.pulse.clone()));
        self.spilling = Some(thread::Builder::new().name("spill".into()).spawn(move || {
            buffer.sort();
            buffer.write(partitions, &mut writer)?;
            Ok(Spill { path: Arc::new(path), segments: writer.finish().1 })
        })?);
        Ok(())
    }

    fn await_spill(&mut self) -> io::Result<()> {
        if let Some(thread) = self.spilling.take() {
            self.spills.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    }
}

impl Sink for Collector<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let (sort_key, payload) = self.layout.order.encode(key, value, &mut self.encoding);
        if !self.filling.has_room(sort_key, payload) {
            let full = self.filling.take();
            self.start_spill(full)?;
            return self.push(key, value);
        }
        self.filling.push(self.layout.partition(key, sort_key), sort_key, payload);
        Ok(())
    }
}

impl Drop for Collector<'_> {
    /// A failed attempt's memory must be free before the next one starts.
    fn drop(&mut self) {
        drop(self.spilling.take().map(JoinHandle::join));
    }
}
