//! Running the programs that a user would run.

use std::{
    io::{Seek, Write},
    process::{Child, Command},
};

pub trait Run {
    /// Standard output, or an error that quotes the command and its standard error.
    fn feed(&mut self, input: &str) -> Result<Vec<u8>, String>;

    fn try_run(&mut self) -> Result<String, String> {
        self.feed("").map(|output| String::from_utf8_lossy(&output).into_owned())
    }

    #[track_caller]
    fn run(&mut self) -> String {
        match self.try_run() {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        }
    }
}

impl Run for Command {
    fn feed(&mut self, input: &str) -> Result<Vec<u8>, String> {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        let output = self.stdin(stdin).output();
        // Not the command's own debug text, which would show keys in its environment.
        let words: Vec<_> = [self.get_program()].into_iter().chain(self.get_args()).collect();
        match output {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => Err(format!("{words:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr))),
            Err(error) => Err(format!("{words:?}: {error}")),
        }
    }
}

/// A process that ends with its owner.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
