//! How often each thing goes wrong, and processes that can die or freeze between any two awaits.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures::task::AtomicWaker;
use tokio::time::sleep;

pub const LONGEST_PAUSE: Duration = Duration::from_secs(200);

/// Chances: for each store call, each message, each attempt, or each turn of the operator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub store_error: f64,
    pub lost_reply: f64,
    pub late_write: f64,
    pub crash: f64,
    pub freeze: f64,
    pub lost_message: f64,
    pub repeated_message: f64,
    pub failed_attempt: f64,
    pub slow_attempt: f64,
    pub meddling: f64,
    /// The most worker pods that a job can have.
    pub quota: Option<usize>,
}

impl Faults {
    /// Each kind is off in some seeds, so that it cannot hide what the others would find.
    pub fn pick() -> Self {
        let up_to = |most: f64| if fastrand::u8(..3) == 0 { 0.0 } else { most * fastrand::f64().powi(2) };
        Self {
            store_error: up_to(0.3),
            lost_reply: up_to(0.3),
            late_write: up_to(0.2),
            crash: up_to(0.05),
            freeze: up_to(0.05),
            lost_message: up_to(0.3),
            repeated_message: up_to(0.3),
            failed_attempt: up_to(0.4),
            slow_attempt: up_to(0.3),
            meddling: up_to(0.2),
            quota: (fastrand::u8(..4) == 0).then(|| fastrand::usize(1..3)),
        }
    }
}

pub fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub fn up_to_millis(most: u64) -> Duration {
    Duration::from_millis(fastrand::u64(1..=most))
}

#[derive(Debug, Default)]
pub struct Process {
    pub name: String,
    dead: AtomicBool,
    frozen: AtomicBool,
    waker: AtomicWaker,
}

impl Process {
    pub fn new(name: String) -> Arc<Self> {
        Arc::new(Self { name, ..Self::default() })
    }

    pub fn kill(&self) {
        self.dead.store(true, Relaxed);
        self.waker.wake();
    }

    pub fn is_dead(&self) -> bool {
        self.dead.load(Relaxed)
    }

    /// It does not run, and does not know that time passes.
    pub fn freeze(self: &Arc<Self>) {
        if !self.frozen.swap(true, Relaxed) {
            let process = self.clone();
            tokio::spawn(async move {
                sleep(LONGEST_PAUSE.mul_f64(fastrand::f64().powi(2))).await;
                process.frozen.store(false, Relaxed);
                process.waker.wake();
            });
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    /// `None` if the process is killed first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let outcome = poll_fn(|context| {
            self.waker.register(context.waker());
            match (self.is_dead(), self.is_frozen()) {
                (true, _) => Poll::Ready(None),
                (_, true) => Poll::Pending,
                _ => work.as_mut().poll(context).map(Some),
            }
        });
        let outcome = outcome.await;
        self.dead.store(true, Relaxed);
        outcome
    }
}
