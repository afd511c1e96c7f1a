//! Combiners, which sit between a mapper and its collector.
//!
//! What a combiner emits is partitioned and sorted like any map output. So one process serves all partitions, and
//! it may print its keys in any order.

use std::{hash::BuildHasher, io};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{
    Sink, Step,
    buffer::SortBuffer,
    builtin::{add_checked, integer_value},
    order::{Encoding, Groups},
    partition::Layout,
};

/// A sink that holds records back to combine them.
pub trait Combiner: Sink {
    /// Sends on all that is held.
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
        self.buffer.push(self.layout.partition(key, sort_key), sort_key, payload);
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

/// Sums by key, in a hash table whose keys share one arena.
#[derive(Default)]
pub struct Sums {
    table: HashTable<Total>,
    keys: Vec<u8>,
    hasher: RandomState,
}

struct Total {
    key_start: u32,
    key_length: u32,
    sum: i64,
}

impl Total {
    #[inline]
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key_start as usize..][..self.key_length as usize]
    }
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: &[u8], amount: i64) -> io::Result<()> {
        let Self { table, keys, hasher } = self;
        let hash = hasher.hash_one(key);
        if let Some(total) = table.find_mut(hash, |total| total.key(keys) == key) {
            total.sum = add_checked(key, total.sum, amount)?;
        } else {
            let total = Total { key_start: keys.len() as u32, key_length: key.len() as u32, sum: amount };
            keys.extend_from_slice(key);
            table.insert_unique(hash, total, |total| hasher.hash_one(total.key(keys)));
        }
        Ok(())
    }

    /// Whether the table could outgrow `memory`, counting the moment when it holds its old and new storage.
    #[inline]
    pub fn exceeds(&self, memory: usize) -> bool {
        2 * self.keys.len() + 4 * self.table.len() * size_of::<Total>() > memory.min(1 << 30)
    }

    pub fn drain(&mut self, mut each: impl FnMut(&[u8], i64) -> io::Result<()>) -> io::Result<()> {
        self.table.drain().try_for_each(|total| each(total.key(&self.keys), total.sum))?;
        self.keys.clear();
        Ok(())
    }

    pub fn drain_into(&mut self, output: &mut dyn Sink) -> io::Result<()> {
        self.drain(|key, sum| output.push(key, itoa::Buffer::new().format(sum).as_bytes()))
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
}

impl Combiner for SumCombiner<'_> {
    fn flush(&mut self) -> io::Result<()> {
        self.sums.drain_into(self.output)
    }
}
