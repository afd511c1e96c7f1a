//! Folds repeats of a record, such as a word with the count 1, into one record and a number of copies.
//!
//! Unlike a combiner this changes nothing that a reducer sees. At most one record is held back for each key, so a
//! key's values keep their order.

use std::io;

use super::buffer::prefix;

const MAX_KEY: usize = 15;
const MAX_VALUE: usize = 7;
const MAX_SLOTS: usize = 1 << 16;
/// Folding begins after this many records, and ends for good after as many of which under a quarter repeat.
const TRIAL: u32 = 1 << 14;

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
        let (key, value) = (self.key.to_be_bytes(), self.value.to_be_bytes());
        match std::mem::take(&mut self.copies) {
            0 => Ok(()),
            copies => emit(&key[..key[MAX_KEY].into()], &value[..value[MAX_VALUE].into()], copies),
        }
    }
}

impl Repeats {
    /// With no memory, it folds nothing.
    pub fn new(memory: usize) -> Self {
        Self { slots: Vec::new(), room: (memory / size_of::<Held>()).min(MAX_SLOTS), seen: 0, folded: 0 }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], emit: &mut impl Emit) -> io::Result<()> {
        self.seen += 1;
        if self.seen == TRIAL {
            self.review(emit)?;
        }
        if self.slots.is_empty() || key.len() > MAX_KEY {
            return emit(key, value, 1);
        }
        let (high, low) = (prefix(key), prefix(key.get(8..).unwrap_or_default()) | key.len() as u64);
        let hash = (high ^ high >> 32 ^ low.rotate_left(21)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let index = (hash * self.slots.len() as u64) >> 32;
        let slot = &mut self.slots[index as usize];
        if value.len() > MAX_VALUE {
            return slot.release(emit).and_then(|()| emit(key, value, 1));
        }
        let (key, value) = (u128::from(high) << 64 | u128::from(low), prefix(value) | value.len() as u64);
        if slot.key == key && slot.value == value && slot.copies < u32::MAX {
            self.folded += 1;
            slot.copies += 1;
            return Ok(());
        }
        slot.release(emit)?;
        *slot = Held { key, value, copies: 1 };
        Ok(())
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

    /// Sends on all that is held, and folds no more.
    pub fn flush(&mut self, emit: &mut impl Emit) -> io::Result<()> {
        std::mem::take(&mut self.slots).iter_mut().try_for_each(|slot| slot.release(emit))
    }
}
