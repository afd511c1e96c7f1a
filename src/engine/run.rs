//! The stored form of sorted records, for spills, the shuffle and stages' results.
//!
//! A block is a header and then whole records. The header has a CRC-32C of the rest of the block or, in sealed staging,
//! a nonce and a tag. Then come two little-endian `u32`s: the stored size, and the size before LZ4. They are equal when
//! the block is not compressed. A segment is any number of blocks.

use std::{
    io::{self, Read, Write},
    ops::Range,
    path::Path,
    sync::Arc,
};

use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Activity,
    run_file::RunFile,
    run_origin::{Protection, SIZES},
    scan::prefetch,
};
pub use super::{run_origin::Origin, run_record::*};

const BLOCK_TARGET: usize = 64 << 10;
/// After a block that would not shrink, this many are stored without trying.
const PLAIN_STREAK: u32 = 31;
/// An index entry is a segment's start and end as little-endian `u64`s, and their CRC-32C.
pub const INDEX_ENTRY: u64 = 20;

/// What a [`RunWriter`] wrote.
#[derive(Clone, Debug, Default)]
pub struct Segments {
    pub ends: Vec<u64>,
    /// The size of each segment's records, before compression.
    pub sizes: Vec<u64>,
    pub widest_block: u64,
    /// Of the records, and of how they are cut into segments. A spill has none.
    pub digest: Option<String>,
}

impl Segments {
    pub fn range(ends: &[u64], segment: usize) -> Range<u64> {
        segment.checked_sub(1).map_or(0, |before| ends[before])..ends[segment]
    }

    pub fn size(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn index(&self) -> Vec<u8> {
        let mut index = Vec::new();
        for range in (0..self.ends.len()).map(|segment| Self::range(&self.ends, segment)) {
            let bounds = [range.start.to_le_bytes(), range.end.to_le_bytes()];
            index.extend(bounds.as_flattened());
            index.extend(crc_fast::crc32_iscsi(bounds.as_flattened()).to_le_bytes());
        }
        index
    }

    pub fn parse_index_entry(mut entry: &[u8], origin: &Origin) -> io::Result<Range<u64>> {
        let intact = entry.split_last_chunk().is_some_and(|(bounds, checksum)| {
            bounds.len() == 16 && crc_fast::crc32_iscsi(bounds) == u32::from_le_bytes(*checksum)
        });
        if intact { Ok(entry.get_u64_le()..entry.get_u64_le()) } else { Err(origin.damaged()) }
    }
}

pub struct RunWriter<W> {
    sink: W,
    activity: Arc<Activity>,
    protection: Protection,
    digest: Option<Box<Xxh3Default>>,
    /// Room for the header, then records.
    block: Vec<u8>,
    compressed: Vec<u8>,
    /// Blocks to store plain before compression is tried again.
    plain_blocks: u32,
    written: u64,
    /// The size of the records in the current segment's finished blocks.
    segment_size: u64,
    segments: Segments,
}

impl<W: Write> RunWriter<W> {
    /// For a spill.
    pub fn new(sink: W, activity: Arc<Activity>) -> Self {
        Self::to(sink, activity, &Origin::Spill)
    }

    /// For a run that will be read with `origin`.
    pub fn to(sink: W, activity: Arc<Activity>, origin: &Origin) -> Self {
        let protection = origin.protection();
        Self {
            sink,
            activity,
            digest: matches!(origin, Origin::Staged { .. }).then(|| Box::new(Xxh3Default::new())),
            block: vec![0; protection.header_length()],
            protection,
            compressed: Vec::new(),
            plain_blocks: 0,
            written: 0,
            segment_size: 0,
            segments: Segments::default(),
        }
    }

    /// The size of the records in the current segment, before compression.
    #[inline]
    pub fn segment_size(&self) -> u64 {
        self.segment_size + (self.block.len() - self.protection.header_length()) as u64
    }

    pub fn sink(&mut self) -> &mut W {
        &mut self.sink
    }

    /// The size of the finished blocks.
    pub fn stored_size(&self) -> u64 {
        self.written
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], copies: u32) -> io::Result<()> {
        write_record(&mut self.block, key, value, copies);
        if self.block.len() >= BLOCK_TARGET { self.end_block() } else { Ok(()) }
    }

