//! Work on large documents takes the processor as well as memory. While several principals use the node, each has half
//! of the cores for that, so that the small requests of the others do not queue behind it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Holder;

/// For how long after one principal's request another is held to its share.
const COMPANY: Duration = Duration::from_secs(1);
/// Work that has waited this long goes ahead without a turn, so none is refused or deadlocked for want of one.
const MAX_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Cores {
    share: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: Option<Holder>,
    /// When a request last followed another principal's.
    changed_at: Option<Instant>,
    turns: HashMap<Holder, Weak<Semaphore>>,
}

impl Cores {
    pub(super) fn new(count: usize) -> Self {
        Self { share: count.div_ceil(2), state: Mutex::default() }
    }

    pub(super) fn note(&self, holder: Holder) {
        let mut state = self.state.lock();
        if holder != Holder::SERVER && state.last.replace(holder).is_some_and(|last| last != holder) {
            state.changed_at = Some(Instant::now());
        }
    }

    /// Waits for one of the holder's cores, unless it has the node to itself.
    pub(super) async fn turn(&self, holder: Holder) -> Option<OwnedSemaphorePermit> {
        let turns = {
            let State { changed_at, turns, .. } = &mut *self.state.lock();
            changed_at.filter(|at| holder != Holder::SERVER && at.elapsed() < COMPANY)?;
            turns.get(&holder).and_then(Weak::upgrade).unwrap_or_else(|| {
                let own = Arc::new(Semaphore::new(self.share));
                turns.retain(|_, others| others.strong_count() > 0);
                turns.insert(holder, Arc::downgrade(&own));
                own
            })
        };
        tokio::time::timeout(MAX_WAIT, turns.acquire_owned()).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_principal_is_held_to_its_share_only_in_company_and_never_for_long() {
        let (cores, [one, other]) = (Cores::new(2), ["one", "other"].map(|it| Holder::unverified(it, None)));
        [one, Holder::SERVER, one].into_iter().for_each(|holder| cores.note(holder));
        assert!(cores.turn(one).await.is_none());

        cores.note(other);
        let (began, first, others) = (Instant::now(), cores.turn(one).await, cores.turn(other).await);
        assert!(first.is_some() && others.is_some() && began.elapsed().is_zero());
        assert!(cores.turn(one).await.is_none());
        assert_eq!(began.elapsed(), MAX_WAIT);
    }
}
