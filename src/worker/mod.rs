//! Runs attempts, one after another in each slot, for as long as the AppMaster has any.

mod archive;
mod arrow_program;
mod attempt;
mod bad_rows;
mod cgroup;
pub mod content;
mod environment;
mod exit;
mod extra_files;
pub mod fetch;
mod files;
mod folders;
mod host;
pub mod java;
mod limits;
pub mod live;
mod locate;
mod map;
mod merge;
pub mod native;
mod output;
mod output_file;
mod part;
mod pipe;
pub mod pod;
mod printer;
mod program;
mod python;
pub mod query_check;
pub mod reading;
mod reduce;
mod rejected;
pub mod replay;
pub mod result;
mod retained;
mod shuffle;
pub mod split;
mod stderr;
mod stdin;
mod step;
pub mod survey;
pub mod table;
pub mod transfer;
mod transfer_sizes;
pub mod variables;
mod watchdog;
mod whole_files;

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use live::{Echo, Live};
use retained::Retained;
use tokio::time::{Instant, sleep, timeout};
use variables::Variables;

use crate::{
    engine::secrets,
    model::{AttemptId, Failure, Reason, TaskId, TaskKind, TaskOutput, WorkerId},
    plan::Job,
    protocol::{Assignment, Finished, Master, Reply, Request, Work},
    store::{buffers, staging::Staging},
    system,
};

const HEARTBEAT: Duration = Duration::from_secs(1);
const SAMPLE_PAUSE: Duration = Duration::from_millis(200);
/// How long an attempt gets to stop once it is told to, and how long saving its log may take.
const GRACE: Duration = Duration::from_secs(2);
/// Room for the chunks and parts that one attempt has on their way.
const MAX_IDLE_BUFFERS: u64 = 64 << 20;

/// What the workers of one process share.
pub struct WorkerContext {
    pub staging: Staging,
    pub job: Arc<Job>,
    pub master: Arc<dyn Master>,
    /// For the job's files, working directories and spills.
    pub scratch: PathBuf,
    /// Whether the process has a container to itself, so that any OOM kill in it is the attempt's.
    pub in_pod: bool,
    /// In a local run, what a pod would have in its own environment.
    pub variables: Variables,
    pub jvms: Arc<java::IdleJvms>,
    /// Is given what each task's programs log, as it comes.
    pub echo: Option<fn(TaskId, &[u8])>,
    /// Whether a Python step may read this process's standard input, as `pdb` does.
    pub shares_stdin: bool,
    /// For a task that is replayed, the run whose shuffle and results it reads, if that is not this one.
    pub other_run: Option<Staging>,
    files: Arc<retained::Files>,
}

impl WorkerContext {
    pub fn new(staging: Staging, job: Arc<Job>, master: Arc<dyn Master>, scratch: PathBuf, in_pod: bool) -> Self {
        let jvms = Arc::new(java::IdleJvms::in_folder(scratch.clone()));
        Self {
            staging,
            job,
            master,
            scratch,
            in_pod,
            variables: Variables::default(),
            jvms,
            echo: None,
            shares_stdin: false,
            other_run: None,
            files: Arc::default(),
        }
    }

    pub fn with_jvms(self, jvms: Option<Arc<java::IdleJvms>>) -> Self {
        Self { jvms: jvms.unwrap_or(self.jvms), ..self }
    }

    pub fn with_echo(self, echo: Option<fn(TaskId, &[u8])>) -> Self {
        Self { echo, ..self }
    }

    pub fn with_variables(self, variables: Variables) -> Self {
        Self { variables, ..self }
    }
}

/// Works until the AppMaster has no more to do, or `dismissed` completes.
pub async fn serve(
    context: Arc<WorkerContext>,
    worker: WorkerId,
    memory: u64,
    slots: u32,
    dismissed: impl Future<Output = ()>,
) {
    limits::raise_open_files();
    limits::fit_allocator(memory);
    buffers::keep_up_to((memory / 16).min(MAX_IDLE_BUFFERS) as usize);
    let dismissed = dismissed.shared();
    let retained = Retained { files: context.files.clone(), ..Retained::default() };
    join_all((0..slots).map(|slot| serve_slot(&context, (worker, slot), memory, &retained, dismissed.clone()))).await;
}

