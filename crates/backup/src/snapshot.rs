//! Turns a snapshot of the database into files: all of it for a base, or the changed rows for a segment.
//!
//! A base is cut into chunks where its rows say so, and not at fixed distances. A change then alters one chunk and
//! leaves the others with their names, so that a location which has them is not sent them again.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use objects::backup::{self as blobs, BLOBS_TABLE, BODIES_TABLE, Blob};
use store::dump::Schema;
use store::{Cell, Change, Column, Tx};
use uuid::Uuid;

use crate::format::{Block, ChunkId, ChunkRef, DELETED, Keys, Point, SMALL_BLOBS, STORED_BLOBS, names};
use crate::{Problems, Result, copy};

const AVERAGE_CHUNK_BYTES: u64 = 1 << 20;
const MAX_CHUNK_BYTES: usize = 4 << 20;

/// Takes the name and the bytes of a finished file. It may block.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(String, Bytes) -> Result<()>;

/// A snapshot whose chunks have been emitted.
#[derive(Default)]
pub(crate) struct Encoded {
    /// A segment's rows that are in no chunk.
    rest: Block,
    pub(crate) point: Point,
    /// What must be at the location before the point is.
    pub(crate) blobs: Vec<Blob>,
    /// For a base, the stored length of each of those that has a name.
    pub(crate) lengths: HashMap<Uuid, u64>,
    /// Small blobs that failed authentication. They are in the chunks as they are.
    pub(crate) problems: Problems,
}

impl Encoded {
    /// The file of the point.
    pub(crate) fn seal(mut self, keys: &Keys, name: &str) -> Result<Bytes> {
        self.point.add_to(&mut self.rest);
        keys.seal(name, &self.rest.encode()?)
    }
}

struct Chunker<'a> {
    keys: &'a Keys,
    /// Chunks that need not be emitted.
    present: &'a HashSet<ChunkId>,
    salt: &'a [u8],
    emit: Emit<'a>,
    encoded: Encoded,
}

impl Chunker<'_> {
    /// Adds a row with `add`, and ends the chunk with a chance that grows with the row's size and is fixed by its key.
    fn add(&mut self, section: &str, key: u64, add: impl FnOnce(&mut Block)) -> Result<()> {
        let before = self.encoded.rest.bytes;
        add(&mut self.encoded.rest);
        let bytes = self.encoded.rest.bytes;
        if key % AVERAGE_CHUNK_BYTES < (bytes - before) as u64 || bytes >= MAX_CHUNK_BYTES {
            self.end_chunk(section)?;
        }
        Ok(())
    }

    fn end_chunk(&mut self, section: &str) -> Result<()> {
        let block = std::mem::take(&mut self.encoded.rest);
        if block.bytes == 0 {
            return Ok(());
        }
        let content = block.encode()?;
        let id = self.keys.chunk_id(self.salt, &content);
        let first = block.small.first().map(|(id, _)| *id);
        self.encoded.point.chunks.push(ChunkRef { id, section: section.into(), first });
        if self.present.contains(&id) {
            return Ok(());
        }
        let name = names::chunk(id);
        let bytes = self.keys.seal(&name, &content)?;
        (self.emit)(name, bytes)
    }

    fn note_damage(&mut self, blob: &Blob, body: &[u8]) -> Result<()> {
        if let Err(error) = copy::authenticate_body(self.keys, blob, body) {
            self.encoded.problems.insert(blob.id, error.into_problem()?);
        }
        Ok(())
    }
}

