//! Runs a user's command as a step, over the Hadoop Streaming protocol.

use std::{
    fs,
    io::{self, BufWriter, Read, Write},
    os::unix::{
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    thread,
};

use rustix::process::{Pid, WaitOptions, waitpgid};

use super::{attempt::Attempt, environment, live::kill_group, pipe::Pipe, rules, stderr};
use crate::{
    api::{CombineSpec, TaskSpec},
    engine::{
        Sink, Source, Step,
        cut::Cut,
        lines::{LineReader, LineRules},
        splits::{InputFile, Piece},
    },
    model::{Failure, Reason},
};

const PIPE_BUFFER: usize = 64 << 10;

pub struct Program<'a> {
    attempt: &'a Attempt<'a>,
    /// What messages call it.
    role: &'static str,
    command: &'a [String],
    /// Its environment, and the exit codes that mean success.
    task: &'a TaskSpec,
    piece: Option<&'a (InputFile, Piece)>,
    /// `None` if it gets only values.
    input_separator: Option<&'a str>,
    cut: Cut,
}

impl<'a> Program<'a> {
    pub fn mapper(attempt: &'a Attempt, piece: &'a (InputFile, Piece)) -> Self {
        let (spec, task) = (attempt.spec, &attempt.spec.map.task);
        Self {
            attempt,
            role: "mapper",
            command: task.command.as_deref().unwrap_or_default(),
            task,
            piece: Some(piece),
            input_separator: spec.input.send_key().then(|| task.input_separator()),
            cut: rules::map_cut(spec),
        }
    }

    pub fn combiner(attempt: &'a Attempt, combine: &'a CombineSpec) -> Self {
        let shuffle = attempt.spec.shuffle();
        let key_fields = combine.output_key_fields.map_or(shuffle.key_fields(), |fields| fields as usize);
        Self {
            role: "combiner",
            command: combine.command.as_deref().unwrap_or_default(),
            task: &attempt.spec.map.task,
            piece: attempt.assignment.pieces.first(),
            cut: Cut::new(combine.output_separator.as_deref().unwrap_or(shuffle.separator()), key_fields),
            ..Self::reducer(attempt)
        }
    }

    pub fn reducer(attempt: &'a Attempt) -> Self {
        let reduce = attempt.spec.reduce.as_ref().expect("only a job with a reduce step has reducers or combiners");
        let key_fields = reduce.output_key_fields.unwrap_or(1) as usize;
        Self {
            attempt,
            role: "reducer",
            command: reduce.task.command.as_deref().unwrap_or_default(),
            task: &reduce.task,
            piece: None,
            input_separator: Some(reduce.task.input_separator()),
            cut: Cut::new(reduce.output_separator.as_deref().unwrap_or("\t"), key_fields),
        }
    }

