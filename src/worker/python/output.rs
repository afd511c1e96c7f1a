//! Takes in what a Python host sends.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    PythonStep,
    faults::{Fault, Faults},
    marshal::{Reader, garbled},
};
use crate::{
    engine::{Sink, secrets, typed::TypedRecord},
    model::{Failure, Reason},
    worker::host::{FrameReader, FrameWriter},
};

#[derive(Deserialize)]
struct Done {
    #[serde(default)]
    folded: i64,
}

/// Returns how many pairs the host has folded, or its fault, or `None` if it has died.
pub fn receive(
    step: &PythonStep,
    frames: &mut FrameReader,
    mut output: Option<&mut dyn Sink>,
    faults: &mut Faults,
) -> io::Result<Option<Result<i64, Fault>>> {
    let attempt = step.attempt;
    let mut record = TypedRecord::default();
    // This has the frames of a call that may yet be rejected.
    let mut held: Option<File> = None;
    while let Some((kind, payload)) = frames.receive()? {
        attempt.live.activity.note()?;
        match (kind, &mut output) {
            (b'R' | b'T', Some(output)) => pass_on(step, kind, payload, &mut record, *output)?,
            (b'H', Some(_)) => {
                let file = held.take().map_or_else(|| tempfile::tempfile_in(&attempt.workspace.scratch), Ok)?;
                FrameWriter(held.insert(file)).send(kind, &[payload])?;
            }
            (b'K', Some(output)) => {
                let Some(mut file) = held.take() else { continue };
                file.rewind()?;
                let mut file = BufReader::new(file);
                let mut frames = FrameReader::new(&mut file, usize::MAX);
                while let Some((_, payload)) = frames.receive()? {
                    attempt.live.activity.note()?;
                    pass_on(step, kind, payload, &mut record, *output)?;
                }
            }
            (b'X', Some(_)) => {
                held = None;
                faults.reject(&parse(payload)?)?;
            }
            (b'C', _) => {
                for (group, name, amount) in parse::<Vec<(String, String, i64)>>(payload)? {
                    let [group, name] = [group, name].map(|text| secrets::known().hide_in_text(&text));
                    attempt.live.count(&group, &name, amount)?;
                }
            }
            (b'P', _) => {}
            (b'D', _) if held.is_none() => return Ok(Some(Ok(parse::<Done>(payload)?.folded))),
            (b'F', _) => return Ok(Some(Err(parse(payload)?))),
            _ => return Err(garbled()),
        }
    }
    Ok(None)
}

fn parse<T: DeserializeOwned>(payload: &[u8]) -> io::Result<T> {
    serde_json::from_slice(payload).map_err(|_| garbled())
}

fn pass_on(
    step: &PythonStep,
    kind: u8,
    payload: &[u8],
    record: &mut TypedRecord,
    output: &mut dyn Sink,
) -> io::Result<()> {
    let max_size = step.attempt.input.printed.rules.max_length;
    let mut reader = Reader(payload);
    let mut push = |record: &TypedRecord| {
        let size = record.key.len() + record.payload.len();
        // A line of exactly the largest size still passes, with its tag and length.
        if size > max_size + 16 {
            let message = format!("a record has {size} bytes, which is over input.maxRecordSize; raise that");
            return Err(Failure::new(Reason::RecordTooLarge, message).into());
        }
        output.push(&record.key, &record.payload)
    };
    let mut push_all = || {
        match kind {
            b'T' => reader.keys()?.try_for_each(|key| reader.pair(key, record).and_then(|()| push(record)))?,
            _ => (0..reader.list()?).try_for_each(|_| reader.record(record).and_then(|()| push(record)))?,
        }
        if reader.0.is_empty() { Ok(()) } else { Err(garbled()) }
    };
    push_all().map_err(|error| {
        let mut failure = Failure::from(error);
        if matches!(failure.reason, Reason::BadOutput | Reason::RecordTooLarge) {
            failure.message = format!("in the output of the {}, {failure}", step.name);
        }
        failure.into()
    })
}
