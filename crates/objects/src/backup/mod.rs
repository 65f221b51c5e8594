//! Backups: one snapshot of the records, and the blobs that it names, as they are stored.
//!
//! Blobs never change, so a copy of them is consistent as long as none is deleted meanwhile. A hold sees
//! to that. This file is the server's side; [`Archive`] is the directory that a backup is kept in.

mod archive;
mod restore;

use std::io::{BufWriter, Read, Write};

use blob::FRAME_LEN;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use store::{Cell, Tx, dump, params};
use tokio::sync::mpsc;
use uuid::Uuid;

pub use self::archive::{Archive, Draft, Records};
pub use self::restore::restore;
use crate::{ByteStream, Error, Objects, blocking, facts};

/// The last section of the records: the id and wrapped key of each blob that they need from the storage.
const STORED: &str = "stored blobs";
const CHUNK_BYTES: usize = 4 * FRAME_LEN;
const BATCH: usize = 1024;

impl Objects {
    /// Keeps reclaim from freeing blobs until `until`, or if that has passed, ends the hold `id`.
    pub async fn hold_blobs(&self, id: Uuid, until: i64, now: i64) -> Result<(), Error> {
        let hold = move |tx: &mut Tx| {
            facts::set(tx, &format!("backup-{id}"), &until.to_be_bytes())?;
            end_holds(tx, now)
        };
        Ok(self.store.write(hold).await?)
    }

    /// Streams a snapshot of all records.
    pub fn dump_records(&self) -> ByteStream {
        let (sender, receiver) = mpsc::channel(4);
        let (store, pipe) = (self.store.clone(), sender.clone());
        tokio::spawn(async move {
            let save = move |tx: &mut Tx| {
                let mut out = dump::Writer::new(BufWriter::with_capacity(CHUNK_BYTES, Pipe(pipe.clone())))?;
                dump::save(tx, &mut out)?;
                list_stored(tx, &mut out)?;
                out.finish()
            };
            if let Err(error) = store.scan(save).await {
                tracing::warn!(%error, "a backup's records were cut short");
                // The reader may be what has gone.
                let _ = sender.send(Err(error.into())).await;
            }
        });
        stream::unfold(receiver, async |mut receiver| Some((receiver.recv().await?, receiver))).boxed()
    }

    /// The length and the bytes of a blob in the storage, still encrypted.
    pub async fn dump_blob(&self, id: Uuid) -> Result<(u64, ByteStream), Error> {
        let open = move |storage: &dyn blob::Storage| {
            let len = storage.len(id)?;
            Ok((len, storage.read(id, 0..len)?))
        };
        let (len, source) = self.on_storage(open).await?;
        let next = |mut source| blocking(move || Ok(next_chunk(&mut source)?.map(|chunk| (chunk, source))));
        Ok((len, stream::try_unfold(source, next).boxed()))
    }
}

/// Whether a backup is running. A hold's value is its end, which sorts as bytes.
pub(crate) fn is_held(tx: &mut Tx, now: i64) -> Result<bool, store::Error> {
    tx.exists("SELECT 1 FROM meta WHERE name LIKE 'backup-%' AND value > ?1", params![now.to_be_bytes()])
}

fn end_holds(tx: &mut Tx, now: i64) -> Result<(), store::Error> {
    let sql = "DELETE FROM meta WHERE name LIKE 'backup-%' AND value <= ?1";
    tx.execute(sql, params![now.to_be_bytes()]).map(drop)
}

fn list_stored(tx: &mut Tx, out: &mut dump::Writer<impl Write>) -> Result<(), store::Error> {
    let sql = "SELECT id, wrapped_key FROM blobs WHERE id > ?1 AND refs > 0
        AND NOT EXISTS (SELECT 1 FROM bodies WHERE blob = id) ORDER BY id LIMIT ?2";
    out.section(STORED)?;
    let mut after = Vec::new();
    loop {
        let page: Vec<(Vec<u8>, Vec<u8>)> =
            tx.all(sql, params![after, BATCH], |row| Ok((row.take()?, row.take()?)))?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        after.clone_from(last);
        page.into_iter().try_for_each(|(id, key)| out.row(&[Cell::Bytes(id), Cell::Bytes(key)]))?;
    }
}

fn next_chunk(source: &mut impl Read) -> Result<Option<Bytes>, blob::Error> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let read = source.take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
    Ok((read.map_err(|cause| blob::Error::io("read a blob", cause))? > 0).then(|| chunk.into()))
}

/// From a thread that may block to a stream.
struct Pipe(mpsc::Sender<Result<Bytes, Error>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
