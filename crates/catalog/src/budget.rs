//! Admission by bytes: work reserves its memory first, waits briefly for room, and is then shed.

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

pub(crate) struct Budget {
    small: Lane,
    large: Lane,
    refusals: AtomicU64,
}

struct Lane {
    free: Arc<Semaphore>,
    units: u32,
}

/// Reserved memory, given back on drop.
#[derive(Debug)]
pub struct Reservation {
    _units: OwnedSemaphorePermit,
}

impl Budget {
    pub(crate) fn new(bytes: u64) -> Self {
        let lane = |bytes| {
            let units = units(bytes).max(1);
            Lane { free: Arc::new(Semaphore::new(units as usize)), units }
        };
        Self { small: lane(bytes / 8), large: lane(bytes - bytes / 8), refusals: AtomicU64::new(0) }
    }

    /// Reserves `bytes`. A charge beyond the whole budget takes all of its lane, and so runs alone.
    pub(crate) async fn reserve(&self, bytes: u64) -> Result<Reservation> {
        let lane = if bytes <= SMALL_BYTES { &self.small } else { &self.large };
        let room = lane.free.clone().acquire_many_owned(units(bytes).min(lane.units));
        match tokio::time::timeout(PATIENCE, room).await {
            Ok(Ok(units)) => Ok(Reservation { _units: units }),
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
