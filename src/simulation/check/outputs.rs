//! Rules about the output folders: what may be visible, and what a `_SUCCESS` promises.

use serde_json::Value;

use super::{Decision, Files, Rule, run_of_owner};
use crate::{
    simulation::{
        fakes::{bucket::location, resources::items},
        world::State,
    },
    store::output::{COMMITTING, SUCCESS},
};

/// What another tool left in each output. Its `_SUCCESS` is not JSON.
pub const OLD_FILES: [&str; 2] = ["part-00000", "part-00009"];

fn old_files() -> Files {
    OLD_FILES.map(|name| (name.into(), String::new())).into()
}

impl State {
    pub fn place_old_output(&mut self, output: &str) {
        for name in OLD_FILES.into_iter().chain([SUCCESS]) {
            self.bucket.place(location(output).join(name), "old".into());
        }
    }

    /// All but the markers.
    pub(super) fn visible_files(&self, output: &str) -> Files {
        let folder = location(output);
        let files = self.bucket.below(&folder).filter(|(at, _)| ![SUCCESS, COMMITTING].contains(&at.name()));
        files.map(|(at, stored)| (at.name().into(), stored.owner.clone())).collect()
    }

    /// Another tool's marker is `Null`.
    fn marker(&self, output: &str, name: &str) -> Option<Value> {
        Some(serde_json::from_slice(&self.bucket.find(&location(output).join(name)).ok()?.bytes).unwrap_or_default())
    }

    /// `None` unless the run is decided to commit.
    fn files_to_commit(&self, run: &str, output: &str) -> Option<&Files> {
        match &self.findings.runs.get(run)?.decision {
            Some(Decision::Commit(outputs)) => outputs.get(output),
            _ => None,
        }
    }

    /// After each change to an output.
    pub(super) fn check_output(&mut self, output: &'static str) {
        const RULE: Rule = Rule::NothingIsVisibleBeforeTheCommit;
        let files = self.visible_files(output);
        let is_decided = |name: &String, owner: &String| {
            owner.is_empty()
                || self.files_to_commit(run_of_owner(owner), output).and_then(|it| it.get(name)) == Some(owner)
        };
        let stray = files.iter().find(|(name, owner)| !is_decided(name, owner));
        self.require(stray.is_none(), RULE, || format!("{output} shows {stray:?}, which no commit includes"));

        let committing = self.marker(output, COMMITTING);
        let Some(success) = self.marker(output, SUCCESS) else {
            let whole = files.values().next().and_then(|owner| self.files_to_commit(run_of_owner(owner), output));
            let is_readable = files.is_empty() || files == old_files() || whole == Some(&files);
            return self.require(is_readable || committing.is_some(), RULE, || {
                format!("nothing warns of {output}: {files:?}")
            });
        };
        let Some(run) = success["run"].as_str() else {
            return self
                .require(files == old_files(), RULE, || format!("an old {SUCCESS} outlived its files in {output}"));
        };
        let is_listed =
            items(&success["files"]).map(|file| file["name"].as_str()).eq(files.keys().map(|it| Some(&**it)));
        let is_whole = is_listed && self.files_to_commit(run, output) == Some(&files);
        self.require(is_whole, RULE, || format!("the {SUCCESS} of {run} in {output} stands beside {files:?}"));
        // A commit that takes its marker back warns readers first.
        let may_take_back = self.findings.run(run).had_refusal;
        self.require(may_take_back || committing.is_none_or(|it| it["run"] != run), RULE, || {
            format!("{run} left {COMMITTING} in {output}")
        });

        if self.findings.run(run).marked.insert(output) {
            self.check_all_are_published(run);
            self.check_content(run, &success["counters"]);
        }
    }

    fn check_all_are_published(&mut self, run: &str) {
        let is_published = |output: &str| {
            let visible = self.visible_files(output);
            let wanted = self.files_to_commit(run, output);
            wanted.is_some_and(|files| files.iter().all(|(name, owner)| visible.get(name) == Some(owner)))
        };
        let missing = self.scenario.job_of(run).outputs().find(|output| !is_published(output));
        let evidence = || format!("{run} wrote a {SUCCESS} before its files were in {missing:?}");
        self.require(missing.is_none(), Rule::AStartedCommitFinishes, evidence);
    }

    /// When the run's claims lapse. It has then committed all its outputs, or none.
    pub(super) fn check_ended_commit(&mut self, run: &str) {
        let known = self.findings.run(run);
        if !std::mem::take(&mut known.is_writing) || !matches!(known.decision, Some(Decision::Commit(_))) {
            return;
        }
        let may_fail = known.may_fail_to_commit();
        let had_markers = !known.marked.is_empty();
        let outputs = Vec::from_iter(self.scenario.job_of(run).outputs());
        let is_marked = |output: &&&str| self.marker(output, SUCCESS).is_some_and(|success| success["run"] == run);
        let marked = Vec::from_iter(outputs.iter().filter(is_marked));
        if marked.is_empty() {
            self.reached.insert(if had_markers { "a marker that is taken back" } else { "a failed commit" });
        } else if marked.len() > 1 {
            self.reached.insert("a commit of several outputs");
        }
        let is_warned_of = |output: &&str| self.marker(output, COMMITTING).is_some();
        let is_untouched = |output: &&str| self.visible_files(output).values().all(|owner| run_of_owner(owner) != run);
        let has_committed = marked.len() == outputs.len() && !outputs.iter().any(is_warned_of);
        let has_failed = marked.is_empty() && outputs.iter().all(|output| is_warned_of(output) || is_untouched(output));
        let holds = has_committed || has_failed && may_fail;
        self.require(holds, Rule::AStartedCommitFinishes, || format!("{run} committed {marked:?} of {outputs:?}"));
    }
}
