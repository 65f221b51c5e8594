//! Spares a connection a trip through the scheduler.
//!
//! Reading a request's body makes hyper wake the task that is doing the reading. The scheduler takes that for a task
//! that yields, and wakes another thread to steal it, which costs a tenth or more of the loads that a server can
//! answer in a second.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;

/// Runs `future`. If it is woken while it is being polled, it is polled once more on the spot.
pub async fn repolling<F: Future>(future: F) -> F::Output {
    let (mut future, relay) = (pin!(future), Arc::new(Relay(Mutex::new(State::Polling))));
    let waker = Waker::from(relay.clone());
    poll_fn(|task| {
        *relay.0.lock() = State::Polling;
        let mut outcome = future.as_mut().poll(&mut Context::from_waker(&waker));
        if outcome.is_pending() && relay.rest(task.waker()) {
            outcome = future.as_mut().poll(&mut Context::from_waker(&waker));
        }
        outcome
    })
    .await
}

struct Relay(Mutex<State>);

enum State {
    Polling,
    Woken,
    /// Wakes go on to the task.
    Resting(Waker),
}

impl Relay {
    /// Passes wakes on from now, and says whether one was held back.
    fn rest(&self, task: &Waker) -> bool {
        matches!(std::mem::replace(&mut *self.0.lock(), State::Resting(task.clone())), State::Woken)
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match &mut *self.0.lock() {
            State::Resting(task) => task.wake_by_ref(),
            state => *state = State::Woken,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::task::Poll;

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn one_wake_from_within_is_absorbed_and_no_other_is_lost() {
        for (own_wakes, expected) in [(0, (1, 0)), (1, (2, 0)), (2, (2, 1)), (usize::MAX, (2, 1))] {
            let (wakes, mut polls, mut kept) = (Arc::new(Wakes::default()), 0, None);
            let inner = poll_fn(|context| {
                polls += 1;
                if polls <= own_wakes {
                    context.waker().wake_by_ref();
                }
                kept = Some(context.waker().clone());
                Poll::<()>::Pending
            });
            let task = Waker::from(wakes.clone());
            assert!(pin!(repolling(inner)).poll(&mut Context::from_waker(&task)).is_pending());
            assert_eq!((polls, wakes.0.load(Ordering::Relaxed)), expected);
            kept.unwrap().wake();
            assert_eq!(wakes.0.load(Ordering::Relaxed), expected.1 + 1);
        }
    }
}
