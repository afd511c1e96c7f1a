//! Collects a map's output into sorted partitions, spilling to disk when memory is full.

use std::{
    io::{self, Write},
    sync::Arc,
    thread::{self, JoinHandle},
};

use tempfile::NamedTempFile;

use super::{
    Batch, Sink, Workspace,
    buffer::SortBuffer,
    merge::Merge,
    order::{Encoding, Order},
    partition::Layout,
    ranges::{Weights, weight_of, write_slices},
    repeats::Repeats,
    run::{Origin, Run, RunData, RunWriter, Segments, SharedPath},
};
use crate::model::Slice;

/// Twice as many spills as this still merge in one quick pass.
const MAX_HALVED_SPILLS: u64 = 8;

struct Spill {
    path: SharedPath,
    segments: Segments,
}

pub struct Collector<'a> {
    encoding: Encoding,
    repeats: Repeats,
    sorter: Sorter<'a>,
}

impl<'a> Collector<'a> {
    pub fn new(layout: &'a Layout, workspace: Workspace) -> Self {
        // Repeats are folded only in byte order. In any other, different keys may tie, and must keep their order.
        let for_repeats = if let Order::Bytes = layout.order { workspace.memory / 32 } else { 0 };
        let filling = workspace.spare.reuse((workspace.memory - for_repeats) / 2);
        let sorter =
            Sorter { layout, workspace, filling, spilling: None, spills: Vec::new(), spilled_records: 0, weight: 0 };
        Self { encoding: Encoding::default(), repeats: Repeats::new(for_repeats), sorter }
    }

    /// How much of `memory` helps with records of this size. If they must spill anyway, half of it is as quick.
    pub fn useful_memory(memory: usize, size: u64) -> usize {
        let half = memory / 2;
        let spills_a_few_times = (half as u64..=MAX_HALVED_SPILLS * half as u64).contains(&size);
        if spills_a_few_times { half } else { memory }
    }

    pub fn spilled_records(&self) -> u64 {
        self.sorter.spilled_records
    }

    /// The least that the records take as a run, unless they are compressed.
    pub fn least_size(&self) -> u64 {
        self.sorter.filling.size() + self.sorter.spills.iter().map(|spill| spill.segments.size()).sum::<u64>()
    }

    /// Takes a record whose key is a sort key already, and whose partition the caller has chosen.
    #[inline]
    pub fn push_to(&mut self, partition: u32, sort_key: &[u8], payload: &[u8]) -> io::Result<()> {
        self.sorter.push_to(partition, (sort_key, payload), 1)
    }

    /// Writes one segment for each partition.
    pub fn finish(&mut self, writer: &mut RunWriter<impl Write>) -> io::Result<()> {
        self.flush()?.finish(writer)
    }

    /// Writes the only partition, in at most `count` slices.
    pub fn finish_in_slices(
        &mut self,
        count: u32,
        is_combined: bool,
        writer: &mut RunWriter<impl Write>,
    ) -> io::Result<Vec<Slice>> {
        let sorter = self.flush()?;
        let layout = sorter.layout;
        let weights = if is_combined { Weights::OfKeys } else { Weights::OfRecords(sorter.weight) };
        match sorter.spilled_records {
            0 => {
                sorter.with_sorted(|buffer| write_slices(writer, layout, count, weights, |each| buffer.for_each(each)))
            }
            _ => write_slices(writer, layout, count, weights, |each| sorter.merge(0)?.for_each(each)),
        }
    }

    /// One partition's records, in order.
    pub fn merge(&mut self, partition: u32) -> io::Result<Merge> {
        self.flush()?.merge(partition)
    }

    #[inline(always)]
    fn collect(&mut self, key: &[u8], key_and_beyond: Option<&[u8; 16]>, value: &[u8]) -> io::Result<()> {
        let Self { encoding, repeats, sorter } = self;
        repeats.push(key, key_and_beyond, value, &mut |key, value, copies| {
            sorter.push(key, sorter.layout.order.encode(key, value, encoding), copies)
        })
    }

