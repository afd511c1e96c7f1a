//! A map attempt: from pieces of input to a shuffle object or, with no reducers, to the stage's lines.

use std::io;

use super::{
    attempt::Attempt,
    output::Lines,
    result::{Pieces, ResultRecords, TypedRecords},
    shuffle::{self, StagedWriter},
    split::SplitReader,
    step::{self, Position},
    table, whole_files,
};
use crate::{
    engine::{
        Batch, Record, Sink,
        collector::Collector,
        combine::{Combiner, SortingCombiner, SumCombiner, TypedSumCombiner},
        order::Order,
        typed::Form,
    },
    model::{INPUTS_GROUP, InputFormat, TaskOutput},
    plan::{Source, Step},
};

/// Copies one task's share of the last round's result to the output. Its records have been counted already.
pub fn copy_result(attempt: &Attempt) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    if attempt.stage.result_form == Form::Table {
        return table::map::copy_result(attempt, &mut output).map(|()| output);
    }
    let mut lines = Lines::new(attempt, Form::Text, attempt.workspace.memory)?;
    let total = attempt.expected_size();
    let mut done = 0;
    for (_, mut text) in Pieces::new(attempt) {
        while let Some(line) = text.next_line()? {
            lines.push_line([line])?;
            done += line.len() as u64 + 1;
            if lines.records.is_multiple_of(4096) {
                attempt.live.set_progress(done, total);
            }
        }
    }
    lines.finish(&mut output).map(|()| output)
}

pub fn run(attempt: &Attempt) -> io::Result<TaskOutput> {
    let mut output = TaskOutput::default();
    if attempt.assignment.reduces == 0 && attempt.stage.result_form == Form::Table {
        return table::map::to_output(attempt, &mut output).map(|()| output);
    }
    if attempt.assignment.reduces == 0 {
        let mut lines = Lines::new(attempt, attempt.form_after_map(), attempt.workspace.memory)?;
        map_into(attempt, &mut lines, &mut output)?;
        return lines.finish(&mut output).map(|()| output);
    }
    let mut writer = shuffle::writer(attempt);
    let mut memory = attempt.workspace.memory;
    let writes_what_it_reads = matches!(attempt.input.map, Step::Identity(_)) && attempt.stage.combine.is_none();
    if writes_what_it_reads {
        writer.sink().prepare_for(attempt.expected_size());
        memory = Collector::useful_memory(memory, attempt.expected_size());
    }
    let combiner_memory = if attempt.stage.combine.is_some() { memory / 2 } else { 0 };
    let mut collector = Collector::new(&attempt.layout, attempt.workspace.with_memory(memory - combiner_memory));
    match &attempt.stage.combine {
        Some(combine) => combine_into(attempt, combine, &mut collector, combiner_memory, &mut output)?,
        None if attempt.shuffle_form() == Form::Table => table::map::to_shuffle(attempt, &mut collector, &mut output)?,
        None => map_into(attempt, &mut collector, &mut output).map(drop)?,
    }

    publish(attempt, &mut collector, writer, &mut output).map(|()| output)
}

/// Writes the collected records as the attempt's shuffle object.
pub fn publish(
    attempt: &Attempt,
    collector: &mut Collector,
    mut writer: StagedWriter,
    output: &mut TaskOutput,
) -> io::Result<()> {
    writer.sink().prepare_for(collector.least_size());
    let slices = match attempt.assignment.slicing {
        Some(slicing) => collector.finish_in_slices(slicing.of_map, attempt.stage.combine.is_some(), &mut writer)?,
        None => collector.finish(&mut writer).map(|()| Vec::new())?,
    };
    let size = shuffle::publish(attempt, writer, slices, output)?;
    output.counters.count("SPILLED_RECORDS", collector.spilled_records());
    output.counters.count("MAP_OUTPUT_MATERIALIZED_BYTES", size);
    Ok(())
}

