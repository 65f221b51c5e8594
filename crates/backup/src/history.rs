//! Reads the points at a location, and writes their rows to a database.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use store::Replica;
use tokio::task::block_in_place;

use crate::copy::COPIES;
use crate::facts::Following;
use crate::format::{BaseName, Block, Keys, Point, Position, SMALL_BLOBS, STORED_BLOBS, names};
use crate::{Error, Fault, Location, Result, blocking, shown};

/// Oldest first.
pub(crate) async fn bases(location: &Location) -> Result<BTreeSet<BaseName>> {
    location.list(names::BASES, None, |name, _| BaseName::parse(name)).await
}

/// The later segments of the same epoch.
pub(crate) async fn segments_after(location: &Location, after: Position) -> Result<BTreeSet<Position>> {
    let later = |name: &str, _| Position::parse(name).filter(|it| it.epoch == after.epoch && *it > after);
    location.list(names::LOG, Some(&after.segment()), later).await
}

/// A location, and the keys to read it with. Clones share the list of faults.
#[derive(Clone)]
pub(crate) struct History {
    pub(crate) location: Location,
    pub(crate) keys: Arc<Keys>,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl History {
    pub(crate) fn new(location: Location, keys: Arc<Keys>) -> Self {
        Self { location, keys, faults: Arc::default() }
    }

    /// The damaged files of the backup that were met so far.
    pub(crate) fn take_faults(&self) -> Vec<Fault> {
        std::mem::take(&mut self.faults.lock())
    }

    fn note(&self, name: &str, problem: String) {
        self.faults.lock().push(Fault { table: None, location: self.location.url_of(name), problem });
    }

    /// A file of records, if it exists. It is fetched as a task, so that several can be while the caller blocks.
    pub(crate) fn find(&self, name: String) -> impl Future<Output = Result<Option<Block>>> + use<> {
        let history = self.clone();
        let task = tokio::spawn(async move {
            let Some(bytes) = history.location.get(&name).await? else { return Ok(None) };
            blocking(move || {
                let opened = history.keys.open(&name, &bytes)?;
                if !opened.intact {
                    history.note(&name, "is damaged, but its records could be read".into());
                }
                Ok(Some(opened.block))
            })
            .await
        });
        async { task.await.map_err(|_| Error::Interrupted)? }
    }

    pub(crate) fn read(&self, name: String) -> impl Future<Output = Result<Block>> + use<> {
        let found = self.find(name.clone());
        async move { found.await?.ok_or_else(|| Error::damaged(&name, "is missing")) }
    }

    /// Several files, in order.
    pub(crate) fn read_all(&self, names: Vec<String>) -> impl Stream<Item = Result<Block>> + Unpin + use<> {
        let history = self.clone();
        stream::iter(names).map(move |name| history.read(name)).buffered(COPIES)
    }

    pub(crate) async fn point(&self, name: String) -> Result<Point> {
        Point::take_from(&mut self.read(name).await?)
    }

    /// Replaces every row with those of a base or a one-off backup, in the caller's transaction. Returns its time.
    pub(crate) async fn load(&self, name: String, replica: &mut Replica) -> Result<i64> {
        let mut block = self.read(name).await?;
        let point = Point::take_from(&mut block)?;
        block_in_place(|| replica.clear())?;
        self.apply(&point, block, replica).await.map(|()| point.time)
    }

    /// Writes the rows of a point, in the caller's transaction.
    pub(crate) async fn apply(&self, point: &Point, own: Block, replica: &mut Replica) -> Result<()> {
        block_in_place(|| own.apply(replica))?;
        let chunks: Vec<_> = point.chunks.iter().filter(|chunk| chunk.section != STORED_BLOBS).collect();
        let mut blocks = self.read_all(chunks.iter().map(|chunk| names::chunk(chunk.id)).collect());
        for chunk in chunks {
            match blocks.next().await.ok_or(Error::Interrupted)? {
                // Each of its blobs is then found missing, and named.
                Err(Error::Damaged { file, problem }) if chunk.section == SMALL_BLOBS => {
                    self.note(&file, problem)
                }
                block => block_in_place(|| block?.apply(replica))?,
            }
        }
        Ok(())
    }

    /// Brings a database to the last whole point of the continuous backup that is not after `at`, if there is one.
    pub(crate) async fn replay(&self, at: i64, replica: &mut Replica) -> Result<Option<Following>> {
        let mut last_error = None;
        for base in bases(&self.location).await?.into_iter().rev().filter(|base| base.time <= at) {
            replica.begin()?;
            match self.load(base.path(), replica).await {
                Ok(time) => {
                    block_in_place(|| replica.commit())?;
                    let from = Following { position: base.position, time };
                    return self.replay_log(from, at, replica).await.map(Some);
                }
                // The log leads from an earlier base to the same state.
                Err(Error::Damaged { file, problem }) => {
                    replica.rollback()?;
                    self.note(&file, format!("{problem}, so an earlier base was used"));
                    last_error = Some(Error::damaged(&self.location.url_of(&file), problem));
                }
                Err(error) => return Err(error),
            }
        }
        last_error.map_or(Ok(None), Err)
    }

    async fn replay_log(&self, mut reached: Following, at: i64, replica: &mut Replica) -> Result<Following> {
        let segments = segments_after(&self.location, reached.position).await?;
        let mut blocks = self.read_all(segments.iter().map(|position| position.segment()).collect());
        for position in &segments {
            let step = async {
                let mut block = blocks.next().await.ok_or(Error::Interrupted)??;
                let point = Point::take_from(&mut block)?;
                if point.starts_chain {
                    // No segment follows a start until its base is written.
                    let lost = point.time <= at && self.continues(*position, &segments).await?;
                    let problem = "follows a base that is missing or damaged";
                    return if lost {
                        Err(Error::damaged(&position.next().segment(), problem))
                    } else {
                        Ok(None)
                    };
                }
                if *position != reached.position.next() && reached.time < at {
                    return Err(Error::damaged(&reached.position.next().segment(), "is missing"));
                }
                if point.time > at {
                    return Ok(None);
                }
                replica.begin()?;
                self.apply(&point, block, replica).await?;
                block_in_place(|| replica.commit())?;
                Ok(Some(Following { position: *position, time: point.time }))
            };
            match step.await {
                Ok(Some(next)) => reached = next,
                Ok(None) => break,
                Err(Error::Damaged { file, problem }) => {
                    replica.rollback()?;
                    self.note(
                        &file,
                        format!("{problem}, so the changes after {} are lost", shown(reached.time)),
                    );
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(reached)
    }

    /// Whether changes follow the start of a chain. If its base was not yet written when the bases were listed, they
    /// are news and no loss.
    async fn continues(&self, start: Position, segments: &BTreeSet<Position>) -> Result<bool> {
        let has_base = bases(&self.location).await?.iter().any(|base| base.position == start);
        Ok(!has_base
            && segments.contains(&start.next())
            && !self.point(start.next().segment()).await?.starts_chain)
    }
}
