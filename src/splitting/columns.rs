//! Refuses a name in `input.columns` that no file has.
//!
//! A task gives null for a column that its own file lacks, so only planning can tell a new column from a misspelt one.

use std::{
    collections::HashSet,
    io::{self, Read},
    ops::Range,
};

use futures::{StreamExt, stream};

use super::files::{CHUNK, scan};
use crate::{
    engine::{
        formats::{File, parquet_in},
        input::Bytestream,
        splits::InputFile,
    },
    model::{Failure, Reason},
    plan::Input,
    store::Store,
    worker::{content, live::Live, split::name_the_file, transfer::ObjectReader},
};

/// Few, because each holds a file's metadata in memory.
const CONCURRENT_FOOTERS: usize = 4;

/// Reads footers only until it has seen every name, which for most tables takes one.
pub async fn check(store: &Store, input: &Input, files: &[InputFile]) -> Result<(), Failure> {
    let Some(last) = files.last().filter(|_| !input.columns.is_empty()) else { return Ok(()) };
    let names_in_last = names_in(store, last).await?;
    let mut unseen: HashSet<&String> = input.columns.iter().collect();
    names_in_last.iter().for_each(|name| _ = unseen.remove(name));
    // Names tend to sort by age, and a column is in the newest files or in the oldest, so both ends come first.
    let others = files.len() - 1;
    let order = (0..others).map(|step| if step % 2 == 0 { step / 2 } else { others - 1 - step / 2 });
    let mut footers = stream::iter(order).map(|index| names_in(store, &files[index])).buffered(CONCURRENT_FOOTERS);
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

async fn names_in(store: &Store, file: &InputFile) -> Result<Vec<String>, Failure> {
    let store = store.clone();
    let file = file.clone();
    scan(move |live| read_names(&store, live, &file).map_err(|error| name_the_file(&file.url, error))).await
}

fn read_names(store: &Store, live: &Live, file: &InputFile) -> io::Result<Vec<String>> {
    let stored = |range: Range<u64>| Ok(Box::new(ObjectReader::open(store, live, file, range, CHUNK)?) as Bytestream);
    let failure = match parquet_in::column_names(&File { size: file.size, is_compressed: false, open: stored }) {
        Ok(names) => return Ok(names),
        Err(error) => Failure::from(error),
    };
    // A file that is compressed as a whole is read again for each range, since planning has no disk for a copy.
    let content = || content::from_start(false, file, stored(0..file.size)?);
    if failure.reason != Reason::BadInput || !content()?.was_compressed {
        return Err(failure.into());
    }
    let size = io::copy(&mut content()?.stream, &mut io::sink())?;
    let open = |range: Range<u64>| {
        let mut stream = content()?.stream;
        io::copy(&mut stream.by_ref().take(range.start), &mut io::sink())?;
        Ok(stream)
    };
    parquet_in::column_names(&File { size, is_compressed: false, open })
}