    fn flush(&mut self) -> io::Result<&mut Sorter<'a>> {
        self.repeats.flush(&mut |key, value, copies| self.sorter.push(key, (key, value), copies))?;
        Ok(&mut self.sorter)
    }
}

impl Sink for Collector<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.collect(key, None, value)
    }

    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        batch.records.iter().try_for_each(|it| self.collect(it.key, batch.key_and_beyond(it.key), it.value))
    }
}

/// Fills one half of its memory while a thread sorts and spills the other.
struct Sorter<'a> {
    layout: &'a Layout,
    workspace: Workspace,
    filling: SortBuffer,
    spilling: Option<JoinHandle<io::Result<(Spill, SortBuffer)>>>,
    spills: Vec<Spill>,
    spilled_records: u64,
    weight: u64,
}

impl Sorter<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], (sort_key, payload): (&[u8], &[u8]), copies: u32) -> io::Result<()> {
        self.push_to(self.layout.partition(key, sort_key), (sort_key, payload), copies)
    }

    #[inline]
    fn push_to(&mut self, partition: u32, (sort_key, payload): (&[u8], &[u8]), copies: u32) -> io::Result<()> {
        if !self.filling.make_room(sort_key, payload) {
            self.change_halves()?;
        }
        self.weight += weight_of(sort_key, payload, copies);
        self.filling.push(partition, sort_key, payload, copies);
        Ok(())
    }

    #[cold]
    fn change_halves(&mut self) -> io::Result<()> {
        let full = self.filling.take();
        if let Some(spilled) = self.await_spill()? {
            self.filling = spilled.emptied();
        }
        self.start_spill(full)
    }

    fn finish(&mut self, writer: &mut RunWriter<impl Write>) -> io::Result<()> {
        let partitions = self.layout.partitions;
        match self.spilled_records {
            0 => self.with_sorted(|buffer| buffer.write(partitions, writer)),
            _ => (0..partitions).try_for_each(|partition| self.merge(partition)?.write(writer)),
        }
    }

    /// For records of which none were spilled.
    fn with_sorted<T>(&mut self, write: impl FnOnce(&SortBuffer) -> io::Result<T>) -> io::Result<T> {
        let mut buffer = self.filling.take();
        buffer.sort();
        let written = write(&buffer)?;
        self.workspace.spare.keep(Some(buffer));
        Ok(written)
    }

    fn merge(&mut self, partition: u32) -> io::Result<Merge> {
        if self.filling.records() > 0 {
            let last = self.filling.take();
            self.await_spill()?;
            self.start_spill(last)?;
        }
        self.await_spill()?;
        let runs = self.spills.iter().map(|spill| Run {
            data: RunData::File(spill.path.clone(), Segments::range(&spill.segments.ends, partition as usize)),
            widest_block: spill.segments.widest_block,
            origin: Origin::Spill,
        });
        Merge::open(runs.collect(), &self.workspace)
    }

    fn start_spill(&mut self, mut buffer: SortBuffer) -> io::Result<()> {
        self.spilled_records += buffer.records();
        let (file, path) = NamedTempFile::new_in(&self.workspace.scratch)?.into_parts();
        let partitions = self.layout.partitions;
        let mut writer = RunWriter::new(file, self.workspace.activity.clone());
        self.spilling = Some(thread::Builder::new().name("spill".into()).spawn(move || {
            buffer.sort();
            buffer.write(partitions, &mut writer)?;
            Ok((Spill { path: Arc::new(path), segments: writer.finish().1 }, buffer))
        })?);
        Ok(())
    }

    /// Returns the buffer of the spill that was under way, if one was.
    fn await_spill(&mut self) -> io::Result<Option<SortBuffer>> {
        let Some(thread) = self.spilling.take() else { return Ok(None) };
        let (spill, buffer) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        self.spills.push(spill);
        Ok(Some(buffer))
    }
}

impl Drop for Sorter<'_> {
    /// A failed attempt's memory must be free before the next one starts.
    fn drop(&mut self) {
        drop(self.spilling.take().map(JoinHandle::join));
    }
}
