//! A few facts about every job, for the decisions that concern more than one: turns and dependencies.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use tokio::sync::Notify;

use crate::{
    api::{Phase, Wait, names::RERUN_ANNOTATION},
    model::{Failure, Reason},
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub uid: String,
    version: String,
    pub phase: Phase,
    pub in_phase_since: Instant,
    /// Whether the phase is that of the run that the spec now asks for.
    is_current: bool,
    /// Whether it wants a turn, and could use one.
    is_in_line: bool,
    /// It has been given a turn, and its status does not show that yet.
    has_turn: bool,
    rank: (Reverse<i64>, Timestamp),
    depends_on: Vec<String>,
    pub secret: String,
    /// Brings on a reconcile.
    pub wake: Arc<Notify>,
}

impl Entry {
    pub fn of(job: &DynamicObject) -> Self {
        let (spec, status) = (&job.data["spec"], &job.data["status"]);
        let phase = Phase::deserialize(&status["phase"]).unwrap_or(Phase::New);
        let is_rerun = job.annotations().get(RERUN_ANNOTATION).is_some_and(|run| status["run"] == **run);
        let is_held_up = Wait::deserialize(&status["waitingFor"]).is_ok_and(|wait| wait != Wait::Turn);
        let names = spec["dependsOn"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
        Self {
            uid: job.uid().unwrap_or_default(),
            version: job.resource_version().unwrap_or_default(),
            phase,
            in_phase_since: Instant::now(),
            is_current: status["observedGeneration"].as_i64() == job.metadata.generation && !is_rerun,
            is_in_line: phase == Phase::Submitted && !is_held_up,
            has_turn: false,
            rank: (
                Reverse(spec["priority"].as_i64().unwrap_or(0)),
                job.creation_timestamp().map_or(Timestamp::MAX, |t| t.0),
            ),
            depends_on: names.map(str::to_owned).collect(),
            secret: status["secretName"].as_str().unwrap_or_default().to_owned(),
            wake: Arc::default(),
        }
    }

    fn takes_a_place(&self) -> bool {
        self.has_turn || self.phase.is_running()
    }
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    Granted,
    /// The namespace may run only this many jobs.
    Wait(usize),
    /// The roster has not caught up with the job. When it does, the job is woken.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Dependencies {
    #[default]
    Met,
    Unfinished(String),
    Missing(String),
    Hopeless(Failure),
}

type Jobs = BTreeMap<String, Entry>;

pub struct Roster {
    namespaces: BTreeMap<String, Jobs>,
    default_cap: usize,
    caps: BTreeMap<String, usize>,
}

impl Roster {
    pub fn new(default_cap: usize, caps: BTreeMap<String, usize>) -> Self {
        Self { namespaces: BTreeMap::new(), default_cap, caps }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.namespaces.get(namespace)?.get(name)
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.namespaces.iter().flat_map(|(namespace, jobs)| jobs.values().map(move |job| (namespace.as_str(), job)))
    }

    pub fn names(&self) -> impl Iterator<Item = (String, String)> {
        self.namespaces
            .iter()
            .flat_map(|(namespace, jobs)| jobs.keys().map(move |name| (namespace.clone(), name.clone())))
    }

    /// Wakes the job, and those that its change concerns. Returns whether the job is new.
    pub fn update(&mut self, namespace: &str, name: &str, mut entry: Entry) -> bool {
        let jobs = self.namespaces.entry(namespace.to_owned()).or_default();
        let old = jobs.remove(name).inspect(|old| old.wake.notify_one()).filter(|old| old.uid == entry.uid);
        let outline = |job: &Entry| (job.phase, job.is_current, job.is_in_line, job.rank, job.depends_on.clone());
        let concerns_others = old.as_ref().is_none_or(|old| outline(old) != outline(&entry));
        if let Some(old) = &old {
            entry.wake = old.wake.clone();
            entry.has_turn = old.has_turn && entry.phase == Phase::Submitted;
            entry.in_phase_since = if old.phase == entry.phase { old.in_phase_since } else { entry.in_phase_since };
        }
        jobs.insert(name.to_owned(), entry);
        if concerns_others {
            self.wake_those_behind(namespace, name);
        }
        old.is_none()
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let Some(jobs) = self.namespaces.get_mut(namespace) else { return };
        jobs.remove(name).inspect(|job| job.wake.notify_one());
        self.wake_those_behind(namespace, name);
        self.namespaces.retain(|_, jobs| !jobs.is_empty());
    }

    fn wake_those_behind(&self, namespace: &str, name: &str) {
        let jobs = &self.namespaces[namespace];
        let dependents =
            jobs.values().filter(|job| job.phase == Phase::New && job.depends_on.iter().any(|it| it == name));
        let next = self.next_in_line(namespace, None).into_iter().map(|name| &jobs[name]);
        dependents.chain(next).for_each(|job| job.wake.notify_one());
    }

    fn cap(&self, namespace: &str) -> usize {
        self.caps.get(namespace).copied().unwrap_or(self.default_cap)
    }