fn combine_into(
    attempt: &Attempt,
    combine: &Step,
    collector: &mut Collector,
    memory: usize,
    output: &mut TaskOutput,
) -> io::Result<()> {
    let mut combined = Counted::new(collector);
    let mut through = |combiner: &mut dyn Combiner| {
        let records = map_into(attempt, combiner, output)?;
        combiner.flush().map(|()| records)
    };
    let records = match (combine, &attempt.layout.order) {
        (Step::Sum, Order::Bytes) if attempt.shuffle_form() == Form::Text => {
            through(&mut SumCombiner::new(memory, &mut combined))?
        }
        (Step::Sum, Order::Bytes) => {
            let step = step::start(attempt, combine, Position::Combiner, 0)?;
            let others = SortingCombiner::new(&*step, &attempt.layout, memory / 2, &mut combined);
            through(&mut TypedSumCombiner::new(memory / 2, others))?
        }
        _ => {
            let step = step::start(attempt, combine, Position::Combiner, memory / 4)?;
            through(&mut SortingCombiner::new(&*step, &attempt.layout, memory / 4 * 3, &mut combined))?
        }
    };
    output.counters.count("COMBINE_INPUT_RECORDS", records);
    output.counters.count("COMBINE_OUTPUT_RECORDS", combined.records);
    Ok(())
}

/// Returns how many records the mapper emitted.
pub fn map_into<S: Sink + ?Sized>(attempt: &Attempt, sink: &mut S, output: &mut TaskOutput) -> io::Result<u64> {
    let mut emitted = Counted::new(sink);
    if attempt.input.form == Form::Table {
        return table::map::to_lines(attempt, &mut emitted, output);
    }
    let records = match (&attempt.input.source, attempt.input.format) {
        (Source::Files(_), InputFormat::WholeFile) => whole_files::map(attempt, &mut emitted, output)?,
        (Source::Files(_), _) => map_files(attempt, &mut emitted)?,
        (Source::Opaque { .. }, _) => return Err(io::Error::other("a Java job's task cannot run alone")),
        (Source::Stage(_), _) => map_result(attempt, &mut emitted)?,
    };
    count_records(attempt, records, [emitted.records, emitted.bytes], output);
    Ok(emitted.records)
}

pub fn count_records(attempt: &Attempt, read: u64, [emitted, bytes]: [u64; 2], output: &mut TaskOutput) {
    attempt.input_name().inspect(|name| output.counters.add(INPUTS_GROUP, name, read as i64));
    output.counters.count("MAP_INPUT_RECORDS", read);
    output.counters.count("MAP_OUTPUT_RECORDS", emitted);
    output.counters.count("MAP_OUTPUT_BYTES", bytes);
}

fn map_result(attempt: &Attempt, sink: &mut dyn Sink) -> io::Result<u64> {
    let mapper = step::mapper(attempt, None)?;
    if attempt.input.form == Form::Typed {
        let mut input = TypedRecords::new(attempt);
        return mapper.run(&mut input, sink).map(|()| input.records);
    }
    let mut input = ResultRecords::new(attempt);
    mapper.run(&mut input, sink).map(|()| input.records)
}

fn map_files(attempt: &Attempt, sink: &mut dyn Sink) -> io::Result<u64> {
    let pieces = &attempt.assignment.pieces;
    let mut input = SplitReader::new(attempt);
    // A command gets a process for each file, so that its environment can name that file.
    let is_apart = attempt.input.map.is_command() && attempt.input.format != InputFormat::Combine;
    for pieces in pieces.chunks(if is_apart { 1 } else { pieces.len().max(1) }) {
        attempt.live.set_input(&pieces[0].0.url);
        step::mapper(attempt, pieces.first())?.run(input.next_pieces(pieces.len()), sink)?;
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

    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        self.records += batch.records.len() as u64;
        self.bytes += batch.records.iter().map(Record::size).sum::<usize>() as u64;
        self.sink.push_batch(batch)
    }
}
