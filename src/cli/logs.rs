//! `kmr logs`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::ensure;

use super::{
    cluster::{Target, job_name},
    display,
    gateway::Gateway,
};
use crate::{
    model::{AttemptId, TaskId},
    report::{Attempt, LogVersions, Outcome, Report},
};

/// The most logs that are printed at a time. Naming a task selects fewer.
const MAX_LOGS: usize = 100;
const PAUSE: Duration = Duration::from_secs(1);
/// How much of the end of a log is kept, to find the place again after its start has been dropped.
const BOOKMARK: usize = 1024;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kmr logs wordcount --failed\n  kmr logs wordcount m-000003\n  kmr logs wordcount --follow"
)]
pub struct Args {
    #[arg(value_parser = job_name)]
    job: String,
    /// Only this task, such as m-000003, or this attempt.
    #[arg(value_parser = parse_task)]
    task: Option<String>,
    /// Only attempts that failed.
    #[arg(long)]
    failed: bool,
    /// Goes on until the run ends.
    #[arg(long, short)]
    follow: bool,
    /// An earlier run, by its number.
    #[arg(long)]
    run: Option<i32>,
    #[command(flatten)]
    target: Target,
}

fn parse_task(text: &str) -> Result<String, String> {
    text.parse::<AttemptId>().map(|id| id.to_string()).or_else(|_| text.parse::<TaskId>().map(|id| id.to_string()))
}

/// How far a log has been printed.
#[derive(Default)]
struct Place {
    version: String,
    length: usize,
    bookmark: String,
}

impl Place {
    fn advance<'a>(&mut self, log: &'a str) -> &'a str {
        let start = match log.get(..self.length) {
            Some(seen) if seen.ends_with(&self.bookmark) => self.length,
            _ => log.rfind(&self.bookmark).map_or(0, |found| found + self.bookmark.len()),
        };
        (self.length, self.bookmark) =
            (log.len(), log[log.ceil_char_boundary(log.len().saturating_sub(BOOKMARK))..].into());
        &log[start..]
    }
}

struct Printer<'a> {
    args: &'a Args,
    gateway: Gateway,
    places: BTreeMap<AttemptId, Place>,
    failed: BTreeSet<AttemptId>,
    tolerant: BTreeSet<TaskId>,
    /// Why attempts failed, until that is printed.
    untold: BTreeMap<AttemptId, Option<String>>,
    /// The attempt whose heading was printed last.
    current: Option<AttemptId>,
}

pub async fn main(args: Args, outer: Target) -> anyhow::Result<()> {
    let gateway = Gateway::open(&args.target.clone().or(outer).connect().await?).await;
    let mut printer = Printer {
        args: &args,
        gateway,
        places: BTreeMap::new(),
        failed: BTreeSet::new(),
        tolerant: BTreeSet::new(),
        untold: BTreeMap::new(),
        current: None,
    };
    let mut run = args.run;
    let mut seen = 0;
    loop {
        let report: Report = printer.gateway.json(&args.job, run, seen).await?;
        ensure!(
            !report.attempts.is_empty() || seen > 0 || report.unavailable.is_none(),
            "{}",
            report.unavailable.unwrap_or_default()
        );
        (run, seen) = (report.job.run_number, seen + report.attempts.len());
        // A task that passed over a whole file has succeeded, but its log says why.
        printer.tolerant.extend(report.skipped.iter().flat_map(|skipped| skipped.task.parse::<TaskId>()));
        let is_staged = report.staging.is_some();
        let left_out = if is_staged { printer.catch_up(&report.attempts, run).await? } else { 0 };
        if !args.follow || report.job.phase.is_final() && left_out == 0 {
            match (printer.current, left_out) {
                (None, _) => display::say(&format!(
                    "No such attempt wrote to stderr. The job is {:?}: {}",
                    report.job.phase, report.job.message
                )),
                (_, 0) => {}
                _ => display::say(&format!("{left_out} more logs are left out; name a task, or add --failed.")),
            }
            return Ok(());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Printer<'_> {
    fn is_wanted(&self, id: AttemptId) -> bool {
        let is_named = |name: &String| *name == id.to_string() || *name == id.task.to_string();
        self.args.task.as_ref().is_none_or(is_named)
            && (!self.args.failed || self.failed.contains(&id) || self.tolerant.contains(&id.task))
    }

    fn print(&mut self, id: AttemptId, text: &str) -> std::io::Result<()> {
        let heading = if self.current.replace(id) == Some(id) { String::new() } else { format!("==> {id} <==\n") };
        super::print(&display::safe(&format!("{heading}{text}{}", if text.ends_with('\n') { "" } else { "\n" })))
    }

    /// Prints what is new in the logs. Returns how many logs were left out because of the limit.
    async fn catch_up(&mut self, newly_ended: &[Attempt], run: Option<i32>) -> anyhow::Result<usize> {
        let failures = newly_ended.iter().filter(|attempt| attempt.outcome == Outcome::Failed);
        self.untold.extend(failures.map(|attempt| (attempt.id, attempt.details.message.clone())));
        self.failed.extend(self.untold.keys());
        let mut versions: LogVersions = self.gateway.json(&format!("{}/logs", self.args.job), run, 0).await?;
        versions.retain(|id, version| self.places.get(id).is_none_or(|place| place.version != *version));
        let due: BTreeSet<_> =
            versions.keys().chain(self.untold.keys()).copied().filter(|&id| self.is_wanted(id)).collect();
        for &id in due.iter().take(MAX_LOGS) {
            if let Some(version) = versions.remove(&id) {
                let log = self.gateway.text(&format!("{}/logs/{id}", self.args.job), run, 0).await?;
                let place = self.places.entry(id).or_default();
                place.version = version;
                match place.advance(&log) {
                    "" => {}
                    news => self.print(id, news)?,
                }
            }
            if let Some(message) = self.untold.remove(&id) {
                self.print(id, &format!("[failed: {}]", message.as_deref().unwrap_or("see history.json")))?;
            }
        }
        Ok(due.len().saturating_sub(MAX_LOGS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_is_printed_even_once_the_start_is_dropped() {
        let mut place = Place::default();
        let log = String::from_iter((0..1000).map(|line| format!("{line:04}\n")));
        assert_eq!(place.advance(&log[..2000]), &log[..2000]);
        assert_eq!(place.advance(&log[..3000]), &log[2000..3000]);
        assert_eq!(place.advance(&log[1000..4000]), &log[3000..4000]);
    }
}
