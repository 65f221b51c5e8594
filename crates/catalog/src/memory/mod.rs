//! Admission by bytes: work reserves its memory first, within its principal's share, waits briefly for room, and is
//! then shed.
//!
//! Work that holds memory and waits for more of the same budget can deadlock with its like. So an operation makes
//! one [`Reservation`] and passes it down, and the helpers that it calls have no budget of their own. What they
//! open comes from a budget apart, through [`Reservation::extend`], and whoever holds that waits for nothing more.

mod body;
mod cores;
mod pool;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

pub use self::body::Buffer;
pub(crate) use self::body::hold;
use self::cores::Cores;
pub use self::pool::Holder;
use self::pool::{Grant, Pool};
use crate::{Error, Result};

/// How long work waits for room. PyIceberg does not retry a 429, so shedding comes late.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a transfer does. A large job starts more uploads than the disk can take at once.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(30);
/// Charges up to this have a lane of their own, so that they never queue behind large ones.
const SMALL_BYTES: u64 = 4 << 20;
/// Documents that take more than this are worked on in their principal's share of the cores.
const HEAVY_BYTES: u64 = 1 << 20;
/// A body or a file this small costs no more than its connection's buffers, and needs no admission.
pub(crate) const FREE_BYTES: u64 = 64 << 10;

/// The node's memory budgets. A request takes from them in the order in which they are declared.
pub struct Memory {
    bodies: Budget,
    parsing: Budget,
    uploads: Budget,
    downloads: Budget,
    plans: Budget,
    documents: Budget,
    manifests: Arc<Budget>,
    cores: Cores,
}

/// Reserved memory, given back on drop.
pub struct Reservation {
    grant: Option<Grant>,
    turn: Option<OwnedSemaphorePermit>,
    holder: Holder,
    manifests: Arc<Budget>,
}

/// Memory for files that are read under a [`Reservation`]. It cannot be extended in its turn.
pub(crate) struct Extension {
    _grant: Grant,
}

impl Memory {
    /// Budgets in proportion to `bytes`, which documents and manifests share.
    pub(crate) fn new(bytes: u64) -> Self {
        Self {
            bodies: Budget::with_lanes(bytes / 4),
            parsing: Budget::with_lanes(bytes / 4),
            uploads: Budget::for_transfers(bytes / 2),
            downloads: Budget::for_transfers(bytes / 2),
            plans: Budget::with_lanes(bytes / 2),
            documents: Budget::with_lanes(bytes - bytes / 4),
            manifests: Arc::new(Budget::with_lanes(bytes / 4)),
            cores: Cores::new(std::thread::available_parallelism().map_or(1, usize::from)),
        }
    }

    /// Reserves memory for the buffers of an upload.
    pub(crate) async fn reserve_upload(&self, holder: impl Into<Holder>, bytes: u64) -> Result<Reservation> {
        self.take(&self.uploads, holder.into(), bytes).await
    }

    /// Reserves memory for the buffers of a download.
    pub(crate) async fn reserve_download(
        &self,
        holder: impl Into<Holder>,
        bytes: u64,
    ) -> Result<Reservation> {
        self.take(&self.downloads, holder.into(), bytes).await
    }

    /// Whether the holder's downloads take so little that a further one may read ahead.
    pub(crate) fn may_read_ahead(&self, holder: impl Into<Holder>) -> bool {
        self.downloads.large.is_roomy_for(holder.into())
    }

    /// Reserves memory for one page of a scan plan, or for rows that are being decoded or shown.
    pub(crate) async fn reserve_plan(&self, holder: impl Into<Holder>, bytes: u64) -> Result<Reservation> {
        self.take(&self.plans, holder.into(), bytes).await
    }

    /// Reserves memory for the documents of one operation, which must not hold any yet.
    pub(crate) async fn reserve(&self, holder: impl Into<Holder>, bytes: u64) -> Result<Reservation> {
        let holder = holder.into();
        let turn = if bytes > HEAVY_BYTES { self.cores.turn(holder).await } else { None };
        Ok(Reservation { turn, ..self.take(&self.documents, holder, bytes).await? })
    }

    /// The reservation of an operation that holds no document, and only opens manifests.
    pub(crate) fn reserve_nothing(&self, holder: impl Into<Holder>) -> Reservation {
        self.reservation(holder.into(), None)
    }

    /// Each budget, with its name in the metrics.
    pub(crate) fn budgets(&self) -> [(&'static str, &Budget); 7] {
        [
            ("bodies", &self.bodies),
            ("parsing", &self.parsing),
            ("uploads", &self.uploads),
            ("downloads", &self.downloads),
            ("plans", &self.plans),
            ("documents", &self.documents),
            ("manifests", &self.manifests),
        ]
    }

    async fn take(&self, budget: &Budget, holder: Holder, bytes: u64) -> Result<Reservation> {
        self.cores.note(holder);
        Ok(self.reservation(holder, Some(budget.reserve(holder, bytes, bytes).await?)))
    }

    fn reservation(&self, holder: Holder, grant: Option<Grant>) -> Reservation {
        Reservation { grant, turn: None, holder, manifests: self.manifests.clone() }
    }
}

pub(crate) struct Budget {
    small: Option<Arc<Pool>>,
    large: Arc<Pool>,
    patience: Duration,
    refusals: AtomicU64,
}

impl Budget {
    fn with_lanes(bytes: u64) -> Self {
        Self {
            small: Some(Pool::new(bytes / 8)),
            patience: PATIENCE,
            ..Self::for_transfers(bytes - bytes / 8)
        }
    }

    fn for_transfers(bytes: u64) -> Self {
        Self {
            small: None,
            large: Pool::new(bytes),
            patience: TRANSFER_PATIENCE,
            refusals: AtomicU64::new(0),
        }
    }

    /// Reserves `now` bytes that may grow to `most`.
    async fn reserve(&self, holder: Holder, now: u64, most: u64) -> Result<Grant> {
        let lane = self.small.as_ref().filter(|_| most <= SMALL_BYTES).unwrap_or(&self.large);
        self.patiently(lane.take(holder, now, most)).await
    }

    async fn patiently<T>(&self, room: impl Future<Output = Option<T>>) -> Result<T> {
        tokio::time::timeout(self.patience, room).await.ok().flatten().ok_or_else(|| {
            self.refusals.fetch_add(1, Ordering::Relaxed);
            Error::Overloaded("Your share of the server's memory budget is in use; try again shortly".into())
        })
    }

    /// The bytes that are reserved now.
    pub(crate) fn reserved(&self) -> u64 {
        self.small.iter().chain([&self.large]).map(|lane| lane.reserved()).sum()
    }

    /// How often work has been shed.
    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.load(Ordering::Relaxed)
    }
}

impl Reservation {
    /// Reserves memory for manifests. Drop it before asking for any other.
    pub(crate) async fn extend(&self, bytes: u64) -> Result<Extension> {
        Ok(Extension { _grant: self.manifests.reserve(self.holder, bytes, bytes).await? })
    }

    /// Whose share it is charged to.
    pub(crate) fn holder(&self) -> Holder {
        self.holder
    }

    /// Keeps as much as `bytes` take for as long as they live, such as until a reply has been sent.
    pub fn shrink_around(mut self, bytes: Bytes) -> Bytes {
        self.grant.iter_mut().for_each(|grant| grant.shrink_to(bytes.len() as u64));
        self.turn = None;
        hold(self, bytes)
    }
}
