//! Samples the input, to find ranges of keys that share the work evenly.
//!
//! No user code runs here, so a command's keys are taken to look like its input's. If they do not, the output is
//! still in order, but the parts differ in size.

use std::{collections::BTreeSet, io};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;

use super::files::look_into;
use crate::{
    api::JobSpec,
    engine::{
        Sink,
        input::{Bytestream, PieceReader},
        order::Order,
        partition::{boundary_of, range_boundaries},
        splits::{InputFile, Piece},
    },
    model::{Failure, Reason},
    protocol::Boundaries,
    store::{Location, Store},
    worker::{content, rules, transfer::blame_input},
};

const WINDOW: u64 = 32 << 10;
/// Room for one block of bzip2, which yields nothing before it is whole.
const COMPRESSED_WINDOW: u64 = 1 << 20;
const KEYS_PER_WINDOW: usize = 100;
const MAX_KEYS_READ: usize = 20 * KEYS_PER_WINDOW;

pub async fn boundaries(
    store: &Store,
    spec: &JobSpec,
    files: &mut [InputFile],
    parts: u32,
) -> Result<Boundaries, Failure> {
    let order = rules::layout(spec, parts, &Boundaries::default())?.order;
    let step = rules::builtin_map(spec)?;
    let mut input_rules = rules::input(spec);
    input_rules.skip_lines = 0;
    input_rules.lines.max_length = input_rules.lines.max_length.min(COMPRESSED_WINDOW as usize);
    let count = (u64::from(parts) * 10).clamp(100, 1000);
    let sampled = BTreeSet::from_iter(windows(files, count).into_iter().map(|(index, _)| index));
    let sampled = files.iter_mut().enumerate().filter(|(index, file)| sampled.contains(index) && file.size > WINDOW);
    look_into(store, spec, sampled.map(|(_, file)| file).collect()).await?;
    let files = &*files;
    let reads = stream::iter(windows(files, count)).map(|(index, start)| async move {
        let file = &files[index];
        let end = file.size.min(start + if file.compression().is_some() { COMPRESSED_WINDOW } else { WINDOW });
        let at: Location = file.url.parse().map_err(|why| Failure::new(Reason::Internal, why))?;
        let bytes = store.read(&at, start..end, Some(&file.version)).await.map_err(|error| blame_input(&at, error))?;
        Ok::<_, Failure>((bytes, file, start == 0))
    });
    let mut reads = reads.buffered(16);
    let mut sample = Vec::new();
    while let Some((bytes, file, head)) = reads.try_next().await? {
        let mut keys = Keys { order: &order, keys: Vec::new() };
        let piece = Piece { file: 0, start: 0, length: bytes.len() as u64, head };
        let open = |_| match Box::new(&bytes[..]) as Bytestream {
            stored if head => content::from_start(spec, file, stored).map(|content| content.stream),
            stored => Ok(stored),
        };
        // A window at the start may grow as it is decompressed.
        let reader = PieceReader::open(&piece, head, &input_rules, open);
        // A window ends anywhere. If the file itself is bad, its map will say so.
        drop(reader.and_then(|mut reader| step.run(&mut reader, &mut keys)));
        let stride = keys.keys.len().div_ceil(KEYS_PER_WINDOW).max(1);
        sample.extend(keys.keys.into_iter().step_by(stride));
    }
    Ok(Boundaries(range_boundaries(sample, parts).into_iter().map(ByteString).collect()))
}

/// The file and offset of about `count` evenly spaced places. A compressed file can be read only from its start.
fn windows(files: &[InputFile], count: u64) -> Vec<(usize, u64)> {
    let stride = (files.iter().map(|file| file.size).sum::<u64>() / count).max(1);
    let mut windows = Vec::new();
    let mut next = 0;
    for (index, file) in files.iter().enumerate() {
        while next < file.size {
            let from_the_start = file.compression().is_some() || file.size <= WINDOW;
            windows.push((index, if from_the_start { 0 } else { next }));
            next += stride;
        }
        next -= file.size;
    }
    windows.dedup();
    windows
}

struct Keys<'a> {
    order: &'a Order,
    keys: Vec<Vec<u8>>,
}

impl Sink for Keys<'_> {
    fn push(&mut self, key: &[u8], _: &[u8]) -> io::Result<()> {
        self.keys.push(boundary_of(&self.order.rank(key)).to_vec());
        if self.keys.len() < MAX_KEYS_READ { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }
}
