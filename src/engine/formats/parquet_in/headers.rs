//! Reads the headers of a column's pages, and none of their values.

use std::{
    fs,
    io::{self, BufReader, Seek, SeekFrom},
    ops::Range,
};

use parquet::file::metadata::ColumnChunkMetaData;

use super::thrift::Thrift;

// These are the numbers of fields in parquet.thrift.
const UNCOMPRESSED_SIZE: i64 = 2;
const COMPRESSED_SIZE: i64 = 3;
const CHECKSUM: i64 = 4;
const DATA_PAGE: i64 = 5;
const DICTIONARY_PAGE: i64 = 7;
const DATA_PAGE_V2: i64 = 8;
const VALUE_COUNT: i64 = 1;

#[derive(Default)]
pub struct PageHeader {
    /// After decompression.
    pub size: u64,
    /// 0 for a dictionary.
    pub values: u64,
    /// 0 unless it is a dictionary.
    pub entries: u64,
    /// Where the page is after its header, and the CRC-32 of that.
    pub stored: Range<u64>,
    pub checksum: Option<u32>,
}

pub fn page_headers(copy: &fs::File, chunk: &ColumnChunkMetaData) -> io::Result<Vec<PageHeader>> {
    let (start, length) = chunk.byte_range();
    let mut file = BufReader::with_capacity(256, copy);
    let mut headers = Vec::new();
    let mut offset = start;
    while offset < start + length {
        file.seek(SeekFrom::Start(offset))?;
        let mut header = PageHeader::default();
        let mut stored_size = 0;
        let mut thrift = Thrift::new(&mut file);
        let read = thrift.members(&mut |thrift, member| match member.id {
            UNCOMPRESSED_SIZE => read_count(thrift).map(|size| header.size = size),
            COMPRESSED_SIZE => read_count(thrift).map(|size| stored_size = size),
            CHECKSUM => thrift.integer().map(|checksum| header.checksum = Some(checksum as u32)),
            DATA_PAGE | DATA_PAGE_V2 => thrift.members(&mut |thrift, member| match member.id {
                VALUE_COUNT => read_count(thrift).map(|count| header.values = count),
                _ => thrift.skip(member),
            }),
            DICTIONARY_PAGE => thrift.members(&mut |thrift, member| match member.id {
                VALUE_COUNT => read_count(thrift).map(|count| header.entries = count),
                _ => thrift.skip(member),
            }),
            _ => thrift.skip(member),
        });
        match read {
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Ok(()) if thrift.position > 1 => offset += thrift.position + stored_size,
            _ => return Err(io::Error::other("a page's header is corrupt")),
        }
        headers.push(PageHeader { stored: offset - stored_size..offset, ..header });
    }
    Ok(headers)
}

fn read_count(thrift: &mut Thrift<impl io::Read>) -> io::Result<u64> {
    u32::try_from(thrift.integer()?).map(u64::from).map_err(io::Error::other)
}
