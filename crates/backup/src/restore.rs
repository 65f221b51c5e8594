//! From a backup to an empty database and an empty storage. Nothing here writes to the location.
//!
//! The records are first put together in a scratch file, which says what blobs to copy. They become the database last,
//! in one step, so a restore that is interrupted anywhere can be run again.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blob::{MasterKey, Storage};
use futures_util::{StreamExt, TryStreamExt, stream};
use objects::backup::{self as blobs, Blob};
use store::{Replica, Store, Tx, dump};
use tokio::task::block_in_place;
use uuid::Uuid;

use crate::copy::{self, COPIES};
use crate::facts::{self, Fact, Following};
use crate::format::{self, Keys, names};
use crate::history::{self, History};
use crate::{Error, Fault, Location, Problems, Result, blocking, fault, shown, snapshot};

/// Which state to bring back.
pub struct Source {
    pub location: Location,
    pub master_key: MasterKey,
    /// The name of a one-off backup's records. Without it, the newest state of any backup at the location.
    pub records: Option<String>,
    /// The latest time to accept, in milliseconds since the epoch.
    pub at: Option<i64>,
    /// Takes only the continuous backup, and leaves the copy ready to follow it.
    pub follow: bool,
}

/// Where a restore goes.
pub struct Target {
    /// Where to put the records together. For SQLite, the caller renames it to be the database.
    pub scratch: PathBuf,
    /// A database that is not migrated, to load the records into.
    pub database: Option<Store>,
    pub storage: Arc<dyn Storage>,
    /// The copy's own. It must be the same when an interrupted restore is run again.
    pub identity: String,
}

/// What was brought back, or could be.
pub struct Restored {
    /// The URL of the one-off backup's records, or of the location of the continuous backup.
    pub records: String,
    pub continuous: bool,
    /// The time of the state, unless the backup does not say.
    pub time: Option<String>,
    /// Those that are files of their own.
    pub blobs: u64,
    pub faults: Vec<Fault>,
}

/// Records in a scratch file, and where their blobs are.
pub(crate) struct Staged {
    pub(crate) replica: Replica,
    pub(crate) location: Location,
    keys: Arc<Keys>,
    pub(crate) restored: Restored,
}

/// Restores a backup. Damage to files does not stop it, and is listed in the result.
pub async fn restore(source: &Source, target: Target) -> Result<Restored> {
    let mut staged = stage(source, &target.scratch, &target.identity).await?;
    check_storage(&mut staged, &target).await?;
    read_blobs(&mut staged, Some(&target.storage)).await?;
    let (storage, identity) = (target.storage.clone(), target.identity.clone());
    blocking(move || Ok(storage.set_identity(&identity)?)).await?;
    let Staged { mut replica, restored, .. } = staged;
    if let Some(database) = &target.database {
        let mut file = tempfile::tempfile_in(target.scratch.parent().unwrap_or(Path::new(".")))?;
        block_in_place(|| {
            let mut out = dump::Writer::new(BufWriter::new(&mut file))?;
            replica.run(|tx| dump::save(tx, &mut out)).and_then(|()| out.finish())
        })?;
        let load = move |tx: &mut Tx| {
            file.rewind()?;
            Ok::<_, Error>(dump::load(tx, dump::Reader::new(BufReader::new(&file))?)?)
        };
        database.write(load).await?;
    }
    drop(replica);
    block_in_place(|| File::open(&target.scratch)?.sync_all())?;
    Ok(restored)
}

/// Does all that a restore does, but keeps nothing.
pub async fn verify(source: &Source) -> Result<Restored> {
    let folder = tempfile::tempdir()?;
    let mut staged = stage(source, &folder.path().join("records"), "verify").await?;
    read_blobs(&mut staged, None).await?;
    Ok(staged.restored)
}

