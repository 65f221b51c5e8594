//! The client's side of a one-off backup.

use std::collections::HashMap;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::{Buf, Bytes};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::frames::{Frames, Kind, malformed};
use crate::copy::COPIES;
use crate::format::{is_intact, names};
use crate::{Chunks, Error, Fault, Location, Problems, Result, snapshot};

/// A node behind a load balancer may stop at any time.
const TRIES: usize = 3;
/// Blobs that are named in one request.
const NAMING_BATCH: usize = 2000;
/// What a location with backups has at its top. The first is the lock of format 1.
const OWN_ENTRIES: [&str; 4] = ["backup.lock", names::BLOBS, names::CONTINUOUS, "lost+found"];

/// The calls of a [`Provider`](super::Provider), over the network.
pub trait Server {
    fn snapshot(&self) -> impl Future<Output = Result<Chunks>>;
    fn blob(&self, id: Uuid) -> impl Future<Output = Result<Chunks>>;
    fn name(&self, problems: &Problems) -> impl Future<Output = Result<Vec<Fault>>>;
}

/// A finished backup.
pub struct Report {
    /// The URL of its records.
    pub records: String,
    /// The blobs that are files of their own, and how many of them had to be copied.
    pub blobs: u64,
    pub copied: u64,
    /// Files that are damaged on the server, and so not in the backup.
    pub faults: Vec<Fault>,
    /// Files that were damaged at the location, and have been written again.
    pub replaced: Vec<Fault>,
}

/// What the server's snapshot holds beside its chunks.
#[derive(Default)]
struct Snapshot {
    records: Option<(String, Bytes)>,
    blobs: Vec<(Uuid, u64)>,
    problems: Problems,
    replaced: Vec<Fault>,
}

enum Carried {
    Kept,
    Copied,
    Replaced(String),
    Damaged(String),
}

