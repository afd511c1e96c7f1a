//! Runs a Python function as a step, in a host.

mod columns;
mod faults;
mod groups;
mod interpreter;
mod marshal;
mod output;
mod packages;
mod records;

use std::{collections::BTreeMap, fs, io, process::Command};

use faults::Faults;
use interpreter::Interpreter;
use serde_json::json;

use super::{
    attempt::Attempt,
    environment,
    host::{FrameWriter, Host, HostFolder, Loaded},
    step::Position,
};
use crate::{
    engine::{Sink, Source, Step, typed::Form},
    model::InputFormat,
    plan::{self, Python},
};

macro_rules! embedded {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../python/", $name)))),*]
    };
}

/// The first is the script to run.
const HOST_CODE: [(&str, &str); 10] = embedded![
    "kmr_host.py",
    "kmr/__init__.py",
    "kmr/_context.py",
    "kmr/_faults.py",
    "kmr/_frames.py",
    "kmr/_host.py",
    "kmr/_output.py",
    "kmr/_steps.py",
    "kmr/_values.py",
    "kmr/testing.py"
];

pub struct PythonStep<'a> {
    attempt: &'a Attempt<'a>,
    python: &'a Python,
    position: Position<'a>,
    /// The form of its input.
    form: Form,
    /// What messages call it, as in "mapper job.py:words".
    name: String,
    loaded: Loaded,
}

impl<'a> PythonStep<'a> {
    /// Loads the step now, so that one which cannot be loaded fails before it has any input.
    pub fn start(attempt: &'a Attempt, python: &'a Python, position: Position<'a>, form: Form) -> io::Result<Self> {
        let result_files = attempt.assignment.result_files.iter().flat_map(|(_, pieces)| pieces);
        let loaded = Loaded {
            stage: attempt.stage.name,
            role: position.name(),
            call: python.call.clone(),
            result_files: result_files.map(|piece| piece.attempt).collect(),
        };
        let name = format!("{} {}", position.name(), python.call.target);
        let step = Self { attempt, python, position, form, name, loaded };
        step.with_host(|_| Ok(())).map(|()| step)
    }

    /// A host is kept only if `work` succeeds.
    fn with_host(&self, work: impl FnOnce(&Host) -> io::Result<()>) -> io::Result<()> {
        let hosts = &self.attempt.retained.hosts;
        let host = hosts.take(&self.loaded).map_or_else(|| self.load(), Ok)?;
        work(&host).map(|()| hosts.keep(self.loaded.clone(), host))
    }

    fn load(&self) -> io::Result<Host> {
        let attempt = self.attempt;
        let folder = HostFolder::create(attempt)?;
        let code = folder.code_dir();
        fs::create_dir(code.join("kmr"))?;
        HOST_CODE.into_iter().try_for_each(|(name, source)| fs::write(code.join(name), source))?;
        let interpreter = Interpreter { attempt, env: &self.python.process.env, folder: &folder };
        let packages = (!attempt.stage.packages.is_empty()).then(|| packages::provide(&interpreter)).transpose()?;
        let mut command = interpreter.command();
        command.arg(code.join(HOST_CODE[0].0));
        let host = Host::spawn(command, folder, attempt.context.in_pod);
        let host = host.map_err(|error| interpreter::cannot_start(attempt, error))?;

        let call = &self.python.call;
        let load = json!({
            "target": call.target,
            "role": self.position.name(),
            "others": self.other_steps(),
            "packages": packages.as_deref().map(|folder| folder.to_string_lossy()),
            "properties": attempt.stage.properties,
            "batchSize": call.batch_size,
            "wholeTask": call.is_whole_task,
            "rejects": Some(call.max_rejected).filter(|&limit| limit > 0),
        });
        self.exchange(&host, |frames| frames.send_json(b'L', &load), None).map(|()| host)
    }

    /// The job's steps that would find the same files and the same Python. A slip in one is then found at once.
    fn other_steps(&self) -> Vec<&str> {
        let job = &self.attempt.context.job;
        let own = self.attempt.stage;
        let is_alike = |stage: &&plan::Stage| {
            stage.image == own.image
                && stage.result_files == own.result_files
                && job.files_of(stage.name) == job.files_of(own.name)
        };
        let steps = job.plan.stages.iter().filter(is_alike).flat_map(plan::Stage::steps);
        let targets = steps.filter_map(|step| Some(step.python()?.call.target.as_str()));
        targets.filter(|target| *target != self.python.call.target).collect()
    }

    /// `output` is `None` while the step loads.
    fn exchange(
        &self,
        host: &Host,
        send: impl FnOnce(&mut FrameWriter) -> io::Result<()> + Send,
        output: Option<&mut dyn Sink>,
    ) -> io::Result<()> {
        let is_loading = output.is_none();
        let mut faults = Faults::new(self);
        let ended =
            host.exchange(self.attempt, &self.name, send, |frames| output::receive(self, frames, output, &mut faults));
        ended?.map_err(|fault| faults.fail(&fault, is_loading))?;
        faults.finish()
    }

    fn start_task(&self, frames: &mut FrameWriter) -> io::Result<()> {
        let input = self.attempt.input;
        let mut variables = Command::new("");
        environment::apply(&mut variables, self.attempt, &self.python.process.env, None);
        // The host keeps its own temporary folder.
        let env = variables.get_envs().filter(|(name, _)| *name != "TMPDIR");
        let env = env.map(|(name, value)| (name.to_string_lossy(), value.map(|value| value.to_string_lossy())));
        let is_mapper = matches!(self.position, Position::Mapper(_));
        let has_rows = matches!(input.format, InputFormat::Csv | InputFormat::JsonLines | InputFormat::Parquet);
        let start = json!({
            "env": BTreeMap::from_iter(env),
            "outputDir": self.attempt.extra_files_dir().to_string_lossy(),
            "parsesJson": is_mapper && has_rows,
        });
        frames.send_json(b'S', &start)
    }

    /// The file that a mapper's piece is in, unless it reads a result.
    fn url_of(&self, piece: usize) -> Option<&'a str> {
        let piece = match (self.position, self.attempt.input.format) {
            (Position::Mapper(only), InputFormat::WholeFile) => only,
            (Position::Mapper(_), _) => self.attempt.assignment.pieces.get(piece),
            _ => None,
        };
        piece.map(|(file, _)| file.url.as_str())
    }
}

impl Step for PythonStep<'_> {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        let send = |frames: &mut FrameWriter| {
            self.start_task(frames)?;
            match self.position {
                Position::Mapper(_) => records::send(self, input, frames)?,
                Position::Combiner | Position::Reducer => groups::send(self.form, input, frames)?,
            }
            frames.send(b'E', &[])
        };
        self.with_host(|host| self.exchange(host, send, Some(output)))
    }
}
