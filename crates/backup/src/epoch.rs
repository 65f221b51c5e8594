//! Decides which database may write to a location.
//!
//! The newest file in `epochs/` names the one that may. Each is made by a conditional write and never deleted, and each
//! epoch has its own points. So a server that has not yet noticed its successor adds to its own history only.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use store::{Store, Tx};
use uuid::Uuid;

use crate::facts::{BaseTime, Claim, Fact};
use crate::format::{Position, names};
use crate::{Error, Location, Result, history};

/// How long the location gets to say who owns it.
const PROBE_TIME: Duration = Duration::from_secs(10);
const MAGIC: &str = "Floeberg epoch 2";

/// What a database is to a location.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It owns this epoch.
    Owner(u64),
    /// The original, or another copy of it, owns the newest epoch.
    Replaced,
}

/// The content of an epoch's file. It is not encrypted, since a server with an older key must understand it.
struct Owner {
    lineage: String,
    token: Uuid,
}

impl Owner {
    fn encode(&self) -> Bytes {
        let text = format!("{MAGIC}\n{}\n{}\n", self.lineage, self.token);
        format!("{text}{:08x}\n", crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, text.as_bytes()))
            .into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(bytes).ok()?.lines().skip(1);
        Some(Self { lineage: lines.next()?.into(), token: lines.next()?.parse().ok()? })
            .filter(|it| it.encode() == bytes)
    }
}

/// Looks at the location, and claims it if it is unused. `known` is what the last look gave.
pub(crate) async fn standing(
    location: &Location,
    store: &Store,
    known: Option<Standing>,
) -> Result<Standing> {
    let look = async {
        if let Some(Standing::Owner(epoch)) = known {
            let (own, next) = (names::epoch(epoch), names::epoch(epoch + 1));
            let token = store.read(Claim::get).await?.map(|claim| claim.token);
            match tokio::try_join!(location.get(&own), location.head(&next))? {
                // Another server may have started afresh where the files had gone.
                (Some(file), None) if Owner::decode(&file).is_none_or(|it| Some(it.token) == token) => {
                    return Ok(Standing::Owner(epoch));
                }
                // Starting afresh could fill the disk under a mount point.
                (None, None) => return Err(location.gone()),
                _ => {}
            }
        }
        attach(location, store, known.is_none()).await
    };
    tokio::time::timeout(PROBE_TIME, look).await.map_err(|_| unusable(location, "it does not answer"))?
}

async fn attach(location: &Location, store: &Store, may_claim: bool) -> Result<Standing> {
    let mut epoch = newest(location).await?;
    if epoch == 0 && may_claim {
        let (owner, claimed) = store.write(settle_claim).await?;
        tracing::info!("starting a new backup at {}", location.url());
        location.make()?;
        // Whoever wins, the file says so.
        location.create(&names::epoch(claimed), owner.encode()).await?;
        epoch = newest(location).await?;
    }
    let file = location.get(&names::epoch(epoch)).await?.ok_or_else(|| location.gone())?;
    let read =
        |tx: &mut Tx| Ok::<_, Error>((objects::backup::lineage(tx)?, Claim::get(tx)?.unwrap_or_default()));
    let (lineage, claim) = store.read(read).await?;
    let owns = match Owner::decode(&file) {
        Some(owner) if owner.lineage != lineage => {
            return Err(Error::Refused(format!(
                "{} holds the backup of another database: choose another location, or restore from this one",
                location.url()
            )));
        }
        Some(owner) => owner.token == claim.token,
        // A flipped bit at the location must not stop the server.
        None => claim.epoch == epoch,
    };
    // After a failover to a replica that was behind, PostgreSQL is rightly an older copy.
    let current = owns
        && (store.is_shared()
            || !has_later_points(location, Position { epoch, number: claim.number }).await?);
    Ok(if current { Standing::Owner(epoch) } else { Standing::Replaced })
}

/// Gives the epoch too. It never falls, even at a new location, since a standby follows only what is later.
fn settle_claim(tx: &mut Tx) -> Result<(Owner, u64)> {
    // Nodes that start together take turns.
    tx.exists("SELECT 1 FROM meta WHERE name = 'identity' FOR UPDATE", &[])?;
    let claim = Claim::get(tx)?.unwrap_or_else(|| Claim { token: Uuid::new_v4(), epoch: 1, number: 0 });
    claim.set(tx)?;
    BaseTime::remove(tx)?;
    Ok((Owner { lineage: objects::backup::lineage(tx)?, token: claim.token }, claim.epoch.max(1)))
}

async fn has_later_points(location: &Location, own: Position) -> Result<bool> {
    let in_bases = history::bases(location).await?.last().is_some_and(|base| base.position > own);
    Ok(in_bases || !history::segments_after(location, own).await?.is_empty())
}

/// Starts a new epoch, which stops whoever owned the last. `known` is the newest that the caller has seen, which the
/// location may have lost. The caller then records the claim.
pub(crate) async fn take_over(location: &Location, store: &Store, known: u64) -> Result<Claim> {
    let lineage = store.read(objects::backup::lineage).await?;
    let claim = Claim { token: Uuid::new_v4(), epoch: newest(location).await?.max(known) + 1, number: 0 };
    if location.create(&names::epoch(claim.epoch), Owner { lineage, token: claim.token }.encode()).await? {
        return Ok(claim);
    }
    Err(Error::Refused("another server was promoted at the same moment".into()))
}

/// Succeeds if the location answers, and has a backup.
pub(crate) async fn probe(location: &Location) -> Result<()> {
    if newest(location).await? > 0 { Ok(()) } else { Err(location.gone()) }
}

async fn newest(location: &Location) -> Result<u64> {
    let epochs: BTreeSet<u64> =
        location.list(names::EPOCHS, None, |name, _| name.parse::<u64>().ok()).await?;
    Ok(epochs.last().copied().unwrap_or(0))
}

fn unusable(location: &Location, cause: &str) -> Error {
    Error::Location { url: location.url().into(), cause: cause.into() }
}
