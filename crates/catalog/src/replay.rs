//! A resend gets the first answer.
//!
//! A change records its outcome in the transaction that applies it, under unique keys. So a resend can
//! never apply: it either fails on its own, or collides with that record. Only then is the record read.

use auth::sigv4::sha256;
use serde::de::DeserializeOwned;
use store::{Tx, params};
use uuid::Uuid;

use crate::{Caller, Catalog, Clock, Error, Result};

const MAX_KEY_BYTES: usize = 255;

type Hash = [u8; 32];

/// A request for a change: who sent it, and what tells a resend of it.
#[derive(Debug, Clone)]
pub struct Request {
    pub caller: Caller,
    key: Option<Hash>,
    digest: Hash,
}

impl Request {
    /// `content` is all that the request says: its operation, its target and its body, or the body's hash.
    pub fn new(caller: Caller, idempotency_key: Option<&[u8]>, content: &[&[u8]]) -> Result<Self> {
        if idempotency_key.is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(Error::Invalid(format!("An Idempotency-Key has 1 to {MAX_KEY_BYTES} bytes")));
        }
        let key = idempotency_key.map(|key| hash(&[b"key", caller.principal().as_bytes(), key]));
        Ok(Self { caller, key, digest: hash(content) })
    }

    /// For a change that a client may mean twice, such as setting a property: only a key marks a resend.
    pub(crate) fn receipt(&self) -> Receipt {
        Receipt { key: self.key, content: None, digest: self.digest }
    }

    /// For a change with something unique in it, such as a new snapshot: its content marks a resend too.
    pub(crate) fn unique_receipt(&self) -> Receipt {
        let content = hash(&[b"content", self.caller.principal().as_bytes(), &self.digest]);
        Receipt { content: Some(content), ..self.receipt() }
    }
}

fn hash(parts: &[&[u8]]) -> Hash {
    let mut joined = Vec::with_capacity(256);
    for part in parts {
        joined.extend((part.len() as u64).to_be_bytes());
        joined.extend(*part);
    }
    sha256(&joined)
}

/// The keys under which a change's outcome is recorded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Receipt {
    key: Option<Hash>,
    content: Option<Hash>,
    digest: Hash,
}

impl Receipt {
    fn keys(&self) -> impl Iterator<Item = Hash> {
        self.key.into_iter().chain(self.content)
    }

    /// Whether a resend could be recognised.
    pub(crate) fn is_kept(&self) -> bool {
        self.keys().next().is_some()
    }

    /// Records that the change `id` applied. Fails if it is fenced off, or is a resend.
    pub(crate) fn record(&self, tx: &mut Tx, clock: &Clock, id: Uuid, outcome: &[u8]) -> Result<()> {
        let sql = "INSERT INTO commits (id, replay_key, digest, outcome) VALUES (?1, ?2, ?3, ?4)";
        let mut keys = self.keys();
        tx.execute(sql, params![id, keys.next(), self.digest, outcome])?;
        if let Some(second) = keys.next() {
            tx.execute(sql, params![clock.new_id(), second, self.digest, outcome])?;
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
pub(crate) fn encode<R: serde::Serialize>(outcome: Result<&R, &Error>) -> Result<Vec<u8>> {
    serde_json::to_vec(&outcome).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::Internal(format!("The record of a change is unusable: {error}"))
}

/// How a change succeeded.
pub(crate) enum Answer<T, R> {
    New(T),
    /// An earlier copy of the request applied, and recorded this.
    Replayed(R),
}

impl Catalog {
    /// Runs `work`, which makes its change with [`Catalog::apply`] and returns what that recorded.
    pub(crate) async fn once<T>(&self, receipt: Receipt, work: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (Answer::New(value) | Answer::Replayed(value)) = self.answer(receipt, work).await?;
        Ok(value)
    }

    /// Like [`Catalog::once`], for work that returns more than it records.
    pub(crate) async fn answer<T, R>(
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
        let _turn = self.queues.wait(twins).await.map_err(in_flight)?;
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
            self.metrics.replays.inc();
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
