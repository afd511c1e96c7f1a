//! Fixes the columns of an input whose files are read as one table, before any task reads them.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    files::CHUNK,
    reading::{SMALL_CHUNK, read, whole},
};
use crate::{
    engine::{
        formats::{BadRow, Rows, hive},
        splits::InputFile,
        table::{
            extension::Extension,
            json_members::{Members, unquoted},
            schema_of,
            type_names::list_names,
            types::{Union, check_names, column, plain},
        },
    },
    model::{Failure, InputFormat, Reason},
    plan::Input,
    store::Store,
};

const MAX_COLUMNS: usize = 10_000;
/// Each holds a file's metadata in memory.
const CONCURRENT_FILES: usize = 16;
/// JSON has no header, so the names of its fields come from so many rows of so many files.
const SAMPLED_FILES: usize = 16;
const SAMPLED_ROWS: usize = 1000;

pub async fn of(store: &Store, input: &Input, files: &[InputFile]) -> Result<SchemaRef, Failure> {
    let is_json = input.format == InputFormat::JsonLines;
    let step = if is_json { files.len().div_ceil(SAMPLED_FILES).max(1) } else { 1 };
    let shared = &Arc::new(input.clone());
    let looks = stream::iter((0..files.len()).step_by(step)).map(|index| async move {
        let file = &files[index];
        let chunk = if input.format == InputFormat::Parquet { CHUNK } else { SMALL_CHUNK };
        let own = read(store, shared, whole(file), chunk, move |reading, stored| match is_json {
            true => reading.json(stored).map(|mut rows| json_columns(&mut *rows)),
            false => reading.own_columns(stored),
        });
        own.await.map(|columns| (file, columns))
    });
    let mut looks = looks.buffered(CONCURRENT_FILES);
    let mut union = Union::default();
    while let Some((file, columns)) = looks.try_next().await? {
        add(&mut union, input, file, columns).map_err(|why| bad_input(format!("cannot read {}: {why}", file.url)))?;
    }
    // Files with no header say nothing of the table, and later rows of JSON or ragged CSV may have more fields.
    let takes_any_name = is_json || union.len() == 0 || input.format == InputFormat::Csv && input.csv.is_ragged;
    for file in files.iter().filter(|_| input.has_hive_partitions) {
        for (name, _) in hive::columns_in(&file.url) {
            if !union.has(&name) {
                _ = union.add(&as_declared(input, column(&name, DataType::Utf8).into()));
            }
        }
    }
    if takes_any_name {
        let untyped = |name: &String| if is_json { Extension::Json.column(name) } else { column(name, DataType::Utf8) };
        let named = input.declared.iter().cloned().chain(input.columns.iter().map(|name| untyped(name).into()));
        // A column that is there already keeps its type.
        named.for_each(|field| _ = union.add(&as_declared(input, field)));
    }
    choose(input, union.into_fields()).map(schema_of).map_err(|why| bad_input(format!("cannot read the input: {why}")))
}

fn bad_input(message: String) -> Failure {
    Failure::new(Reason::BadInput, message)
}

fn as_declared(input: &Input, field: FieldRef) -> FieldRef {
    input.declared.find(field.name()).map_or(field, |(_, declared)| declared.clone())
}

fn add(union: &mut Union, input: &Input, file: &InputFile, own: Vec<FieldRef>) -> Result<(), String> {
    let is_foreign = union.len() > 0 && !own.is_empty() && !own.iter().any(|field| union.has(field.name()));
    if is_foreign && input.format == InputFormat::Csv {
        let names = list_names(&own);
        return Err(format!(
            "its header, {names}, has none of the columns of the files before it; give each file a header, or leave it out"
        ));
    }
    let folders = if input.has_hive_partitions { hive::columns_in(&file.url) } else { Vec::new() };
    // A field of JSON has no type of its own, so one that is a folder's too takes the folder's.
    let is_folders =
        |field: &FieldRef| input.format == InputFormat::JsonLines && folders.iter().any(|it| it.0 == *field.name());
    let own = own
        .into_iter()
        .map(|field| if is_folders(&field) { column(field.name(), DataType::Utf8).into() } else { field });
    let is_wanted = |field: &FieldRef| input.columns.is_empty() || input.columns.contains(field.name());
    let (wanted, others): (Vec<_>, Vec<_>) = own.partition(is_wanted);
    for field in &plain(&wanted.into_iter().map(|field| as_declared(input, field)).collect())? {
        union.add(field).map_err(|conflict| {
            let [before, here] = &conflict.types;
            let advice = "give it a type in input.schema, or leave it out of input.columns";
            format!("its column {} is {here:.200}, and in other files {before:.200}; {advice}", conflict.name)
        })?;
    }
    // These are only for the message that offers a choice.
    others.iter().take(MAX_COLUMNS.saturating_sub(union.len())).for_each(|field| _ = union.add(field));
    match union.len() > MAX_COLUMNS && input.columns.is_empty() {
        true => Err(format!("the table has over {MAX_COLUMNS} columns; pick some with input.columns")),
        false => Ok(()),
    }
}

/// Those of `input.columns`, in that order. A name that no file has is more likely a slip than a column of nulls.
fn choose(input: &Input, all: Fields) -> Result<Fields, String> {
    // Of Parquet, only the columns that are picked have been looked at.
    let would_be_known = |name: &String| {
        let is_picked = input.columns.is_empty() || input.columns.iter().any(|it| it.eq_ignore_ascii_case(name));
        is_picked || input.format != InputFormat::Parquet
    };
    let declared = input.declared.iter().map(|field| ("schema", field.name())).filter(|(_, it)| would_be_known(it));
    let mut named = input.columns.iter().map(|name| ("columns", name)).chain(declared);
    if let Some((field, name)) = named.find(|(_, name)| all.find(name).is_none()) {
        return Err(format!("no file has the column {name:.100} of input.{field}; choose from {}", list_names(&all)));
    }
    let chosen = match input.columns.is_empty() {
        true => all,
        false => input.columns.iter().filter_map(|name| all.find(name)).map(|(_, field)| field.clone()).collect(),
    };
    check_names(&chosen).map(|()| chosen)
}

/// A row that is not an object adds nothing here, and its map says what is wrong with it.
fn json_columns(rows: &mut dyn Rows) -> Vec<FieldRef> {
    let mut union = Union::default();
    let mut json = Vec::new();
    for _ in 0..SAMPLED_ROWS {
        json.clear();
        match rows.next_row(&mut json).map_err(|error| error.downcast::<BadRow>()) {
            Ok(true) => {}
            Err(Ok(_)) => continue,
            Ok(false) | Err(Err(_)) => break,
        }
        let Ok(mut members) = Members::of_object(&json) else { continue };
        while let Ok(Some([name, _])) = members.next_member()
            && let Ok(name) = unquoted(name)
            && union.len() <= MAX_COLUMNS
        {
            let name = String::from_utf8_lossy(&name);
            if !union.has(&name) {
                _ = union.add(&Extension::Json.column(&name).into());
            }
        }
    }
    union.into_fields().to_vec()
}
