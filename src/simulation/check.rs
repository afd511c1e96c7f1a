//! The guarantees, as rules about what a reader of the store and of status could ever see.

use std::collections::{BTreeMap, BTreeSet};

use super::store::{OUTPUT, State, World};
use crate::{
    model::{Failure, Reason},
    store::{
        Location,
        output::{COMMITTING, Committing, Success},
    },
};

/// What the first map adds to the output, in a job with reducers.
pub const SIDE_FILE: &str = "side";
/// Each map and reduce attempt adds one to it.
pub const TASKS_COUNTER: (&str, &str) = ("Simulation", "TASKS");

#[derive(Default)]
pub struct Findings {
    pub broken_rule: Option<String>,
    /// A frozen process may leave data behind when it wakes after cleanup.
    pub had_zombie: bool,
    pub had_expiry: bool,
    pub deleted_jobs: BTreeSet<String>,
    /// The number of maps and reduces of each run.
    pub tasks: BTreeMap<String, (usize, usize)>,
    /// The runs that ever had a part visible, ever had a `_SUCCESS`, or were reported not to have committed.
    published: BTreeSet<String>,
    vouched_for: BTreeSet<String>,
    aborted: BTreeSet<String>,
}

/// The names in the output of a run with these numbers of maps and reduces.
fn files_of((maps, reduces): (usize, usize)) -> Vec<String> {
    let parts = (0..if reduces > 0 { reduces } else { maps }).map(|part| format!("part-{part:05}"));
    parts.chain((maps > 0 && reduces > 0).then(|| SIDE_FILE.to_owned())).collect()
}

impl State {
    pub fn require(&mut self, holds: bool, rule: impl FnOnce() -> String) {
        if !holds {
            self.findings.broken_rule.get_or_insert_with(|| format!("unsafe: {}", rule()));
        }
    }

    /// After every write.
    pub fn check_output(&mut self) {
        let output: Location = OUTPUT.parse().unwrap();
        let mut parts: BTreeMap<_, _> =
            self.below(&output).map(|at| (at.name().to_owned(), self.objects[at].clone())).collect();
        let marker = parts.remove("_SUCCESS");
        let committing =
            parts.remove(COMMITTING).map(|(notice, _)| serde_json::from_slice::<Committing>(&notice).unwrap());
        let run_of = |owner: &str| owner.split('/').next().unwrap().to_owned();
        let runs: BTreeSet<_> = parts.values().map(|(_, owner)| run_of(owner)).collect();
        self.findings.published.extend(runs.clone());
        self.check_aborted_runs();

        let Some((marker, _)) = marker else {
            let is_whole =
                |run: &String| self.findings.tasks.get(run).is_none_or(|&tasks| parts.keys().eq(&files_of(tasks)));
            let is_readable = runs.len() <= 1 && runs.iter().all(is_whole);
            return self
                .require(committing.is_some() || is_readable, || format!("nothing warns a reader of {parts:?}"));
        };
        let Some(success) = Success::parse(&marker) else {
            return self.require(parts.len() == 2 && runs == [String::new()].into(), || {
                "an old _SUCCESS outlived its parts".into()
            });
        };
        let run = success.identity.run;
        let (maps, reduces) = self.findings.tasks[&run];
        let names = files_of((maps, reduces));
        self.require(committing.is_none_or(|notice| notice.identity.run != run), || format!("{run} left {COMMITTING}"));
        let is_whole = parts.keys().eq(&names) && success.files.iter().map(|file| &file.name).eq(&names);
        self.require(is_whole && runs.iter().all(|owner| *owner == run), || format!("{run} vouches for {parts:?}"));
        // A reducer's part lists the map attempts that it read.
        let side = parts.remove(SIDE_FILE).unwrap_or_default().0;
        let views: BTreeSet<_> = parts.values().map(|(content, _)| content).collect();
        let agree = views.len() == 1
            && views
                .iter()
                .all(|view| view.starts_with(&side) && view.iter().filter(|&&byte| byte == b'\n').count() == maps);
        self.require(reduces == 0 || agree, || format!("the reducers of {run} read different maps: {views:?}"));
        let counted = success.counters.get(TASKS_COUNTER.0, TASKS_COUNTER.1).unwrap_or(0);
        self.require(counted as usize == maps + reduces, || format!("{run} counted {counted} tasks"));
        self.findings.vouched_for.insert(run);
        self.check_aborted_runs();
    }

    fn check_aborted_runs(&mut self) {
        let Findings { aborted, published, vouched_for, .. } = &self.findings;
        let visible = aborted.iter().find(|run| published.contains(*run) || vouched_for.contains(*run)).cloned();
        self.require(visible.is_none(), || format!("{visible:?} is reported as aborted, and its output is visible"));
    }

    /// When status first says that a run is over.
    pub fn check_end(&mut self, run: &str, failure: Option<&Failure>) {
        let vouched_for = self.findings.vouched_for.contains(run);
        match failure.map(|failure| failure.reason) {
            None => self.require(vouched_for, || format!("{run} succeeded without a _SUCCESS")),
            Some(Reason::CommitFailed) => {
                self.require(self.findings.had_expiry && !vouched_for, || format!("{run} failed to commit"));
            }
            Some(_) => drop(self.findings.aborted.insert(run.to_owned())),
        }
        self.check_aborted_runs();
    }
}

impl World {
    pub fn has_output(&self) -> bool {
        self.state().below(&OUTPUT.parse().unwrap()).next().is_some()
    }

    /// With `rivals`, an upload whose id was lost on its way cannot be told from the other job's, and is left alone.
    pub fn check_leftovers(&self, rivals: bool) -> Result<(), String> {
        let state = self.state();
        let uploads =
            state.uploads.values().filter(|upload| upload.content.is_some() || !rivals).map(|upload| &upload.target);
        let working_data =
            state.objects.keys().filter(|at| ["/shuffle/", "/uploads/"].iter().any(|folder| at.key().contains(folder)));
        match uploads.chain(working_data).next() {
            Some(left) if !state.findings.had_zombie => Err(format!("{left} was left behind")),
            _ => Ok(()),
        }
    }
}
