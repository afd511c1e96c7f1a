//! Whether the jobs that a job depends on let it start.

use std::collections::{HashMap, VecDeque};

use super::{Jobs, Key, Roster};
use crate::{
    api::Phase,
    model::{Failure, Reason},
};

/// How many entries of `dependsOn` the search for a cycle follows.
const MAX_LINKS: usize = 50_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Dependencies {
    #[default]
    Met,
    Unfinished(String),
    Missing(String),
    Hopeless(Failure),
}

impl Roster {
    pub fn dependencies<'a>(
        &mut self,
        namespace: &str,
        name: &str,
        wanted: impl Iterator<Item = &'a str>,
    ) -> Dependencies {
        if let Err(failure) = self.check_for_cycle(namespace, name) {
            return Dependencies::Hopeless(failure);
        }
        let mut found = Dependencies::Met;
        for other in wanted {
            match self.get(namespace, other).map(|job| job.coming_phase()) {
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

    fn check_for_cycle(&mut self, namespace: &str, name: &str) -> Result<(), Failure> {
        if self.get(namespace, name).is_some_and(|job| !job.is_in_no_cycle) {
            search(&self.namespaces[namespace], Key::of(name))?;
            self.get_mut(namespace, name).into_iter().for_each(|job| job.is_in_no_cycle = true);
        }
        Ok(())
    }
}

/// Looks for a way back to `start` through the jobs that have yet to start, since only those wait for others.
fn search(jobs: &Jobs, start: Key) -> Result<(), Failure> {
    let waits =
        |key: &Key| jobs.get(key).is_some_and(|job| matches!(job.coming_phase(), Phase::New | Phase::Suspended));
    let mut reached_from = HashMap::new();
    let mut unexplored = VecDeque::from([start]);
    let mut links = 0;
    while let Some(key) = unexplored.pop_front() {
        links += jobs[&key].depends_on.len();
        if links > MAX_LINKS {
            let message =
                format!("dependsOn leads to over {MAX_LINKS} dependencies of jobs that wait; apply fewer at once");
            return Err(Failure::new(Reason::InvalidSpec, message));
        }
        for &next in &jobs[&key].depends_on {
            if next == start {
                let way_back = std::iter::successors(Some(key), |key| reached_from.get(key).copied());
                let mut cycle: Vec<_> = [start].into_iter().chain(way_back).map(|key| &*jobs[&key].id.name).collect();
                cycle.reverse();
                let message = format!("dependsOn is circular: {}; break it, and rerun the job", cycle.join(" -> "));
                return Err(Failure::new(Reason::DependencyCycle, message));
            }
            if !reached_from.contains_key(&next) && waits(&next) {
                reached_from.insert(next, key);
                unexplored.push_back(next);
            }
        }
    }
    Ok(())
}
