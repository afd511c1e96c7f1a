//! Batches and schemas as Arrow's IPC streams, whose format does not change between versions.

use std::{
    io::{self, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use arrow_array::RecordBatch;
use arrow_ipc::{
    MetadataVersion,
    reader::StreamReader,
    writer::{IpcWriteOptions, StreamWriter},
};
use arrow_schema::{ArrowError, SchemaRef};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _, ser::Error as _};

use super::{
    BATCH_BYTES, BatchSink,
    convert::{NotConverted, convert},
    from_arrow, refusal, schema_of,
    sizes::slices,
    types::plain,
};
use crate::model::{Failure, Reason};

/// What every stream starts with.
pub const START: [u8; 4] = [0xFF; 4];
/// A batch of small rows may be this large, whatever the limit on a record.
const ALWAYS_ALLOWED_BATCH: usize = 16 << 20;
/// The least that the format allows. A table with many columns would otherwise be mostly padding.
const ALIGNMENT: usize = 8;

/// Appends a whole stream of one batch.
pub fn encode(batch: &RecordBatch, stream: &mut Vec<u8>) -> io::Result<()> {
    let write = || {
        let options = IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?;
        let mut writer = StreamWriter::try_new_with_options(stream, batch.schema_ref(), options)?;
        writer.write(batch)?;
        writer.finish()
    };
    write().map_err(from_arrow)
}

/// For what [`encode`] wrote.
pub fn decode(stream: &[u8]) -> io::Result<RecordBatch> {
    let batch = StreamReader::try_new(stream, None).and_then(|mut reader| reader.next().transpose());
    batch.map_err(from_arrow)?.ok_or_else(|| io::Error::other("a stored table has no batch"))
}

/// A schema in a document, as the base64 of a stream with no rows.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredSchema(pub SchemaRef);

impl Serialize for StoredSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut stream = Vec::new();
        encode(&RecordBatch::new_empty(self.0.clone()), &mut stream).map_err(S::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(stream))
    }
}

impl<'de> Deserialize<'de> for StoredSchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stream = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Ok(Self(decode(&stream).map_err(D::Error::custom)?.schema()))
    }
}

/// Passes on the batches of a stream that a user's step wrote, in plain types. Nothing may follow the stream.
pub fn read_from_step(mut stream: impl Read, max_record_size: usize, output: &mut dyn BatchSink) -> io::Result<()> {
    let limit = max_record_size.max(ALWAYS_ALLOWED_BATCH);
    let used = AtomicUsize::new(0);
    let mut batches =
        StreamReader::try_new(Bounded { stream: &mut stream, used: &used, limit }, None).map_err(no_stream)?;
    let schema = schema_of(plain(batches.schema().fields()).map_err(refusal)?);
    output.push(&RecordBatch::new_empty(schema.clone()))?;
    while let Some(batch) = batches.next().transpose().map_err(no_stream)? {
        used.store(0, Relaxed);
        push_as(&schema, &batch, max_record_size, output)?;
    }
    match stream.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(Failure::new(Reason::BadOutput, "more follows the end of the Arrow stream; write only one").into()),
    }
}

/// Passes on a batch that a step gave, in slices that have the plain types of `schema`.
pub fn push_as(
    schema: &SchemaRef,
    batch: &RecordBatch,
    max_record_size: usize,
    output: &mut dyn BatchSink,
) -> io::Result<()> {
    for (slice, size) in slices(batch, BATCH_BYTES.min(max_record_size)) {
        if size > max_record_size {
            let message = format!("a row has {size} bytes, which is over input.maxRecordSize; raise that");
            return Err(Failure::new(Reason::RecordTooLarge, message).into());
        }
        output.push(&convert(&slice, schema).map_err(|error| cannot_write(error, "cast it in the step"))?)?;
    }
    Ok(())
}

pub fn cannot_write(error: NotConverted, advice: &str) -> io::Error {
    match error {
        NotConverted::Row(_, misfit) => {
            Failure::new(Reason::BadOutput, format!("cannot write a row: {misfit}; {advice}")).into()
        }
        NotConverted::Failed(error) => error,
    }
}

fn no_stream(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, error) if error.kind() != io::ErrorKind::UnexpectedEof => error,
        error => {
            let advice = "write one stream with no compression, and print nothing else there";
            let message = format!("it is not an Arrow IPC stream ({:.200}); {advice}", error.to_string());
            Failure::new(Reason::BadOutput, message).into()
        }
    }
}

/// The library reads as much as a message claims to have.
struct Bounded<'a, R> {
    stream: R,
    /// How much has been read for the current batch.
    used: &'a AtomicUsize,
    limit: usize,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.used.load(Relaxed) > self.limit {
            let message =
                format!("a batch is over {} bytes; write smaller ones, or raise input.maxRecordSize", self.limit);
            return Err(Failure::new(Reason::RecordTooLarge, message).into());
        }
        let room = into.len().min(1 << 20);
        self.stream.read(&mut into[..room]).inspect(|&count| _ = self.used.fetch_add(count, Relaxed))
    }
}
