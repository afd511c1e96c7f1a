//! The command line.

mod display;
mod run;
mod ship;
mod streaming;
mod submit;

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::{api, appmaster, operator, pods::version, worker};

/// MapReduce for Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs a job on this machine, with no cluster.
    Run(run::Args),
    /// Prints a job's spec with its defaults, and its splits. Runs nothing.
    Plan {
        /// A manifest with one MapReduceJob.
        file: PathBuf,
    },
    /// Applies a job to the current cluster.
    Submit(submit::Args),
    /// Runs a Hadoop Streaming job, given the arguments of `hadoop jar hadoop-streaming.jar`.
    #[command(disable_help_flag = true, override_help = streaming::USAGE)]
    Streaming {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Prints the CustomResourceDefinitions.
    Crd,
    /// Runs the operator. The chart does this.
    Operator(operator::Args),
    #[command(hide = true)]
    Appmaster(appmaster::cluster::Args),
    #[command(hide = true)]
    Worker(worker::pod::Args),
    #[command(hide = true)]
    Install { to: PathBuf },
}

/// Runs `kmr` with the process's arguments.
pub fn main() -> ExitCode {
    let role = std::env::args().nth(1).unwrap_or_default();
    if let Some(problem) = std::env::var(version::VARIABLE).ok().and_then(|stamp| version::mismatch(&role, &stamp)) {
        display::say(&problem);
        return version::EXIT_MISMATCH.into();
    }
    let command = Cli::parse().command;
    let is_service = matches!(command, Command::Operator(_) | Command::Appmaster(_) | Command::Worker(_));
    start_logging(is_service);
    crate::install_tls_provider();
    resolve_names_without_plugins();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command));
        // A thread may be stuck on a pipe that some escaped process holds open.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        display::error(&error);
        ExitCode::FAILURE
    })
}

async fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => run::main(args).await?,
        Command::Plan { file } => run::plan(&file).await?,
        Command::Submit(args) => submit::main(args).await?,
        Command::Streaming { arguments } => return Ok(streaming::main(&arguments).await),
        Command::Crd => print(&api::schema::definitions_yaml())?,
        Command::Operator(args) => operator::main(args).await?,
        Command::Appmaster(args) => return appmaster::cluster::main(args).await,
        Command::Worker(args) => worker::pod::main(args).await?,
        Command::Install { to } => worker::pod::install(&to)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn start_logging(is_service: bool) {
    let setting = std::env::var("KMR_LOG").unwrap_or_else(|_| if is_service { "info" } else { "warn" }.into());
    // A bare level is about kmr, and not about the libraries under it.
    let filter = EnvFilter::new(if setting.contains('=') { setting } else { format!("error,kmr={setting}") });
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    let log = log.with_ansi(std::io::stderr().is_terminal());
    match std::env::var("KMR_LOG_FORMAT").as_deref() {
        Ok("json") => log.json().flatten_event(true).init(),
        _ if is_service => log.init(),
        _ => log.without_time().init(),
    }
}

/// A static glibc would load the name service plugins of whatever image it finds itself in, and crash on them.
fn resolve_names_without_plugins() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: both strings are static and end in NUL, and no other thread exists yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
