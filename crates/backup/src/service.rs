//! A server's handle to its backup, whichever kind it has.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use blob::MasterKey;
use parking_lot::Mutex;
use store::{Replica, Tx};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use uuid::Uuid;

use crate::facts::{Claim, Fact, Following};
use crate::format::{Keys, names};
use crate::metrics::Metrics;
use crate::one_off::Provider;
use crate::repair::Repairer;
use crate::role::{Promotion, Supervisor};
use crate::scrub::Scrubber;
use crate::ship::Shipper;
use crate::ship::prune::PRUNES_IN_RETENTION;
use crate::standby::Follower;
use crate::{Error, Fault, Guards, Location, Result, ScrubReport};

/// The time between two bases, where segments follow them and where none do.
const INTERVAL: Duration = Duration::from_secs(3600);
const SHARED_INTERVAL: Duration = Duration::from_secs(300);
const USUAL_LAG: Duration = Duration::from_secs(60);
/// How long a server that is stopping gets to ship its last changes.
const STOP_TIME: Duration = Duration::from_secs(20);

/// How a server keeps its second copy.
pub struct Settings {
    /// Where the continuous backup is, if there is one.
    pub location: Option<Location>,
    /// The file of the database, on a server that was told to follow the backup.
    pub standby: Option<PathBuf>,
    pub retention: Duration,
    /// The time between two whole snapshots of the records, unless it is the default.
    pub interval: Option<Duration>,
    pub scrub_interval: Duration,
    /// A folder for temporary files.
    pub scratch: PathBuf,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Service(Arc<Shared>);

struct Shared {
    scrubber: Scrubber,
    scrub_interval: Duration,
    provider: Provider,
    continuous: Option<Continuous>,
}

struct Continuous {
    shipper: Arc<Shipper>,
    _repairer: Arc<Repairer>,
    promotions: mpsc::Sender<Promotion>,
    stopping: watch::Sender<bool>,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Service {
    /// Finds out whether this server may take writes, and starts to ship or to follow. A location that is away is no
    /// error, but one that belongs to another database is.
    pub async fn start(guards: Guards, master_key: MasterKey, settings: Settings) -> Result<Self> {
        let master = master_key.clone();
        let retired = guards.store.read(move |tx| objects::backup::retired_keys(tx, &master)).await?;
        let (keys, metrics) = (Arc::new(Keys::new(master_key, retired)?), Arc::new(Metrics::new()));
        let scrubber = Scrubber { guards: guards.clone(), keys: keys.clone(), metrics: metrics.clone() };
        let provider = Provider { guards: guards.clone(), keys: keys.clone(), scratch: settings.scratch };
        let following = following(&guards, settings.standby.is_some()).await?;
        let mut continuous = None;
        if let Some(location) = settings.location {
            let shipper = Arc::new(Shipper {
                location: location.child(names::CONTINUOUS),
                retention: settings.retention,
                interval: settings.interval.unwrap_or(if guards.store.is_shared() {
                    SHARED_INTERVAL
                } else {
                    INTERVAL
                }),
                in_flight: Mutex::default(),
                pruned_at: Mutex::default(),
                guards,
                keys,
                metrics,
            });
            let follow = |(file, reached): (PathBuf, _)| {
                Ok::<_, Error>(Follower::new(shipper.clone(), Replica::live(&file)?, reached))
            };
            let follower = settings.standby.zip(following).map(follow).transpose()?;
            continuous = Some(Continuous::start(shipper, follower).await?);
        }
        Ok(Self(Arc::new(Shared { scrubber, scrub_interval: settings.scrub_interval, provider, continuous })))
    }

    /// How long the continuous backup keeps what is deleted now, if there is one. The last snapshot from before the
    /// retention stays until the next has left it too, and pruning follows a snapshot.
    pub fn memory(&self) -> Option<Duration> {
        let Shipper { retention, interval, .. } = &*self.0.continuous.as_ref()?.shipper;
        Some(
            retention
                .saturating_add(*retention / PRUNES_IN_RETENTION)
                .saturating_add(interval.saturating_mul(2)),
        )
    }

    /// How far the continuous backup is behind, if there is one, and how far it may be when all is well.
    pub fn lag(&self) -> Option<[Duration; 2]> {
        let Shipper { metrics, guards, interval, .. } = &*self.0.continuous.as_ref()?.shipper;
        let usual = if guards.store.is_shared() { interval.saturating_mul(2) } else { Duration::ZERO };
        Some([Duration::from_millis(metrics.lag().max(0).unsigned_abs()), usual.saturating_add(USUAL_LAG)])
    }

    /// How often this node has found damage that it could not mend.
    pub fn unrepaired(&self) -> u64 {
        self.0.scrubber.metrics.unrepaired.get()
    }

    /// Why this server refuses writes, if it does.
    pub fn refusal(&self) -> Option<&'static str> {
        *self.0.scrubber.guards.refusal.borrow()
    }

