//! Threads that take turns with a paused runtime, so that blocking code runs in virtual time and in a seeded order.
//!
//! Such a thread runs only while the runtime polls its future, and that poll waits until the thread blocks or ends.

use std::{
    cell::RefCell,
    future::poll_fn,
    panic::resume_unwind,
    pin::pin,
    sync::{
        Arc,
        mpsc::{Receiver, Sender, channel},
    },
    task::{Context, Poll, Waker},
    thread,
};

use tokio::runtime::Handle;

use super::simulated::{Panics, Process};

thread_local! {
    static TURNS: RefCell<Option<ThreadSide>> = const { RefCell::new(None) };
}

struct ThreadSide {
    /// Asks for the next turn.
    waker: Waker,
    next_turn: Receiver<Waker>,
    end_turn: Sender<()>,
}

struct RuntimeSide<T> {
    give_turn: Option<Sender<Waker>>,
    thread: Option<thread::JoinHandle<Option<T>>>,
}

impl<T> Drop for RuntimeSide<T> {
    /// The thread of a killed process unwinds, and nothing else may run meanwhile.
    fn drop(&mut self) {
        self.give_turn = None;
        drop(self.thread.take().map(thread::JoinHandle::join));
    }
}

pub async fn on_a_thread<T: Send + 'static>(process: Arc<Process>, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (give_turn, next_turn) = channel();
    let (end_turn, turn_ended) = channel();
    let runtime = Handle::current();
    let panics = Panics::of_this_thread();
    let seed = fastrand::u64(..);
    let thread = thread::spawn(move || {
        let waker = next_turn.recv().ok()?;
        TURNS.set(Some(ThreadSide { waker, next_turn, end_turn }));
        panics.inspect(Panics::record);
        fastrand::seed(seed);
        let _runtime = runtime.enter();
        Some(process.run_here(work))
    });
    let mut side = RuntimeSide { give_turn: Some(give_turn), thread: Some(thread) };
    poll_fn(move |context| {
        side.give_turn.iter().for_each(|turn| drop(turn.send(context.waker().clone())));
        // The channel closes when the thread ends.
        if turn_ended.recv().is_ok() {
            return Poll::Pending;
        }
        let ending = side.thread.take().expect("a future is not polled after its end").join();
        Poll::Ready(ending.unwrap_or_else(|panic| resume_unwind(panic)).expect("the thread had a turn"))
    })
    .await
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    TURNS.with_borrow_mut(|side| {
        let side = side.as_mut().expect("only a thread of spawn_blocking may block");
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&side.waker)) {
                return outcome;
            }
            _ = side.end_turn.send(());
            // Unlike a panic, this does not reach the hook that fails the seed.
            side.waker = side.next_turn.recv().unwrap_or_else(|_| resume_unwind(Box::new("the process was killed")));
        }
    })
}
