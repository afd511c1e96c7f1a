//! Finds the wanted columns in a file, and refuses those that are ambiguous or encrypted.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Range,
    sync::Arc,
};

use arrow_array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use parquet::{
    arrow::FieldLevels,
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use super::{
    Options,
    errors::{guarded, unreadable},
    footer::Footer,
    schema::convert,
};
use crate::engine::formats::bad_input;

pub struct Selection {
    /// Of the batches, in the order in which the columns were asked for.
    pub schema: SchemaRef,
    /// The file's index of each leaf column that is read.
    pub leaves: Vec<usize>,
    pub levels: FieldLevels,
    /// Whether the file has each column of `schema`.
    is_stored: Vec<bool>,
}

impl Selection {
    pub fn of(footer: &Footer, options: Options) -> io::Result<Self> {
        let file = footer.metadata.file_metadata();
        let roots = file.schema().get_fields();
        let leaves_of_roots = leaves_of_roots(file.schema_descr());
        let wanted = find(roots, options.columns)?;
        let stored = |root: Option<usize>| root.filter(|&root| !leaves_of_roots[root].is_empty());
        let chosen = Vec::from_iter(wanted.iter().filter_map(|(_, root)| stored(*root)));
        chosen.iter().try_for_each(|&root| check_names(&roots[root], roots[root].name()))?;
        let leaves = Vec::from_iter(chosen.iter().flat_map(|&root| leaves_of_roots[root].clone()));
        if let Some(&leaf) = leaves.iter().find(|leaf| footer.encrypted.contains(leaf)) {
            let name = file.schema_descr().get_column_root(leaf).name();
            let cure = "decrypt it, or leave that column out of input.columns";
            return Err(bad_input(format!("the column {name} is encrypted, and kmr has no key; {cure}")));
        }
        let (fields, levels) = guarded(|| convert(file, &chosen, &leaves, options))?;
        let mut fields = fields.iter().cloned();
        let field_of = |&(name, root): &(&str, Option<usize>)| {
            stored(root).and_then(|_| fields.next()).unwrap_or_else(|| Arc::new(Field::new(name, DataType::Null, true)))
        };
        let schema = Arc::new(Schema::new(Fields::from_iter(wanted.iter().map(field_of))));
        Ok(Self { schema, leaves, levels, is_stored: wanted.iter().map(|(_, root)| stored(*root).is_some()).collect() })
    }

    pub fn stored_fields(&self) -> Vec<FieldRef> {
        let fields = self.schema.fields().iter().zip(&self.is_stored);
        fields.filter(|(_, is_stored)| **is_stored).map(|(field, _)| field.clone()).collect()
    }

    /// Adds the columns that the file lacks.
    pub fn complete(&self, read: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let mut stored = read.columns().iter().cloned();
        let columns = self.is_stored.iter().filter_map(|is_stored| match is_stored {
            true => stored.next(),
            false => Some(new_null_array(&DataType::Null, read.num_rows())),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(read.num_rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns.collect(), &options)
    }
}

fn leaves_of_roots(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let mut ranges = vec![0..0; schema.root_schema().get_fields().len()];
    for leaf in 0..schema.num_columns() {
        let range = &mut ranges[schema.get_column_root_idx(leaf)];
        *range = leaf - range.len()..leaf + 1;
    }
    ranges
}

/// Each wanted name, and the index of its column if the file has it.
fn find<'a>(roots: &'a [TypePtr], columns: &'a [String]) -> io::Result<Vec<(&'a str, Option<usize>)>> {
    let names = || roots.iter().map(|root| root.name());
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    names().enumerate().for_each(|(index, name)| places.entry(name).or_default().push(index));
    let mut wanted: Vec<&str> =
        if columns.is_empty() { names().collect() } else { columns.iter().map(String::as_str).collect() };
    let mut asked = HashSet::new();
    wanted.retain(|name| asked.insert(*name));
    let unasked: HashMap<_, _> =
        names().filter(|name| !asked.contains(name)).map(|name| (name.to_lowercase(), name)).collect();
    let place_of = |name: &'a str| match places.get(name).map(Vec::as_slice) {
        Some(&[index]) => Ok((name, Some(index))),
        Some(_) => Err(named_twice(name)),
        // Hive and Spark ignore case, so this is probably the same column, and nulls would hide its values.
        None => unasked.get(&name.to_lowercase()).map_or(Ok((name, None)), |similar| {
            let cure = "use that name in input.columns, or both if the files differ";
            Err(bad_input(format!("it has no column {name}, but has {similar}; {cure}")))
        }),
    };
    wanted.into_iter().map(place_of).collect()
}

fn check_names(column: &Type, path: &str) -> io::Result<()> {
    let mut seen = HashSet::new();
    for child in if column.is_group() { column.get_fields() } else { &[] } {
        let path = format!("{path}.{}", child.name());
        if !seen.insert(child.name()) {
            return Err(named_twice(&path));
        }
        check_names(child, &path)?;
    }
    Ok(())
}

fn named_twice(path: &str) -> io::Error {
    unreadable(format!("it names the column {path} twice"))
}