/// Encodes every record, and emits the chunks that are not `present`.
pub(crate) fn encode_all(
    tx: &mut Tx,
    keys: &Keys,
    present: &HashSet<ChunkId>,
    emit: Emit,
) -> Result<Encoded> {
    let mut chunker = Chunker { keys, present, salt: b"", emit, encoded: Encoded::default() };
    for table in Schema::read(tx)?.tables().iter().filter(|table| table.name() != BODIES_TABLE) {
        let name = table.name();
        table.for_each(tx, |row| {
            chunker.add(name, hash(table.key_cells(&row)), |block| block.push(name, row))
        })?;
        chunker.end_chunk(name)?;
    }
    for_each_blob(tx, blobs::small_blobs, |mut blob| {
        let body = blob.body.take().unwrap_or_default();
        chunker.note_damage(&blob, &body)?;
        chunker.add(SMALL_BLOBS, hash([&blob.id.into()]), |block| block.push_small(blob.id, body))
    })?;
    chunker.end_chunk(SMALL_BLOBS)?;
    for_each_blob(tx, blobs::stored_blobs, |blob| {
        chunker.add(STORED_BLOBS, hash([&blob.id.into()]), |block| block.push_id(STORED_BLOBS, blob.id))?;
        chunker.encoded.blobs.push(blob);
        Ok(())
    })?;
    chunker.end_chunk(STORED_BLOBS)?;
    let mut encoded = chunker.encoded;
    encoded.lengths = blobs::stored_lengths(tx, &encoded.blobs.iter().map(|blob| blob.id).collect())?;
    Ok(encoded)
}

/// Whether a copy of `size` bytes can be the whole of a blob.
pub(crate) fn is_complete(size: Option<&u64>, expected: Option<&u64>) -> bool {
    size.is_some() && (expected.is_none() || size == expected)
}

/// Encodes the present state of the rows that changed. Only a large segment has chunks, and it shares none, so that
/// pruning cannot delete one just as it comes into use again.
pub(crate) fn encode_changes(
    tx: &mut Tx,
    keys: &Keys,
    schema: &Schema,
    changes: &[Change],
    emit: Emit,
) -> Result<Encoded> {
    let (present, salt) = (&HashSet::new(), Uuid::new_v4());
    let mut chunker = Chunker { keys, present, salt: salt.as_bytes(), emit, encoded: Encoded::default() };
    for Change { table, key, inserted } in changes {
        let table = &schema.tables()[*table];
        let blob_id = key.first().cloned().and_then(Uuid::from_cell);
        match (table.get(tx, key)?, table.name(), blob_id) {
            (None, name, _) => chunker.encoded.rest.push(&format!("{DELETED}{name}"), key.clone()),
            (Some(mut row), BODIES_TABLE, Some(id)) => {
                chunker.encoded.rest.push_small(id, row.pop().and_then(Vec::from_cell).unwrap_or_default());
            }
            (Some(row), name, _) => chunker.encoded.rest.push(name, row),
        }
        if let (true, BLOBS_TABLE, Some(id)) = (inserted, table.name(), blob_id) {
            chunker.encoded.blobs.extend(blobs::stored_blob(tx, id)?);
        }
        if chunker.encoded.rest.bytes >= MAX_CHUNK_BYTES {
            chunker.end_chunk("")?;
        }
    }
    let mut encoded = chunker.encoded;
    encoded.point.blobs = encoded.blobs.iter().map(|blob| blob.id).collect();
    Ok(encoded)
}

/// Goes through all pages of a query of blobs.
pub(crate) fn for_each_blob(
    tx: &mut Tx,
    page: fn(&mut Tx, Uuid) -> Result<Vec<Blob>, store::Error>,
    mut visit: impl FnMut(Blob) -> Result<()>,
) -> Result<()> {
    let mut next = Some(Uuid::nil());
    while let Some(after) = next {
        let blobs = page(tx, after)?;
        next = blobs.last().map(|blob| blob.id);
        blobs.into_iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

fn hash<'a>(key: impl IntoIterator<Item = &'a Cell>) -> u64 {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Nvme);
    for cell in key {
        match cell {
            Cell::Null => {}
            Cell::Int(number) => digest.update(&number.to_be_bytes()),
            Cell::Bytes(bytes) => digest.update(bytes),
        }
    }
    digest.finalize()
}
