//! The Python of the job's image or of this machine, with a step's variables.

use std::{io, process::Command};

use crate::{
    engine::is_machines_fault,
    model::{Failure, Reason},
    worker::{attempt::Attempt, environment, host::HostFolder},
};

pub struct Interpreter<'a> {
    pub attempt: &'a Attempt<'a>,
    pub env: &'a [(String, String)],
    pub folder: &'a HostFolder,
}

impl Interpreter<'_> {
    pub fn command(&self) -> Command {
        let mut command = Command::new("python3");
        // With a fixed seed, a set has the same order in every attempt.
        command.env("PYTHONHASHSEED", "0").env("TMPDIR", self.folder.temp_dir());
        // A step that read its first task's variables as it loaded would keep them for all the others.
        environment::apply_those_of_stage(&mut command, self.attempt, self.env);
        command.current_dir(self.folder.working_dir());
        command
    }
}

pub fn cannot_start(attempt: &Attempt, error: io::Error) -> io::Error {
    let message = match (error.kind(), &attempt.stage.image) {
        _ if is_machines_fault(&error) => return error,
        (io::ErrorKind::NotFound, _) if !attempt.context.in_pod => {
            "this machine has no python3 on its PATH; install Python 3.9 or later".into()
        }
        (io::ErrorKind::NotFound, Some(image)) => {
            format!("the image {image} has no python3 on its PATH; use one with Python 3.9 or later, or name no image")
        }
        (io::ErrorKind::NotFound, None) => {
            "the chart's pythonImage has no python3 on its PATH; name an image with Python 3.9 or later".into()
        }
        _ => format!("cannot start python3: {error}"),
    };
    Failure::new(Reason::InvalidSpec, message).into()
}
