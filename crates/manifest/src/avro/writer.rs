//! Writes containers from records that are already encoded.

use super::container::{MAGIC, SyncMarker};
use super::{Codec, Container};
use crate::Result;

/// Appends an `int` or a `long`.
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// Appends `bytes` or a `string`.
pub fn put_bytes(out: &mut Vec<u8>, value: &[u8]) {
    put_long(out, value.len() as i64);
    out.extend_from_slice(value);
}

/// A container being written.
#[derive(Debug)]
pub struct Writer {
    out: Vec<u8>,
    codec: Codec,
    sync: SyncMarker,
}

impl Writer {
    /// Starts a file with a new header. The sync marker is a constant, so equal input gives equal bytes.
    pub fn new(schema: &str, codec: Codec, metadata: &[(&str, &str)]) -> Self {
        let sync = *b"\xf1\x0e\xbe\x76\x9d\x43\x5a\xc8\x27\xe1\x80\x3b\xd4\x6f\x12\xa9";
        let own = [("avro.schema", schema), ("avro.codec", codec.name())];
        let mut out = MAGIC.to_vec();
        put_long(&mut out, (own.len() + metadata.len()) as i64);
        for (key, value) in own.iter().chain(metadata) {
            put_bytes(&mut out, key.as_bytes());
            put_bytes(&mut out, value.as_bytes());
        }
        put_long(&mut out, 0);
        out.extend(sync);
        Self { out, codec, sync }
    }

    /// Starts a file with another's header, byte for byte.
    pub fn like(source: &Container<'_>) -> Self {
        Self { out: source.header().to_vec(), codec: source.codec(), sync: source.sync }
    }

    /// Compresses and appends a block of `count` encoded records.
    pub fn block(&mut self, count: usize, records: &[u8]) -> Result<()> {
        let packed = self.codec.compress(records)?;
        self.packed_block(count, &packed);
        Ok(())
    }

    /// Appends a block that is already in the form of the file's codec.
    pub fn packed_block(&mut self, count: usize, packed: &[u8]) {
        put_long(&mut self.out, count as i64);
        put_bytes(&mut self.out, packed);
        self.out.extend(self.sync);
    }

    /// The bytes written so far.
    pub fn size(&self) -> usize {
        self.out.len()
    }

    /// The whole file.
    pub fn finish(self) -> Vec<u8> {
        self.out
    }
}
