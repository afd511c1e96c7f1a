//! Reads the metadata at the end of a file.

use std::{
    collections::BTreeSet,
    io::{self, Read},
};

use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};

use super::{errors::guarded, thrift::Thrift};
use crate::engine::formats::{File, Open, bad_input};

const MAX_FOOTER: u64 = 64 << 20;
/// The library recurses once for each level of the schema. A struct takes one level, and a list or map two.
pub const MAX_DEPTH: usize = 100;

// These are the numbers of fields in parquet.thrift.
const FILE_SCHEMA: i64 = 2;
const FILE_ROW_GROUPS: i64 = 4;
const ELEMENT_CHILD_COUNT: i64 = 5;
const GROUP_COLUMNS: i64 = 1;
const COLUMN_CRYPTO_METADATA: i64 = 8;

pub struct Footer {
    pub metadata: ParquetMetaData,
    /// Indexes of leaf columns.
    pub encrypted: BTreeSet<usize>,
}

impl Footer {
    pub fn read<'a>(file: &File<impl Open<'a>>) -> io::Result<Self> {
        let last = |count: u64| {
            let mut bytes = Vec::new();
            (file.open)(file.size.saturating_sub(count)..file.size)?.read_to_end(&mut bytes).map(|_| bytes)
        };
        let length = match last(8)?[..] {
            [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])) + 8,
            [.., b'P', b'A', b'R', b'E'] => return Err(bad_input("it is encrypted, and kmr has no key; decrypt it")),
            _ => return Err(bad_input("it is cut short or not Parquet; replace it, or change input.format")),
        };
        if length > MAX_FOOTER.min(file.size) {
            return Err(bad_input("its metadata is corrupt or over 64Mi; write it again, with fewer row groups"));
        }
        Self::decode(&last(length)?)
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let outline = Outline::of(bytes).map_err(|_| bad_input("its metadata is corrupt; write it again"))?;
        if outline.depth > MAX_DEPTH {
            let cure = "write it again, with the deep part as a string of JSON";
            return Err(bad_input(format!("its columns are nested over {MAX_DEPTH} levels deep; {cure}")));
        }
        let options = ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = guarded(|| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)))?;
        Ok(Self { metadata, encrypted: outline.encrypted })
    }

    /// The offset of each row group.
    pub fn group_starts(&self) -> io::Result<Vec<u64>> {
        let start_of = |group: &RowGroupMetaData| group.columns().first().map_or(0, |column| column.byte_range().0);
        guarded(|| Ok(self.metadata.row_groups().iter().map(start_of).collect()))
    }
}

/// What the library does not tell, or would overflow the stack to find.
#[derive(Default)]
struct Outline {
    depth: usize,
    encrypted: BTreeSet<usize>,
}

impl Outline {
    fn of(footer: &[u8]) -> io::Result<Self> {
        let mut outline = Self::default();
        Thrift::new(footer).members(&mut |thrift, member| match member.id {
            FILE_SCHEMA => outline.measure_schema(thrift),
            FILE_ROW_GROUPS => thrift.structs(&mut |thrift| {
                thrift.members(&mut |thrift, member| match member.id {
                    GROUP_COLUMNS => outline.find_encrypted(thrift),
                    _ => thrift.skip(member),
                })
            }),
            _ => thrift.skip(member),
        })?;
        Ok(outline)
    }

    /// The schema is a flat list, in which each group comes before its children.
    fn measure_schema(&mut self, thrift: &mut Thrift<&[u8]>) -> io::Result<()> {
        let mut children_to_come: Vec<i64> = Vec::new();
        thrift.structs(&mut |thrift| {
            let mut children = 0;
            thrift.members(&mut |thrift, member| match member.id {
                ELEMENT_CHILD_COUNT => thrift.integer().map(|count| children = count),
                _ => thrift.skip(member),
            })?;
            self.depth = self.depth.max(children_to_come.len());
            if let Some(siblings) = children_to_come.last_mut() {
                *siblings -= 1;
            }
            children_to_come.push(children);
            while children_to_come.pop_if(|count| *count <= 0).is_some() {}
            Ok(())
        })
    }

    fn find_encrypted(&mut self, thrift: &mut Thrift<&[u8]>) -> io::Result<()> {
        let mut leaf = 0;
        thrift.structs(&mut |thrift| {
            thrift.members(&mut |thrift, member| {
                self.encrypted.extend((member.id == COLUMN_CRYPTO_METADATA).then_some(leaf));
                thrift.skip(member)
            })?;
            leaf += 1;
            Ok(())
        })
    }
}

/// Offsets of row groups that are at least `distance` apart.
pub fn cuts<'a>(file: &File<impl Open<'a>>, distance: u64) -> io::Result<Vec<u64>> {
    let mut cuts = Vec::new();
    for start in Footer::read(file)?.group_starts()?.into_iter().skip(1) {
        if start >= cuts.last().unwrap_or(&0) + distance && start < file.size {
            cuts.push(start);
        }
    }
    Ok(cuts)
}

/// The names of the top-level columns.
pub fn column_names<'a>(file: &File<impl Open<'a>>) -> io::Result<Vec<String>> {
    let footer = Footer::read(file)?;
    Ok(footer.metadata.file_metadata().schema().get_fields().iter().map(|field| field.name().to_owned()).collect())
}
