//! Combiners, which sit between a mapper and its collector.
//!
//! What a combiner emits is partitioned and sorted like any map output. So one process serves all partitions, and
//! it may print its keys in any order.

use std::io;

use super::{
    Batch, Sink, Step,
    buffer::SortBuffer,
    builtin::integer_value,
    order::{Encoding, Groups},
    partition::Layout,
    sums::Sums,
};

/// A sink that holds records back to combine them.
pub trait Combiner: Sink {
    /// Combines and emits all the records that are held back.
    fn flush(&mut self) -> io::Result<()>;
}

/// Sorts a buffer of records and runs a step over it.
pub struct SortingCombiner<'a> {
    step: &'a dyn Step,
    layout: &'a Layout,
    encoding: Encoding,
    buffer: SortBuffer,
    output: &'a mut dyn Sink,
}

impl<'a> SortingCombiner<'a> {
    pub fn new(step: &'a dyn Step, layout: &'a Layout, memory: usize, output: &'a mut dyn Sink) -> Self {
        Self { step, layout, encoding: Encoding::default(), buffer: SortBuffer::new(memory), output }
    }
}

impl Sink for SortingCombiner<'_> {
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let (sort_key, payload) = self.layout.order.encode(key, value, &mut self.encoding);
        if !self.buffer.has_room(sort_key, payload) {
            self.flush()?;
            return self.push(key, value);
        }
        self.buffer.push(self.layout.partition(key, sort_key), sort_key, payload, 1);
        Ok(())
    }
}

impl Combiner for SortingCombiner<'_> {
    fn flush(&mut self) -> io::Result<()> {
        let mut buffer = self.buffer.take();
        if buffer.records() == 0 {
            return Ok(());
        }
        buffer.sort();
        self.step.run(&mut Groups::new(buffer.sorted(), &self.layout.order), self.output)
    }
}

/// The built-in `sum`, without sorting. Only for keys in byte order, where the order of sending cannot matter.
pub struct SumCombiner<'a> {
    sums: Sums,
    memory: usize,
    output: &'a mut dyn Sink,
}

impl<'a> SumCombiner<'a> {
    pub fn new(memory: usize, output: &'a mut dyn Sink) -> Self {
        Self { sums: Sums::default(), memory, output }
    }
}

impl Sink for SumCombiner<'_> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.sums.add(key, integer_value(key, value)?)?;
        if self.sums.exceeds(self.memory) { self.flush() } else { Ok(()) }
    }

    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        let Self { sums, memory, output } = self;
        sums.add_batch(batch, |sums| if sums.exceeds(*memory) { sums.drain_into(*output) } else { Ok(()) })
    }
}

impl Combiner for SumCombiner<'_> {
    fn flush(&mut self) -> io::Result<()> {
        self.sums.drain_into(self.output)
    }
}