    fn spawn(&self) -> io::Result<Child> {
        let (name, arguments) = self.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let program = find_program(name, &self.attempt.working_dir());
        let start = |command: &mut Command| {
            environment::apply(command, self.attempt, self.task, self.piece);
            command.args(arguments).current_dir(self.attempt.working_dir()).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
        };
        let started = match start(&mut Command::new(&program)) {
            // A script with no `#!` line is a shell script, to Hadoop as to any shell.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => start(Command::new("/bin/sh").arg(&program)),
            started => started,
        };
        started.map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::NotFound if program.is_absolute() && program.is_file() => {
                    "; its #! line names a missing interpreter, or ends in a Windows line break"
                }
                io::ErrorKind::NotFound => "; add it to files, or use an image that has it",
                _ => "",
            };
            Failure::new(Reason::ProgramFailed, format!("cannot start the {} {name:?}: {error}{advice}", self.role))
                .into()
        })
    }

    fn feed(&self, input: &mut dyn Source, stdin: ChildStdin) -> io::Result<()> {
        let mut stdin = BufWriter::with_capacity(PIPE_BUFFER, Pipe::new(stdin, &self.attempt.live.pulse));
        let mut write_all = || {
            while let Some(record) = input.next()? {
                if let Some(separator) = self.input_separator {
                    stdin.write_all(record.key)?;
                    match separator.as_bytes() {
                        // Its length is then known, which saves a call.
                        &[byte] => stdin.write_all(&[byte])?,
                        bytes => stdin.write_all(bytes)?,
                    }
                }
                stdin.write_all(record.value)?;
                stdin.write_all(b"\n")?;
            }
            stdin.flush()
        };
        match write_all() {
            // It has read all that it wants. Its exit code says whether that is well.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    fn drain(&self, stdout: ChildStdout, output: &mut dyn Sink) -> io::Result<()> {
        let rules = LineRules::newlines(self.attempt.spec.input.max_record_size().0 as usize);
        let mut lines = LineReader::new(Pipe::new(stdout, &self.attempt.live.pulse), 0, &rules);
        let name_the_program = |error: io::Error| {
            let failure = Failure::from(error);
            Failure { message: format!("in the {}'s output, {failure}", self.role), ..failure }
        };
        while lines.advance().map_err(name_the_program)?.is_some() {
            let (key, value) = self.cut.apply(lines.line());
            output.push(key, value)?;
        }
        Ok(())
    }

    fn judge(&self, status: ExitStatus) -> Result<(), Failure> {
        let (role, codes) = (self.role, &self.task.success_exit_codes);
        let (code, message) = match (status.code(), status.signal().unwrap_or_default()) {
            (Some(_), _) if self.task.ignore_exit_code == Some(true) => return Ok(()),
            (Some(0), _) if codes.is_empty() => return Ok(()),
            (Some(code), _) if codes.contains(&(code as u8)) => return Ok(()),
            (Some(code), _) => (code, format!("the {role} exited with code {code}")),
            (None, signal) => (128 + signal, format!("the {role} was ended by signal {signal}")),
        };
        let message = match self.script_from_windows() {
            Some(name) => format!("{message}; {name} has Windows line ends (CRLF), so save it with LF"),
            None => format!("{message}; its stderr should say why"),
        };
        Err(Failure { exit_code: Some(code), ..Failure::new(Reason::ProgramFailed, message) })
    }

    /// A file of the job that the command runs directly or with a shell, where a CR is taken for part of a word.
    fn script_from_windows(&self) -> Option<&str> {
        let is_shell = |text: &str| text.split_whitespace().any(|word| word.ends_with("sh"));
        self.command.iter().map(String::as_str).find(|word| {
            let mut start = Vec::new();
            let file = fs::File::open(self.attempt.working_dir().join(word));
            _ = file.and_then(|file| file.take(1024).read_to_end(&mut start));
            let start = String::from_utf8_lossy(&start);
            let first_line = start.split_once('\n').and_then(|(line, _)| line.strip_suffix('\r'));
            first_line.is_some_and(|line| {
                line.starts_with("#!") && (is_shell(line) || *word == self.command[0]) || is_shell(word)
            })
        })
    }

    fn converse(&self, mut child: Child, group: Pid, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        let (Some(stdin), Some(stdout), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are pipes");
        };
        // Whichever side fails ends the program, and so frees the other sides from their pipes.
        let or_kill = |outcome: io::Result<()>| outcome.inspect_err(|_| kill_group(group));
        let join = |thread: thread::ScopedJoinHandle<io::Result<()>>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        thread::scope(|scope| {
            let feeding = scope.spawn(|| or_kill(self.feed(input, stdin)));
            let listening = scope.spawn(|| or_kill(stderr::listen(errors, self.attempt)));
            let exiting = scope.spawn(|| or_kill(child.wait().and_then(|status| Ok(self.judge(status)?))));
            let drained = or_kill(self.drain(stdout, output));
            let exited = join(exiting);
            kill_group(group);
            // The exit comes last, since an error on our side is what killed the program.
            drained.and(join(feeding)).and(join(listening)).and(exited)
        })
    }
}

impl Step for Program<'_> {
    fn run(&self, input: &mut dyn Source, output: &mut dyn Sink) -> io::Result<()> {
        let child = self.spawn()?;
        let (group, live) = (Pid::from_child(&child), &self.attempt.live);
        live.adopt(group);
        let outcome = self.converse(child, group, input, output);
        live.release(group);
        // In a pod this process is the first, and inherits every orphan.
        while let Ok(Some(_)) = waitpgid(group, WaitOptions::empty()) {}
        live.pulse.beat().and(outcome)
    }
}

/// The job's own files come before `PATH`.
fn find_program(name: &str, working_dir: &Path) -> PathBuf {
    let shipped = working_dir.join(name);
    match fs::metadata(&shipped) {
        Ok(metadata) if metadata.is_file() && !name.starts_with('/') => {
            // An archive may not have kept the mode. If this fails, so does the start, with a better message.
            _ = fs::set_permissions(&shipped, fs::Permissions::from_mode(metadata.permissions().mode() | 0o111));
            shipped
        }
        _ => name.into(),
    }
}
