//! Runs blocking code in virtual time and in a seeded order, on a stack of its own in place of a thread.
//!
//! Such code runs only while the runtime polls its future, and that poll returns when the code blocks or ends.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::pin,
    ptr::NonNull,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use corosensei::{Coroutine, CoroutineResult, Yielder, stack::DefaultStack};

use super::simulated::Process;

/// As much as a real thread has.
const STACK: usize = 2 << 20;

thread_local! {
    /// Set while blocking code runs.
    static TURN: Cell<Option<Turn>> = const { Cell::new(None) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

struct Turn {
    /// Asks for the next turn.
    waker: Waker,
    yielder: NonNull<Yielder<Waker, ()>>,
}

struct Blocking<T: 'static> {
    process: Arc<Process>,
    /// It is taken only to be dropped.
    coroutine: Option<Coroutine<Waker, (), T>>,
}

// SAFETY: a simulation's runtime has one thread, so its tasks never move to another.
unsafe impl<T> Send for Blocking<T> {}

impl<T> Blocking<T> {
    fn take_turn(&mut self, context: &Context) -> Poll<T> {
        match self.coroutine.as_mut().expect("it has not been dropped").resume(context.waker().clone()) {
            CoroutineResult::Yield(()) => Poll::Pending,
            CoroutineResult::Return(outcome) => Poll::Ready(outcome),
        }
    }
}

impl<T> Drop for Blocking<T> {
    /// The code of a killed process unwinds. Unlike a panic, that does not reach the hook that fails the seed.
    fn drop(&mut self) {
        let Some(mut coroutine) = self.coroutine.take() else { return };
        self.process.run_here(|| coroutine.force_unwind());
        SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
    }
}

pub fn in_turns<T: 'static>(
    process: Arc<Process>,
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> + Send {
    let new_stack = || DefaultStack::new(STACK).expect("there is memory for a stack");
    let stack = SPARE_STACKS.with_borrow_mut(Vec::pop).unwrap_or_else(new_stack);
    let coroutine = Coroutine::with_stack(stack, |yielder, waker| {
        TURN.set(Some(Turn { waker, yielder: yielder.into() }));
        work()
    });
    let mut blocking = Blocking { process, coroutine: Some(coroutine) };
    poll_fn(move |context| {
        struct EndOfTurn;
        impl Drop for EndOfTurn {
            fn drop(&mut self) {
                TURN.set(None);
            }
        }
        let _end = EndOfTurn;
        blocking.take_turn(context)
    })
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut turn = TURN.take().expect("only the work of spawn_blocking may block");
    loop {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&turn.waker)) {
            TURN.set(Some(turn));
            return outcome;
        }
        // SAFETY: `TURN` is set only while its coroutine runs, so this is that coroutine, which outlives the call.
        turn.waker = unsafe { turn.yielder.as_ref() }.suspend(());
    }
}
