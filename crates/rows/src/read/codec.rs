//! Decompresses pages. Parquet's own reader keeps a Zstandard context for each column, copies each such page
//! twice, and lets gzip and Brotli run past the size that a page declares.

use std::io::{Cursor, Read};

use parquet::basic::Compression;
use parquet::compression::{CodecOptionsBuilder, create_codec};

use crate::error::unfit;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Decompressor {
    zstd: zstd::bulk::Decompressor<'static>,
}

impl Decompressor {
    /// The `size` bytes of a page, whose first `plain` bytes are not compressed.
    pub fn page(&mut self, codec: Compression, stored: &[u8], plain: usize, size: usize) -> Result<Vec<u8>> {
        let wrong_size = || Error::damaged("a page is not of the size that it declares");
        let (levels, input) = stored.split_at_checked(plain).ok_or_else(wrong_size)?;
        let length = size.checked_sub(plain).ok_or_else(wrong_size)?;
        let mut page = Vec::with_capacity(size);
        page.extend_from_slice(levels);
        let most = length as u64 + 1;
        match codec {
            _ if length == 0 => 0,
            Compression::ZSTD(_) => {
                let mut rest = Cursor::new(&mut page);
                rest.set_position(plain as u64);
                self.zstd.decompress_to_buffer(input, &mut rest)?
            }
            Compression::GZIP(_) => {
                flate2::bufread::MultiGzDecoder::new(input).take(most).read_to_end(&mut page)?
            }
            Compression::BROTLI(_) => {
                brotli::Decompressor::new(input, 4096).take(most).read_to_end(&mut page)?
            }
            _ => {
                let options = CodecOptionsBuilder::default().set_backward_compatible_lz4(false).build();
                let known = create_codec(codec, &options).ok().flatten();
                let mut known = known.ok_or_else(|| unfit!("The Parquet codec {codec} is not supported"))?;
                known.decompress(input, &mut page, Some(length))?
            }
        };
        (page.len() == size).then_some(page).ok_or_else(wrong_size)
    }
}
