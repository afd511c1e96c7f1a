//! A merge attempt: from the shuffle objects of neighbouring maps to one, which saves each reducer a request for each.

use std::io;

use super::{attempt::Attempt, fetch::fetch_whole, shuffle};
use crate::{
    engine::{
        merge::Merge,
        run::{INDEX_ENTRY, Run, Segments},
    },
    model::TaskOutput,
};

pub fn run(attempt: &Attempt) -> io::Result<TaskOutput> {
    let half = attempt.workspace.memory / 2;
    let partitions = u64::from(attempt.assignment.reduces);
    let objects = attempt.live.wait(fetch_whole(attempt, half))?;
    attempt.fetched_size.get_or_init(|| objects.iter().map(Run::size).sum());
    let workspace = attempt.workspace.with_memory(half);
    let mut writer = shuffle::writer(attempt);
    for partition in 0..partitions {
        let segments = objects.iter().map(|object| {
            let entry = object.size() - (partitions - partition) * INDEX_ENTRY;
            let entry = object.slice(entry..entry + INDEX_ENTRY)?.bytes()?;
            object.slice(Segments::parse_index_entry(&entry, &object.origin)?)
        });
        Merge::open(segments.collect::<io::Result<Vec<Run>>>()?, &workspace)?.write(&mut writer)?;
        // Fetching counts as the first half of a merge's progress.
        attempt.live.set_progress(partitions + partition + 1, 2 * partitions);
    }
    let mut output = TaskOutput::default();
    shuffle::publish(attempt, writer, &mut output)?;
    Ok(output)
}