    /// Runs `work` whenever this server takes writes, and drops it when it ceases to.
    pub async fn while_primary<F: Future>(self, mut work: impl FnMut() -> F) {
        let mut refusal = self.0.scrubber.guards.refusal.subscribe();
        while refusal.wait_for(Option::is_none).await.is_ok() {
            tokio::select! {
                _ = work() => return,
                _ = refusal.wait_for(Option::is_some) => {}
            }
        }
    }

    /// The background scrub, which never ends.
    pub fn scrub_forever(&self) -> impl Future<Output = ()> + use<> {
        self.0.scrubber.clone().run(self.0.scrub_interval)
    }

    /// One step of a scrub that was asked for. It mends the server from the backup, and the backup from the server.
    pub async fn repair(&self, after: Uuid) -> Result<ScrubReport> {
        let shipper = &self.continuous("there is nothing to repair from")?.shipper;
        crate::epoch::probe(&shipper.location).await?;
        self.0.scrubber.step(after, Some(&**shipper).filter(|_| self.refusal().is_none())).await
    }

    /// Reads the whole database, and returns what is wrong with it.
    pub async fn check_database(&self) -> Result<Vec<Fault>> {
        self.0.scrubber.check_database().await
    }

    /// The server's side of a one-off backup.
    pub fn one_off(&self) -> &Provider {
        &self.0.provider
    }

    /// Makes this server the one that takes writes and keeps the backup. Returns its epoch.
    pub async fn promote(&self) -> Result<u64> {
        let (reply, answer) = oneshot::channel();
        let promotions = &self.continuous("there is nothing to take over")?.promotions;
        promotions.try_send(reply).map_err(|_| Error::Refused("a promotion is under way".into()))?;
        answer.await.map_err(|_| Error::Interrupted)?
    }

    /// Ships what is left, for a server that has stopped taking requests.
    pub async fn stop(&self) {
        let Some(continuous) = &self.0.continuous else { return };
        continuous.stopping.send_replace(true);
        let Some(task) = continuous.task.lock().take() else { return };
        if tokio::time::timeout(STOP_TIME, task).await.is_err() {
            tracing::warn!(
                "the last changes did not reach the backup within {STOP_TIME:?}; the next start sends them"
            );
        }
    }

    /// Its metrics as OpenMetrics text, without the line that ends such a text.
    pub fn metrics(&self) -> Result<String, std::fmt::Error> {
        self.0.scrubber.metrics.encode(self.0.continuous.is_some(), self.refusal().is_some())
    }

    fn continuous(&self, consequence: &str) -> Result<&Continuous> {
        let absent =
            || Error::Refused(format!("the server runs without --backup or --standby, so {consequence}"));
        self.0.continuous.as_ref().ok_or_else(absent)
    }
}

impl Continuous {
    async fn start(shipper: Arc<Shipper>, follower: Option<Follower>) -> Result<Self> {
        let repairer = Arc::new(Repairer::new(shipper.clone()));
        shipper.guards.repairer.get_or_init(|| (Arc::downgrade(&repairer), Handle::current()));
        let ((promotions, requests), stopping) = (mpsc::channel(1), watch::Sender::new(false));
        let supervisor = Supervisor::new(shipper.clone(), stopping.subscribe(), follower.is_some()).await?;
        let task = Mutex::new(Some(tokio::spawn(supervisor.run(follower, requests))));
        Ok(Self { shipper, _repairer: repairer, promotions, stopping, task })
    }
}

/// Where a standby is. One that was promoted has a claim instead, and goes on as the primary under the same flag.
async fn following(guards: &Guards, is_standby: bool) -> Result<Option<Following>> {
    let read = |tx: &mut Tx| Ok::<_, Error>((Following::get(tx)?, Claim::get(tx)?));
    match (is_standby, guards.store.read(read).await?) {
        (true, (None, None)) => Err(Error::Refused(
            "the data directory holds a database that is no standby: give --standby an empty one".into(),
        )),
        (false, (Some(_), _)) => Err(Error::Refused(
            "the data directory is a standby's: start it with --standby, and run `floeberg promote --yes` if it is to \
             take writes"
                .into(),
        )),
        (_, (following, _)) => Ok(following),
    }
}
