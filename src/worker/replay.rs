//! Runs one mapper by itself, for someone who is debugging it.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use async_trait::async_trait;

use super::{WorkerContext, attempt::Attempt, live::Live, map::map_into, retained::Retained};
use crate::{
    engine::{
        Sink,
        cut::rest_of_line,
        typed::{Form, text::Fields},
    },
    model::{Counters, Failure, TaskOutput},
    protocol::{Assignment, Master, Reply, Request},
};

/// A mapper asks nothing of an AppMaster.
pub struct NoMaster;

#[async_trait]
impl Master for NoMaster {
    async fn call(&self, _: Request) -> Reply {
        Reply::Exit
    }
}

struct Printer<'a, W> {
    out: W,
    form: Form,
    separator: &'a [u8],
    keeps_hadoop_rules: bool,
}

impl<W: Write> Sink for Printer<'_, W> {
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        if self.form == Form::Typed {
            let mut line = Vec::new();
            Fields::of_output(self.separator).write_line(key, value, &mut line)?;
            return self.out.write_all(&line).and_then(|()| self.out.write_all(b"\n"));
        }
        let [separator, value] = rest_of_line(self.separator, value, self.keeps_hadoop_rules);
        [key, separator, value, b"\n"].iter().try_for_each(|piece| self.out.write_all(piece))
    }
}

/// Prints the mapper's records. Returns its counters or its failure, and its log.
pub async fn replay(
    context: WorkerContext,
    assignment: Assignment,
    memory: u64,
    stopped: impl Future<Output = ()>,
) -> (Result<Counters, Failure>, Vec<u8>) {
    let live = Arc::new(Live::new());
    let mut work = tokio::task::spawn_blocking({
        let live = live.clone();
        move || {
            let retained = Retained::default();
            let attempt = Attempt::prepare(&context, assignment, memory, live, &retained)?;
            let mut printer = Printer {
                out: BufWriter::new(io::stdout()),
                form: attempt.form_after_map(),
                separator: attempt.stage.separator.as_bytes(),
                keeps_hadoop_rules: attempt.stage.keeps_hadoop_rules,
            };
            let mut output = TaskOutput::default();
            map_into(&attempt, &mut printer, &mut output).and_then(|_| printer.out.flush())?;
            output.counters.merge(&attempt.live.take_counters());
            io::Result::Ok(output.counters)
        }
    });
    let joined = tokio::select! {
        joined = &mut work => joined,
        () = stopped => {
            live.stop();
            work.await
        }
    };
    let outcome = joined.map_err(io::Error::other).flatten();
    (outcome.map_err(|error| live.explain(error.into())), live.log())
}
