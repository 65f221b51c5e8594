//! What a server with a continuous backup is: a standby, the primary, or a primary that was replaced.
//!
//! One loop asks the location who owns it, and opens or closes the gate for writes. Another ships. They are apart, so
//! that a long upload does not keep a server from noticing its successor.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::epoch::{self, Standing};
use crate::facts::Fact;
use crate::ship::{Log, ROUND, Scheduled, Shipper};
use crate::standby::Follower;
use crate::{Error, Result};

const STANDBY: &str = "this server is a standby, and takes no writes: send them to the primary, or make it the primary \
    with `floeberg promote --yes`";
const REPLACED: &str = "another server owns this one's backup, so this one takes no writes: send them to that server, or \
    replace it with `floeberg promote --yes`";
/// How long a promotion waits for a primary that is still running to notice it, and to ship its last changes.
const HAND_OVER_TIME: Duration = Duration::from_secs(3);
/// How long writes that have passed the gate get to end.
const DRAIN_TIME: Duration = Duration::from_millis(100);
/// The longest pause after rounds that failed although the location answers.
const MAX_PAUSE: Duration = Duration::from_secs(16);
/// How often a trouble that goes on is logged again.
const REMINDER: Duration = Duration::from_secs(60);

/// Where the answer to `promote` goes.
pub(crate) type Promotion = oneshot::Sender<Result<u64>>;

#[derive(Clone, Copy, Default)]
struct View {
    /// `None` until the location has answered once.
    standing: Option<Standing>,
    reachable: bool,
}

pub(crate) struct Supervisor {
    shipper: Arc<Shipper>,
    view: watch::Sender<View>,
    stopping: watch::Receiver<bool>,
}

impl Supervisor {
    /// Sets the gate, before the server takes its first request.
    pub(crate) async fn new(
        shipper: Arc<Shipper>,
        stopping: watch::Receiver<bool>,
        is_standby: bool,
    ) -> Result<Self> {
        let supervisor = Self { shipper, view: watch::Sender::default(), stopping };
        if is_standby {
            supervisor.shipper.guards.refusal.send_replace(Some(STANDBY));
        } else if let Err(refusal @ Error::Refused(_)) = supervisor.look().await {
            return Err(refusal);
        }
        Ok(supervisor)
    }

    pub(crate) async fn run(self, follower: Option<Follower>, mut promotions: mpsc::Receiver<Promotion>) {
        if let Some(follower) = follower {
            tokio::select! {
                () = self.follow(follower, &mut promotions) => {}
                () = self.stopped() => return,
            }
        }
        tokio::select! {
            () = self.watch(&mut promotions) => {}
            () = self.ship() => {}
        }
    }

    /// Ends when the standby has become the primary.
    async fn follow(&self, mut follower: Follower, promotions: &mut mpsc::Receiver<Promotion>) {
        let mut trouble = self.trouble("the standby cannot follow the backup");
        loop {
            trouble.note(&follower.catch_up().await);
            let Ok(Some(reply)) = tokio::time::timeout(ROUND / 2, promotions.recv()).await else { continue };
            let promoted = self.promote_standby(&mut follower).await;
            let done = promoted.is_ok();
            drop(reply.send(promoted));
            if done {
                return;
            }
        }
    }

    async fn promote_standby(&self, follower: &mut Follower) -> Result<u64> {
        // A standby that cannot reach the newest point must not stop the primary. If the backup is gone, there is
        // no newer point.
        let unless_gone = |outcome| if matches!(outcome, Err(Error::Gone(_))) { Ok(()) } else { outcome };
        unless_gone(follower.catch_up().await)?;
        let claim =
            epoch::take_over(&self.shipper.location, &self.shipper.guards.store, follower.epoch()).await?;
        sleep(HAND_OVER_TIME).await;
        unless_gone(follower.catch_up().await)?;
        follower.become_owner(&claim)?;
        self.settle(Standing::Owner(claim.epoch));
        Ok(claim.epoch)
    }

    async fn promote_replaced(&self) -> Result<u64> {
        // Another node of the same database may have been promoted since the last look.
        self.look().await?;
        if self.view.borrow().standing != Some(Standing::Replaced) {
            return Err(Error::Refused("this server is the primary already".into()));
        }
        let store = &self.shipper.guards.store;
        let claim = epoch::take_over(&self.shipper.location, store, 0).await?;
        let epoch = claim.epoch;
        store.write(move |tx| claim.set(tx)).await?;
        self.settle(Standing::Owner(epoch));
        Ok(epoch)
    }

