//! All that the fakes and the checker of one simulation share.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::Router;
use jiff::Timestamp;
use tokio::time::Instant;
use xxhash_rust::xxh3::Xxh3;

use super::{
    bugs::Bug,
    check::Findings,
    fakes::{
        bucket::Bucket,
        kubelet::{Container, Setting},
        registry::Registry,
        resources::Resources,
        store::FakeStore,
    },
    faults::{Faults, LONGEST_FREEZE, chance, up_to_millis},
    graph::Scenario,
};
use crate::{
    model::AttemptId,
    store::Backend,
    system::simulated::{Panics, Process},
};

/// The API server's clock when a simulation begins.
const BEGINNING: Timestamp = Timestamp::constant(1_800_000_000, 0);
const MAX_CLOCK_SKEW_MILLIS: u64 = 5000;

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

pub struct State {
    pub scenario: Scenario,
    pub faults: Faults,
    /// The rates that held until the faults stopped.
    pub initial_faults: Faults,
    pub bug: Option<Bug>,
    pub bucket: Bucket,
    pub resources: Resources,
    pub registry: Registry,
    /// Each state that the input has had, as the version of each file.
    pub inputs: Vec<Vec<u8>>,
    /// The version of what programs fetch by themselves, which kmr cannot see.
    pub fetched_version: u8,
    /// By run and attempt, the number that a program would find in `mapreduce.task.partition`.
    pub task_numbers: BTreeMap<(String, AttemptId), u64>,
    /// By the name of their pod, including the operator's replicas.
    pub containers: BTreeMap<String, Container>,
    pub listeners: BTreeMap<SocketAddr, (Arc<Process>, Router)>,
    pub findings: Findings,
    pub panics: Panics,
    /// The rare events that this history has, so that a test can demand that the seeds reach each.
    pub reached: BTreeSet<&'static str>,
    /// When the last frozen process has woken and the last late request has landed.
    pub quiet_at: Instant,
    began: Instant,
    digest: Xxh3,
    prints_trace: bool,
}

impl World {
    pub fn new(scenario: Scenario, faults: Faults, bug: Option<Bug>, panics: Panics, prints_trace: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            scenario,
            faults,
            initial_faults: faults,
            bug,
            bucket: Bucket::default(),
            resources: Resources::default(),
            registry: Registry::default(),
            inputs: Vec::new(),
            fetched_version: 0,
            task_numbers: BTreeMap::new(),
            containers: BTreeMap::new(),
            listeners: BTreeMap::new(),
            findings: Findings::default(),
            panics,
            reached: BTreeSet::new(),
            quiet_at: Instant::now(),
            began: Instant::now(),
            digest: Xxh3::new(),
            prints_trace,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn faults(&self) -> Faults {
        self.state().faults
    }

    pub fn start_process(&self, name: &str, setting: Setting) -> Arc<Process> {
        let mut fakes = http::Extensions::new();
        fakes.insert(self.clone());
        fakes.insert(setting);
        fakes.insert::<Arc<dyn Backend>>(Arc::new(FakeStore(self.clone())));
        let skew = up_to_millis(2 * MAX_CLOCK_SKEW_MILLIS);
        let clock = self.state().now() - Duration::from_millis(MAX_CLOCK_SKEW_MILLIS) + skew;
        Process::start(name.into(), clock, fakes)
    }

    /// Processes refer to the world, so neither would be freed otherwise.
    pub fn forget_processes(&self) {
        let containers = std::mem::take(&mut self.state().containers);
        let listeners = std::mem::take(&mut self.state().listeners);
        drop((containers, listeners));
    }

    /// Crashes or freezes a process that has just sent a request. `weight` scales the chances.
    pub fn endanger(&self, process: &Process, weight: f64) {
        let mut state = self.state();
        if chance(state.faults.crash * weight) {
            state.note(format_args!("{} crashes", process.name), &[]);
            state.findings.crashed.insert(process.name.clone());
            process.kill();
        } else if chance(state.faults.freeze * weight) {
            let pause = LONGEST_FREEZE.mul_f64(fastrand::f64().powi(2));
            state.note(format_args!("{} freezes for {pause:.1?}", process.name), &[]);
            state.reached.insert("a freeze");
            state.expect_activity_in(pause);
            process.freeze(pause);
        }
    }
}

impl State {
    pub fn now(&self) -> Timestamp {
        BEGINNING + self.began.elapsed()
    }

    pub fn has_bug(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    pub fn expect_activity_in(&mut self, delay: Duration) {
        self.quiet_at = self.quiet_at.max(Instant::now() + delay);
    }

    /// Adds an event to the history: its time, its description, and all the bytes that it carried.
    pub fn note(&mut self, what: fmt::Arguments, content: &[u8]) {
        let time = self.began.elapsed();
        let line = what.to_string();
        self.digest.update(&time.as_nanos().to_le_bytes());
        self.digest.update(line.as_bytes());
        self.digest.update(content);
        if self.prints_trace {
            let text = str::from_utf8(content).unwrap_or("(not text)");
            println!("{:>9.3} {line} {:.2000}", time.as_secs_f64(), text.replace('\n', " | "));
        }
    }

    pub fn digest(&self) -> u64 {
        self.digest.digest()
    }
}
