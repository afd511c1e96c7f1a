//! Sends a table to a Python host.

use std::io;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use serde_json::json;

use super::PythonStep;
use crate::{
    engine::table::{BATCH_BYTES, BatchSource, from_arrow, ipc, sizes::size_of},
    worker::host::FrameWriter,
};

pub fn send(step: &PythonStep, input: &mut dyn BatchSource, frames: &mut FrameWriter) -> io::Result<()> {
    let mut stream = Vec::new();
    let mut send = |frames: &mut FrameWriter, rows: &RecordBatch, group_starts: &[u32]| {
        stream.clear();
        stream.extend([group_starts.len() as u32].iter().chain(group_starts).flat_map(|number| number.to_le_bytes()));
        ipc::encode(rows, &mut stream).and_then(|()| frames.send(b'B', &[&stream]))
    };
    send(frames, &RecordBatch::new_empty(input.schema()), &[])?;
    let mut piece = None;
    // With `batchSize`, these are the rows that have not filled a batch yet.
    let mut held = RecordBatch::new_empty(input.schema());
    while let Some(batch) = input.next()? {
        if step.is_mapper() && piece.replace(batch.piece) != piece {
            send(frames, &std::mem::replace(&mut held, batch.rows.slice(0, 0)), &[])?;
            frames.send_json(b'I', &json!({"index": batch.piece, "url": step.url_of(batch.piece)}))?;
        }
        let Some(batch_size) = step.python.call.batch_size else {
            send(frames, &batch.rows, &batch.group_starts)?;
            continue;
        };
        held = concat_batches(batch.rows.schema_ref(), [&held, &batch.rows]).map_err(from_arrow)?;
        while held.num_rows() >= batch_size || size_of(&held) >= BATCH_BYTES {
            let rows = batch_size.min(held.num_rows());
            send(frames, &held.slice(0, rows), &[])?;
            held = held.slice(rows, held.num_rows() - rows);
        }
    }
    send(frames, &held, &[])
}