    /// The jobs for which there is a place now, counting `asking` as in line.
    fn next_in_line(&self, namespace: &str, asking: Option<&str>) -> Vec<&str> {
        let jobs = &self.namespaces[namespace];
        let free = self.cap(namespace).saturating_sub(jobs.values().filter(|job| job.takes_a_place()).count());
        let waiting =
            jobs.iter().filter(|(name, job)| !job.has_turn && (job.is_in_line || asking == Some(name.as_str())));
        let mut line: Vec<_> = waiting.map(|(name, job)| (job.rank, name.as_str())).collect();
        line.sort_unstable();
        line.into_iter().take(free).map(|(_, name)| name).collect()
    }

    pub fn take_turn(&mut self, namespace: &str, name: &str, version: &str) -> Turn {
        let Some(job) = self.get(namespace, name).filter(|job| job.version == version) else { return Turn::Unknown };
        let is_granted = job.has_turn || self.next_in_line(namespace, Some(name)).contains(&name);
        self.set_turn(namespace, name, is_granted);
        if is_granted { Turn::Granted } else { Turn::Wait(self.cap(namespace)) }
    }

    /// For a job that had a turn and could not start.
    pub fn give_up_turn(&mut self, namespace: &str, name: &str) {
        self.set_turn(namespace, name, false);
    }

    fn set_turn(&mut self, namespace: &str, name: &str, has_turn: bool) {
        if let Some(job) = self.namespaces.get_mut(namespace).and_then(|jobs| jobs.get_mut(name)) {
            job.has_turn = has_turn;
        }
    }

    pub fn dependencies<'a>(&self, namespace: &str, name: &str, wanted: impl Iterator<Item = &'a str>) -> Dependencies {
        let mut found = Dependencies::Met;
        for other in wanted {
            let job = self.get(namespace, other);
            if let Some(cycle) = self.path(namespace, other, name) {
                let message =
                    format!("dependsOn is circular: {name} -> {}; break it, and rerun the job", cycle.join(" -> "));
                return Dependencies::Hopeless(Failure::new(Reason::DependencyCycle, message));
            }
            match job.map(|job| if job.is_current { job.phase } else { Phase::New }) {
                Some(Phase::Succeeded) => {}
                Some(Phase::Failed | Phase::Killed) => {
                    let message = format!("it depends on {other}, which did not succeed; mend that, and rerun both");
                    return Dependencies::Hopeless(Failure::new(Reason::DependencyFailed, message));
                }
                None => found = Dependencies::Missing(other.to_owned()),
                Some(_) if found == Dependencies::Met => found = Dependencies::Unfinished(other.to_owned()),
                Some(_) => {}
            }
        }
        found
    }

    /// A chain of dependencies that leads from one job to another.
    fn path<'a>(&'a self, namespace: &str, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
        let (mut unexplored, mut seen) = (vec![vec![from]], BTreeSet::from([from]));
        while let Some(path) = unexplored.pop() {
            let last = *path.last()?;
            if last == to {
                return Some(path);
            }
            let next = self.get(namespace, last).into_iter().flat_map(|job| &job.depends_on);
            unexplored.extend(next.filter(|name| seen.insert(name)).map(|name| [&path[..], &[name]].concat()));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn set(roster: &mut Roster, name: &str, second: u8, spec: Value, mut status: Value) {
        let created = format!("2026-01-01T00:00:0{second}Z");
        let metadata = json!({"uid": name, "resourceVersion": "1", "generation": 1, "creationTimestamp": created});
        status["observedGeneration"] = json!(1);
        let job = serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        roster.update("n", name, Entry::of(&job));
    }

    #[test]
    fn turns_go_by_priority_and_age_and_pass_over_a_job_that_cannot_start() {
        let roster = &mut Roster::new(9, [("n".into(), 2)].into());
        set(roster, "blocked", 0, json!({"priority": 9}), json!({"phase": "Submitted", "waitingFor": "Output"}));
        for (name, second, priority) in [("old", 1, 0), ("new", 2, 0), ("urgent", 3, 1)] {
            set(roster, name, second, json!({"priority": priority}), json!({"phase": "Submitted"}));
        }
        let turns = ["new", "old", "urgent", "blocked"].map(|name| roster.take_turn("n", name, "1"));
        assert_eq!(turns, [Turn::Wait(2), Turn::Granted, Turn::Granted, Turn::Wait(2)]);
        set(roster, "old", 1, json!({}), json!({"phase": "Succeeded"}));
        assert_eq!(["0", "1"].map(|version| roster.take_turn("n", "new", version)), [Turn::Unknown, Turn::Granted]);
    }

    #[test]
    fn a_cycle_is_named_only_by_the_jobs_that_are_in_it() {
        let roster = &mut Roster::new(1, BTreeMap::new());
        for (name, other) in [("a", "b"), ("b", "c"), ("c", "a")] {
            set(roster, name, 0, json!({"dependsOn": [{"name": other}]}), json!({}));
        }
        let Dependencies::Hopeless(failure) = roster.dependencies("n", "a", ["b"].into_iter()) else { panic!() };
        assert!(failure.message.contains("a -> b -> c -> a"), "{failure}");
        assert_eq!(roster.dependencies("n", "d", ["a"].into_iter()), Dependencies::Unfinished("a".into()));
    }
}
