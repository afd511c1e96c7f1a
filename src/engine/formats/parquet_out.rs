//! Writes batches of plain types as Parquet.

use std::{
    io::{self, Write},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, SchemaRef};
use parquet::{
    arrow::{ArrowSchemaConverter, ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::{self, ConvertedType, LogicalType},
    errors::ParquetError,
    file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use crate::{
    engine::table::{
        extension::Extension,
        refusal,
        sizes::size_of,
        types::{UTC, children, has_any},
    },
    model::Compression,
};

/// The size of a row group does not depend on the pod's memory, so that every attempt writes the same bytes.
const ROW_GROUP: usize = 32 << 20;
/// DuckDB cannot spill while it reads a row group, so larger ones would need more memory.
const ROWS_IN_LOCAL_GROUP: usize = 8192;
/// A larger dictionary saves little room for values this short, and takes a fifth of the time to write a file.
const DICTIONARY_OF_NUMBERS: usize = 64 << 10;
/// More than the footer and the page index take for one column of one row group, or for that column's type.
const METADATA_PER_CHUNK: usize = 400;

pub struct Writer<W: Write + Send> {
    file: ArrowWriter<W>,
    /// The size of the open row group's values.
    held: usize,
    leaves: usize,
}

/// Converts the library's error, and keeps the reason of a store's failure inside it.
pub(super) fn plain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}

impl<W: Write + Send> Writer<W> {
    pub fn new(sink: W, schema: SchemaRef, compression: Compression) -> io::Result<Self> {
        let compression = match compression {
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Gzip => basic::Compression::GZIP(Default::default()),
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            _ => basic::Compression::UNCOMPRESSED,
        };
        Self::with(sink, schema, WriterProperties::builder().set_compression(compression))
    }

    /// For a file that is read once, on this machine.
    pub fn local(sink: W, schema: SchemaRef) -> io::Result<Self> {
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(ROWS_IN_LOCAL_GROUP))
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        Self::with(sink, schema, properties)
    }

    fn with(sink: W, schema: SchemaRef, properties: WriterPropertiesBuilder) -> io::Result<Self> {
        if schema.fields().is_empty() {
            return Err(refusal("the table has no columns, which Parquet cannot store; give them in input.schema"));
        }
        let stored = stored_schema(&schema).map_err(plain)?;
        let leaves = stored.num_columns();
        let numbers = stored.columns().iter().filter(|leaf| leaf.physical_type() != basic::Type::BYTE_ARRAY);
        let properties = numbers.fold(properties, |properties, leaf| {
            properties.set_column_dictionary_page_size_limit(leaf.path().clone(), DICTIONARY_OF_NUMBERS)
        });
        // Only Arrow's own record of the types can tell a duration from a number, or name a time zone.
        let needs_record = |field: &Field| match field.data_type() {
            DataType::Timestamp(_, zone) => zone.as_deref().is_some_and(|zone| zone != UTC),
            other => matches!(other, DataType::Duration(_)),
        };
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(stored)
            .with_skip_arrow_metadata(!schema.fields().iter().any(|field| has_any(field, &needs_record)));
        let file = ArrowWriter::try_new_with_options(sink, schema, options).map_err(plain)?;
        Ok(Self { file, held: 0, leaves })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.file.write(batch).map_err(plain)?;
        self.held += size_of(batch);
        if self.held >= ROW_GROUP { self.end_row_group() } else { Ok(()) }
    }

    pub fn end_row_group(&mut self) -> io::Result<()> {
        self.held = 0;
        self.file.flush().map_err(plain)
    }

    /// More than the size that the file would have if it ended after one more row group, without that group's values.
    ///
    /// It takes the open row group's last pages to be uncompressed, so it is closest just after a row group has ended.
    pub fn size(&self) -> u64 {
        let metadata = (self.file.flushed_row_groups().len() + 2) * self.leaves * METADATA_PER_CHUNK;
        (self.file.bytes_written() + self.file.in_progress_size() + metadata) as u64
    }

    pub fn finish(self) -> io::Result<W> {
        self.file.into_inner().map_err(plain)
    }
}

/// The library's own choice of types, with the annotations that it does not know of.
fn stored_schema(schema: &SchemaRef) -> Result<SchemaDescriptor, ParquetError> {
    fn collect(field: &Field, extensions: &mut Vec<Option<Extension>>) {
        match children(field.data_type()) {
            [] => extensions.push(Extension::of(field)),
            inner => inner.iter().for_each(|child| collect(child, extensions)),
        }
    }
    let mut extensions = Vec::new();
    schema.fields().iter().for_each(|field| collect(field, &mut extensions));
    let chosen = ArrowSchemaConverter::new().schema_root("schema").convert(schema)?;
    annotated(&chosen.root_schema_ptr(), &mut extensions.into_iter()).map(SchemaDescriptor::new)
}

/// Takes one of `extensions` for each leaf.
fn annotated(node: &TypePtr, extensions: &mut std::vec::IntoIter<Option<Extension>>) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let &Type::PrimitiveType { physical_type, type_length, .. } = &**node else {
        let fields = node.get_fields().iter().map(|child| annotated(child, extensions)).collect::<Result<_, _>>()?;
        let group = Type::group_type_builder(info.name()).with_logical_type(info.logical_type_ref().cloned());
        let group = if info.has_repetition() { group.with_repetition(info.repetition()) } else { group };
        return group.with_fields(fields).build().map(Arc::new);
    };
    let leaf = Type::primitive_type_builder(info.name(), physical_type).with_length(type_length);
    let leaf = match extensions.next().flatten() {
        Some(Extension::Json) => leaf.with_logical_type(Some(LogicalType::Json)),
        Some(Extension::Uuid) => leaf.with_logical_type(Some(LogicalType::Uuid)),
        Some(Extension::Interval) => leaf.with_converted_type(ConvertedType::INTERVAL),
        _ => return Ok(node.clone()),
    };
    leaf.with_repetition(info.repetition()).build().map(Arc::new)
}
