//! What the watch of AppMasters' pods has shown.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams, runtime::watcher::Event};

use super::{
    Operator, lock,
    observe::{AppMasterPod, Observed},
    roster::Key,
};
use crate::{
    api::{
        MAX_CHILDREN,
        names::{JOB_LABEL, KILLED_CHILD_ANNOTATION, REPORT_ANNOTATION, RUN_LABEL},
    },
    pods::{self, PodSummary},
};

/// A pod with a longer report is read when it is needed.
const MAX_WATCHED_REPORT: usize = 4 << 10;

/// By the run and the name of the pod.
type Pods = BTreeMap<(String, String), WatchedPod>;

struct WatchedPod {
    /// `None` if it would take much memory.
    facts: Option<AppMasterPod>,
    /// The jobs that its driver has killed.
    killed: Vec<Key>,
}

/// The AppMasters' pods that nobody has deleted yet, by namespace.
#[derive(Default)]
pub struct AppMasterPods(BTreeMap<String, Pods>);

fn killed_children(pod: &Pod) -> impl Iterator<Item = &String> {
    let requests = pod.annotations().iter().filter(|(name, _)| name.starts_with(KILLED_CHILD_ANNOTATION));
    requests.map(|(_, job)| job).take(MAX_CHILDREN as usize)
}

impl WatchedPod {
    fn of(pod: &Pod) -> Self {
        let is_small = pod.annotations().get(REPORT_ANNOTATION).is_none_or(|text| text.len() <= MAX_WATCHED_REPORT);
        Self { facts: is_small.then(|| AppMasterPod::of(pod)), killed: killed_children(pod).map(Key::of).collect() }
    }

    /// Most changes to a pod, such as getting an address, mean nothing to its job.
    fn says_the_same_as(&self, other: &Self) -> bool {
        let gist = |pod: &Self| pod.facts.clone().map(|facts| AppMasterPod { version: None, ..facts });
        self.facts.is_some() && gist(self) == gist(other) && self.killed == other.killed
    }
}

impl AppMasterPods {
    /// Returns the names of the jobs for which the event is news.
    pub fn note(&mut self, namespace: &str, event: Event<PodSummary>) -> Vec<String> {
        let pods = self.0.entry(namespace.to_owned()).or_default();
        let (pod, is_gone) = match event {
            Event::Apply(pod) | Event::InitApply(pod) => (Pod::from(pod), false),
            Event::Delete(pod) => (Pod::from(pod), true),
            Event::Init => {
                pods.clear();
                return Vec::new();
            }
            Event::InitDone => return Vec::new(),
        };
        let key = (pod.labels().get(RUN_LABEL).cloned().unwrap_or_default(), pod.name_any());
        let before = pods.remove(&key);
        if !is_gone && pod.metadata.deletion_timestamp.is_none() {
            let now = pods.entry(key).or_insert(WatchedPod::of(&pod));
            if before.is_some_and(|before| before.says_the_same_as(now)) {
                return Vec::new();
            }
        }
        // The pod that finishes a deleted job's commit has no owner.
        let own = pod.owner_references().iter().map(|owner| &owner.name).chain(pod.labels().get(JOB_LABEL));
        own.chain(killed_children(&pod)).cloned().collect()
    }

    /// Those whose runs start with `prefix`, each with its run.
    fn of_runs<'a>(&'a self, namespace: &str, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Vec<Key>)> {
        let from = self.0.get(namespace).into_iter().flat_map(|pods| pods.range((prefix.to_owned(), String::new())..));
        from.map(|((run, _), pod)| (run, &pod.killed)).take_while(move |(run, _)| run.starts_with(prefix))
    }

    pub fn find(&self, seen: &Observed, pod: &str) -> Option<AppMasterPod> {
        self.0.get(&seen.namespace)?.get(&(seen.status.run.clone()?, pod.to_owned()))?.facts.clone()
    }

    /// Whether the driver in this run has killed the job.
    pub fn has_killed(&self, driver_run: &str, seen: &Observed) -> bool {
        let mut pods = self.of_runs(&seen.namespace, driver_run);
        pods.any(|(run, killed)| run == driver_run && killed.contains(&Key::of(&seen.name)))
    }

    /// The runs of this job that are cleaned up and yet have a pod.
    pub(super) fn of_ended_runs(&self, seen: &Observed) -> BTreeSet<String> {
        let prefix = format!("{}-", seen.uid);
        let has_ended = |run: &str| {
            let number = run[prefix.len()..].parse().ok();
            number < seen.status.run_number || number == seen.status.run_number && seen.status.cleaned_up == Some(true)
        };
        let runs = self.of_runs(&seen.namespace, &prefix).map(|(run, _)| run);
        runs.filter(|run| has_ended(run)).cloned().collect()
    }
}

impl Operator {
    /// A former leader that was frozen can create a pod after its run was cleaned up. The run's Secret is gone by then,
    /// so the pod would never start, and would hold its quota. Returns whether one could not be removed.
    pub(super) async fn remove_late_pods(&self, seen: &Observed) -> bool {
        let runs = lock(&self.app_master_pods).of_ended_runs(seen);
        for run in runs {
            let selection = ListParams::default().labels(&format!("{RUN_LABEL}={run}"));
            if let Err(error) = pods::delete_all(&self.pods(seen), &selection).await {
                tracing::warn!(namespace = seen.namespace, run, %error, "cannot remove the pods of an ended run");
                return true;
            }
        }
        false
    }
}
