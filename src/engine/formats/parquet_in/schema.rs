//! Chooses the Arrow types that a file's columns are read as.
//!
//! The library is given a schema of our making. It has only the wanted columns, and a type that the library would
//! misread or refuse is replaced by one that is stored in the same way.

use std::{sync::Arc, vec};

use arrow_schema::{DataType, Field, FieldRef, Fields};
use parquet::{
    arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema},
    basic::{ConvertedType, LogicalType, Repetition, Type as Physical},
    errors::Result,
    file::metadata::FileMetaData,
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use super::{Options, errors::guarded};
use crate::engine::table::extension::Extension;

/// What is known of a leaf column beyond the type that the library gives it.
struct Meaning {
    extension: Option<Extension>,
    /// The type in the Arrow schema that the file's writer left, if it left one.
    written_as: Option<DataType>,
}

/// `roots` and `leaves` are the file's indexes of the wanted columns, and of all their leaves.
pub fn convert(
    file: &FileMetaData,
    roots: &[usize],
    leaves: &[usize],
    options: Options,
) -> Result<(Fields, FieldLevels)> {
    let columns = roots.iter().map(|&root| readable(&file.schema().get_fields()[root], options));
    let root = Type::group_type_builder("schema").with_fields(columns.collect::<Result<_>>()?).build()?;
    let schema = SchemaDescriptor::new(Arc::new(root));
    let written_types = written_types(file);
    let meanings = Vec::from_iter(leaves.iter().map(|&leaf| Meaning {
        extension: extension_of(file.schema_descr().column(leaf).self_type()),
        written_as: written_types.get(leaf).cloned(),
    }));
    let mut meanings = meanings.into_iter();
    let fields = match leaves {
        [] => Fields::empty(),
        _ => parquet_to_arrow_schema(&schema, None)?.fields().iter().map(|it| refine(it, &mut meanings)).collect(),
    };
    let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&fields))?;
    Ok((fields, levels))
}

fn extension_of(leaf: &Type) -> Option<Extension> {
    let &Type::PrimitiveType { ref basic_info, physical_type, type_length, scale, precision, .. } = leaf else {
        return None;
    };
    match basic_info.converted_type() {
        _ if physical_type == Physical::INT96 => Some(Extension::Int96),
        _ if basic_info.logical_type_ref() == Some(&LogicalType::Uuid) => Some(Extension::Uuid),
        ConvertedType::JSON => Some(Extension::Json),
        ConvertedType::INTERVAL => Some(Extension::Interval),
        ConvertedType::DECIMAL
            if precision > 76 || type_length > 32 && physical_type == Physical::FIXED_LEN_BYTE_ARRAY =>
        {
            Some(Extension::WideDecimal { scale })
        }
        _ => None,
    }
}

fn readable(column: &TypePtr, options: Options) -> Result<TypePtr> {
    let info = column.get_basic_info();
    if column.is_primitive() {
        return readable_leaf(column, info.repetition(), options);
    }
    // A repeated list is the middle level of an old list of lists, which the library reads well.
    let is_list = info.converted_type() == ConvertedType::LIST && info.repetition() != Repetition::REPEATED;
    let children = match column.get_fields() {
        // The library would drop the metadata of a two-level list's item. Three levels are stored in the same way.
        [item] if is_list && is_repeated_leaf(item) => {
            let item = readable_leaf(item, Repetition::REQUIRED, options)?;
            let list = Type::group_type_builder("list").with_repetition(Repetition::REPEATED).with_fields(vec![item]);
            vec![Arc::new(list.build()?)]
        }
        children => children.iter().map(|child| readable(child, options)).collect::<Result<_>>()?,
    };
    let group = Type::group_type_builder(info.name()).with_repetition(info.repetition());
    group.with_converted_type(info.converted_type()).with_fields(children).build().map(Arc::new)
}

fn is_repeated_leaf(column: &Type) -> bool {
    column.is_primitive() && column.get_basic_info().repetition() == Repetition::REPEATED
}

fn readable_leaf(leaf: &TypePtr, repetition: Repetition, options: Options) -> Result<TypePtr> {
    let &Type::PrimitiveType { ref basic_info, physical_type, type_length, scale, precision, .. } = &**leaf else {
        return Ok(leaf.clone());
    };
    let converted = basic_info.converted_type();
    // An annotation that is newer than the library leaves the stored value as it is.
    let logical = basic_info.logical_type_ref().filter(|logical| !matches!(logical, LogicalType::_Unknown { .. }));
    let is_bare = converted == ConvertedType::NONE && basic_info.logical_type_ref().is_none();
    let is_text = converted == ConvertedType::ENUM || is_bare && options.binary_as_string;
    let stored_as = |physical| Type::primitive_type_builder(basic_info.name(), physical).with_repetition(repetition);
    let builder = match extension_of(leaf) {
        Some(Extension::Int96) => stored_as(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12),
        Some(Extension::Json) => stored_as(physical_type).with_converted_type(ConvertedType::UTF8),
        Some(_) => stored_as(physical_type).with_length(type_length),
        None if is_text && physical_type == Physical::BYTE_ARRAY => {
            stored_as(physical_type).with_converted_type(ConvertedType::UTF8)
        }
        None => stored_as(physical_type)
            .with_length(type_length)
            .with_precision(precision)
            .with_scale(scale)
            .with_converted_type(converted)
            .with_logical_type(logical.cloned()),
    };
    builder.build().map(Arc::new)
}

/// The type of each leaf as Arrow's writers record it, which alone tells a duration from a number, and names a zone.
fn written_types(file: &FileMetaData) -> Vec<DataType> {
    fn collect(data_type: &DataType, types: &mut Vec<DataType>) {
        use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
        match data_type {
            Struct(fields) => fields.iter().for_each(|field| collect(field.data_type(), types)),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => collect(item.data_type(), types),
            FixedSizeList(item, _) | Map(item, _) => collect(item.data_type(), types),
            leaf => types.push(leaf.clone()),
        }
    }
    let mut types = Vec::new();
    // The values can be read without this record, so one that is damaged or does not fit is passed over.
    if let Ok(schema) = guarded(|| parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())) {
        collect(&DataType::Struct(schema.fields), &mut types);
    }
    if types.len() == file.schema_descr().num_columns() { types } else { Vec::new() }
}

/// Takes one of `meanings` for each leaf of the field.
fn refine(field: &Field, meanings: &mut vec::IntoIter<Meaning>) -> FieldRef {
    let mut refined = field.clone();
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| refine(field, meanings)).collect()),
        DataType::List(item) => DataType::List(refine(item, meanings)),
        DataType::Map(entry, is_sorted) => DataType::Map(refine(entry, meanings), *is_sorted),
        leaf => {
            let meaning = meanings.next().expect("both schemas have the same leaves");
            if let Some(extension) = meaning.extension {
                extension.mark(&mut refined);
            }
            match (leaf, meaning.written_as) {
                // A view points into its page, so a long value that many rows share is in memory only once.
                (DataType::Utf8, _) => DataType::Utf8View,
                (DataType::Binary, _) => DataType::BinaryView,
                (DataType::Int64, Some(duration @ DataType::Duration(_))) => duration,
                (DataType::Timestamp(unit, Some(_)), Some(DataType::Timestamp(_, zone @ Some(_)))) => {
                    DataType::Timestamp(*unit, zone)
                }
                _ => leaf.clone(),
            }
        }
    };
    Arc::new(refined.with_data_type(data_type))
}