async fn serve_slot(
    context: &Arc<WorkerContext>,
    (worker, slot): (WorkerId, u32),
    memory: u64,
    retained: &Retained,
    dismissed: impl Future<Output = ()>,
) {
    let mut dismissed = pin!(dismissed);
    let mut finished = None;
    loop {
        let reply = tokio::select! {
            biased;
            () = &mut dismissed => return,
            reply = context.master.call(Request::Next { worker, slot, finished: finished.take() }) => reply,
        };
        let assignment = match reply {
            Reply::Run(assignment) => *assignment,
            Reply::Exit => return,
            _ => continue,
        };
        let attempt = assignment.attempt;
        let live = Arc::new(Live::echoing(context.echo.map(|print| Echo { task: attempt.task, print })));
        live.change_intake(|intake| intake.split = split::describe(&assignment.pieces));
        if attempt.task.kind != TaskKind::Map {
            retained.sort_buffer.keep(None);
        }
        let mut work = pin!(run(context.clone(), assignment, memory, live.clone(), retained.clone()));
        let result = tokio::select! {
            biased;
            result = &mut work => Some(result),
            () = keep_in_touch(context, worker, attempt, &live) => None,
            () = keep_watch(context, attempt, &live), if context.in_pod => None,
            () = &mut dismissed => None,
        };
        if result.is_none() {
            live.stop();
            drop(timeout(GRACE, work).await);
        }
        // Whatever went wrong may have left a host in a state that would spoil the next attempt.
        if !matches!(result, Some(Ok(_))) {
            retained.hosts.drop_all();
        }
        save_log(context, attempt, &live).await;
        let Some(result) = result else { return };
        let result = result.map(|output| TaskOutput { peak_memory: live.note_memory(None), ..output });
        let result = result.map_err(|failure| live.explain(failure));
        finished = Some(Box::new(Finished { attempt, result, intake: live.intake() }));
    }
}

/// Returns when the attempt should stop.
async fn keep_in_touch(context: &WorkerContext, worker: WorkerId, attempt: AttemptId, live: &Live) {
    loop {
        sleep(HEARTBEAT).await;
        if let Reply::Exit =
            context.master.call(Request::Heartbeat { worker, attempt, heartbeat: live.heartbeat() }).await
        {
            return;
        }
    }
}

/// Samples the memory in use, and saves the log for whoever follows it. Never returns.
async fn keep_watch(context: &WorkerContext, attempt: AttemptId, live: &Live) {
    let sampling = async {
        loop {
            sleep(SAMPLE_PAUSE).await;
            live.note_memory(cgroup::memory_in_use());
        }
    };
    let saving = async {
        let began = Instant::now();
        loop {
            // The log is saved less and less often, or a thousand tasks that print much would flood the store.
            sleep((began.elapsed() / 20).clamp(2 * HEARTBEAT, 30 * HEARTBEAT)).await;
            if live.log_has_grown() {
                save_log(context, attempt, live).await;
            }
        }
    };
    tokio::join!(sampling, saving);
}

async fn run(
    context: Arc<WorkerContext>,
    assignment: Assignment,
    memory: u64,
    live: Arc<Live>,
    retained: Retained,
) -> Result<TaskOutput, Failure> {
    let id = assignment.attempt;
    tracing::debug!(attempt = %id, "starting");
    let oom_kills = || context.in_pod.then(cgroup::oom_kills).flatten();
    let kills_before = oom_kills();
    let work = system::spawn_blocking({
        let context = context.clone();
        move || {
            limits::release_freed_memory();
            let share = memory / assignment.sharers;
            let attempt = attempt::Attempt::prepare(&context, assignment, share, live, &retained)?;
            let output = match id.task.kind {
                _ if let Work::Survey = attempt.assignment.work => return survey::run(&attempt),
                _ if let Work::Copy(kept) = &attempt.assignment.work => output_file::copy_kept(&attempt, kept)?,
                TaskKind::Map | TaskKind::Reduce if attempt.stage.runs_java() => java::run(&attempt)?,
                TaskKind::Map if attempt.only_copies() => map::copy_result(&attempt)?,
                TaskKind::Map => map::run(&attempt)?,
                TaskKind::Merge => merge::run(&attempt)?,
                TaskKind::Reduce => reduce::run(&attempt)?,
            };
            attempt.complete(output)
        }
    });
    let result = work.map(|joined| Ok(joined.map_err(std::io::Error::other)??)).await;
    // This holds even after exit code 0, since a shell does not notice when the kernel kills a process in its pipeline.
    if oom_kills() > kills_before {
        let exit_code = result.err().and_then(|failure: Failure| failure.exit_code);
        return Err(Failure { exit_code, ..Failure::out_of_memory(memory) });
    }
    result.inspect_err(|failure| {
        if context.in_pod && failure.reason != Reason::Killed {
            tracing::warn!(attempt = %id, failure = secrets::known().hide_in_text(&failure.message), "failed");
        }
    })
}

/// Saving a log may take a short while, but its failure never fails the attempt.
async fn save_log(context: &WorkerContext, attempt: AttemptId, live: &Live) {
    let log = live.log();
    if !log.is_empty() && !matches!(timeout(GRACE, context.staging.put_log(attempt, log.into())).await, Ok(Ok(()))) {
        tracing::warn!(%attempt, "could not save the attempt's log");
    }
}
