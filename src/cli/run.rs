//! `kmr run`: jobs on this machine.

use std::{
    cell::Cell,
    fs,
    num::NonZero,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};

use super::{
    display::{self, Meter},
    replay,
    source::Source,
};
use crate::{
    api::manifest::Manifest,
    appmaster::local,
    model::TaskId,
    report::{Outcome, Record, Report, Standalone, Summary},
    scheduler::Progress,
    store::{Location, output::Places, staging::Staging},
    web::page,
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
    /// Only the job of this name.
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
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
    #[arg(long, requires = "task", value_name = "URL")]
    staging: Option<Location>,
}

pub async fn main(args: Args) -> anyhow::Result<()> {
    let mut jobs = Source::read(&args.file)?.local_jobs()?;
    let names = Vec::from_iter(jobs.iter().map(|job| job.name.as_str())).join(", ");
    jobs.retain(|job| args.job.as_ref().is_none_or(|name| *name == job.name));
    let needs_one = args.job.is_some() || args.task.is_some() || args.html.is_some();
    ensure!(jobs.len() == 1 || !needs_one, "choose one of {names} with --job");
    for job in &jobs {
        match args.task {
            Some(task) => replay::main(job, task, args.staging.clone()).await?,
            None => run(job, args.workers, args.html.as_deref()).await?,
        }
    }
    Ok(())
}

pub async fn run(manifest: &Manifest, workers: Option<NonZero<usize>>, html: Option<&Path>) -> anyhow::Result<()> {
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
    let success = local::run(manifest, workers, show_progress(), write).await?;
    let (files, bytes) = (success.files.len(), success.files.iter().map(|file| file.size).sum::<u64>());
    let (details, output) = (
        display::counters(&success.counters) + &display::skipped(&success.skipped),
        Places::of(&manifest.spec)?.output,
    );
    display::say(&format!(
        "{details}Succeeded: {files} file{}, {bytes} bytes, in {output}",
        if files == 1 { "" } else { "s" }
    ));
    page_written
}

/// Once a second at most, so that a short job shows none.
fn show_progress() -> impl Fn(&Progress) {
    let (meter, shown_at) = (Meter::default(), Cell::new(Instant::now()));
    move |progress| {
        if shown_at.get().elapsed() >= Duration::from_secs(1) {
            meter.show(&format!("{}%", progress.percent), progress.maps.zip(progress.reduces), "");
            shown_at.set(Instant::now());
        }
    }
}

async fn write_page(name: &str, staging: &Staging, file: &Path) -> anyhow::Result<()> {
    let (mut record, mut report) = (Record::default(), Report::new(Summary::blank(String::new(), name.into(), 1)));
    record.fill(&mut report, staging, 0).await?;
    record.conclude(&mut report, staging).await?;
    let (logged, mut room) = (Record::log_versions(staging).await?, MAX_LOGS);
    let mut wanted: Vec<_> = report.attempts.iter().filter(|attempt| logged.contains_key(&attempt.id)).collect();
    wanted.sort_by_key(|attempt| attempt.outcome != Outcome::Failed);
    let mut logs = std::collections::BTreeMap::new();
    for attempt in wanted {
        let log = if room > 0 { Record::log(staging, attempt.id).await? } else { None };
        let log = log.unwrap_or("[left out, because the page holds only 16Mi of logs]".into());
        room = room.saturating_sub(log.len());
        logs.insert(attempt.id, log);
    }
    fs::write(file, page::html(Some(&Standalone { report, logs })))?;
    display::say(&format!("Wrote {}.", file.display()));
    Ok(())
}
