//! Compression of blocks.

use std::fmt::Display;
use std::io::{Read, Write};

use flate2::{Decompress, FlushDecompress};

use crate::{Error, Result, limits};

/// The least that an output buffer grows by.
const GROWTH_BYTES: usize = 16 << 10;

/// Deflating is most of the work of writing these files. Their records repeat, so more effort gains little.
const DEFLATE_LEVEL: flate2::Compression = flate2::Compression::new(2);

/// How a container's blocks are compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// Not at all.
    Null,
    /// Raw deflate, which Iceberg calls gzip.
    Deflate,
    /// Snappy, followed by a CRC-32 of the original bytes.
    Snappy,
    /// Zstandard frames.
    Zstandard,
}

impl Codec {
    /// Every supported codec.
    pub const ALL: [Self; 4] = [Self::Null, Self::Deflate, Self::Snappy, Self::Zstandard];

    /// The value of `avro.codec`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstandard => "zstandard",
        }
    }

    pub(super) fn from_name(name: &[u8]) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|codec| codec.name().as_bytes() == name);
        found.ok_or_else(|| Error::UnsupportedCodec(format!("{:.40}", String::from_utf8_lossy(name))))
    }

    /// The most bytes that the format lets one packed byte stand for.
    pub(super) fn best_ratio(self) -> usize {
        match self {
            Self::Null => 1,
            Self::Snappy => 22,
            Self::Deflate => 1032,
            Self::Zstandard => 32 << 10,
        }
    }

    fn failed(self, cause: impl Display) -> Error {
        Error::Codec { codec: self.name(), cause: cause.to_string() }
    }

    pub(super) fn compress(self, block: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Null => Ok(block.to_vec()),
            Self::Deflate => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), DEFLATE_LEVEL);
                encoder.write_all(block).and_then(|()| encoder.finish()).map_err(|cause| self.failed(cause))
            }
            Self::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(block).map_err(|e| self.failed(e))?;
                packed.extend(crc_fast::crc32_iso_hdlc(block).to_be_bytes());
                Ok(packed)
            }
            Self::Zstandard => zstd::bulk::compress(block, 0).map_err(|cause| self.failed(cause)),
        }
    }
}

/// Inflates one block after another. It keeps the codec's state between them, because PyIceberg writes a
/// block for every entry.
pub(super) enum Inflater {
    Null,
    Deflate(Decompress),
    Snappy,
    Zstandard(zstd::zstd_safe::DCtx<'static>),
}

impl Inflater {
    pub(super) fn new(codec: Codec) -> Self {
        match codec {
            Codec::Null => Self::Null,
            Codec::Deflate => Self::Deflate(Decompress::new(false)),
            Codec::Snappy => Self::Snappy,
            Codec::Zstandard => Self::Zstandard(zstd::zstd_safe::DCtx::create()),
        }
    }

    /// Replaces the contents of `out` with the inflated block.
    pub(super) fn inflate(&mut self, packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        match self {
            Self::Null => {
                check_size(packed.len())?;
                out.extend_from_slice(packed);
            }
            Self::Deflate(state) => inflate_deflate(state, packed, out)?,
            Self::Snappy => inflate_snappy(packed, out)?,
            Self::Zstandard(context) => {
                zstd::stream::read::Decoder::with_context(packed, context)
                    .take(limits::BLOCK_BYTES as u64 + 1)
                    .read_to_end(out)
                    .map_err(|cause| Codec::Zstandard.failed(cause))?;
            }
        }
        check_size(out.len())
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > limits::BLOCK_BYTES {
        return Err(Error::limit("bytes in an Avro block", limits::BLOCK_BYTES));
    }
    Ok(())
}

/// Bytes after the end of the stream are ignored: Python's writers leave part of a zlib checksum there.
fn inflate_deflate(state: &mut Decompress, packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    state.reset(false);
    loop {
        let (read, written) = (state.total_in(), out.len());
        check_size(written)?;
        let room = written.max(GROWTH_BYTES).min(limits::BLOCK_BYTES + 1 - written);
        out.reserve_exact(room);
        out.resize(written + room, 0);
        let input = packed.get(read as usize..).unwrap_or_default();
        let status = state
            .decompress(input, &mut out[written..], FlushDecompress::None)
            .map_err(|cause| Codec::Deflate.failed(cause))?;
        out.truncate(state.total_out() as usize);
        if status == flate2::Status::StreamEnd {
            return Ok(());
        }
        if (state.total_in(), out.len()) == (read, written) {
            return Err(Codec::Deflate.failed("the stream ends too early"));
        }
    }
}

fn inflate_snappy(packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let (packed, checksum) = packed.split_last_chunk().ok_or(Error::Truncated)?;
    let length = snap::raw::decompress_len(packed).map_err(|cause| Codec::Snappy.failed(cause))?;
    check_size(length)?;
    out.resize(length, 0);
    snap::raw::Decoder::new().decompress(packed, out).map_err(|cause| Codec::Snappy.failed(cause))?;
    if crc_fast::crc32_iso_hdlc(out) != u32::from_be_bytes(*checksum) {
        return Err(Codec::Snappy.failed("the checksum does not match"));
    }
    Ok(())
}
