//! For work of several changes that must not be done twice, such as a form's: it is claimed before it begins.

use store::{Row, Tx, params};
use uuid::Uuid;

use super::ChangeLog;
use crate::Result;

/// How a claim ended.
pub enum Claim {
    /// The work is the claimant's, who must then [end](ChangeLog::end_claim) the claim.
    New(Uuid),
    /// Another is at it, or died at it.
    Pending,
    /// It was done, with this outcome.
    Answered(Vec<u8>),
}

impl ChangeLog {
    /// Claims the work that `key` stands for. Only `owner` can read its outcome by its id.
    pub async fn claim(&self, key: [u8; 32], owner: [u8; 32]) -> Result<Claim> {
        let id = self.clock.new_id();
        let compete = move |tx: &mut Tx| {
            let sql =
                "INSERT INTO commits (id, replay_key, digest) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
            tx.execute(sql, params![id, key, owner])?;
            let sql = "SELECT id, outcome FROM commits WHERE replay_key = ?1";
            tx.one(sql, params![key], |row| Ok((row.take::<Uuid>()?, row.take()?)))
        };
        Ok(match self.store.write(compete).await? {
            Some((_, Some(outcome))) => Claim::Answered(outcome),
            Some((holder, None)) if holder == id => Claim::New(id),
            _ => Claim::Pending,
        })
    }

    /// Records the work's outcome. Without one, nothing was done, and the work may be claimed again.
    pub async fn end_claim(&self, id: Uuid, outcome: Option<Vec<u8>>) -> Result<()> {
        let end = move |tx: &mut Tx| match &outcome {
            Some(outcome) => {
                tx.execute("UPDATE commits SET outcome = ?2 WHERE id = ?1", params![id, outcome])
            }
            None => tx.execute("DELETE FROM commits WHERE id = ?1", params![id]),
        };
        Ok(self.store.write(end).await.map(drop)?)
    }

    /// The outcome of `owner`'s claim.
    pub async fn claimed_outcome(&self, id: Uuid, owner: [u8; 32]) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT outcome FROM commits WHERE id = ?1 AND digest = ?2 AND outcome IS NOT NULL";
        Ok(self.store.read(move |tx| tx.one(sql, params![id, owner], Row::take)).await?)
    }
}
