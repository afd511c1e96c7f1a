//! How records move: in batches, from a [`Source`] through a [`Step`] to a [`Sink`].
//!
//! A batch borrows its records from wherever they already are, such as a reader's buffer or the blocks of a merge. So
//! making one copies no record, however large.

use std::{io, ptr::NonNull};

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Whether the key differs from the one before, even if the two sort alike. Always true for map input.
    pub starts_group: bool,
    /// How many equal records in a row this stands for. It is 1 unless the reader has called [`Source::keep_folded`].
    pub copies: u32,
}

impl<'a> Record<'a> {
    /// A record that is a group of its own.
    #[inline]
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { key, value, starts_group: true, copies: 1 }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

/// Some records, in order. There may be none, and a group may go on in the next batch.
#[derive(Debug, Default)]
pub struct Batch<'a> {
    pub records: Vec<Record<'a>>,
    /// The buffer that the keys were cut from, or nothing. It only serves [`Self::key_and_beyond`].
    pub buffer: &'a [u8],
    /// For a map's input from files, which of the task's pieces the records are from.
    pub piece: usize,
}

impl<'a> Batch<'a> {
    /// Enough to make the cost of a batch negligible, and few enough to stay in the nearest cache.
    pub const MAX_RECORDS: usize = 256;
    /// A batch ends with the record that takes it to this size.
    pub const FULL_SIZE: usize = 64 << 10;

    /// An empty batch, for records that are cut from `buffer`.
    pub fn within(buffer: &'a [u8]) -> Self {
        Self { records: Vec::with_capacity(Self::MAX_RECORDS), buffer, piece: 0 }
    }

    /// Whether a batch with this many records and bytes may take another record.
    #[inline]
    pub fn has_room(records: usize, size: usize) -> bool {
        records < Self::MAX_RECORDS && size < Self::FULL_SIZE
    }

    /// `N` bytes from the start of a key, if the buffer has them. A fixed number of bytes loads without a branch.
    #[inline]
    pub fn key_and_beyond<const N: usize>(&self, key: &[u8]) -> Option<&'a [u8; N]> {
        let start = key.as_ptr().addr().wrapping_sub(self.buffer.as_ptr().addr());
        self.buffer.get(start..)?.first_chunk()
    }
}

impl<'a> FromIterator<Record<'a>> for Batch<'a> {
    fn from_iter<I: IntoIterator<Item = Record<'a>>>(records: I) -> Self {
        Self { records: records.into_iter().collect(), ..Self::default() }
    }
}

pub trait Source: Send {
    /// The next batch, or `None` at the end. All the records before a bad one are given before its error.
    fn next(&mut self) -> io::Result<Option<Batch<'_>>>;

    /// Says, before the first batch, that the reader heeds [`Record::copies`]. A source is free to ignore this.
    fn keep_folded(&mut self) {}
}

pub trait Sink {
    /// Takes one record. It is for a step that makes each record anew, and would have to copy it to fill a batch.
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()>;

    /// Takes each record in turn. This loop is compiled for each sink, so a batch costs one dynamic call.
    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        batch.records.iter().try_for_each(|record| self.push(record.key, record.value))
    }
}

/// A mapper, combiner or reducer.
pub trait Step: Sync {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()>;
}

impl<F: Fn(&mut dyn Source, &mut dyn Sink) -> io::Result<()> + Sync> Step for F {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        self(input, output)
    }
}

/// Reads a source one record at a time, for a reader that must keep its place between calls.
pub struct Cursor<'a> {
    /// What is left of the current batch. It borrows from `source`, which safe code cannot say of two fields.
    unread: std::vec::IntoIter<Record<'a>>,
    /// Made from a `&'a mut`, and `None` once the source has ended.
    source: Option<NonNull<dyn Source + 'a>>,
}

// SAFETY: the pointer stands for a `&mut dyn Source`, which is `Send`.
unsafe impl Send for Cursor<'_> {}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self { unread: Default::default(), source: Some(NonNull::from(source)) }
    }

    /// The next record, which stays the next.
    #[inline]
    pub fn peek(&mut self) -> io::Result<Option<Record<'_>>> {
        if self.unread.as_slice().is_empty() {
            self.refill()?;
        }
        Ok(self.unread.as_slice().first().copied())
    }

    /// Takes the next record, if there is one and it is wanted.
    #[inline]
    pub fn next_if(&mut self, is_wanted: impl FnOnce(Record) -> bool) -> io::Result<Option<Record<'_>>> {
        Ok(if self.peek()?.is_some_and(is_wanted) { self.unread.next() } else { None })
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        while self.unread.as_slice().is_empty()
            && let Some(mut source) = self.source
        {
            // SAFETY: only this cursor can reach the source, and no record of the last batch is still in use: none
            // is unread, and those that were handed out borrowed `self`.
            match unsafe { source.as_mut() }.next()? {
                Some(batch) => self.unread = batch.records.into_iter(),
                None => self.source = None,
            }
        }
        Ok(())
    }
}
