//! `kmr run`: jobs on this machine.

use std::{
    cell::Cell,
    collections::BTreeSet,
    fs,
    num::NonZero,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail, ensure};

use super::{
    display::{self, Meter},
    replay,
    source::{ParameterArgs, Source},
};
use crate::{
    api::manifest::{Manifest, Sources, expand_home},
    local::{self, Purpose},
    model::{Failure, Reason, StageProgress, TaskId},
    plan::Places,
    report::{Outcome, Record, Report, Standalone, Summary},
    scheduler::Progress,
    store::{Location, staging::Staging},
    web::page,
    worker,
};

/// How much of the attempts' logs goes into a page.
const MAX_LOGS: usize = 16 << 20;

const EXAMPLES: &str = "\
Examples:
  kmr run job.yaml --html report.html
  kmr run job.yaml --task m-000003 >records.txt";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A manifest with MapReduceJobs and their ConfigMaps, or - for standard input. Relative paths start at its folder.
    file: PathBuf,
    #[command(flatten)]
    parameters: ParameterArgs,
    /// Only the job of this name, after those that it depends on.
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Takes for granted that dependencies have succeeded: those of --job, and those that are not in the manifest.
    #[arg(long)]
    no_deps: bool,
    /// How many tasks to run at once. Default: one for each core.
    #[arg(long)]
    workers: Option<NonZero<usize>>,
    /// Writes the job's web page to this file, whether or not it succeeds.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Runs only this map task's mapper, prints its records and its stderr, and writes no output.
    #[arg(long, conflicts_with_all = ["workers", "html"])]
    task: Option<TaskId>,
    /// Takes the task's split from the run with this status.staging. By default the input is split afresh.
    #[arg(long, requires = "task", value_name = "URL", value_parser = parse_location)]
    staging: Option<Location>,
}

fn parse_location(text: &str) -> Result<Location, String> {
    expand_home(text).map_err(|error| error.to_string())?.to_string_lossy().parse()
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    let source = Source::read(&args.file, &args.parameters)?;
    let mut jobs = source.local_jobs()?;
    let is_chosen = |job: &Manifest| args.job.as_ref().is_none_or(|name| *name == job.name);
    let needs_one = args.job.is_some() || args.task.is_some() || args.html.is_some();
    let names = Vec::from_iter(jobs.iter().map(|job| job.name.as_str())).join(", ");
    ensure!(jobs.iter().filter(|job| is_chosen(job)).count() == 1 || !needs_one, "choose one of {names} with --job");
    if args.no_deps || args.task.is_some() {
        jobs.retain(is_chosen);
    } else {
        jobs = with_dependencies(jobs, is_chosen)?;
    }

    let sources = Sources::new(&source.documents, |name| std::env::var(name).ok());
    let variables = |job: &Manifest| {
        let resolved = sources.resolve(&job.spec, job.document["metadata"]["namespace"].as_str());
        resolved.map_err(|why| anyhow!("cannot run {} on this machine: {why}", job.name))
    };
    // Every job's variables are checked before any job runs. They are not kept, since each job would hold a copy of its
    // ConfigMaps.
    jobs.iter().try_for_each(|job| variables(job).map(drop))?;
    let html = args.html.as_ref().map(expand_home).transpose()?;
    for job in jobs {
        worker::variables::provide(variables(&job)?);
        match args.task {
            Some(task) => replay::main(&job, task, args.staging.clone()).await?,
            None if is_chosen(&job) => run(&job, Purpose::Chosen, args.workers, html.as_deref()).await?,
            None => run_dependency(&job, args.workers).await?,
        }
    }
    Ok(())
}

