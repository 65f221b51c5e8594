//! What a database records of its own backup, as JSON in the table of facts.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{Store, Tx, params};
use uuid::Uuid;

use crate::format::Position;
use crate::{Result, millis, now};

/// How long a lease lasts unless it is renewed.
pub(crate) const LEASE_TIME: Duration = Duration::from_secs(15);

pub(crate) trait Fact: Serialize + DeserializeOwned {
    const NAME: &str;

    fn get(tx: &mut Tx) -> Result<Option<Self>> {
        read(tx, Self::NAME)
    }

    fn set(&self, tx: &mut Tx) -> Result<()> {
        write(tx, Self::NAME, self)
    }

    fn remove(tx: &mut Tx) -> Result<()> {
        Ok(tx.execute("DELETE FROM meta WHERE name = ?1", params![Self::NAME]).map(drop)?)
    }
}

/// The database's right to write a continuous backup. A restored copy has none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The epoch at the location that has this token is the database's own.
    pub(crate) token: Uuid,
    /// The epoch that it wrote in last.
    pub(crate) epoch: u64,
    /// No point with a higher number has been written. It is raised first, so a database that finds a higher one at
    /// the location is an older copy of the one that wrote it.
    pub(crate) number: u64,
}

impl Fact for Claim {
    const NAME: &str = "copy-claim";
}

/// The point that a standby has reached.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Following {
    pub(crate) position: Position,
    pub(crate) time: i64,
}

impl Fact for Following {
    const NAME: &str = "copy-following";
}

/// The time of the newest base, for the nodes that did not write it.
#[derive(Serialize, Deserialize)]
pub(crate) struct BaseTime(pub(crate) i64);

impl Fact for BaseTime {
    const NAME: &str = "copy-base-time";
}

/// Asks for a base now, whose chunks are all sent again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Resend;

impl Fact for Resend {
    const NAME: &str = "copy-resend";
}

/// Takes from restored records what was true of the original only.
pub(crate) fn forget_original(tx: &mut Tx) -> Result<()> {
    Ok(tx.execute("DELETE FROM meta WHERE name LIKE 'copy-%'", &[]).map(drop)?)
}

/// Lets one node of those that share a database do a job.
pub(crate) struct Lease {
    name: &'static str,
    holder: Uuid,
}

impl Lease {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, holder: Uuid::new_v4() }
    }

    /// Runs `job` if the lease is free, and drops it as soon as the lease cannot be renewed. `None` says that it did
    /// not run to its end.
    pub(crate) async fn run<T>(&self, store: &Store, job: impl Future<Output = T>) -> Result<Option<T>> {
        if !store.is_shared() {
            return Ok(Some(job.await));
        }
        if !self.renew(store).await? {
            return Ok(None);
        }
        let keep = async {
            loop {
                tokio::time::sleep(LEASE_TIME / 5).await;
                if !tokio::time::timeout(LEASE_TIME / 3, self.renew(store)).await.unwrap_or(Ok(false))? {
                    return Ok(None);
                }
            }
        };
        tokio::select! {
            biased;
            lost = keep => lost,
            done = job => Ok(Some(done)),
        }
    }

    async fn renew(&self, store: &Store) -> Result<bool> {
        let (name, holder) = (self.name, self.holder);
        let renew = move |tx: &mut Tx| {
            let sql = "INSERT INTO meta (name, value) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            tx.execute(sql, params![name, b"null"])?;
            tx.exists("SELECT 1 FROM meta WHERE name = ?1 FOR UPDATE", params![name])?;
            let held: Option<(Uuid, i64)> = read(tx, name)?.flatten();
            if held.is_some_and(|(other, until)| other != holder && until > now()) {
                return Ok(false);
            }
            write(tx, name, &(holder, now() + millis(LEASE_TIME))).map(|()| true)
        };
        store.write(renew).await
    }
}

fn read<T: DeserializeOwned>(tx: &mut Tx, name: &str) -> Result<Option<T>> {
    let json: Option<Vec<u8>> = tx.value("SELECT value FROM meta WHERE name = ?1", params![name])?;
    Ok(json
        .map(|json| serde_json::from_slice(&json))
        .transpose()
        .map_err(|cause| unexpected(name, &cause))?)
}

fn write(tx: &mut Tx, name: &str, value: &impl Serialize) -> Result<()> {
    let sql = "INSERT INTO meta (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    let json = serde_json::to_vec(value).map_err(|cause| unexpected(name, &cause))?;
    Ok(tx.execute(sql, params![name, json]).map(drop)?)
}

fn unexpected(name: &str, cause: &serde_json::Error) -> store::Error {
    store::Error::Unexpected(format!("the fact {name}: {cause}"))
}
