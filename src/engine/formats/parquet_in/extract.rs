//! Copies a piece's wanted columns into a Parquet file of their own, without decoding them.
//!
//! Each column keeps its offset, so the copy is sparse and only its footer is new.

use std::{
    fs,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use arrow_schema::{DataType, Field, Schema};
use parquet::{
    basic::Compression,
    errors::Result,
    file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData},
    schema::types::{SchemaDescriptor, Type},
};

use super::{
    Options,
    batches::{fetch, groups_of},
    errors::guarded,
    footer::Footer,
    headers::{PageHeader, page_headers},
    selection::Selection,
};
use crate::engine::{
    formats::{File, Open, parquet_out::plain},
    splits::Piece,
    table::extension::Extension,
};

const MAGIC: &[u8] = b"PAR1";
const WIDE_VALUE: u64 = 1 << 10;

/// Returns how many rows it copied, or `None` if they must be decoded to be the table's. `options` names the columns.
pub fn extract<'a>(
    file: &File<impl Open<'a>>,
    piece: &Piece,
    options: Options,
    wanted: &Schema,
    mut copy: &fs::File,
) -> io::Result<Option<u64>> {
    let footer = Footer::read(file)?;
    let selection = Selection::of(&footer, options)?;
    let groups = groups_of(&footer, piece, file.size)?;
    let groups = Vec::from_iter(groups.into_iter().map(|(index, _)| footer.metadata.row_group(index)));
    let chunks = || groups.iter().flat_map(|group| selection.leaves.iter().map(|&leaf| group.column(leaf)));
    let are_alike = selection.schema.fields().iter().zip(wanted.fields()).all(|(it, wanted)| is_read_alike(it, wanted));
    // Bytes that only an option makes strings are among those that are not read alike.
    if !are_alike || options.binary_as_string || groups.is_empty() || !chunks().all(is_usual) {
        return Ok(None);
    }
    fetch(file, chunks(), copy)?;
    for chunk in chunks() {
        // The reader that decodes names a damaged page better, and measures each row.
        let Ok(headers) = page_headers(copy, chunk) else { return Ok(None) };
        if headers.iter().any(|page| may_have_wide_values(page, options)) || !is_intact(copy, headers) {
            return Ok(None);
        }
    }
    let metadata = guarded(|| footer_of(footer.metadata.file_metadata(), &groups, &selection.leaves))?;
    copy.write_all_at(MAGIC, 0)?;
    copy.seek(SeekFrom::End(0))?;
    let mut tail = BufWriter::new(copy);
    ParquetMetaDataWriter::new(&mut tail, &metadata).finish().map_err(plain)?;
    tail.flush().map(|()| Some(metadata.file_metadata().num_rows() as u64))
}

/// Whether any reader takes the stored column for one that kmr would write for `wanted`.
fn is_read_alike(stored: &Field, wanted: &Field) -> bool {
    let is_bare = Extension::of(stored).is_none() && Extension::of(wanted).is_none();
    is_bare
        && match (stored.data_type(), wanted.data_type()) {
            (DataType::Utf8View, DataType::Utf8) => true,
            (DataType::Null | DataType::Time32(_) | DataType::Time64(_), _) => false,
            (stored, wanted) => stored == wanted && !stored.is_nested(),
        }
}

fn is_usual(chunk: &ColumnChunkMetaData) -> bool {
    use Compression::{GZIP, SNAPPY, UNCOMPRESSED, ZSTD};
    let is_read_as_text = chunk.column_descr().converted_type() == parquet::basic::ConvertedType::ENUM;
    matches!(chunk.compression(), UNCOMPRESSED | SNAPPY | GZIP(_) | ZSTD(_)) && !is_read_as_text
}

/// DuckDB holds a whole row group's worth of what it writes, so it needs wide values in smaller ones.
fn may_have_wide_values(page: &PageHeader, options: Options) -> bool {
    page.size > options.max_record_size as u64 || page.size > WIDE_VALUE * (page.values + page.entries).max(1)
}

/// DuckDB does not look at checksums.
fn is_intact(copy: &fs::File, headers: Vec<PageHeader>) -> bool {
    let mut buffer = Vec::new();
    for (checksum, stored) in headers.into_iter().filter_map(|header| Some((header.checksum?, header.stored))) {
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
        for start in stored.clone().step_by(1 << 20) {
            buffer.resize((stored.end - start).min(1 << 20) as usize, 0);
            if copy.read_exact_at(&mut buffer, start).is_err() {
                return false;
            }
            digest.update(&buffer);
        }
        if digest.finalize() as u32 != checksum {
            return false;
        }
    }
    true
}

fn footer_of(file: &FileMetaData, groups: &[&RowGroupMetaData], leaves: &[usize]) -> Result<ParquetMetaData> {
    let columns = leaves.iter().map(|&leaf| file.schema_descr().get_column_root_ptr(leaf));
    let root = Type::group_type_builder("schema").with_fields(columns.collect()).build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    // The indexes and filters are not in the copy.
    let alone = |chunk: &ColumnChunkMetaData| {
        let chunk = chunk.clone().into_builder().set_bloom_filter_offset(None).set_bloom_filter_length(None);
        let chunk = chunk.set_offset_index_offset(None).set_offset_index_length(None);
        chunk.set_column_index_offset(None).set_column_index_length(None).build()
    };
    let copies = groups.iter().map(|group| {
        let chunks = leaves.iter().map(|&leaf| alone(group.column(leaf))).collect::<Result<Vec<_>>>()?;
        let size = chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum();
        let copy = RowGroupMetaData::builder(schema.clone()).set_num_rows(group.num_rows()).set_total_byte_size(size);
        copy.set_column_metadata(chunks).build()
    });
    let copies = copies.collect::<Result<Vec<_>>>()?;
    let rows = copies.iter().map(RowGroupMetaData::num_rows).sum();
    let created_by = file.created_by().map(str::to_owned);
    Ok(ParquetMetaData::new(FileMetaData::new(file.version(), rows, created_by, None, schema, None), copies))
}
