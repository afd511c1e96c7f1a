//! Sums by key, in hash tables.

use std::{hash::BuildHasher, io};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Batch, Sink, builtin::add_checked};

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

/// For each length of a short key: a mask of its bytes, and the length in its place.
const PACKING: [(u128, u128); INLINE + 1] = {
    let mut table = [(0, 0); INLINE + 1];
    let mut length = 0;
    while length <= INLINE {
        table[length] = ((1 << (8 * length)) - 1, (length as u128) << (8 * INLINE));
        length += 1;
    }
    table
};

/// The table key for the first `length` of `bytes`.
#[inline]
fn pack(bytes: &[u8; INLINE + 1], length: usize) -> u128 {
    let (mask, length) = PACKING[length];
    u128::from_le_bytes(*bytes) & mask | length
}

fn unpack(key: &[u8; INLINE + 1]) -> &[u8] {
    &key[..key[INLINE].into()]
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: &[u8], amount: i64) -> io::Result<()> {
        if key.len() > INLINE {
            return self.add_long(key, amount);
        }
        let mut padded = [0; INLINE + 1];
        padded[..key.len()].copy_from_slice(key);
        self.add_short(pack(&padded, key.len()), amount).map(drop)
    }

    /// Does the same as [`Self::add`], but faster, for a key of `batch`. Returns whether the tables may have grown.
    #[inline(always)]
    pub fn add_from(&mut self, batch: &Batch, key: &[u8], amount: i64) -> io::Result<bool> {
        match batch.key_and_beyond(key) {
            Some(bytes) if key.len() <= INLINE => self.add_short(pack(bytes, key.len()), amount),
            _ => self.add(key, amount).map(|()| true),
        }
    }

    /// Returns whether the key is new.
    #[inline(always)]
    fn add_short(&mut self, packed: u128, amount: i64) -> io::Result<bool> {
        let hash = self.hasher.hash_one(packed);
        match self.short.find_mut(hash, |(key, _)| u128::from_le_bytes(*key) == packed) {
            Some((key, sum)) => {
                *sum = sum.checked_add(amount).map_or_else(|| add_checked(unpack(key), *sum, amount), Ok)?;
                Ok(false)
            }
            None => {
                self.insert_short(hash, packed, amount);
                Ok(true)
            }
        }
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
            sums.add_from(&Batch::within(&text), &text[..length], 1).unwrap();
            sums.add_from(&Batch::within(&[7; 40]), &text[..length], 1).unwrap();
            *expected.entry(text[..length].to_vec()).or_insert(0) += 2;
        }
        let drained = sums.drain(|key, sum| {
            assert_eq!(expected.remove(key), Some(sum));
            Ok(())
        });
        assert!(drained.is_ok() && expected.is_empty());
    }
}
