//! Prometheus metrics. A label is one of the chart's namespaces or a word from a fixed list, never a user's text.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::roster::Roster;
use crate::{
    api::{JobStatus, Phase},
    model::Reason,
};

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    jobs: Family<Labels, Gauge>,
    longest: Family<Labels, Gauge>,
    waits: Family<Labels, Histogram>,
    durations: Family<Labels, Histogram>,
    attempts: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("kmr");
        let to = &mut registry;
        let seconds =
            || Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 3.0, 12)));
        Self {
            leader: add(to, "leader", "Whether this replica leads", Gauge::default()),
            jobs: add(to, "jobs", "Jobs by phase", Family::default()),
            longest: add(
                to,
                "longest_in_phase_seconds",
                "The longest that a job has been in a phase",
                Family::default(),
            ),
            waits: add(to, "job_wait_seconds", "From a run's start to its first AppMaster", seconds()),
            durations: add(to, "job_duration_seconds", "From a run's start to its end", seconds()),
            attempts: add(to, "attempts", "Task attempts by outcome", Family::default()),
            errors: add(to, "reconcile_errors", "Steps that failed, by reason", Family::default()),
            registry,
        }
    }

    pub fn count_error(&self, reason: Reason) {
        self.errors.get_or_create(&vec![("reason", format!("{reason:?}"))]).inc();
    }

    /// Called once the new status is stored.
    pub fn count_change(&self, namespace: Option<&str>, before: &JobStatus, after: &JobStatus, now: Timestamp) {
        if before.run != after.run {
            return;
        }
        let namespace = ("namespace", namespace.unwrap_or(OTHER).to_owned());
        let with_outcome = |outcome: &str| vec![namespace.clone(), ("outcome", outcome.to_owned())];
        let age = after.start_time.as_ref().map_or(0.0, |Time(start)| now.duration_since(*start).as_secs_f64());
        if before.app_master.is_none() && after.app_master.is_some() {
            self.waits.get_or_create(&vec![namespace.clone()]).observe(age);
        }
        if !before.phase().is_final() && after.phase().is_final() {
            self.durations.get_or_create(&with_outcome(&format!("{:?}", after.phase()))).observe(age);
        }
        let [old, new] = [before, after].map(|status| status.attempts.unwrap_or_default());
        let increases = [new.succeeded - old.succeeded, new.failed - old.failed, new.killed - old.killed];
        for (outcome, increase) in ["Succeeded", "Failed", "Killed"].into_iter().zip(increases) {
            self.attempts.get_or_create(&with_outcome(outcome)).inc_by(increase.max(0) as u64);
        }
    }

    pub fn render(&self, roster: &Roster, is_enabled: impl Fn(&str) -> bool) -> String {
        self.jobs.clear();
        self.longest.clear();
        for (namespace, job) in roster.jobs() {
            let namespace = if is_enabled(namespace) { namespace } else { OTHER };
            let labels = vec![("namespace", namespace.to_owned()), ("phase", format!("{:?}", job.phase))];
            self.jobs.get_or_create(&labels).inc();
            if !job.phase.is_final() && job.phase != Phase::Suspended {
                let longest = self.longest.get_or_create(&labels);
                longest.set(longest.get().max(job.in_phase_since.elapsed().as_secs() as i64));
            }
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

/// Stands for all namespaces that have not opted in. No namespace can have this name.
const OTHER: &str = "_other";