pub(crate) async fn stage(source: &Source, scratch: &Path, identity: &str) -> Result<Staged> {
    let at = source.at.unwrap_or(i64::MAX);
    let mut one_offs = one_off_times(&source.location).await?;
    one_offs.retain(|(time, _)| *time <= at && !source.follow);
    let mut staged = None;
    if source.records.is_none() {
        let newest_one_off = one_offs.last().map(|(time, _)| *time);
        staged = stage_continuous(source, scratch)
            .await?
            .filter(|(_, reached)| Some(reached.time) >= newest_one_off);
    }
    let (mut staged, reached) =
        match (staged, source.records.clone().or(one_offs.pop().map(|(_, name)| name))) {
            (Some((staged, reached)), _) => (staged, Some(reached)),
            (None, Some(name)) => (stage_one_off(source, name, scratch).await?, None),
            (None, None) => return Err(nothing_to_restore(source).await?),
        };
    let (replica, master) = (&mut staged.replica, &source.master_key);
    let retired = block_in_place(|| {
        replica.finish()?;
        replica.run(|tx| {
            blobs::adopt(tx, identity, master, &staged.keys.retired)?;
            facts::forget_original(tx)?;
            reached.filter(|_| source.follow).map(|reached| reached.set(tx)).transpose()?;
            Ok::<_, Error>(blobs::retired_keys(tx, master)?)
        })
    })?;
    Ok(Staged { keys: Arc::new(Keys::new(master.clone(), retired)?), ..staged })
}

async fn stage_continuous(source: &Source, scratch: &Path) -> Result<Option<(Staged, Following)>> {
    let location = source.location.child(names::CONTINUOUS);
    let keys = Arc::new(Keys::fetch(&location, &source.master_key).await?);
    let (history, mut replica) = (History::new(location.clone(), keys.clone()), new_replica(scratch)?);
    let reached = history.replay(source.at.unwrap_or(i64::MAX), &mut replica).await?;
    Ok(reached.map(|reached| {
        let (records, time) = (source.location.url().into(), Some(shown(reached.time)));
        let restored = Restored { records, continuous: true, time, blobs: 0, faults: history.take_faults() };
        (Staged { replica, location, keys, restored }, reached)
    }))
}

async fn stage_one_off(source: &Source, name: String, scratch: &Path) -> Result<Staged> {
    let (location, mut replica) = (source.location.clone(), new_replica(scratch)?);
    let keys = Arc::new(Keys::fetch(&location, &source.master_key).await?);
    let (history, mut chunks) = (History::new(location.clone(), keys.clone()), location.read(&name).await?);
    let first = chunks.try_next().await?.unwrap_or_default();
    replica.begin()?;
    let time = if format::is_envelope(&first) {
        Some(history.load(name.clone(), &mut replica).await?)
    } else {
        // Format 1 is one dump, of any size and not encrypted.
        let mut file = tempfile::tempfile_in(scratch.parent().unwrap_or(Path::new(".")))?;
        let mut chunks = stream::iter([Ok(first)]).chain(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            block_in_place(|| file.write_all(&chunk))?;
        }
        file.rewind()?;
        block_in_place(|| replica.run(|tx| dump::load(tx, dump::Reader::new(BufReader::new(file))?)))?;
        replica.run(|tx| blobs::retired_keys(tx, &source.master_key)).or_else(|error| match error {
            objects::Error::ForeignKey => was_rotated(&mut replica, &keys),
            other => Err(other.into()),
        })?;
        names::parse_one_off(&name)
    };
    block_in_place(|| replica.commit())?;
    let restored = Restored {
        records: location.url_of(&name),
        continuous: false,
        time: time.map(shown),
        blobs: 0,
        faults: history.take_faults(),
    };
    Ok(Staged { replica, location, keys, restored })
}

/// Succeeds if the records are under a key that the given one has replaced.
fn was_rotated(replica: &mut Replica, keys: &Keys) -> Result<Vec<MasterKey>> {
    keys.retired
        .iter()
        .find_map(|key| replica.run(|tx| blobs::retired_keys(tx, key)).ok())
        .ok_or(Error::WrongKey)
}