    #[inline]
    pub fn push_encoded(&mut self, record: &[u8]) -> io::Result<()> {
        self.block.extend_from_slice(record);
        if self.block.len() >= BLOCK_TARGET { self.end_block() } else { Ok(()) }
    }

    pub fn end_segment(&mut self) -> io::Result<()> {
        if self.block.len() > self.protection.header_length() {
            self.end_block()?;
        }
        self.segments.ends.push(self.written);
        self.segments.sizes.push(std::mem::take(&mut self.segment_size));
        Ok(())
    }

    pub fn finish(mut self) -> (W, Segments) {
        if let Some(mut digest) = self.digest {
            self.segments.sizes.iter().for_each(|size| digest.update(&size.to_le_bytes()));
            digest.update(&(self.segments.sizes.len() as u64).to_le_bytes());
            self.segments.digest = Some(format!("{:032x}", digest.digest128()));
        }
        (self.sink, self.segments)
    }

    fn end_block(&mut self) -> io::Result<()> {
        self.activity.note()?;
        let header = self.protection.header_length();
        let size = self.block.len() - header;
        if let Some(digest) = &mut self.digest {
            digest.update(&self.block[header..]);
        }
        let stored = match self.compress(header) {
            Some(length) => &mut self.compressed[..header + length],
            None => &mut self.block[..],
        };
        let sizes = [((stored.len() - header) as u32).to_le_bytes(), (size as u32).to_le_bytes()];
        stored[header - SIZES..header].copy_from_slice(sizes.as_flattened());
        self.protection.apply(stored);
        self.sink.write_all(stored)?;
        self.written += stored.len() as u64;
        self.segment_size += size as u64;
        self.segments.widest_block = self.segments.widest_block.max(size as u64);
        self.block.truncate(header);
        Ok(())
    }

    /// The compressed length, if compressing pays. A block with a huge record is not worth a second copy.
    fn compress(&mut self, header: usize) -> Option<usize> {
        let records = &self.block[header..];
        if self.plain_blocks > 0 || records.len() > 16 * BLOCK_TARGET {
            self.plain_blocks = self.plain_blocks.saturating_sub(1);
            return None;
        }
        let room = header + lz4_flex::block::get_maximum_output_size(records.len());
        self.compressed.resize(room.max(self.compressed.len()), 0);
        let length = lz4_flex::block::compress_into(records, &mut self.compressed[header..]).ok()?;
        let pays = length < records.len() * 2 / 3;
        self.plain_blocks = if pays { 0 } else { PLAIN_STREAK };
        pays.then_some(length)
    }
}

/// One segment, ready to be read.
#[derive(Clone)]
pub struct Run {
    pub data: RunData,
    pub widest_block: u64,
    pub origin: Origin,
}

/// A path that may delete its file when the last run in it is dropped.
pub type SharedPath = Arc<dyn AsRef<Path> + Send + Sync>;

#[derive(Clone)]
pub enum RunData {
    Memory(Bytes),
    File(SharedPath, Range<u64>),
}

impl Run {
    /// Part of a run that is really a whole shuffle object.
    pub fn slice(&self, range: Range<u64>) -> io::Result<Self> {
        if range.start > range.end || range.end > self.size() {
            return Err(self.origin.damaged());
        }
        let origin = self.origin.advanced_by(range.start);
        let data = match &self.data {
            RunData::Memory(bytes) => RunData::Memory(bytes.slice(range.start as usize..range.end as usize)),
            RunData::File(path, whole) => {
                RunData::File(path.clone(), whole.start + range.start..whole.start + range.end)
            }
        };
        Ok(Self { data, widest_block: self.widest_block, origin })
    }

    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size() as usize);
        self.open()?.take(self.size()).read_to_end(&mut bytes).map_err(|error| self.origin.explain(error))?;
        Ok(bytes)
    }

    fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.data {
            RunData::Memory(bytes) => Box::new(bytes.clone().reader()),
            RunData::File(path, range) => {
                Box::new(RunFile::open(path.clone(), range.start).map_err(|error| self.origin.explain(error))?)
            }
        })
    }

    pub fn size(&self) -> u64 {
        match &self.data {
            RunData::Memory(bytes) => bytes.len() as u64,
            RunData::File(_, range) => range.end - range.start,
        }
    }
}

