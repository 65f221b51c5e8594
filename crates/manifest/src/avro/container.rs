//! The object container file: a header, then blocks of records.

use super::codec::Inflater;
use super::{Codec, Cursor, IdsByName, Schema};
use crate::{Error, Result, limits};

pub(super) const MAGIC: &[u8] = b"Obj\x01";

/// The marker that ends the header and every block.
pub(super) type SyncMarker = [u8; 16];

type Metadata<'a> = Vec<(&'a [u8], &'a [u8])>;

/// A container whose header has been read.
#[derive(Debug)]
pub struct Container<'a> {
    header: &'a [u8],
    metadata: Metadata<'a>,
    schema: Schema,
    codec: Codec,
    pub(super) sync: SyncMarker,
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    /// Reads the header. `ids` identifies the fields that declare no `field-id`.
    pub fn parse(bytes: &'a [u8], ids: IdsByName) -> Result<Self> {
        let (metadata, mut cursor) = read_metadata(bytes)?;
        let sync = cursor.array()?;
        let (header, blocks) = bytes.split_at(bytes.len() - cursor.rest().len());
        let json = lookup(&metadata, "avro.schema").ok_or(Error::Damaged("the header has no schema"))?;
        let schema = Schema::parse(json, ids)?;
        let codec = codec_of(&metadata)?;
        Ok(Self { header, metadata, schema, codec, sync, blocks })
    }

    /// The header as it was written, from the magic bytes to the sync marker.
    pub fn header(&self) -> &'a [u8] {
        self.header
    }

    /// One value of the header.
    pub fn metadata(&self, key: &str) -> Option<&'a [u8]> {
        lookup(&self.metadata, key)
    }

    /// How the blocks are compressed.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// Starts reading at the first record.
    pub fn records(&self) -> Records<'a> {
        Records {
            schema: self.schema.clone(),
            sync: self.sync,
            blocks: Cursor::new(self.blocks),
            inflater: Inflater::new(self.codec),
            block: Vec::new(),
            unread: 0,
            steps: 0,
            left_in_block: 0,
            total_records: 0,
            total_bytes: 0,
        }
    }
}

/// Whether the blocks of a file cannot inflate to more than `limit` bytes, whatever they hold.
pub fn inflates_within(bytes: &[u8], limit: usize) -> bool {
    read_metadata(bytes).is_ok_and(|(metadata, rest)| {
        codec_of(&metadata).is_ok_and(|codec| rest.rest().len().saturating_mul(codec.best_ratio()) <= limit)
    })
}

/// The header's keys and values, and a cursor at the sync marker.
fn read_metadata(bytes: &[u8]) -> Result<(Metadata<'_>, Cursor<'_>)> {
    let mut cursor = Cursor::new(bytes.strip_prefix(MAGIC).ok_or(Error::NotAvro)?);
    let mut metadata = Vec::new();
    cursor.blocks(|cursor| {
        if metadata.len() == limits::HEADER_KEYS {
            return Err(Error::limit("keys in an Avro header", limits::HEADER_KEYS));
        }
        metadata.push((cursor.sized()?, cursor.sized()?));
        Ok(())
    })?;
    Ok((metadata, cursor))
}

fn codec_of(metadata: &Metadata) -> Result<Codec> {
    lookup(metadata, "avro.codec").map_or(Ok(Codec::Null), Codec::from_name)
}

/// The last of two equal keys wins, as in every reader that builds a map.
fn lookup<'a>(metadata: &[(&[u8], &'a [u8])], key: &str) -> Option<&'a [u8]> {
    metadata.iter().rfind(|(name, _)| *name == key.as_bytes()).map(|&(_, value)| value)
}

/// The records of a container, with one block in memory at a time.
pub struct Records<'a> {
    schema: Schema,
    sync: SyncMarker,
    blocks: Cursor<'a>,
    inflater: Inflater,
    block: Vec<u8>,
    /// How many bytes at the end of `block` have not been read.
    unread: usize,
    steps: usize,
    left_in_block: u64,
    total_records: u64,
    total_bytes: usize,
}

impl Records<'_> {
    /// Gives the next record to `decode`, which must consume all of it. `None` is the end of the file.
    pub fn read<'r, T>(
        &'r mut self,
        decode: impl FnOnce(&mut Cursor<'r>, &'r Schema) -> Result<T>,
    ) -> Result<Option<T>> {
        while self.left_in_block == 0 {
            if self.unread != 0 {
                return Err(Error::Damaged("a block has bytes after its last record"));
            }
            if self.blocks.rest().is_empty() {
                return Ok(None);
            }
            self.next_block()?;
        }
        let mut cursor = Cursor::resume(&self.block[self.block.len() - self.unread..], self.steps);
        let value = decode(&mut cursor, &self.schema)?;
        self.unread = cursor.rest().len();
        self.steps = cursor.steps_left();
        self.left_in_block -= 1;
        Ok(Some(value))
    }

    fn next_block(&mut self) -> Result<()> {
        let count =
            u64::try_from(self.blocks.varint()?).map_err(|_| Error::Damaged("a count is negative"))?;
        let packed = self.blocks.sized()?;
        if self.blocks.array()? != self.sync {
            return Err(Error::Damaged("a block does not end with the file's sync marker"));
        }
        self.total_records = self.total_records.saturating_add(count);
        if self.total_records > limits::RECORDS {
            return Err(Error::Limit { what: "records in an Avro file", limit: limits::RECORDS });
        }
        self.inflater.inflate(packed, &mut self.block)?;
        self.total_bytes = self.total_bytes.saturating_add(self.block.len());
        if self.total_bytes > limits::INFLATED_BYTES {
            return Err(Error::limit("inflated bytes in an Avro file", limits::INFLATED_BYTES));
        }
        self.unread = self.block.len();
        self.steps = Cursor::allowance(self.block.len());
        self.left_in_block = count;
        Ok(())
    }
}
