//! A whole document, or a patch, is stored as one Zstandard frame.

use std::cell::RefCell;
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use zstd::bulk::Compressor;
use zstd::stream::raw::{Decoder, Operation};

use crate::{ByteStream, Error, blocking};

/// The largest document that is worked on in the caller's thread: handing it over would take as long.
pub(crate) const QUICK: usize = 256 << 10;
/// Every commit pays for compression, and higher levels gain little on these documents.
pub(super) const DOCUMENT_LEVEL: i32 = 1;
/// A negative level builds no Huffman code, which for a few kilobytes is half of the work.
pub(super) const PATCH_LEVEL: i32 = -1;

const UNREADABLE: Error = Error::Damaged("it does not decompress to its size");

pub(super) fn compress(plain: &[u8], level: i32) -> Result<Vec<u8>, Error> {
    thread_local! {
        static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    }
    let packed = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(level)?;
        compressor.compress(plain)
    });
    packed.map_err(|cause| blob::Error::io("compress a document", cause).into())
}

pub(crate) async fn decompress(packed: Bytes, size: u64) -> Result<Bytes, Error> {
    let size = usize::try_from(size).map_err(|_| UNREADABLE)?;
    let work = move || {
        let plain = zstd::bulk::decompress(&packed, size).ok().filter(|plain| plain.len() == size);
        plain.map(Bytes::from).ok_or(UNREADABLE)
    };
    if size <= QUICK { work() } else { blocking(work).await }
}

/// Decompresses at most `limit` bytes, in the caller's thread.
pub(super) fn decompress_small(packed: &[u8], limit: usize) -> Result<Bytes, Error> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().ok_or(UNREADABLE)?;
    let size = usize::try_from(size).ok().filter(|size| *size <= limit).ok_or(UNREADABLE)?;
    zstd::bulk::decompress(packed, size).map(Bytes::from).map_err(|_| UNREADABLE)
}

/// A range of the bytes that `packed` decompresses to, in constant memory.
pub(crate) fn decompress_range(packed: ByteStream, wanted: Range<u64>) -> Result<ByteStream, Error> {
    let decoder = Decoder::new().map_err(|cause| blob::Error::io("decompress a document", cause))?;
    let inflater = Inflater { packed, decoder, input: Bytes::new(), position: 0, wanted };
    let chunks = stream::try_unfold(inflater, async |mut inflater| {
        Ok(inflater.next().await?.map(|chunk| (chunk, inflater)))
    });
    Ok(chunks.boxed())
}

struct Inflater {
    packed: ByteStream,
    decoder: Decoder<'static>,
    input: Bytes,
    position: u64,
    wanted: Range<u64>,
}

impl Inflater {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while self.position < self.wanted.end {
            if self.position > 0 {
                tokio::task::yield_now().await;
            }
            let mut output = vec![0; (self.wanted.end - self.position).min(QUICK as u64) as usize];
            let step = self.decoder.run_on_buffers(&self.input, &mut output).map_err(|_| UNREADABLE)?;
            self.input.advance(step.bytes_read);
            if step.bytes_written == 0 && self.input.is_empty() {
                self.input = self.packed.try_next().await?.ok_or(UNREADABLE)?;
            }
            let skip = self.wanted.start.saturating_sub(self.position);
            self.position += step.bytes_written as u64;
            if skip < step.bytes_written as u64 {
                return Ok(Some(Bytes::from(output).slice(skip as usize..step.bytes_written)));
            }
        }
        Ok(None)
    }
}