/// Oldest first, each with its name.
async fn one_off_times(location: &Location) -> Result<Vec<(i64, String)>> {
    let entries = location.entries().await?.into_iter();
    let mut found: Vec<_> = entries.filter_map(|name| Some((names::parse_one_off(&name)?, name))).collect();
    found.sort();
    Ok(found)
}

async fn nothing_to_restore(source: &Source) -> Result<Error> {
    let bases = history::bases(&source.location.child(names::CONTINUOUS)).await?;
    let one_offs = if source.follow { Vec::new() } else { one_off_times(&source.location).await? };
    let earliest = bases.iter().map(|base| base.time).chain(one_offs.iter().map(|(time, _)| *time)).min();
    let url = source.location.url();
    Ok(Error::Refused(match earliest {
        Some(time) => format!("{url} holds nothing from that time: its earliest state is of {}", shown(time)),
        None if source.follow => format!("{url} holds no continuous backup to follow"),
        None => format!("{url} holds no finished backup"),
    }))
}

fn new_replica(scratch: &Path) -> Result<Replica> {
    match fs::remove_file(scratch) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause.into()),
        _ => Ok(Replica::scratch(scratch)?),
    }
}

/// What an interrupted restore from this location left is allowed.
async fn check_storage(staged: &mut Staged, target: &Target) -> Result<()> {
    if block_in_place(|| target.storage.identity())?.is_some_and(|found| found != target.identity) {
        return Err(objects::Error::ForeignStorage.into());
    }
    let found: Vec<Uuid> = block_in_place(|| target.storage.list()?.collect::<Result<_, _>>())?;
    for id in found {
        let needed = staged.replica.run(|tx| blobs::stored_blob(tx, id))?.is_some();
        if !needed && staged.location.head(&names::blob(id)).await?.is_none() {
            return Err(Error::Refused("the storage is not empty".into()));
        }
    }
    Ok(())
}

/// Authenticates every blob, copies those that are files to `storage`, and names the damaged ones.
async fn read_blobs(staged: &mut Staged, storage: Option<&Arc<dyn Storage>>) -> Result<()> {
    let Staged { replica, location, keys, restored } = staged;
    let (location, keys, mut problems) = (&*location, &**keys, Problems::new());
    let check_small = |blob: Blob| {
        if let Err(error) = copy::authenticate_body(keys, &blob, blob.body.as_deref().unwrap_or_default()) {
            problems.insert(blob.id, error.into_problem()?);
        }
        Ok(())
    };
    block_in_place(|| replica.run(|tx| snapshot::for_each_blob(tx, blobs::small_blobs, check_small)))?;
    let mut next = Some(Uuid::nil());
    while let Some(after) = next {
        let page = replica.run(|tx| blobs::stored_blobs(tx, after))?;
        next = page.last().map(|blob| blob.id);
        restored.blobs += page.len() as u64;
        problems.extend(fetch_all(location, keys, page, storage).await?);
    }
    restored.faults.extend(block_in_place(|| replica.run(|tx| fault::name(tx, &problems)))?);
    Ok(())
}

/// Copies blobs from a backup, but for those that the storage has whole.
pub(crate) async fn fetch_all(
    location: &Location,
    keys: &Keys,
    blobs: Vec<Blob>,
    storage: Option<&Arc<dyn Storage>>,
) -> Result<Problems> {
    let fetches = stream::iter(blobs).map(|blob| async move {
        if let Some(storage) = storage
            && copy::problem_of(keys, storage, &blob).await?.is_none()
        {
            return Ok(None);
        }
        Ok(copy::fetch(location, keys, &blob, storage).await?.map(|problem| (blob.id, problem)))
    });
    fetches
        .buffer_unordered(COPIES)
        .filter_map(|found| std::future::ready(found.transpose()))
        .try_collect()
        .await
}
