//! Walks Thrift's compact encoding, for the few facts that are needed before the library acts on them.

use std::io::{self, Read};

const MAX_DEPTH: usize = 32;

const BOOLEAN_TRUE: u8 = 1;
const BOOLEAN_FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

pub struct Thrift<R> {
    bytes: R,
    /// How many bytes have been read.
    pub position: u64,
}

/// A field's number, and the code of its type.
#[derive(Clone, Copy)]
pub struct Member {
    pub id: i64,
    kind: u8,
}

impl<R: Read> Thrift<R> {
    pub fn new(bytes: R) -> Self {
        Self { bytes, position: 0 }
    }

    /// Walks a struct. `visit` must read or skip each field's value.
    pub fn members(&mut self, visit: &mut dyn FnMut(&mut Self, Member) -> io::Result<()>) -> io::Result<()> {
        let mut id = 0i64;
        loop {
            let header = self.byte()?;
            id = match header >> 4 {
                _ if header & 15 == 0 => return Ok(()),
                0 => self.integer()?,
                step => id.wrapping_add(step.into()),
            };
            visit(self, Member { id, kind: header & 15 })?;
        }
    }

    /// Walks a list of structs. `visit` must read each of them.
    pub fn structs(&mut self, visit: &mut dyn FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let (count, _) = self.list_header()?;
        (0..count).try_for_each(|_| visit(self))
    }

    pub fn integer(&mut self) -> io::Result<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn skip(&mut self, member: Member) -> io::Result<()> {
        self.skip_member(member, 0)
    }

    fn skip_member(&mut self, member: Member, depth: usize) -> io::Result<()> {
        // A Boolean field has its value in its header.
        if matches!(member.kind, BOOLEAN_TRUE | BOOLEAN_FALSE) { Ok(()) } else { self.skip_value(member.kind, depth) }
    }

    fn skip_value(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => Err(io::ErrorKind::InvalidData.into()),
            BOOLEAN_TRUE | BOOLEAN_FALSE | BYTE => self.skip_bytes(1),
            I16 | I32 | I64 => self.varint().map(drop),
            DOUBLE => self.skip_bytes(8),
            UUID => self.skip_bytes(16),
            BINARY => self.varint().and_then(|length| self.skip_bytes(length)),
            LIST | SET => {
                let (count, kind) = self.list_header()?;
                (0..count).try_for_each(|_| self.skip_value(kind, depth + 1))
            }
            MAP => {
                let count = self.varint()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).flat_map(|_| [kinds >> 4, kinds & 15]).try_for_each(|kind| self.skip_value(kind, depth + 1))
            }
            STRUCT => self.members(&mut |thrift, member| thrift.skip_member(member, depth + 1)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn list_header(&mut self) -> io::Result<(u64, u8)> {
        let header = self.byte()?;
        Ok((if header >> 4 == 15 { self.varint()? } else { u64::from(header >> 4) }, header & 15))
    }

    pub fn varint(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Ok(number);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.bytes.read_exact(&mut byte)?;
        self.position += 1;
        Ok(byte[0])
    }

    fn skip_bytes(&mut self, count: u64) -> io::Result<()> {
        if io::copy(&mut self.bytes.by_ref().take(count), &mut io::sink())? < count {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.position += count;
        Ok(())
    }
}
