//! Sums by key, in hash tables.

use std::{hash::BuildHasher, io};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Sink, builtin::add_checked, scan};

/// A key up to this long is kept in its entry, followed by zeros and its length. Finding it is one comparison.
const INLINE: usize = 15;

#[derive(Default)]
pub struct Sums {
    short: HashTable<([u8; INLINE + 1], i64)>,
    long: HashTable<Long>,
    /// The long keys, one after another.
    keys: Vec<u8>,
    hasher: RandomState,
}

struct Long {
    key_start: u32,
    key_length: u32,
    sum: i64,
}

impl Long {
    #[inline]
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key_start as usize..][..self.key_length as usize]
    }
}

/// The table key for the first `length` bytes of `text`. Making it is quicker if `text` goes on beyond them.
#[inline]
fn pack(text: &[u8], length: usize) -> u128 {
    let bytes = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; INLINE + 1];
        padded[..length].copy_from_slice(&text[..length]);
        padded
    });
    u128::from_le_bytes(bytes) & ((1 << (8 * length)) - 1) | (length as u128) << (8 * INLINE)
}

fn unpack(key: &[u8; INLINE + 1]) -> &[u8] {
    &key[..key[INLINE].into()]
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: &[u8], amount: i64) -> io::Result<()> {
        if key.len() > INLINE { self.add_long(key, amount) } else { self.add_short(pack(key, key.len()), amount) }
    }

    /// Adds 1 for each word of `text`, and calls `relieve` after each batch. Returns their count and their length in all.
    pub fn add_words(
        &mut self,
        text: &[u8],
        mut relieve: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<(u64, u64)> {
        // Looking up a whole batch in one loop lets its cache misses overlap.
        let mut batch = [0; 256];
        let mut held = 0;
        let mut words = 0;
        let mut bytes = 0;
        let mut look_up = |sums: &mut Self, batch: &[u128]| {
            batch.iter().try_for_each(|&packed| sums.add_short(packed, 1)).and_then(|()| relieve(sums))
        };
        scan::words(text, |start, end| {
            words += 1;
            bytes += (end - start) as u64;
            if end - start > INLINE {
                return self.add_long(&text[start..end], 1).and_then(|()| look_up(self, &[]));
            }
            batch[held] = pack(&text[start..], end - start);
            held = (held + 1) % batch.len();
            if held == 0 { look_up(self, &batch) } else { Ok(()) }
        })?;
        look_up(self, &batch[..held]).map(|()| (words, bytes))
    }

    #[inline(always)]
    fn add_short(&mut self, packed: u128, amount: i64) -> io::Result<()> {
        let hash = self.hasher.hash_one(packed);
        match self.short.find_mut(hash, |(key, _)| u128::from_le_bytes(*key) == packed) {
            Some((key, sum)) => {
                *sum = sum.checked_add(amount).map_or_else(|| add_checked(unpack(key), *sum, amount), Ok)?
            }
            None => self.insert_short(hash, packed, amount),
        }
        Ok(())
    }

    #[inline(never)]
    fn insert_short(&mut self, hash: u64, packed: u128, amount: i64) {
        let rehash = |(key, _): &([u8; INLINE + 1], i64)| self.hasher.hash_one(u128::from_le_bytes(*key));
        self.short.insert_unique(hash, (packed.to_le_bytes(), amount), rehash);
    }

    fn add_long(&mut self, key: &[u8], amount: i64) -> io::Result<()> {
        let Self { long, keys, hasher, .. } = self;
        let hash = hasher.hash_one(key);
        if let Some(total) = long.find_mut(hash, |total| total.key(keys) == key) {
            total.sum = add_checked(key, total.sum, amount)?;
        } else {
            let total = Long { key_start: keys.len() as u32, key_length: key.len() as u32, sum: amount };
            keys.extend_from_slice(key);
            long.insert_unique(hash, total, |total| hasher.hash_one(total.key(keys)));
        }
        Ok(())
    }

    /// Whether the tables could outgrow `memory`, counting the moment when one holds its old and new storage.
    #[inline]
    pub fn exceeds(&self, memory: usize) -> bool {
        let entries = self.short.len() * size_of::<([u8; INLINE + 1], i64)>() + self.long.len() * size_of::<Long>();
        2 * self.keys.len() + 4 * entries > memory.min(1 << 30)
    }

    pub fn drain(&mut self, mut each: impl FnMut(&[u8], i64) -> io::Result<()>) -> io::Result<()> {
        // The tables' memory is freed too, since the next keys may all be short or all be long.
        let Self { short, long, keys, .. } = std::mem::take(self);
        short.into_iter().try_for_each(|(key, sum)| each(unpack(&key), sum))?;
        long.into_iter().try_for_each(|total| each(total.key(&keys), total.sum))
    }

    pub fn drain_into(&mut self, output: &mut dyn Sink) -> io::Result<()> {
        self.drain(|key, sum| output.push(key, itoa::Buffer::new().format(sum).as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn keys_of_any_length_are_told_apart_even_by_trailing_zeros() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sums = Sums::default();
        let mut expected = BTreeMap::new();
        for _ in 0..500 {
            let text: Vec<_> = (0..random.usize(..24)).map(|_| u8::from(random.u8(..8) == 0)).collect();
            let length = random.usize(..=text.len());
            let amount = random.i64(-9..9);
            sums.add(&text[..length], amount).unwrap();
            *expected.entry(text[..length].to_vec()).or_insert(0) += amount;
            let repeats = if text.is_empty() { 0 } else { random.usize(..600) };
            sums.add_words(&[&text[..], b" "].concat().repeat(repeats), |_| Ok(())).unwrap();
            (0..repeats).for_each(|_| *expected.entry(text.clone()).or_insert(0) += 1);
        }
        let drained = sums.drain(|key, sum| {
            assert_eq!(expected.remove(key), Some(sum));
            Ok(())
        });
        assert!(drained.is_ok() && expected.is_empty());
    }
}
