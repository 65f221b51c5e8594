//! A number of bytes that principals share.
//!
//! A holder may start on more only while it has less than what is free. So one that floods or stalls ends up with about
//! half, two with a third each, and there is always room for a newcomer. Each holder waits in a line of its own.
//!
//! Work whose memory grows states the most that it may need, and grows only while all the rest of that is free. Whoever
//! grew last can therefore finish, and growing work cannot deadlock.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use access::Permit;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Caller;

/// The requests of one holder that may wait; more are refused at once.
const MAX_WAITING: usize = 1024;

/// Whose share memory is charged to: a principal, in all its sessions, or the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Holder(u64);

impl Holder {
    /// The server's own work.
    pub(crate) const SERVER: Self = Self(0);

    /// A sender whose signature is still to be checked. Knowing a key's id must not give it the share of that key's owner.
    pub fn unverified(claimed: &str, address: Option<IpAddr>) -> Self {
        Self::of((claimed, address))
    }

    fn of(identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl From<&Caller> for Holder {
    fn from(caller: &Caller) -> Self {
        Self::of(caller.principal())
    }
}

impl From<&Permit> for Holder {
    fn from(permit: &Permit) -> Self {
        permit.caller().map_or(Self::SERVER, Self::from)
    }
}

pub(super) struct Pool {
    total: u64,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    free: u64,
    waiting: usize,
    accounts: HashMap<Holder, Account>,
}

#[derive(Default)]
struct Account {
    /// What its grants may come to hold, and what they hold.
    claimed: u64,
    held: u64,
    waiting: usize,
    line: Option<Arc<tokio::sync::Mutex<()>>>,
}

/// Bytes of a pool, given back on drop.
pub(super) struct Grant {
    pool: Arc<Pool>,
    holder: Holder,
    claimed: u64,
    held: u64,
}

impl Pool {
    pub(super) fn new(total: u64) -> Arc<Self> {
        let total = total.max(1);
        Arc::new(Self {
            total,
            state: Mutex::new(State { free: total, ..State::default() }),
            changed: Notify::new(),
        })
    }

    /// Waits for `now` bytes that may grow to `most`. A claim beyond the whole pool takes all of it, and so runs alone.
    /// `None` if the holder's line is full.
    pub(super) async fn take(self: &Arc<Self>, holder: Holder, now: u64, most: u64) -> Option<Grant> {
        let (held, claimed) = (now.min(self.total), most.clamp(1, self.total));
        let start = |state: &mut State| {
            state.admits(holder, claimed).then(|| {
                state.free -= held;
                let account = state.accounts.entry(holder).or_default();
                (account.claimed, account.held) = (account.claimed + claimed, account.held + held);
                Grant { pool: self.clone(), holder, claimed, held }
            })
        };
        let (line, _place) = {
            let mut state = self.state.lock();
            match state.accounts.get(&holder).map_or(0, |account| account.waiting) {
                0 if let Some(grant) = start(&mut state) => return Some(grant),
                MAX_WAITING.. => return None,
                _ => {}
            }
            let place = Place::new(self, &mut state, holder);
            (state.accounts.entry(holder).or_default().line.get_or_insert_default().clone(), place)
        };
        let _head = line.lock().await;
        Some(self.when(start).await)
    }

    /// Whether the holder has less than an eighth of what is free.
    pub(super) fn is_roomy_for(&self, holder: Holder) -> bool {
        let state = self.state.lock();
        state.accounts.get(&holder).map_or(0, |account| account.claimed) < state.free / 8
    }

    pub(super) fn reserved(&self) -> u64 {
        self.total - self.state.lock().free
    }

    async fn when<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(done) = attempt(&mut self.state.lock()) {
                return done;
            }
            changed.await;
        }
    }

    /// Changes an account in a way that may let others go on.
    fn ease(&self, holder: Holder, change: impl FnOnce(&mut Account, &mut u64, &mut usize)) {
        let mut state = self.state.lock();
        let State { free, waiting, accounts } = &mut *state;
        let account = accounts.entry(holder).or_default();
        change(account, free, waiting);
        if account.claimed == 0 && account.waiting == 0 {
            accounts.remove(&holder);
        }
        if *waiting > 0 {
            self.changed.notify_waiters();
        }
    }
}

impl State {
    fn admits(&self, holder: Holder, claim: u64) -> bool {
        let (claimed, held) = self.accounts.get(&holder).map_or((0, 0), |own| (own.claimed, own.held));
        // Otherwise a stream of small charges could keep another holder's large one out for ever.
        let owes_its_turn =
            || self.accounts.values().any(|other| other.waiting > 0 && other.claimed < claimed);
        claim <= self.free
            && claimed + (claimed - held) < self.free
            && (self.waiting == 0 || !owes_its_turn())
    }
}

/// Counts a request as waiting, for as long as this lives.
struct Place<'a>(&'a Pool, Holder);

impl<'a> Place<'a> {
    fn new(pool: &'a Pool, state: &mut State, holder: Holder) -> Self {
        state.waiting += 1;
        state.accounts.entry(holder).or_default().waiting += 1;
        Self(pool, holder)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.ease(self.1, |account, _, waiting| {
            (account.waiting, *waiting) = (account.waiting - 1, *waiting - 1)
        });
    }
}

impl Grant {
    /// Waits until it holds `bytes`, or all that it has claimed.
    pub(super) async fn grow_to(&mut self, bytes: u64) {
        let Self { pool, holder, claimed, held } = self;
        let more = bytes.min(*claimed).saturating_sub(*held);
        let _place = Place::new(pool, &mut pool.state.lock(), *holder);
        let grow = |state: &mut State| {
            (*claimed - *held <= state.free).then(|| {
                state.free -= more;
                state.accounts.entry(*holder).or_default().held += more;
                *held += more;
            })
        };
        pool.when(grow).await;
    }

    /// Gives back all but `bytes`.
    pub(super) fn shrink_to(&mut self, bytes: u64) {
        let kept = bytes.min(self.held);
        let (claimed, held) = (self.claimed - kept, self.held - kept);
        (self.claimed, self.held) = (kept, kept);
        if claimed > 0 {
            self.pool.ease(self.holder, |account, free, _| {
                (account.claimed, account.held, *free) =
                    (account.claimed - claimed, account.held - held, *free + held);
            });
        }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
#[path = "pool_tests.rs"]
mod tests;
