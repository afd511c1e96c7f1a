//! A simulated process: tasks on a paused runtime, which are frozen or killed together.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::task::AtomicWaker;
use http::Extensions;
use jiff::Timestamp;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinHandle},
    time::{Instant, sleep_until},
};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Process>>> = const { RefCell::new(None) };
    static PANICS: RefCell<Option<Panics>> = const { RefCell::new(None) };
}

pub struct Process {
    pub name: String,
    /// What its wall clock showed when it started.
    started: (Timestamp, Instant),
    /// The fakes that it may use, by type.
    fakes: Extensions,
    state: Mutex<State>,
    has_news: Notify,
}

#[derive(Default)]
struct State {
    is_dead: bool,
    thaws_at: Option<Instant>,
    tasks_spawned: u64,
    tasks: Vec<AbortHandle>,
    /// The tasks that have been woken, by age.
    ready: BTreeMap<u64, Arc<Task>>,
}

struct Task {
    number: u64,
    process: Weak<Process>,
    runtime_waker: AtomicWaker,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if let Some(process) = self.process.upgrade() {
            process.state().ready.insert(self.number, self);
            process.has_news.notify_one();
        }
    }
}

impl Process {
    pub fn start(name: String, wall_clock: Timestamp, fakes: Extensions) -> Arc<Self> {
        let started = (wall_clock, Instant::now());
        let process = Arc::new(Self { name, started, fakes, state: Mutex::default(), has_news: Notify::new() });
        tokio::spawn(process.clone().pass_on_wakeups());
        process
    }

    /// The process whose code this thread is running.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The current process's fake of this type.
    pub fn fake<T: Clone + Send + Sync + 'static>() -> Option<T> {
        Self::current()?.fakes.get().cloned()
    }

    pub(super) fn run_here<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Leave(Option<Arc<Process>>);
        impl Drop for Leave {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _leave = Leave(CURRENT.replace(Some(self.clone())));
        work()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Timestamp {
        self.started.0 + self.started.1.elapsed()
    }

    /// Tokio wakes the watchers of a channel in an order that no seed controls. Here the seed orders them.
    async fn pass_on_wakeups(self: Arc<Self>) {
        while !self.is_dead() {
            self.has_news.notified().await;
            self.thawed().await;
            let mut ready = Vec::from_iter(std::mem::take(&mut self.state().ready).into_values());
            fastrand::shuffle(&mut ready);
            ready.iter().for_each(|task| task.runtime_waker.wake());
        }
    }

    pub fn spawn<T: Send + 'static>(self: &Arc<Self>, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.own(tokio::spawn(self.as_task(work)))
    }

    /// The main task of a real process stays on one thread, and so need not be `Send`.
    pub fn spawn_main<T: 'static>(self: &Arc<Self>, work: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        self.own(tokio::task::spawn_local(self.as_task(work)))
    }

    fn as_task<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.state().tasks_spawned += 1;
        let number = self.state().tasks_spawned;
        let task = Task { number, process: Arc::downgrade(self), runtime_waker: AtomicWaker::new() };
        let task = Arc::new(task);
        let process = self.clone();
        let mut work = Box::pin(work);
        poll_fn(move |context| {
            task.runtime_waker.register(context.waker());
            let waker = Waker::from(task.clone());
            if process.is_dead() || process.is_frozen() {
                waker.wake();
                return Poll::Pending;
            }
            process.run_here(|| work.as_mut().poll(&mut Context::from_waker(&waker)))
        })
    }

    fn own<T>(&self, handle: JoinHandle<T>) -> JoinHandle<T> {
        self.state().tasks.retain(|task| !task.is_finished());
        self.state().tasks.push(handle.abort_handle());
        if self.is_dead() {
            handle.abort();
        }
        handle
    }

    pub fn kill(&self) {
        self.state().is_dead = true;
        let tasks = std::mem::take(&mut self.state().tasks);
        tasks.iter().for_each(AbortHandle::abort);
        self.has_news.notify_one();
    }

    pub fn is_dead(&self) -> bool {
        self.state().is_dead
    }

    /// None of its tasks runs for this long, while its clocks go on.
    pub fn freeze(&self, pause: Duration) {
        self.state().thaws_at = Some(Instant::now() + pause);
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen_until().is_some()
    }

    pub fn has_been_frozen(&self) -> bool {
        self.state().thaws_at.is_some()
    }

    fn frozen_until(&self) -> Option<Instant> {
        self.state().thaws_at.filter(|time| Instant::now() < *time)
    }

    pub async fn thawed(&self) {
        while let Some(time) = self.frozen_until() {
            sleep_until(time).await;
        }
    }
}

/// The messages of all panics in one simulation, whether or not anything caught them.
#[derive(Clone, Default)]
pub struct Panics(Arc<Mutex<Vec<String>>>);

impl Panics {
    /// Records those of this thread from now on.
    pub fn record(&self) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let earlier_hook = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if let Some(panics) = Self::of_this_thread() {
                    panics.messages().push(panic.to_string());
                }
                earlier_hook(panic);
            }));
        });
        PANICS.set(Some(self.clone()));
    }

    fn of_this_thread() -> Option<Self> {
        PANICS.try_with(|panics| panics.borrow().clone()).ok().flatten()
    }

    fn messages(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn first(&self) -> Option<String> {
        self.messages().first().cloned()
    }
}