/// Adds a backup to `location`, and sends only the files that it lacks. With `verify`, every file that the backup needs
/// is also read back from there, and written again if it differs. `progress` gets the number of blobs that are done.
pub async fn back_up(
    server: &impl Server,
    location: &Location,
    verify: bool,
    progress: impl Fn(u64),
) -> Result<Report> {
    let entries = location.entries().await?;
    let is_own = |entry: &String| OWN_ENTRIES[..3].contains(&entry.as_str());
    if !entries.iter().any(is_own)
        && entries.iter().any(|entry| entry != OWN_ENTRIES[3] && !entry.starts_with('.'))
    {
        return Err(Error::Refused(format!("{} is neither empty nor a backup location", location.url())));
    }
    let Snapshot { records, blobs, mut problems, mut replaced } =
        carry_snapshot(server, location, verify).await?;
    let sizes: HashMap<Uuid, u64> =
        location.list(names::BLOBS, None, |name, size| Some((names::parse_id(name)?, size))).await?;
    let (mut mended, mut done, mut copied) = (Problems::new(), 0, 0);
    let carry = async |(id, len): (Uuid, u64)| {
        let size = sizes.get(&id);
        let complete = snapshot::is_complete(size, Some(&len).filter(|len| **len > 0));
        let flaw = size.filter(|_| !complete).map(|_| "has the wrong length".to_owned());
        let mut tries = 1;
        loop {
            match carry_blob(server, location, id, (complete, flaw.clone()), verify).await {
                Err(Error::Server(_)) if tries < TRIES => tries += 1,
                carried => return carried.map(|carried| (id, carried)),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let mut carried = stream::iter(blobs).map(carry).buffer_unordered(COPIES);
    while let Some((id, outcome)) = carried.try_next().await? {
        copied += u64::from(matches!(outcome, Carried::Copied | Carried::Replaced(_)));
        match outcome {
            Carried::Kept | Carried::Copied => {}
            Carried::Replaced(flaw) => {
                drop(mended.insert(id, format!("had a copy in the backup that {flaw}")))
            }
            Carried::Damaged(problem) => drop(problems.insert(id, problem)),
        }
        done += 1;
        progress(done);
    }
    let (name, bytes) = records.ok_or_else(malformed)?;
    put(location, &name, bytes, verify).await?;
    location.remove_drafts().await?;
    replaced.extend(name_all(server, mended).await?);
    Ok(Report {
        records: location.url_of(&name),
        blobs: done,
        copied,
        faults: name_all(server, problems).await?,
        replaced,
    })
}

async fn carry_snapshot(server: &impl Server, location: &Location, verify: bool) -> Result<Snapshot> {
    let sizes: HashMap<String, u64> =
        location.list(names::CHUNKS, None, |name, size| Some((name.into(), size))).await?;
    let mut frames = Frames::new(server.snapshot().await?);
    let (Kind::Owner, owner) = frames.next().await? else { return Err(malformed()) };
    location.make()?;
    if !location.create(names::OWNER, owner).await? {
        return Err(Error::Refused(format!("{} holds backups of another database", location.url())));
    }
    let (mut snapshot, mut writes) = (Snapshot::default(), FuturesUnordered::new());
    loop {
        match frames.next().await? {
            (Kind::Name, name) => {
                let name = String::from_utf8(name.into()).map_err(|_| malformed())?;
                let (Kind::Bytes, bytes) = frames.next().await? else { return Err(malformed()) };
                if !is_intact(&bytes) {
                    return Err(malformed());
                } else if names::parse_one_off(&name).is_some() {
                    snapshot.records = Some((name, bytes));
                } else {
                    let size = name.rsplit('/').next().and_then(|last| sizes.get(last)).copied();
                    let location = location.clone();
                    writes.push(tokio::spawn(async move {
                        carry_file(&location, name, bytes, size, verify).await
                    }));
                }
            }
            (Kind::Blobs, mut list) if list.len() % 24 == 0 => {
                while !list.is_empty() {
                    snapshot.blobs.push((Uuid::from_u128(list.get_u128()), list.get_u64()));
                }
            }
            (Kind::Problems, json) => {
                snapshot.problems = serde_json::from_slice(&json).map_err(|_| malformed())?
            }
            (Kind::End, _) => break,
            _ => return Err(malformed()),
        }
        while writes.len() >= COPIES
            && let Some(written) = writes.next().await
        {
            snapshot.replaced.extend(written.map_err(|_| Error::Interrupted)??);
        }
    }
    while let Some(written) = writes.next().await {
        snapshot.replaced.extend(written.map_err(|_| Error::Interrupted)??);
    }
    Ok(snapshot)
}

/// Writes a file of records unless the location has it whole. Returns a fault if it had a damaged one.
async fn carry_file(
    location: &Location,
    name: String,
    bytes: Bytes,
    size: Option<u64>,
    verify: bool,
) -> Result<Option<Fault>> {
    // Another release may compress the same chunk to another size, so a difference is only a reason to look.
    if size == Some(bytes.len() as u64) && !verify {
        return Ok(None);
    }
    if size.is_some() && holds_intact(location, &name).await? {
        return Ok(None);
    }
    put(location, &name, bytes, verify).await?;
    Ok(size.map(|_| Fault { table: None, location: location.url_of(&name), problem: "was damaged".into() }))
}

async fn put(location: &Location, name: &str, bytes: Bytes, verify: bool) -> Result<()> {
    location.put(name, bytes).await?;
    if verify && !holds_intact(location, name).await? {
        return Err(Error::damaged(&location.url_of(name), "does not read back as it was written"));
    }
    Ok(())
}

async fn holds_intact(location: &Location, name: &str) -> Result<bool> {
    match location.get(name).await {
        Err(Error::Damaged { .. }) => Ok(false),
        found => Ok(found?.is_some_and(|bytes| is_intact(&bytes))),
    }
}

/// `complete` says that the location has a copy of the right length, and `flaw` what is wrong with one that has not.
async fn carry_blob(
    server: &impl Server,
    location: &Location,
    id: Uuid,
    (complete, mut flaw): (bool, Option<String>),
    verify: bool,
) -> Result<Carried> {
    let name = names::blob(id);
    let agree = async || {
        let original = digest(fetch(server, id).await?).await?;
        match async { digest(location.read(&name).await?).await }.await {
            Ok(copy) => Ok(copy == original),
            Err(error) => error.into_problem().map(|_| false),
        }
    };
    let carry = async {
        if complete {
            if !verify || agree().await? {
                return Ok(Carried::Kept);
            }
            flaw = Some("is damaged".into());
        }
        location.upload(&name, fetch(server, id).await?).await?;
        if verify && !agree().await? {
            return Err(Error::Refused(format!(
                "{} does not read back as it was written",
                location.url_of(&name)
            )));
        }
        Ok(flaw.map_or(Carried::Copied, Carried::Replaced))
    };
    carry.await.or_else(|error: Error| error.into_problem().map(Carried::Damaged))
}

/// A blob's stored bytes. They end in an error unless the server found them authentic.
async fn fetch(server: &impl Server, id: Uuid) -> Result<Chunks> {
    let next = move |mut frames: Frames| async move {
        match frames.next().await? {
            (Kind::Bytes, bytes) => Ok(Some((bytes, frames))),
            (Kind::End, _) => Ok(None),
            (Kind::Problems, problem) => {
                Err(Error::damaged(&names::blob(id), String::from_utf8_lossy(&problem)))
            }
            _ => Err(malformed()),
        }
    };
    Ok(stream::try_unfold(Frames::new(server.blob(id).await?), next).boxed())
}

async fn digest(mut chunks: Chunks) -> Result<Vec<u8>> {
    let mut context = Context::new(&SHA256);
    while let Some(chunk) = chunks.try_next().await? {
        context.update(&chunk);
    }
    Ok(context.finish().as_ref().into())
}

async fn name_all(server: &impl Server, problems: Problems) -> Result<Vec<Fault>> {
    let (mut faults, problems) = (Vec::new(), Vec::from_iter(problems));
    for batch in problems.chunks(NAMING_BATCH) {
        faults.extend(server.name(&batch.iter().cloned().collect()).await?);
    }
    Ok(faults)
}
