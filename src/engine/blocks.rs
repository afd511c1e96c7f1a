//! Reads the formats that are chunks of raw Snappy or LZ4, each after its size.

use std::io::{self, BufRead, Read};

/// Hadoop's blocks are 256Ki by default.
const MAX_BLOCK: usize = 256 << 20;
const LEGACY_LZ4_BLOCK: usize = 8 << 20;
const LEGACY_LZ4_SIGNATURE: [u8; 4] = [0x02, 0x21, 0x4C, 0x18];
const JAVA_SNAPPY_SIGNATURE: [u8; 4] = *b"\x82SNA";
/// The rest of the signature, and two version numbers.
const JAVA_SNAPPY_HEADER: usize = 12;
/// LZ4 expands one stored byte to at most this many.
const MAX_LZ4_RATIO: usize = 255;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// A block's size, and then chunks until they add up to it.
    HadoopSnappy,
    HadoopLz4,
    /// A signature and then chunks. A file that was joined to another has its signature where a size would be.
    JavaSnappy,
    LegacyLz4,
}

pub struct Blocks<R> {
    source: R,
    framing: Framing,
    /// What is still to come of Hadoop's current block.
    left_in_block: usize,
    stored: Vec<u8>,
    chunk: Vec<u8>,
    unread: std::ops::Range<usize>,
}

fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

fn bounded(size: usize, limit: usize) -> io::Result<usize> {
    if size <= limit { Ok(size) } else { Err(invalid(format!("a block claims to have {size} bytes"))) }
}

impl<R: BufRead> Blocks<R> {
    pub fn new(source: R, framing: Framing) -> Self {
        Self { source, framing, left_in_block: 0, stored: Vec::new(), chunk: Vec::new(), unread: 0..0 }
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Reads a header or a chunk.
    fn advance(&mut self) -> io::Result<()> {
        match (self.framing, self.bytes()?) {
            (Framing::JavaSnappy, JAVA_SNAPPY_SIGNATURE) => drop(self.bytes::<JAVA_SNAPPY_HEADER>()?),
            (Framing::JavaSnappy, size) => self.read_chunk(u32::from_be_bytes(size), MAX_BLOCK)?,
            (Framing::LegacyLz4, LEGACY_LZ4_SIGNATURE) => {}
            (Framing::LegacyLz4, size) => self.read_chunk(u32::from_le_bytes(size), LEGACY_LZ4_BLOCK)?,
            (_, size) if self.left_in_block == 0 => {
                self.left_in_block = bounded(u32::from_be_bytes(size) as usize, MAX_BLOCK)?;
            }
            (_, size) => {
                self.read_chunk(u32::from_be_bytes(size), self.left_in_block)?;
                self.left_in_block -= self.unread.len();
            }
        }
        Ok(())
    }

    fn read_chunk(&mut self, size: u32, limit: usize) -> io::Result<()> {
        let size = bounded(size as usize, snap::raw::max_compress_len(limit))?;
        self.stored.clear();
        if self.source.by_ref().take(size as u64).read_to_end(&mut self.stored)? < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let is_snappy = matches!(self.framing, Framing::HadoopSnappy | Framing::JavaSnappy);
        let room = match is_snappy {
            true => bounded(snap::raw::decompress_len(&self.stored).map_err(invalid)?, limit)?,
            false => limit.min(size.saturating_mul(MAX_LZ4_RATIO)),
        };
        self.chunk.resize(room.max(self.chunk.len()), 0);
        let room = &mut self.chunk[..room];
        self.unread = 0..match is_snappy {
            true => snap::raw::Decoder::new().decompress(&self.stored, room).map_err(invalid)?,
            false => lz4_flex::block::decompress_into(&self.stored, room).map_err(invalid)?,
        };
        Ok(())
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && (self.left_in_block > 0 || !self.source.fill_buf()?.is_empty()) {
            self.advance()?;
        }
        let count = (&self.chunk[self.unread.clone()]).read(into)?;
        self.unread.start += count;
        Ok(count)
    }
}
