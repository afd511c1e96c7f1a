//! Runs pip.

use std::{
    fs,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use rustix::process::Pid;

use crate::{
    model::{Failure, Reason},
    worker::{
        attempt::Attempt,
        exit,
        live::{join, kill_group},
        pipe::Pipe,
        python::interpreter::{Interpreter, cannot_start},
        stderr,
        watchdog::Watch,
    },
};

const MAX_QUOTED_LINES: usize = 5;

/// What decides which wheels suit this Python: its version, its processor and its C library.
pub fn describe_python(python: &Interpreter) -> io::Result<String> {
    const SCRIPT: &str = "import sys, sysconfig; open(sys.argv[1], 'w').write(\
        repr([sys.version_info[:2], sysconfig.get_platform(), sysconfig.get_config_var('SOABI')]))";
    let file = python.folder.code_dir().join("interpreter");
    let status = run(python.attempt, python.command().args(["-I", "-c", SCRIPT]).arg(&file))?;
    match status.success() {
        true => fs::read_to_string(file),
        false => Err(exit::failure(python.attempt, "program python3", status, "; its log should say why").into()),
    }
}

pub fn install(python: &Interpreter, entries: &[String], into: &Path) -> io::Result<()> {
    let attempt = python.attempt;
    // pip looks for the files that requirements name beside their own.
    let mut requirements = tempfile::Builder::new().prefix("packages.").tempfile_in(python.folder.working_dir())?;
    for entry in entries {
        let is_a_list = entry.ends_with(".txt") && !entry.starts_with('-');
        if is_a_list { writeln!(requirements, "-r \"{entry}\"") } else { writeln!(requirements, "{entry}") }?;
    }
    fs::create_dir(into)?;
    let mut pip = python.command();
    // With -m alone, a file of the job's such as random.py would take the place of a module that pip needs.
    const RUN_PIP: &str = "import sys; sys.path[:] = filter(None, sys.path); \
        import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)";
    pip.args(["-c", RUN_PIP]);
    pip.args(["install", "--no-input", "--no-user", "--no-cache-dir", "--disable-pip-version-check", "--target"]);
    pip.arg(into).arg("--requirement").arg(requirements.path()).env("PIP_REQUIRE_VIRTUALENV", "false");
    let status = run(attempt, pip.env("PIP_ROOT_USER_ACTION", "ignore"))?;
    if status.success() {
        return Ok(());
    }
    let failure = exit::failure(attempt, "program pip", status, "");
    if failure.reason != Reason::ProgramFailed || status.code().is_none() {
        return Err(failure.into());
    }
    // pip has tried the network again already, and no task can do without its packages.
    let message = format!("pip cannot install the packages: {}", quote(&String::from_utf8_lossy(&attempt.live.log())));
    Err(Failure { exit_code: failure.exit_code, ..Failure::new(Reason::InvalidSpec, message) }.into())
}

/// pip's last errors, or else its last line.
fn quote(log: &str) -> String {
    let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
    let errors = Vec::from_iter(lines().filter(|line| line.starts_with("ERROR:") || line.starts_with("error:")));
    match lines().next_back().unwrap_or("it said nothing") {
        last if last.contains("No module named pip") => format!("{last}; use a Python that has pip"),
        last if errors.is_empty() => last.to_owned(),
        _ => errors[errors.len().saturating_sub(MAX_QUOTED_LINES)..].join(" "),
    }
}

/// Runs a command to its end, with its output in the attempt's log.
fn run(attempt: &Attempt, command: &mut Command) -> io::Result<ExitStatus> {
    let (log, its_log) = io::pipe()?;
    let has_ended = &AtomicBool::new(false);
    let log = Pipe::of_default_size(log, &attempt.live.activity, has_ended)?;
    let mut watch = (!attempt.context.in_pod).then(Watch::prepare);
    command.stdin(Stdio::null()).stdout(its_log.try_clone()?).stderr(its_log).process_group(0);
    let mut child = command.spawn().map_err(|error| cannot_start(attempt, error))?;
    // The command holds the pipe too, which must close when the process ends.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let group = Pid::from_child(&child);
    watch.iter_mut().for_each(|watch| watch.begin(group));
    attempt.live.adopt(group);
    let outcome = thread::scope(|scope| {
        let listening = scope.spawn(|| stderr::listen(log, attempt).inspect_err(|_| kill_group(group)));
        let status = child.wait();
        kill_group(group);
        has_ended.store(true, Ordering::Release);
        join(listening).and(status)
    });
    attempt.live.release(group);
    attempt.live.activity.note().and(outcome)
}