/// In `jobs`, and in the result, each comes after those that it depends on.
fn with_dependencies(jobs: Vec<Manifest>, is_chosen: impl Fn(&Manifest) -> bool) -> anyhow::Result<Vec<Manifest>> {
    let mut awaited = BTreeSet::new();
    let mut needed = Vec::new();
    for job in jobs.into_iter().rev() {
        if awaited.remove(&job.name) || is_chosen(&job) {
            awaited.extend(job.dependencies().map(str::to_owned));
            needed.push(job);
        }
    }
    if let Some(missing) = awaited.first() {
        bail!("dependsOn names {missing}, which is not in the manifest; add it, or pass --no-deps if it has succeeded");
    }
    needed.reverse();
    Ok(needed)
}

async fn run_dependency(manifest: &Manifest, workers: Option<NonZero<usize>>) -> anyhow::Result<()> {
    match run(manifest, Purpose::Dependency, workers, None).await {
        Err(error) if error.downcast_ref::<Failure>().is_some_and(|failure| failure.reason == Reason::AlreadyDone) => {
            display::say(&format!("{} has succeeded already.", manifest.name));
            Ok(())
        }
        outcome => outcome,
    }
}

pub async fn run(
    manifest: &Manifest,
    purpose: Purpose,
    workers: Option<NonZero<usize>>,
    html: Option<&Path>,
) -> anyhow::Result<()> {
    let workers = workers.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let plural = if workers == 1 { "" } else { "s" };
    display::say(&format!("Running {} locally, with no cluster, on {workers} worker{plural}.", manifest.name));
    if let Some(image) = &manifest.spec.image {
        display::say(&format!("Commands run on this machine, not in {image}."));
    }
    let mut page_written = Ok(());
    let write = async |staging: &Staging| {
        if let Some(file) = html {
            page_written = write_page(&manifest.name, staging, file)
                .await
                .with_context(|| format!("cannot write {}", file.display()));
        }
    };
    let success = local::run(manifest, purpose, workers, show_progress(), write).await?;
    let files = success.files.len();
    let bytes = success.files.iter().map(|file| file.size).sum::<u64>();
    let details = display::counters(&success.counters) + &display::skipped(&success.skipped);
    let output = Places::of(&manifest.spec)?.output;
    display::say(&format!(
        "{details}Succeeded: {files} file{}, {bytes} bytes, in {output}",
        if files == 1 { "" } else { "s" }
    ));
    page_written
}

/// Shows progress at most once a second, so that a short job shows none.
fn show_progress() -> impl Fn(&Progress) {
    let meter = Meter::default();
    let shown_at = Cell::new(Instant::now());
    move |progress| {
        if shown_at.get().elapsed() >= Duration::from_secs(1) {
            let tasks = progress.maps.zip(progress.reduces).map(|(maps, reduces)| (maps.into(), reduces.into()));
            let running = StageProgress::describe_running(&progress.stages).unwrap_or_default();
            meter.show(&format!("{}%", progress.percent), tasks, &running);
            shown_at.set(Instant::now());
        }
    }
}

async fn write_page(name: &str, staging: &Staging, file: &Path) -> anyhow::Result<()> {
    let mut record = Record::default();
    let mut report = Report::new(Summary::blank(String::new(), name.into(), 1));
    record.fill(&mut report, staging, 0).await?;
    record.conclude(&mut report, staging).await?;
    let logged = Record::log_versions(staging).await?;
    let mut room = MAX_LOGS;
    let mut wanted: Vec<_> = report.attempts.iter().filter(|attempt| logged.contains_key(&attempt.id)).collect();
    wanted.sort_by_key(|attempt| attempt.outcome != Outcome::Failed);
    let mut logs = std::collections::BTreeMap::new();
    for attempt in wanted {
        let log = if room > 0 { Record::log(staging, attempt.id).await? } else { None };
        let mut log = log.unwrap_or("[left out, because the page holds only 16Mi of logs]".into());
        record.spec.hide_values_in(&mut log);
        room = room.saturating_sub(log.len());
        logs.insert(attempt.id, log);
    }
    fs::write(file, page::html(Some(&Standalone { report, logs })))?;
    display::say(&format!("Wrote {}.", file.display()));
    Ok(())
}
