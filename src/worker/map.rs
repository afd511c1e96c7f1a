//! A map attempt: from pieces of input to a shuffle object or, with no reducers, a part.

use std::io;

use super::{
    attempt::Attempt, native, output::Output, program::Program, rules, shuffle, split::SplitReader, whole_files,
};
use crate::{
    api::ReduceBuiltin,
    engine::{
        Sink, Step,
        collector::Collector,
        combine::{Combiner, SortingCombiner, SumCombiner},
        order::Order,
        splits::{InputFile, Piece},
    },
    model::{INPUTS_GROUP, InputFormat, TaskOutput},
};

pub fn run(attempt: &Attempt) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    if attempt.assignment.reduces == 0 {
        let mut part = Output::new(attempt, attempt.workspace.memory)?;
        map_into(attempt, &mut part, &mut output)?;
        output.files.extend(part.finish()?);
        return Ok(output);
    }
    let memory = attempt.workspace.memory;
    let combiner_memory = if attempt.spec.combine.is_some() { memory / 2 } else { 0 };
    let mut collector = Collector::new(&attempt.layout, attempt.workspace.with_memory(memory - combiner_memory));
    match attempt.spec.combine {
        Some(_) => combine_into(attempt, &mut collector, combiner_memory, &mut output)?,
        None => map_into(attempt, &mut collector, &mut output).map(drop)?,
    }

    let mut writer = shuffle::writer(attempt);
    collector.finish(&mut writer)?;
    let size = shuffle::publish(attempt, writer, &mut output)?;
    output.counters.count("SPILLED_RECORDS", collector.spilled_records());
    output.counters.count("MAP_OUTPUT_MATERIALIZED_BYTES", size);
    Ok(output)
}

fn combine_into(
    attempt: &Attempt,
    collector: &mut Collector,
    memory: usize,
    output: &mut TaskOutput,
) -> io::Result<()> {
    let mut combined = Counted::new(collector);
    let combine = attempt.spec.combine.clone().unwrap_or_default();
    let mut through = |combiner: &mut dyn Combiner| {
        let records = map_into(attempt, combiner, output)?;
        combiner.flush().map(|()| records)
    };
    let records = match (combine.builtin, &attempt.layout.order) {
        (Some(ReduceBuiltin::Sum), Order::Bytes) => through(&mut SumCombiner::new(memory, &mut combined))?,
        (builtin, _) => {
            let step = match (builtin, &combine.native) {
                (Some(builtin), _) => attempt.builtin(builtin, true, memory / 4),
                (_, Some(name)) => native::step(attempt, "reducer", name)?,
                _ => Box::new(Program::combiner(attempt, &combine)),
            };
            through(&mut SortingCombiner::new(&*step, &attempt.layout, memory / 4 * 3, &mut combined))?
        }
    };
    output.counters.count("COMBINE_INPUT_RECORDS", records);
    output.counters.count("COMBINE_OUTPUT_RECORDS", combined.records);
    Ok(())
}

pub fn mapper<'a>(attempt: &'a Attempt, piece: &'a (InputFile, Piece)) -> io::Result<Box<dyn Step + 'a>> {
    let task = &attempt.spec.map.task;
    match (&task.command, &task.native) {
        (Some(_), _) => Ok(Box::new(Program::mapper(attempt, piece))),
        (_, Some(name)) => native::step(attempt, "mapper", name),
        _ => Ok(rules::builtin_map(attempt.spec)?),
    }
}

/// Returns how many records the mapper emitted.
pub fn map_into<S: Sink + ?Sized>(attempt: &Attempt, sink: &mut S, output: &mut TaskOutput) -> io::Result<u64> {
    let mut emitted = Counted::new(sink);
    let records = match attempt.spec.input.format() {
        InputFormat::WholeFile => whole_files::map(attempt, &mut emitted, output)?,
        _ => map_records(attempt, &mut emitted)?,
    };
    attempt.input_name().inspect(|name| output.counters.add(INPUTS_GROUP, name, records as i64));
    output.counters.count("MAP_INPUT_RECORDS", records);
    output.counters.count("MAP_OUTPUT_RECORDS", emitted.records);
    output.counters.count("MAP_OUTPUT_BYTES", emitted.bytes);
    Ok(emitted.records)
}

fn map_records(attempt: &Attempt, sink: &mut dyn Sink) -> io::Result<u64> {
    let spec = attempt.spec;
    let pieces = &attempt.assignment.pieces;
    let mut input = SplitReader::new(attempt);
    // A process for each file, so that it can be told which one it reads.
    let is_apart = spec.map.task.command.is_some() && spec.input.format() != InputFormat::Combine;
    for pieces in pieces.chunks(if is_apart { 1 } else { pieces.len().max(1) }) {
        attempt.live.set_input(&pieces[0].0.url);
        mapper(attempt, &pieces[0])?.run(input.next_pieces(pieces.len()), sink)?;
    }
    Ok(input.records)
}

/// Counts what passes through to a sink.
struct Counted<'a, S: ?Sized> {
    sink: &'a mut S,
    records: u64,
    bytes: u64,
}

impl<'a, S: ?Sized> Counted<'a, S> {
    fn new(sink: &'a mut S) -> Self {
        Self { sink, records: 0, bytes: 0 }
    }
}

impl<S: Sink + ?Sized> Sink for Counted<'_, S> {
    #[inline]
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.records += 1;
        self.bytes += (key.len() + value.len()) as u64;
        self.sink.push(key, value)
    }

    fn push_words(&mut self, text: &[u8]) -> io::Result<(u64, u64)> {
        let (words, bytes) = self.sink.push_words(text)?;
        (self.records, self.bytes) = (self.records + words, self.bytes + bytes + words);
        Ok((words, bytes))
    }
}