pub struct RunReader<R = Box<dyn Read + Send>> {
    source: R,
    /// A file that was spilled lasts for as long as its path is held.
    _data: Option<RunData>,
    size: u64,
    widest_block: u64,
    origin: Origin,
    protection: Protection,
    unread: u64,
    activity: Arc<Activity>,
    stored: Vec<u8>,
    block: Vec<u8>,
    /// The end of the records in `block`.
    block_end: usize,
    /// `None` at the start of a block.
    previous_key: Option<Range<usize>>,
    record: Stored,
}

impl RunReader {
    pub fn open(run: Run, activity: Arc<Activity>) -> io::Result<Self> {
        let reader = Self::over(run.open()?, run.size(), run.widest_block, run.origin, activity);
        Ok(Self { _data: Some(run.data), ..reader })
    }
}

impl<R: Read> RunReader<R> {
    /// For a run of `size` bytes that is read as it arrives.
    pub fn over(source: R, size: u64, widest_block: u64, origin: Origin, activity: Arc<Activity>) -> Self {
        Self {
            source,
            _data: None,
            size,
            widest_block,
            protection: origin.protection(),
            origin,
            unread: size,
            activity,
            stored: Vec::new(),
            block: Vec::new(),
            block_end: 0,
            previous_key: None,
            record: Stored::default(),
        }
    }

    /// Whether [`Self::advance`] must read from the source.
    #[inline]
    pub fn is_at_end_of_block(&self) -> bool {
        self.record.end >= self.block_end
    }

    /// The current block, and where in it the current record is.
    #[inline]
    pub fn place(&self) -> (&[u8], &Stored) {
        (&self.block, &self.record)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.block[self.record.key.clone()]
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.block[self.record.value.clone()]
    }

    #[inline]
    pub fn copies(&self) -> u32 {
        self.record.copies
    }

    /// Whether the key is known to be that of the record before.
    #[inline]
    pub fn repeats_key(&self) -> bool {
        self.previous_key.clone().is_some_and(|previous| self.block[previous] == *self.key())
    }

    /// The stored bytes that have been read, and all of them.
    pub fn progress(&self) -> (u64, u64) {
        (self.size - self.unread, self.size)
    }

    /// Moves to the next record, if there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> io::Result<bool> {
        let mut at = self.record.end;
        self.previous_key = (at < self.block_end).then(|| self.record.key.clone());
        if at >= self.block_end {
            if self.unread == 0 {
                return Ok(false);
            }
            at = self.read_block().map_err(|error| self.origin.explain(error))?;
        }
        self.record = read_record(&self.block, at);
        // The blocks of a merge are too many for the nearest cache, and its next match waits for the next record.
        prefetch(&self.block, self.record.end);
        prefetch(&self.block, self.record.end + 64);
        Ok(true)
    }

    /// Returns where the block's first record is.
    #[cold]
    fn read_block(&mut self) -> io::Result<usize> {
        fn at_least(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
            buffer.reserve_exact(length.saturating_sub(buffer.len()));
            buffer.resize(length.max(buffer.len()), 0);
            &mut buffer[..length]
        }
        self.activity.note()?;
        let header = &mut [0; Protection::MAX_HEADER][..self.protection.header_length()];
        self.source.read_exact(header)?;
        let start = header.len();
        let mut fields = &header[start - SIZES..];
        let stored_size = fields.get_u32_le();
        let size = fields.get_u32_le();
        let length = start + stored_size as usize;
        if stored_size > size || u64::from(size) > self.widest_block || length as u64 > self.unread {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.unread -= length as u64;
        self.block_end = start + size as usize;

        let plain = stored_size == size;
        let stored = at_least(if plain { &mut self.block } else { &mut self.stored }, length);
        stored[..start].copy_from_slice(header);
        self.source.read_exact(&mut stored[start..])?;
        if !self.protection.remove(stored) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if !plain {
            let records = &mut at_least(&mut self.block, self.block_end)[start..];
            lz4_flex::block::decompress_into(&self.stored[start..length], records)
                .map_err(|_| io::ErrorKind::InvalidData)?;
        }
        Ok(start)
    }
}
