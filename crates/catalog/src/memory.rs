//! Admission by bytes: work reserves its memory first, waits briefly for room, and is then shed.
//!
//! Work that holds memory and waits for more of the same budget can deadlock with its like. So an operation makes
//! one [`Reservation`] and passes it down, and the helpers that it calls have no budget of their own. What they
//! open comes from a budget apart, through [`Reservation::extend`], and whoever holds that waits for nothing more.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

/// How long work waits for room. PyIceberg does not retry a 429, so shedding comes late.
const PATIENCE: Duration = Duration::from_secs(10);
/// Charges up to this have a lane of their own, so that they never queue behind large ones.
const SMALL_BYTES: u64 = 4 << 20;
const UNIT_BYTES: u64 = 1024;

/// The node's memory budgets. A request takes from them in the order in which they are declared.
pub struct Memory {
    bodies: Budget,
    parsing: Budget,
    plans: Budget,
    documents: Budget,
    manifests: Arc<Budget>,
}

/// Reserved memory, given back on drop.
pub struct Reservation {
    _units: Option<OwnedSemaphorePermit>,
    manifests: Arc<Budget>,
}

/// Memory for files that are read under a [`Reservation`]. It cannot be extended in its turn.
pub(crate) struct Extension {
    _units: OwnedSemaphorePermit,
}

impl Memory {
    /// Budgets in proportion to `bytes`, which documents and manifests share.
    pub(crate) fn new(bytes: u64) -> Self {
        Self {
            bodies: Budget::new(bytes / 4),
            parsing: Budget::new(bytes / 4),
            plans: Budget::new(bytes / 2),
            documents: Budget::new(bytes - bytes / 4),
            manifests: Arc::new(Budget::new(bytes / 4)),
        }
    }

    /// Reserves memory for a request's body, before it is buffered.
    pub async fn admit_body(&self, bytes: u64) -> Result<Reservation> {
        self.take(&self.bodies, bytes).await
    }

    /// Reserves memory for what an admitted body is parsed into.
    pub async fn admit_parsing(&self, bytes: u64) -> Result<Reservation> {
        self.take(&self.parsing, bytes).await
    }

    /// Reserves memory for one page of a scan plan.
    pub(crate) async fn reserve_plan(&self, bytes: u64) -> Result<Reservation> {
        self.take(&self.plans, bytes).await
    }

    /// Reserves memory for the documents of one operation, which must not hold any yet.
    pub(crate) async fn reserve(&self, bytes: u64) -> Result<Reservation> {
        self.take(&self.documents, bytes).await
    }

    /// The reservation of an operation that holds no document, and only opens manifests.
    pub(crate) fn reserve_nothing(&self) -> Reservation {
        Reservation { _units: None, manifests: self.manifests.clone() }
    }

    /// Each budget, with its name in the metrics.
    pub(crate) fn budgets(&self) -> [(&'static str, &Budget); 5] {
        [
            ("bodies", &self.bodies),
            ("parsing", &self.parsing),
            ("plans", &self.plans),
            ("documents", &self.documents),
            ("manifests", &self.manifests),
        ]
    }

    async fn take(&self, budget: &Budget, bytes: u64) -> Result<Reservation> {
        Ok(Reservation { _units: Some(budget.reserve(bytes).await?), manifests: self.manifests.clone() })
    }
}

pub(crate) struct Budget {
    small: Lane,
    large: Lane,
    refusals: AtomicU64,
}

struct Lane {
    free: Arc<Semaphore>,
    units: u32,
}

impl Budget {
    fn new(bytes: u64) -> Self {
        let lane = |bytes| {
            let units = units(bytes).max(1);
            Lane { free: Arc::new(Semaphore::new(units as usize)), units }
        };
        Self { small: lane(bytes / 8), large: lane(bytes - bytes / 8), refusals: AtomicU64::new(0) }
    }

    /// Reserves `bytes`. A charge beyond the whole budget takes all of its lane, and so runs alone.
    async fn reserve(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        let lane = if bytes <= SMALL_BYTES { &self.small } else { &self.large };
        let room = lane.free.clone().acquire_many_owned(units(bytes).min(lane.units));
        match tokio::time::timeout(PATIENCE, room).await {
            Ok(Ok(units)) => Ok(units),
            _ => {
                self.refusals.fetch_add(1, Ordering::Relaxed);
                Err(Error::Overloaded("The server's memory budget is in use; try again shortly".into()))
            }
        }
    }

    /// The bytes that are reserved now.
    pub(crate) fn reserved(&self) -> i64 {
        let taken = |lane: &Lane| i64::from(lane.units) - lane.free.available_permits() as i64;
        (taken(&self.small) + taken(&self.large)) * UNIT_BYTES as i64
    }

    /// How often work has been shed.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Ordering::Relaxed)
    }
}

fn units(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT_BYTES)).unwrap_or(u32::MAX).min(u32::MAX >> 3)
}

impl Reservation {
    /// Reserves memory for manifests. Drop it before asking for any other.
    pub(crate) async fn extend(&self, bytes: u64) -> Result<Extension> {
        Ok(Extension { _units: self.manifests.reserve(bytes).await? })
    }

    /// Keeps the reservation for as long as `bytes` live, such as until a reply has been sent.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Charged(Bytes, #[expect(dead_code, reason = "held for its drop")] Reservation);

        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        Bytes::from_owner(Charged(bytes, self))
    }
}
