//! Compressed input and output.

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::input::Bytestream;
use crate::model::{Failure, Reason};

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

    /// The suffix of `name`, if Hadoop would decompress the file and kmr cannot.
    pub fn unsupported(name: &str) -> Option<&'static str> {
        [".snappy", ".lz4", ".lzo"].into_iter().find(|suffix| has_suffix(name, suffix))
    }

    pub fn decoder(self, compressed: Bytestream<'_>) -> io::Result<Bytestream<'_>> {
        let compressed = BufReader::with_capacity(128 << 10, compressed);
        let decoder: Bytestream = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(compressed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(compressed)),
            Self::Deflate => Box::new(MultiZlibDecoder(ZlibDecoder::new(Box::new(compressed)))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
        };
        Ok(Box::new(BlameTheData { decoder, codec: self }))
    }
}

fn has_suffix(name: &str, suffix: &str) -> bool {
    let tail = name.len().checked_sub(suffix.len()).map(|at| &name.as_bytes()[at..]);
    tail.is_some_and(|tail| tail.eq_ignore_ascii_case(suffix.as_bytes()))
}

/// Reads zlib streams that follow one another, as joining files with `cat` leaves them.
struct MultiZlibDecoder<'a>(ZlibDecoder<Box<dyn BufRead + Send + 'a>>);

impl Read for MultiZlibDecoder<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(into)?;
            if count > 0 || into.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            let rest = std::mem::replace(self.0.get_mut(), Box::new(io::empty()));
            self.0.reset(rest);
        }
    }
}

/// Turns a decoder's own errors into [`Reason::BadInput`], and lets the store's pass.
struct BlameTheData<'a> {
    decoder: Bytestream<'a>,
    codec: Codec,
}

impl Read for BlameTheData<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(into).map_err(|error| {
            let failure = error.downcast::<Failure>().unwrap_or_else(|error| {
                let suffix = self.codec.suffix();
                let advice = format!("it is cut short, corrupt or not a {suffix} file ({error}); replace or rename it");
                Failure::new(Reason::BadInput, advice)
            });
            failure.into()
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(codec: Codec, text: &[u8]) -> Vec<u8> {
        let mut encoder = Encoder::new(Some(codec), Vec::new()).unwrap();
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    }

    fn decoded(codec: Codec, bytes: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut text = Vec::new();
        codec.decoder(Box::new(bytes))?.read_to_end(&mut text)?;
        Ok(text)
    }

    #[test]
    fn files_joined_with_cat_decode_as_one() {
        for codec in Codec::ALL {
            let joined = [encoded(codec, b"one\n"), encoded(codec, b""), encoded(codec, b"two\n")].concat();
            assert_eq!(decoded(codec, &joined).unwrap(), b"one\ntwo\n", "{codec:?}");
        }
    }

    #[test]
    fn a_file_cut_short_anywhere_or_corrupted_is_bad_input() {
        for codec in Codec::ALL {
            let mut bytes = encoded(codec, b"the quick brown fox jumps over the lazy dog\n");
            for length in 1..bytes.len() {
                let outcome = decoded(codec, &bytes[..length]).map_err(|failure| failure.reason);
                assert_eq!(outcome, Err(Reason::BadInput), "{codec:?} cut to {length} of {}", bytes.len());
            }
            bytes[20] ^= 0x10;
            assert_eq!(decoded(codec, &bytes).map_err(|failure| failure.reason), Err(Reason::BadInput), "{codec:?}");
        }
    }
}
