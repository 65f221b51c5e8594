//! A resend gets the first answer.
//!
//! A change records its outcome in the transaction that applies it, under unique keys. So a resend can
//! never apply: it either fails on its own, or collides with that record. Only then is the record read.

use serde::de::DeserializeOwned;
use store::{Tx, params};
use uuid::Uuid;

use super::ChangeLog;
use crate::{Clock, Error, Result};

type Hash = [u8; 32];

/// The keys under which a change's outcome is recorded. The default has none, and so recognises no resend.
#[derive(Debug, Clone, Copy, Default)]
pub struct Receipt {
    /// From the request's idempotency key.
    pub key: Option<Hash>,
    /// From its content, if that is unique.
    pub content: Option<Hash>,
    /// Of all that the request says, to tell a resend from another request under the same key.
    pub digest: Hash,
}

impl Receipt {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        self.key.into_iter().chain(self.content)
    }

    /// Whether a resend could be recognised.
    pub fn is_kept(&self) -> bool {
        self.keys().next().is_some()
    }

    /// Records that the change `id` applied. Fails if it is fenced off, or is a resend.
    pub(super) fn record(&self, tx: &mut Tx, clock: &Clock, id: Uuid, outcome: &[u8]) -> Result<()> {
        let sql = "INSERT INTO commits (id, replay_key, digest, outcome) VALUES (?1, ?2, ?3, ?4)";
        let mut keys = self.keys();
        tx.send(sql, params![id, keys.next(), self.digest, outcome])?;
        if let Some(second) = keys.next() {
            tx.send(sql, params![clock.new_id(), second, self.digest, outcome])?;
        }
        Ok(())
    }

    fn find<R: DeserializeOwned>(&self, tx: &mut Tx) -> Result<Option<Result<R>>> {
        for key in self.keys() {
            let sql = "SELECT digest, outcome FROM commits WHERE replay_key = ?1";
            let found =
                tx.one(sql, params![key], |row| Ok((row.take::<Vec<u8>>()?, row.take::<Vec<u8>>()?)))?;
            let Some((digest, outcome)) = found else { continue };
            if digest != self.digest {
                return Ok(Some(Err(Error::Invalid(
                    "The Idempotency-Key was used for another request".into(),
                ))));
            }
            return Ok(Some(serde_json::from_slice(&outcome).map_err(unreadable)?));
        }
        Ok(None)
    }
}

/// An outcome as it is recorded.
pub(super) fn encode<R: serde::Serialize>(outcome: Result<&R, &Error>) -> Result<Vec<u8>> {
    serde_json::to_vec(&outcome).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::Internal(format!("The record of a change is unusable: {error}"))
}

/// How a change succeeded.
pub enum Answer<T, R> {
    New(T),
    /// An earlier copy of the request applied, and recorded this.
    Replayed(R),
}

impl ChangeLog {
    /// Runs `work`, which makes its change with [`ChangeLog::apply`] and returns what that recorded.
    pub async fn once<T>(&self, receipt: Receipt, work: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (Answer::New(value) | Answer::Replayed(value)) = self.answer(receipt, work).await?;
        Ok(value)
    }

    /// Like [`ChangeLog::once`], for work that returns more than it records.
    pub async fn answer<T, R>(
        &self,
        receipt: Receipt,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Answer<T, R>>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let Some(key) = receipt.content.or(receipt.key) else { return work.await.map(Answer::New) };
        let twins = Uuid::from_bytes(key.first_chunk().copied().unwrap_or_default());
        // Not `Overloaded`, which would say that nothing applied.
        let in_flight = |_| Error::Unavailable("An earlier copy of this request is still running".into());
        let _turn = self.in_flight.wait(twins).await.map_err(in_flight)?;
        match work.await {
            Ok(value) => Ok(Answer::New(value)),
            Err(error @ Error::Unknown(_)) => Err(error),
            Err(error) => Box::pin(self.first_answer(receipt, error)).await.map(Answer::Replayed),
        }
    }

    /// What an earlier copy of a request that ended in `error` was told; `error` if there was none.
    async fn first_answer<R>(&self, receipt: Receipt, error: Error) -> Result<R>
    where
        R: DeserializeOwned + Send + 'static,
    {
        // Without the record there is no telling whether an earlier copy applied, so no refusal is given.
        let in_doubt = |cause: Error| Error::Unavailable(cause.to_string());
        if let Some(outcome) = self.store.read(move |tx| receipt.find(tx)).await.map_err(in_doubt)? {
            if outcome.is_ok() {
                self.settle().await?;
            }
            self.counters.replays.inc();
            return outcome;
        }
        let Some((key, kept)) = receipt.key.zip(error.as_final()) else { return Err(error) };
        let (id, refusal) = (self.clock.new_id(), encode::<()>(Err(&kept))?);
        let remember = move |tx: &mut Tx| {
            let sql = "INSERT INTO commits (id, replay_key, digest, outcome) VALUES (?1, ?2, ?3, ?4) \
                       ON CONFLICT DO NOTHING";
            tx.execute(sql, params![id, key, receipt.digest, refusal])?;
            receipt.find(tx)
        };
        self.store.write(remember).await.map_err(in_doubt)?.unwrap_or(Err(error))
    }
}
