//! Compressed output.

use std::io::{self, Write};

use super::file_type::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Bzip2,
    Deflate,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Bzip2, Self::Deflate, Self::Zstd];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Deflate => ".deflate",
            Self::Zstd => ".zst",
        }
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| has_suffix(name, codec.suffix()))
    }

    pub fn compression(self) -> Compression {
        match self {
            Self::Gzip => Compression::Gzip,
            Self::Bzip2 => Compression::Bzip2,
            Self::Deflate => Compression::Zlib,
            Self::Zstd => Compression::Zstd,
        }
    }
}

pub fn has_suffix(name: &str, suffix: &str) -> bool {
    let tail = name.len().checked_sub(suffix.len()).map(|at| &name.as_bytes()[at..]);
    tail.is_some_and(|tail| tail.eq_ignore_ascii_case(suffix.as_bytes()))
}

pub enum Encoder<W: Write> {
    Plain(W),
    Gzip(flate2::write::GzEncoder<W>),
    Bzip2(bzip2::write::BzEncoder<W>),
    Deflate(flate2::write::ZlibEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Encoder<W> {
    pub fn new(codec: Option<Codec>, sink: W) -> io::Result<Self> {
        Ok(match codec {
            None => Self::Plain(sink),
            Some(Codec::Gzip) => Self::Gzip(flate2::write::GzEncoder::new(sink, Default::default())),
            Some(Codec::Bzip2) => Self::Bzip2(bzip2::write::BzEncoder::new(sink, bzip2::Compression::best())),
            Some(Codec::Deflate) => Self::Deflate(flate2::write::ZlibEncoder::new(sink, Default::default())),
            Some(Codec::Zstd) => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
        })
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(sink) => sink.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Bzip2(encoder) => encoder.write_all(bytes),
            Self::Deflate(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }
    }

    pub fn sink(&self) -> &W {
        match self {
            Self::Plain(sink) => sink,
            Self::Gzip(encoder) => encoder.get_ref(),
            Self::Bzip2(encoder) => encoder.get_ref(),
            Self::Deflate(encoder) => encoder.get_ref(),
            Self::Zstd(encoder) => encoder.get_ref(),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(sink) => Ok(sink),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Deflate(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
