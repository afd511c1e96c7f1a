//! The attempts that read, shuffle or write a table.

pub mod columns;
mod input;
pub mod map;
mod output;
mod partitions;
pub mod reduce;

use std::io;

use arrow_array::RecordBatch;

use super::{attempt::Attempt, program::Program, python::PythonStep, step::Position};
use crate::{
    engine::{
        table::{self, BatchSink, BatchSource, sizes::size_of},
        typed::Form,
    },
    plan::Step,
};

/// Runs an Arrow step, or passes the rows on where there is no step.
fn run_step(
    attempt: &Attempt,
    step: &Step,
    position: Position,
    input: &mut dyn BatchSource,
    output: &mut dyn BatchSink,
) -> io::Result<()> {
    match step {
        Step::Command(command) => Program::new(attempt, command, position).run_on_table(input, output),
        Step::Python(python) => PythonStep::start(attempt, python, position, Form::Table)?.run_on_table(input, output),
        _ => table::pass_on(input, output),
    }
}

/// Counts what passes through to a sink.
struct Counted<'a> {
    sink: &'a mut dyn BatchSink,
    rows: u64,
    bytes: u64,
}

impl<'a> Counted<'a> {
    fn new(sink: &'a mut dyn BatchSink) -> Self {
        Self { sink, rows: 0, bytes: 0 }
    }
}

impl BatchSink for Counted<'_> {
    fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.rows += batch.num_rows() as u64;
        self.bytes += size_of(batch) as u64;
        self.sink.push(batch)
    }
}
