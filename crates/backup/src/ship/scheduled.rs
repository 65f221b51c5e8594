//! The continuous backup of PostgreSQL: blobs as they appear, and the records on a schedule. One node does it at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use store::Tx;
use uuid::Uuid;

use super::Shipper;
use crate::facts::{BaseTime, Claim, Fact, Lease, Resend};
use crate::format::Position;
use crate::{Error, Result, history, millis, now};

/// A blob's id is from the start of its upload, so each round looks this far back. A base sends those that took longer.
const LOOK_BACK: Duration = Duration::from_secs(120);

pub(crate) struct Scheduled {
    shipper: Arc<Shipper>,
    lease: Lease,
    /// The recent blobs that this node has sent.
    sent: BTreeSet<Uuid>,
}

impl Scheduled {
    pub(crate) fn new(shipper: Arc<Shipper>) -> Self {
        Self { shipper, lease: Lease::new("copy-lease"), sent: BTreeSet::new() }
    }

    /// Does what is due, unless another node holds the backup.
    pub(crate) async fn round(&mut self, epoch: u64) -> Result<()> {
        let (shipper, store) = (&*self.shipper, &self.shipper.guards.store);
        let work = async {
            let read = |tx: &mut Tx| Ok::<_, Error>((BaseTime::get(tx)?, Resend::get(tx)?, Claim::get(tx)?));
            let (based, resend, claim) = store.read(read).await?;
            let claim = claim.unwrap_or_default();
            let is_fresh = based.is_some_and(|BaseTime(time)| now() - time < millis(shipper.interval));
            if is_fresh && resend.is_none() && claim.number > 0 {
                send_recent_blobs(shipper, &mut self.sent).await
            } else {
                send_base(shipper, Claim { epoch, ..claim }).await
            }
        };
        let done = self.lease.run(store, work).await?;
        if let Some(BaseTime(time)) = store.read(BaseTime::get).await? {
            shipper.metrics.cover(time);
        }
        done.unwrap_or(Ok(()))
    }
}

async fn send_base(shipper: &Shipper, claim: Claim) -> Result<()> {
    let newest = history::bases(&shipper.location).await?.pop_last().map(|base| base.position);
    let number = newest.filter(|it| it.epoch == claim.epoch).map_or(1, |it| it.number + 1);
    let time = shipper.send_base(Position { epoch: claim.epoch, number }, None, None).await?;
    let epoch = claim.epoch;
    let record = move |tx: &mut Tx| {
        // A promotion may have replaced the claim meanwhile.
        let own = Claim::get(tx)?.filter(|now| now.token == claim.token);
        own.map(|_| Claim { number, ..claim.clone() }.set(tx)).transpose()?;
        BaseTime(time).set(tx)
    };
    shipper.guards.store.write(record).await?;
    shipper.metrics.cover(time);
    shipper.prune_if_due(epoch).await
}

async fn send_recent_blobs(shipper: &Shipper, sent: &mut BTreeSet<Uuid>) -> Result<()> {
    // The first 48 bits of an id are its time.
    let oldest = Uuid::from_u128(u128::try_from(now() - millis(LOOK_BACK)).unwrap_or(0) << 80);
    sent.retain(|id| *id > oldest);
    let mut next = Some(oldest);
    while let Some(after) = next {
        let mut page = shipper.guards.store.scan(move |tx| objects::backup::stored_blobs(tx, after)).await?;
        next = page.last().map(|blob| blob.id);
        page.retain(|blob| !sent.contains(&blob.id));
        let ids: Vec<Uuid> = page.iter().map(|blob| blob.id).collect();
        match shipper.send_blobs(page).await {
            // The next base tries the damaged ones again, and reports them.
            Ok(_) => sent.extend(ids),
            Err(Error::Overtaken) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
