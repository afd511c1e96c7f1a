//! A map attempt: from pieces of input to a shuffle object or, with no reducers, a part.

use std::io::{self, Write};

use super::{
    attempt::{Attempt, Counted},
    part::PartWriter,
    program::Program,
    rules,
    transfer::{ObjectReader, ObjectWriter},
};
use crate::{
    api::{InputFormat, ReduceBuiltin},
    engine::{
        Record, Sink, Source, Step,
        codec::Codec,
        collector::Collector,
        combine::{Combiner, SortingCombiner, SumCombiner},
        input::{Bytestream, InputRules, PieceReader},
        order::Order,
        splits::{InputFile, Piece},
    },
    model::{Counters, Failure, Reason, ShuffleOutput, TaskOutput},
};

/// Past this many offsets in all, reducers read each map's index and the journal stays small.
const MAX_JOURNALED_OFFSETS: u64 = 1_000_000;

pub fn run(attempt: &Attempt) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    if attempt.assignment.reduces == 0 {
        let mut part = PartWriter::new(attempt)?;
        map_into(attempt, &mut part, &mut output.counters)?;
        output.files.extend(part.finish()?);
        return Ok(output);
    }
    let memory = attempt.workspace.memory;
    let combiner_memory = if attempt.spec.combine.is_some() { memory / 2 } else { 0 };
    let mut collector = Collector::new(&attempt.layout, attempt.workspace.with_memory(memory - combiner_memory));
    match attempt.spec.combine {
        Some(_) => combine_into(attempt, &mut collector, combiner_memory, &mut output.counters)?,
        None => map_into(attempt, &mut collector, &mut output.counters).map(drop)?,
    }

    let (staging, id) = (&attempt.site.staging, attempt.assignment.attempt);
    let (mut writer, segments) =
        collector.finish(ObjectWriter::new(staging, id, staging.shuffle(id), &attempt.live))?;
    writer.write_all(&segments.index())?;
    writer.publish()?;
    output.counters.count("SPILLED_RECORDS", collector.spilled_records);
    output.counters.count("MAP_OUTPUT_MATERIALIZED_BYTES", segments.size());
    let offsets = u64::from(attempt.assignment.maps) * u64::from(attempt.assignment.reduces);
    output.shuffle = Some(ShuffleOutput {
        index_offset: segments.size(),
        widest_block: segments.widest_block,
        partition_ends: if offsets <= MAX_JOURNALED_OFFSETS { segments.ends } else { Vec::new() },
    });
    Ok(output)
}

fn combine_into(
    attempt: &Attempt,
    collector: &mut Collector,
    memory: usize,
    counters: &mut Counters,
) -> io::Result<()> {
    let (mut combined, combine) = (Counted::new(collector), attempt.spec.combine.clone().unwrap_or_default());
    let mut through = |combiner: &mut dyn Combiner| {
        let records = map_into(attempt, combiner, counters)?;
        combiner.flush().map(|()| records)
    };
    let records = match (combine.builtin, &attempt.layout.order) {
        (Some(ReduceBuiltin::Sum), Order::Bytes) => through(&mut SumCombiner::new(memory, &mut combined))?,
        (builtin, _) => {
            let step = match builtin {
                Some(builtin) => attempt.builtin(builtin, true, memory / 4),
                None => Box::new(Program::combiner(attempt, &combine)),
            };
            through(&mut SortingCombiner::new(&*step, &attempt.layout, memory / 4 * 3, &mut combined))?
        }
    };
    counters.count("COMBINE_INPUT_RECORDS", records);
    counters.count("COMBINE_OUTPUT_RECORDS", combined.records);
    Ok(())
}

/// Returns how many records the mapper emitted.
fn map_into<S: Sink + ?Sized>(attempt: &Attempt, sink: &mut S, counters: &mut Counters) -> io::Result<u64> {
    let (spec, pieces) = (attempt.spec, &attempt.assignment.pieces);
    let (mut input, mut output) = (SplitReader::new(attempt), Counted::new(sink));
    if spec.map.task.command.is_none() {
        rules::builtin_map(spec)?.run(input.turn_to(pieces), &mut output)?;
    } else {
        // A process for each file, so that it can be told which one it reads.
        let together = if spec.input.format() == InputFormat::Combine { pieces.len() } else { 1 };
        for pieces in pieces.chunks(together.max(1)) {
            attempt.live.set_input(&pieces[0].0.url);
            Program::mapper(attempt, &pieces[0]).run(input.turn_to(pieces), &mut output)?;
        }
    }
    counters.count("MAP_INPUT_RECORDS", input.records);
    counters.count("MAP_OUTPUT_RECORDS", output.records);
    counters.count("MAP_OUTPUT_BYTES", output.bytes);
    Ok(output.records)
}

/// The records of several pieces, one after another.
struct SplitReader<'a> {
    attempt: &'a Attempt<'a>,
    rules: InputRules,
    unopened: &'a [(InputFile, Piece)],
    open: Option<(&'a str, PieceReader<'a>)>,
    /// The bytes in the pieces opened so far, and in all.
    opened: u64,
    total: u64,
    records: u64,
}

impl<'a> SplitReader<'a> {
    fn new(attempt: &'a Attempt) -> Self {
        let total = attempt.assignment.pieces.iter().map(|(_, piece)| piece.length).sum();
        Self { attempt, rules: rules::input(attempt.spec), unopened: &[], open: None, opened: 0, total, records: 0 }
    }

    fn turn_to(&mut self, pieces: &'a [(InputFile, Piece)]) -> &mut Self {
        (self.unopened, self.open) = (pieces, None);
        self
    }

    #[cold]
    fn open_next(&mut self) -> io::Result<bool> {
        self.open = None;
        let Some((file, piece)) = self.unopened.split_off_first() else { return Ok(false) };
        let (attempt, done, total) = (self.attempt, self.opened, self.total);
        attempt.live.set_input(&file.url);
        let reader = PieceReader::open(piece, Codec::of_name(&file.url), &self.rules, |range| {
            let object = ObjectReader::open(&attempt.site.staging.store, &attempt.live, file, range, attempt.chunk)?;
            Ok(Box::new(Metered { object, attempt, done, total }) as Bytestream)
        });
        self.open = Some((&file.url, reader?));
        self.opened += piece.length;
        Ok(true)
    }
}

impl Source for SplitReader<'_> {
    #[inline]
    fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        loop {
            if let Some((url, reader)) = &mut self.open
                && reader.advance().map_err(|error| name_the_file(url, error))?
            {
                break;
            }
            if !self.open_next()? {
                return Ok(None);
            }
        }
        self.records += 1;
        Ok(self.open.as_mut().map(|(_, reader)| reader.record()))
    }
}

#[cold]
fn name_the_file(url: &str, error: io::Error) -> io::Error {
    let mut failure = Failure::from(error);
    if matches!(failure.reason, Reason::BadInput | Reason::RecordTooLarge) {
        failure.message = format!("cannot read {url}: {failure}");
    }
    failure.into()
}

/// Reports progress by the stored bytes that have been read, which also works for compressed files.
struct Metered<'a> {
    object: ObjectReader<'a>,
    attempt: &'a Attempt<'a>,
    done: u64,
    total: u64,
}

impl io::Read for Metered<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.object.read(into)?;
        self.done += count as u64;
        self.attempt.live.set_progress(self.done, self.total);
        Ok(count)
    }
}
