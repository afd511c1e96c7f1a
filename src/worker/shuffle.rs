//! Writes an attempt's shuffle object.

use std::io::{self, Write};

use super::{attempt::Attempt, transfer::ObjectWriter};
use crate::{engine::run::Segments, model::ShuffleOutput};

pub fn writer<'a>(attempt: &'a Attempt) -> ObjectWriter<'a> {
    let id = attempt.assignment.attempt;
    ObjectWriter::new(&attempt.staging, id, attempt.staging.shuffle(id), attempt.expected_size(), &attempt.live)
}

/// Adds the index after the segments.
pub fn publish(attempt: &Attempt, mut object: ObjectWriter, segments: Segments) -> io::Result<ShuffleOutput> {
    object.write_all(&segments.index())?;
    object.publish()?;
    Ok(ShuffleOutput {
        index_offset: segments.size(),
        widest_block: segments.widest_block,
        partition_ends: if attempt.assignment.report_offsets { segments.ends } else { Vec::new() },
    })
}
