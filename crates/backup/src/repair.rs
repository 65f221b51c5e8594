//! Mends a damaged blob from the continuous backup.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use objects::backup::{self as blobs, Blob};
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::format::{Block, Point, names};
use crate::history::{self, History};
use crate::ship::Shipper;
use crate::{Error, Problems, Result, copy, fault};

/// How long reads of a blob that could not be mended fail without another try.
const RETRY_PAUSE: Duration = Duration::from_secs(60);
/// The segments in which a small blob is looked for, from the last base before it was made.
const MAX_SEGMENTS: usize = 10_000;

pub(crate) struct Repairer {
    shipper: Arc<Shipper>,
    /// The recent failures. Holding this is the right to replace a blob, so readers of one blob fetch it once.
    failed: Mutex<HashMap<Uuid, Instant>>,
}

/// How a try at a blob ended.
pub(crate) enum Outcome {
    /// It is whole, or nothing needs it any more.
    Whole,
    /// It had this problem.
    Mended(String),
    /// It has this problem, and the backup has no better copy.
    Lost(String),
}

impl Repairer {
    pub(crate) fn new(shipper: Arc<Shipper>) -> Self {
        Self { shipper, failed: Mutex::default() }
    }

    /// Whether a read that has failed is worth trying again.
    pub(crate) async fn repair_for_read(&self, id: Uuid) -> bool {
        let mut failed = self.failed.lock().await;
        failed.retain(|_, at| at.elapsed() < RETRY_PAUSE);
        if failed.contains_key(&id) {
            return false;
        }
        match self.mend(id).await {
            Ok(Outcome::Whole | Outcome::Mended(_)) => return true,
            Ok(Outcome::Lost(problem)) => {
                let store = self.shipper.guards.store.clone();
                let message = "a damaged file could not be mended from the backup";
                tokio::spawn(
                    async move { fault::log(&store, Problems::from([(id, problem)]), message).await },
                );
            }
            Err(error) => {
                tracing::warn!(%id, cause = ?error.to_string(), "a damaged blob cannot be mended now")
            }
        }
        failed.insert(id, Instant::now());
        false
    }

    pub(crate) async fn repair(&self, id: Uuid) -> Result<Outcome> {
        let mut failed = self.failed.lock().await;
        failed.remove(&id);
        self.mend(id).await
    }

    async fn mend(&self, id: Uuid) -> Result<Outcome> {
        let Shipper { guards, keys, metrics, .. } = &*self.shipper;
        let Some(blob) = guards.store.read(move |tx| blobs::blob(tx, id)).await? else {
            return Ok(Outcome::Whole);
        };
        let Some(problem) = copy::problem_of(keys, &guards.storage, &blob).await? else {
            return Ok(Outcome::Whole);
        };
        if if blob.body.is_some() {
            self.replace_body(&blob).await?
        } else {
            self.replace_file(&blob).await?
        } {
            tracing::warn!(%id, problem, "a damaged blob was mended from the backup");
            metrics.repairs.inc();
            return Ok(Outcome::Mended(problem));
        }
        metrics.unrepaired.inc();
        Ok(Outcome::Lost(problem))
    }

    /// The backup's copy is read twice, so that one which is damaged too never takes the place of the server's.
    async fn replace_file(&self, blob: &Blob) -> Result<bool> {
        let Shipper { guards, keys, location, .. } = &*self.shipper;
        Ok(copy::fetch(location, keys, blob, None).await?.is_none()
            && copy::fetch(location, keys, blob, Some(&guards.storage)).await?.is_none())
    }

    async fn replace_body(&self, blob: &Blob) -> Result<bool> {
        let history = History::new(self.shipper.location.clone(), self.shipper.keys.clone());
        let Some(body) = find_body(&history, blob).await? else { return Ok(false) };
        let id = blob.id;
        Ok(self
            .shipper
            .guards
            .store
            .write(move |tx| blobs::replace_body(tx, id, &body))
            .await
            .map(|()| true)?)
    }
}

/// A base from after the damage has the damage too, so earlier ones are tried, and then the log.
async fn find_body(history: &History, blob: &Blob) -> Result<Option<Vec<u8>>> {
    let whole_in = |block: Block| {
        let (_, body) = block.small.into_iter().find(|(id, _)| *id == blob.id)?;
        copy::authenticate_body(&history.keys, blob, &body).is_ok().then_some(body)
    };
    let made = (blob.id.as_u128() >> 80) as i64;
    let mut tried = HashSet::new();
    let bases = history::bases(&history.location).await?;
    let before = bases.iter().rfind(|base| base.time < made);
    for base in bases.iter().rev().filter(|base| base.time >= made) {
        let chunks = unless_damaged(history.point(base.path()).await)?.unwrap_or_default().chunks;
        let chunk = chunks.iter().rfind(|chunk| chunk.first.is_some_and(|first| first <= blob.id));
        if let Some(chunk) = chunk.filter(|chunk| tried.insert(chunk.id))
            && let Some(body) = unless_damaged(history.read(names::chunk(chunk.id)).await)?.and_then(whole_in)
        {
            return Ok(Some(body));
        }
    }
    let Some(base) = before else { return Ok(None) };
    let segments = history::segments_after(&history.location, base.position).await?;
    let mut blocks = history.read_all(segments.iter().take(MAX_SEGMENTS).map(|it| it.segment()).collect());
    while let Some(block) = blocks.next().await {
        let Some(mut block) = unless_damaged(block)? else { continue };
        let point = Point::take_from(&mut block)?;
        let mut found = whole_in(block);
        for chunk in point.chunks.iter().filter(|chunk| point.time >= made && chunk.first.is_some()) {
            if found.is_none() {
                found = unless_damaged(history.read(names::chunk(chunk.id)).await)?.and_then(whole_in);
            }
        }
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Damaged { .. } | Error::WrongKey) => Ok(None),
        other => other.map(Some),
    }
}
