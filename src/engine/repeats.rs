//! Folds repeats of a record, such as a word with the count 1, into one record and a number of copies.
//!
//! Unlike a combiner this changes nothing that a reducer sees. At most one record is held back for each key, so a
//! key's values keep their order.

use std::io;

use super::{buffer::prefix, scan::prefetch};

const MAX_KEY: usize = 15;
const MAX_VALUE: usize = 7;
const MAX_SLOTS: usize = 1 << 16;
/// Folding begins after this many records. It stops for good if under a quarter of a stretch this long are repeats.
const TRIAL: u32 = 1 << 14;
/// A record waits behind this many others, while its slot is fetched into the cache.
const QUEUE: usize = 16;

/// Key and value are padded with zeros, and end in their length.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Held {
    key: u128,
    value: u64,
    copies: u32,
}

pub struct Repeats {
    slots: Vec<Held>,
    /// Records on their way to their slots. The oldest is at `next`.
    queue: [(usize, Held); QUEUE],
    next: usize,
    /// The slots to use once folding begins.
    room: usize,
    seen: u32,
    folded: u32,
}

/// Takes a key, a value and how many copies there are.
pub trait Emit: FnMut(&[u8], &[u8], u32) -> io::Result<()> {}
impl<F: FnMut(&[u8], &[u8], u32) -> io::Result<()>> Emit for F {}

impl Held {
    #[inline]
    fn release(&mut self, emit: &mut impl Emit) -> io::Result<()> {
        let key = self.key.to_be_bytes();
        let value = self.value.to_be_bytes();
        match std::mem::take(&mut self.copies) {
            0 => Ok(()),
            copies => emit(&key[..key[MAX_KEY].into()], &value[..value[MAX_VALUE].into()], copies),
        }
    }
}

impl Repeats {
    /// If `memory` is 0, no records are folded.
    pub fn new(memory: usize) -> Self {
        let room = (memory / size_of::<Held>()).min(MAX_SLOTS);
        Self { slots: Vec::new(), queue: Default::default(), next: 0, room, seen: 0, folded: 0 }
    }

    /// `key_and_beyond` is 16 bytes from the start of the key, if the caller has them. They are quicker to load.
    #[inline]
    pub fn push(
        &mut self,
        key: &[u8],
        key_and_beyond: Option<&[u8; 16]>,
        value: &[u8],
        emit: &mut impl Emit,
    ) -> io::Result<()> {
        self.seen += 1;
        if self.seen == TRIAL {
            self.review(emit)?;
        }
        if self.slots.is_empty() || key.len() > MAX_KEY {
            return emit(key, value, 1);
        }
        let padded = match key_and_beyond {
            Some(bytes) => u128::from_be_bytes(*bytes) & !(u128::MAX >> (8 * key.len())),
            None => u128::from(prefix(key)) << 64 | u128::from(prefix(key.get(8..).unwrap_or_default())),
        };
        let high = (padded >> 64) as u64;
        let low = padded as u64 | key.len() as u64;
        let hash = (high ^ high >> 32 ^ low.rotate_left(21)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let index = ((hash * self.slots.len() as u64) >> 32) as usize;
        if value.len() > MAX_VALUE {
            return self
                .drain_queue(emit)
                .and_then(|()| self.slots[index].release(emit))
                .and_then(|()| emit(key, value, 1));
        }
        prefetch(&self.slots, index);
        let key = u128::from(high) << 64 | u128::from(low);
        let value = prefix(value) | value.len() as u64;
        self.enqueue((index, Held { key, value, copies: 1 }), emit)
    }

    /// Folds the oldest record of the queue, and puts this one in its place.
    #[inline]
    fn enqueue(&mut self, newest: (usize, Held), emit: &mut impl Emit) -> io::Result<()> {
        let (index, oldest) = std::mem::replace(&mut self.queue[self.next % QUEUE], newest);
        self.next += 1;
        if oldest.copies == 0 {
            return Ok(());
        }
        let slot = &mut self.slots[index];
        if slot.key == oldest.key && slot.value == oldest.value && slot.copies < u32::MAX {
            self.folded += 1;
            slot.copies += 1;
            return Ok(());
        }
        std::mem::replace(slot, oldest).release(emit)
    }

    fn drain_queue(&mut self, emit: &mut impl Emit) -> io::Result<()> {
        let is_empty = self.queue[self.next.wrapping_sub(1) % QUEUE].1.copies == 0;
        (0..if is_empty { 0 } else { QUEUE }).try_for_each(|_| self.enqueue(Default::default(), emit))
    }

    #[cold]
    fn review(&mut self, emit: &mut impl Emit) -> io::Result<()> {
        let has_paid = self.folded >= TRIAL / 4;
        (self.seen, self.folded) = (0, 0);
        match std::mem::take(&mut self.room) {
            0 if has_paid => {}
            0 => self.flush(emit)?,
            room => self.slots = vec![Held::default(); room],
        }
        Ok(())
    }

    /// Emits all the records that are held back, and stops folding.
    pub fn flush(&mut self, emit: &mut impl Emit) -> io::Result<()> {
        self.drain_queue(emit)?;
        std::mem::take(&mut self.slots).iter_mut().try_for_each(|slot| slot.release(emit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_saves_records_and_keeps_each_keys_values_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut repeats = Repeats::new(1 << 12);
        let mut given = Vec::new();
        let mut sent = Vec::new();
        let mut emits = 0;
        let mut emit = |key: &[u8], value: &[u8], copies: u32| {
            sent.extend(vec![(key.to_vec(), value.to_vec()); copies as usize]);
            emits += 1;
            Ok(())
        };
        for _ in 0..100_000 {
            let value = vec![0; if random.u8(..20) == 0 { random.usize(..10) } else { 1 }];
            let key = vec![random.u8(..3); random.usize(..18)];
            let followed = [&key[..], &[random.u8(..); 16]].concat();
            repeats.push(&key, followed.first_chunk().filter(|_| random.bool()), &value, &mut emit).unwrap();
            given.push((key, value));
        }
        repeats.flush(&mut emit).unwrap();
        [&mut given, &mut sent].into_iter().for_each(|records| records.sort_by(|a, b| a.0.cmp(&b.0)));
        assert!(given == sent && emits < 60_000, "{emits}");
    }
}
