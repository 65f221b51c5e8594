//! Makes a job's threads yield to requests. Only Linux has priorities by thread.
//!
//! A low share of a core is not enough for long work: the thread keeps its core until the next tick, some
//! milliseconds, at each of the wake-ups within one request. A thread of the idle class gives way at once. But
//! a busy machine starves it, and it cannot leave that class, so it then gives its work up to be done again.
//!
//! Even that class is not enough. The scheduler may pick it ahead of a request that has just had its turn, and
//! it uses up the CPU quota of a container or a virtual machine, which then stops every thread. So while
//! requests arrive, it also rests for half of the time, in short pauses.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::Result;

/// A thread is starved if it waits for a core for nine tenths of this long.
const WINDOW: Duration = Duration::from_secs(2);
/// How long after a request a thread goes on resting.
const CALM: Duration = Duration::from_secs(1);
/// A pause is as long as the work before it, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(2));

#[derive(Clone, Copy)]
enum State {
    Usual,
    /// With the start of the window, and how long the thread had waited by then.
    Idle(Instant, Duration),
    Starved,
}

/// What an idle thread knew when it last gave way.
#[derive(Clone, Copy)]
struct Pace {
    requests: u64,
    calm_at: Instant,
    resumed_at: Instant,
}

thread_local! {
    static PACE: Cell<Option<Pace>> = const { Cell::new(None) };
    static STATE: Cell<State> = const { Cell::new(State::Usual) };
}

/// Gives this thread, and those that it starts, a tenth of the usual share of a busy core.
pub(crate) fn lower() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "maintenance runs at the usual priority");
    }
}

/// Does `work` in the time that no other thread wants, so it must hold nothing that requests wait for. It is
/// to fail once it [`is_starved`]. That gives `None`, as does a system without such a class.
pub(crate) fn in_idle_time<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Option<Result<T>> {
    let run = || {
        STATE.set(State::Idle(Instant::now(), time_waited()?));
        enter_idle_class();
        Some(work()).filter(|result| result.is_ok() || !matches!(STATE.get(), State::Starved))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).ok()?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Lets a thread of the idle class rest, if the count of `requests` has grown lately. Call it about every
/// millisecond of work.
pub(crate) fn give_way(requests: u64) {
    if let State::Idle(..) = STATE.get() {
        let now = Instant::now();
        let mut pace = PACE.get().unwrap_or(Pace { requests, calm_at: now, resumed_at: now });
        std::thread::sleep(pace.pause(requests, now));
        PACE.set(Some(pace));
    }
}

impl Pace {
    fn pause(&mut self, requests: u64, now: Instant) -> Duration {
        if std::mem::replace(&mut self.requests, requests) != requests {
            self.calm_at = now + CALM;
        }
        let worked = now.saturating_duration_since(self.resumed_at);
        if worked < PAUSES.0 {
            return Duration::ZERO;
        }
        let pause = if now < self.calm_at { worked.min(PAUSES.1) } else { Duration::ZERO };
        self.resumed_at = now + pause;
        pause
    }
}

/// Whether this thread is of the idle class, and has got too little time.
pub(crate) fn is_starved() -> bool {
    if let State::Idle(since, before) = STATE.get()
        && since.elapsed() >= WINDOW
        && let Some(waited) = time_waited()
    {
        let starved = waited.saturating_sub(before) > since.elapsed() / 10 * 9;
        STATE.set(if starved { State::Starved } else { State::Idle(Instant::now(), waited) });
    }
    matches!(STATE.get(), State::Starved)
}

/// How long this thread has been ready to run without a core.
fn time_waited() -> Option<Duration> {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    figures.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

fn enter_idle_class() {
    #[cfg(target_os = "linux")]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

        let policy = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
        let thread = thread_priority::thread_native_id();
        // This also resets the nice value, which fails without privileges, but only once the class is set.
        let _ = thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Min, policy);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use thread_priority::{NormalThreadSchedulePolicy, ThreadSchedulePolicy, thread_schedule_policy};

    use super::*;
    use crate::Error;

    #[test]
    fn a_thread_rests_as_long_as_it_worked_and_only_while_requests_arrive() {
        let start = Instant::now();
        let mut pace = Pace { requests: 0, calm_at: start, resumed_at: start };
        let mut pause = |requests, at| pace.pause(requests, start + Duration::from_micros(at)).as_micros();
        assert_eq!([pause(0, 500), pause(1, 1000), pause(1, 1600), pause(1, 9000)], [0, 500, 0, 2000]);
        assert_eq!(pause(1, 1_001_000), 0);
    }

    #[test]
    fn work_runs_in_the_idle_class_and_only_a_starved_failure_is_handed_back() {
        let class = in_idle_time(|| Ok(thread_schedule_policy().unwrap())).unwrap().unwrap();
        assert_eq!(class, ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle));
        assert!(in_idle_time(|| Err::<(), _>(Error::Stopped)).is_some());
        let starve = || {
            STATE.set(State::Starved);
            Err::<(), _>(Error::Stopped)
        };
        assert!(in_idle_time(starve).is_none() && !is_starved());
    }
}
