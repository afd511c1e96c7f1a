//! Starts a step of the plan, whatever its kind.

use std::io;

use super::{attempt::Attempt, native, program::Program};
use crate::{
    engine::{
        self,
        aggregate::Aggregate,
        builtin::Sum,
        splits::{InputFile, Piece},
        steps::reducing,
    },
    plan::Step,
};

/// Where a step stands in its stage.
#[derive(Clone, Copy)]
pub enum Position<'a> {
    /// With the first piece that it reads, if it reads files.
    Mapper(Option<&'a (InputFile, Piece)>),
    Combiner,
    Reducer,
}

impl Position<'_> {
    /// What messages call the step.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mapper(_) => "mapper",
            Self::Combiner => "combiner",
            Self::Reducer => "reducer",
        }
    }
}

/// `memory` is for a built-in step that holds values back.
pub fn start<'a>(
    attempt: &'a Attempt,
    step: &'a Step,
    position: Position<'a>,
    memory: usize,
) -> io::Result<Box<dyn engine::Step + 'a>> {
    Ok(match step {
        Step::Command(command) => Box::new(Program::new(attempt, command, position)),
        Step::Native(name) if matches!(position, Position::Mapper(_)) => native::step(attempt, "mapper", name)?,
        Step::Native(name) => native::step(attempt, "reducer", name)?,
        Step::Identity(_) | Step::Grep { .. } | Step::Words => step.builtin_mapper()?,
        Step::Sum => reducing(Sum),
        Step::Aggregate => reducing(Aggregate {
            combining: matches!(position, Position::Combiner),
            wraps: attempt.stage.keeps_hadoop_rules,
            workspace: attempt.workspace.with_memory(memory),
        }),
    })
}

pub fn mapper<'a>(
    attempt: &'a Attempt,
    piece: Option<&'a (InputFile, Piece)>,
) -> io::Result<Box<dyn engine::Step + 'a>> {
    start(attempt, &attempt.input.map, Position::Mapper(piece), 0)
}
