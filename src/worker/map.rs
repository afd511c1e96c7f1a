//! A map attempt: from pieces of input to a shuffle object or, with no reducers, a part.

use std::io;

use super::{
    attempt::{Attempt, Counted},
    part::PartWriter,
    program::Program,
    rules, shuffle,
    split::SplitReader,
};
use crate::{
    api::{InputFormat, ReduceBuiltin},
    engine::{
        Sink, Step,
        collector::Collector,
        combine::{Combiner, SortingCombiner, SumCombiner},
        order::Order,
    },
    model::{Counters, TaskOutput},
};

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

    let (object, segments) = collector.finish(shuffle::writer(attempt))?;
    output.counters.count("SPILLED_RECORDS", collector.spilled_records());
    output.counters.count("MAP_OUTPUT_MATERIALIZED_BYTES", segments.size());
    output.shuffle = Some(shuffle::publish(attempt, object, segments)?);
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
        rules::builtin_map(spec)?.run(input.next_pieces(pieces.len()), &mut output)?;
    } else {
        // A process for each file, so that it can be told which one it reads.
        let together = if spec.input.format() == InputFormat::Combine { pieces.len() } else { 1 };
        for pieces in pieces.chunks(together.max(1)) {
            attempt.live.set_input(&pieces[0].0.url);
            Program::mapper(attempt, &pieces[0]).run(input.next_pieces(pieces.len()), &mut output)?;
        }
    }
    counters.count("MAP_INPUT_RECORDS", input.records);
    counters.count("MAP_OUTPUT_RECORDS", output.records);
    counters.count("MAP_OUTPUT_BYTES", output.bytes);
    Ok(output.records)
}
