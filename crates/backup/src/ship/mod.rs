//! Writes the continuous backup.

mod log;
pub(crate) mod prune;
mod scheduled;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use objects::backup::Blob;
use parking_lot::Mutex;
use store::dump::Schema;
use store::{Change, Snapshot, Tx};
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use self::log::Log;
pub(crate) use self::scheduled::Scheduled;
use crate::copy::{self, COPIES};
use crate::facts::{Fact, Resend};
use crate::format::{BaseName, ChunkId, Keys, LogSummary, Position, names};
use crate::metrics::Metrics;
use crate::snapshot::{self, Encoded};
use crate::{Error, Guards, Location, Problems, Result, blocking, fault, now};

/// How often changes are shipped, and the location is asked who owns it.
pub(crate) const ROUND: Duration = Duration::from_secs(1);
/// The chunks that wait to be sent. With those being sent, they are what a snapshot takes in memory.
const WAITING_CHUNKS: usize = 4;

/// What both kinds of database need to send points to a location.
pub(crate) struct Shipper {
    pub(crate) guards: Guards,
    pub(crate) location: Location,
    pub(crate) keys: Arc<Keys>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) retention: Duration,
    /// The time between two bases.
    pub(crate) interval: Duration,
    /// The blobs and chunks of a segment that is not written yet, which pruning must spare, and whether each has arrived.
    pub(crate) in_flight: Mutex<HashMap<Uuid, bool>>,
    pub(crate) pruned_at: Mutex<Option<Instant>>,
}

/// What to read of a snapshot.
enum Rows {
    All { present: HashSet<ChunkId> },
    Changed(Arc<Schema>, Vec<Change>),
}

impl Shipper {
    /// Sends a whole snapshot: that of a cut, or else one of now. Only what the location lacks is sent.
    async fn send_base(
        &self,
        position: Position,
        cut: Option<(Snapshot, i64)>,
        log: Option<LogSummary>,
    ) -> Result<i64> {
        let resend = self.guards.store.read(Resend::get).await?.is_some();
        let (name, bytes) = self.keys.file()?;
        self.put(&name, bytes).await?;
        let known = |name: &str, size| names::parse_id(name).filter(|_| size > 0 && !resend);
        let present: HashSet<ChunkId> = self.location.list(names::CHUNKS, None, known).await?;
        let (snapshot, time) = cut.map_or_else(|| (None, now()), |(snapshot, time)| (Some(snapshot), time));
        let (mut encoded, _) = self.send_chunks(snapshot, Rows::All { present }).await?;

        let sizes: HashMap<Uuid, u64> =
            self.location.list(names::BLOBS, None, |name, size| Some((names::parse_id(name)?, size))).await?;
        let mut blobs = std::mem::take(&mut encoded.blobs);
        blobs.retain(|blob| !snapshot::is_complete(sizes.get(&blob.id), encoded.lengths.get(&blob.id)));
        let mut problems = self.send_blobs(blobs).await?;
        problems.append(&mut encoded.problems);

        (encoded.point.time, encoded.point.log) = (time, log);
        let name = BaseName { position, time }.path();
        self.put(&name, encoded.seal(&self.keys, &name)?).await?;
        if resend {
            self.guards.store.write(Resend::remove).await?;
        }
        self.report(problems).await;
        Ok(time)
    }

    /// Encodes a snapshot while its chunks are sent. That of a segment is given back, since a base may follow.
    async fn send_chunks(
        &self,
        snapshot: Option<Snapshot>,
        rows: Rows,
    ) -> Result<(Encoded, Option<Snapshot>)> {
        let (sender, mut receiver) = mpsc::channel::<(String, Bytes)>(WAITING_CHUNKS);
        let (keys, keep) = (self.keys.clone(), matches!(rows, Rows::Changed(..)));
        let read = move |tx: &mut Tx| {
            let emit = &mut |name, bytes| sender.blocking_send((name, bytes)).map_err(|_| Error::Interrupted);
            match &rows {
                Rows::All { present } => snapshot::encode_all(tx, &keys, present, emit),
                Rows::Changed(schema, changes) => snapshot::encode_changes(tx, &keys, schema, changes, emit),
            }
        };
        let encoded = async {
            match snapshot {
                Some(mut snapshot) => {
                    blocking(move || Ok((snapshot.read(read)?, keep.then_some(snapshot)))).await
                }
                None => Ok((self.guards.store.scan(read).await?, None)),
            }
        };
        let files = stream::poll_fn(move |context| receiver.poll_recv(context));
        let sends = files.map(|(name, bytes)| async move {
            if keep && let Some(id) = name.rsplit('/').next().and_then(names::parse_id) {
                self.in_flight.lock().insert(id, false);
            }
            self.put(&name, bytes).await
        });
        // A failure drops the receiver, which ends the encoding too.
        let sent = sends.buffer_unordered(COPIES).try_collect::<()>().boxed();
        let (sent, encoded) = tokio::join!(sent, encoded);
        sent.and(encoded)
    }

    /// Sends blobs, and returns those that are damaged here, which are not sent.
    async fn send_blobs(&self, blobs: Vec<Blob>) -> Result<Problems> {
        let sends = stream::iter(blobs).map(|blob| async move {
            let Err(error) = self.send_blob(&blob).await else {
                self.in_flight.lock().entry(blob.id).and_modify(|arrived| *arrived = true);
                return Ok(None);
            };
            let (id, problem) = (blob.id, error.into_problem()?);
            match self.guards.store.read(move |tx| objects::backup::stored_blob(tx, id)).await? {
                Some(_) => Ok(Some((id, problem))),
                None => Err(Error::Overtaken),
            }
        });
        sends
            .buffer_unordered(COPIES)
            .filter_map(|sent| std::future::ready(sent.transpose()))
            .try_collect()
            .await
    }

    pub(crate) async fn send_blob(&self, blob: &Blob) -> Result<()> {
        let (len, chunks) = copy::read_stored(&self.guards.storage, blob.id).await?;
        self.location.upload(&names::blob(blob.id), copy::authenticated(&self.keys, blob, chunks)?).await?;
        self.metrics.sent_bytes.inc_by(len);
        Ok(())
    }

    async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let len = bytes.len() as u64;
        self.location.put(name, bytes).await?;
        self.metrics.sent_bytes.inc_by(len);
        Ok(())
    }

    async fn report(&self, problems: Problems) {
        if !problems.is_empty() {
            self.metrics.unrepaired.inc_by(problems.len() as u64);
            fault::log(&self.guards.store, problems, "a damaged file could not be backed up").await;
        }
    }
}
