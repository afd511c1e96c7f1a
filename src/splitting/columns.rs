//! Refuses a name in `input.columns` that no file has, for Parquet that is read file by file as JSON.
//!
//! A task gives null for a column that its own file lacks, so only planning can tell a new column from a misspelt one.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};

use super::{
    files::CHUNK,
    reading::{read, whole},
};
use crate::{
    engine::{formats::parquet_in, splits::InputFile},
    model::{Failure, Reason},
    plan::Input,
    store::Store,
};

/// Few, because each holds a file's metadata in memory.
const CONCURRENT_FOOTERS: usize = 4;

/// Reads footers only until it has seen every name, which for most tables takes one.
pub async fn check(store: &Store, input: &Input, files: &[InputFile]) -> Result<(), Failure> {
    let Some(last) = files.last().filter(|_| !input.columns.is_empty() && !input.has_fixed_columns()) else {
        return Ok(());
    };
    let input = &Arc::new(input.clone());
    let names_in_last = names_in(store, input, last).await?;
    let mut unseen: HashSet<&String> = input.columns.iter().collect();
    names_in_last.iter().for_each(|name| _ = unseen.remove(name));
    // Names tend to sort by age, and a column is in the newest files or in the oldest, so both ends come first.
    let others = files.len() - 1;
    let order = (0..others).map(|step| if step % 2 == 0 { step / 2 } else { others - 1 - step / 2 });
    let mut footers =
        stream::iter(order).map(|index| names_in(store, input, &files[index])).buffered(CONCURRENT_FOOTERS);
    while !unseen.is_empty()
        && let Some(names) = footers.next().await
    {
        names?.iter().for_each(|name| _ = unseen.remove(name));
    }
    let Some(name) = input.columns.iter().find(|name| unseen.contains(name)) else { return Ok(()) };
    let message = format!(
        "cannot read {}: it has no column {name}, nor has any other file of the input; choose input.columns from {:.2000}",
        last.url,
        names_in_last.join(", ")
    );
    Err(Failure::new(Reason::BadInput, message))
}

async fn names_in(store: &Store, input: &Arc<Input>, file: &InputFile) -> Result<Vec<String>, Failure> {
    read(store, input, whole(file), CHUNK, |reading, stored| {
        reading.parquet(stored, |file, _| parquet_in::column_names(&file))
    })
    .await
}