    async fn watch(&self, promotions: &mut mpsc::Receiver<Promotion>) {
        let mut trouble = self.trouble("the backup cannot be used, and will catch up once it can");
        loop {
            trouble.note(&self.look().await);
            if let Err(error) = self.shipper.guards.delete_delayed().await {
                tracing::warn!(cause = ?error.to_string(), "freed blobs are left to the next pass of reclaim");
            }
            tokio::select! {
                () = sleep(ROUND) => {}
                Some(reply) = promotions.recv() => drop(reply.send(self.promote_replaced().await)),
            }
        }
    }

    async fn look(&self) -> Result<()> {
        let known = self.view.borrow().standing;
        let found = epoch::standing(&self.shipper.location, &self.shipper.guards.store, known).await;
        // The other loop may have learnt better meanwhile.
        if self.view.borrow().standing == known {
            match &found {
                Ok(standing) => self.settle(*standing),
                Err(_) => self.view.send_modify(|view| view.reachable = false),
            }
        }
        found.map(drop)
    }

    fn settle(&self, standing: Standing) {
        let refusal = (standing == Standing::Replaced).then_some(REPLACED);
        match (self.shipper.guards.refusal.send_replace(refusal), refusal) {
            (None, Some(why)) => tracing::error!("{why}"),
            (Some(_), None) => tracing::info!("this server is now the primary"),
            _ => {}
        }
        self.view.send_replace(View { standing: Some(standing), reachable: true });
    }

    /// Ends when the server stops.
    async fn ship(&self) {
        let mut trouble = self.trouble("the backup is falling behind");
        let mut method = loop {
            match self.shipper.guards.store.capture().await {
                Ok(Some(capture)) => break Method::Log(Box::new(Log::new(self.shipper.clone(), capture))),
                Ok(None) => break Method::Scheduled(Scheduled::new(self.shipper.clone())),
                Err(error) => trouble.note::<()>(&Err(error.into())),
            }
            sleep(ROUND).await;
        };
        let mut pause = ROUND;
        loop {
            let (began, last) = (Instant::now(), *self.stopping.borrow());
            let shipped = self.round(&mut method, last).await;
            if matches!(shipped, Err(Error::Forked)) {
                self.settle(Standing::Replaced);
            }
            pause = if matches!(shipped, Ok(()) | Err(Error::Overtaken)) {
                ROUND
            } else {
                MAX_PAUSE.min(2 * pause)
            };
            trouble.note(&shipped);
            if last {
                return;
            }
            let mut view = self.view.subscribe();
            let standing = view.borrow().standing;
            tokio::select! {
                () = sleep_until(began + pause) => {}
                _ = view.wait_for(|view| view.standing != standing) => {}
                () = self.stopped() => {}
            }
        }
    }

    async fn round(&self, method: &mut Method, last: bool) -> Result<()> {
        let View { standing, reachable } = *self.view.borrow();
        match (method, standing.filter(|_| reachable)) {
            (Method::Log(log), Some(Standing::Owner(epoch))) if last => log.finish(epoch).await,
            (Method::Log(log), Some(Standing::Owner(epoch))) => log.round(epoch).await,
            (Method::Log(log), Some(Standing::Replaced)) => {
                sleep(DRAIN_TIME).await;
                log.hand_over().await
            }
            (Method::Log(_), None) if last => {
                tracing::warn!(
                    "the backup cannot be used, and lacks the last changes; the next start sends them"
                );
                Ok(())
            }
            (Method::Scheduled(scheduled), Some(Standing::Owner(epoch))) => tokio::select! {
                biased;
                () = self.stopped() => Ok(()),
                shipped = scheduled.round(epoch) => shipped,
            },
            _ => Ok(()),
        }
    }

    async fn stopped(&self) {
        drop(self.stopping.clone().wait_for(|stopping| *stopping).await);
    }

    fn trouble(&self, message: &'static str) -> Trouble<'_> {
        Trouble { shipper: &self.shipper, message, logged_at: None }
    }
}

enum Method {
    Log(Box<Log>),
    Scheduled(Scheduled),
}

/// Counts the failures of a loop, and logs them without filling the log.
struct Trouble<'a> {
    shipper: &'a Shipper,
    message: &'static str,
    logged_at: Option<Instant>,
}

impl Trouble<'_> {
    fn note<T>(&mut self, outcome: &Result<T>) {
        match outcome {
            Ok(_) if self.logged_at.take().is_some() => tracing::info!("no longer true: {}", self.message),
            Ok(_) => {}
            Err(error) => {
                self.shipper.metrics.failures.inc();
                if self.logged_at.is_none_or(|at| at.elapsed() >= REMINDER) {
                    tracing::warn!(cause = ?error.to_string(), "{}", self.message);
                    self.logged_at = Some(Instant::now());
                }
            }
        }
    }
}
