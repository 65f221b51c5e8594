//! Writes the bulk of a large file past the page cache.
//!
//! Taking a cache page for every 4 KiB costs several times what encrypting it does, and pushes out pages that readers
//! use.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// What offsets, lengths and addresses are multiples of. A device that needs more refuses the write.
const ALIGNMENT: usize = 4096;
const BUFFER_BYTES: usize = 512 << 10;

/// The rest of a file, from an aligned offset on.
pub(crate) struct Tail {
    /// `None` where the file system does not take direct writes.
    direct: Option<File>,
    offset: u64,
    /// Padding up to an aligned address, then the bytes that are not written yet. It never reallocates.
    buffer: Vec<u8>,
    padding: usize,
}

impl Tail {
    pub(crate) fn open(path: &Path, offset: u64) -> Self {
        let mut buffer = Vec::<u8>::with_capacity(ALIGNMENT + BUFFER_BYTES);
        let padding = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        buffer.resize(padding, 0);
        let direct =
            flag().and_then(|flag| OpenOptions::new().write(true).custom_flags(flag).open(path).ok());
        Self { direct, offset, buffer, padding }
    }

    /// Appends bytes, some of which may be held back. `file` is the same file, opened as usual.
    pub(crate) fn write(&mut self, file: &File, mut bytes: &[u8]) -> io::Result<()> {
        while let Some((fill, rest)) = bytes.split_at_checked(self.padding + BUFFER_BYTES - self.buffer.len())
        {
            self.buffer.extend_from_slice(fill);
            self.write_block(file)?;
            bytes = rest;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes what was held back.
    pub(crate) fn finish(self, file: &File) -> io::Result<()> {
        file.write_all_at(&self.buffer[self.padding..], self.offset)
    }

    fn write_block(&mut self, file: &File) -> io::Result<()> {
        let block = &self.buffer[self.padding..];
        match self.direct.as_ref().unwrap_or(file).write_all_at(block, self.offset) {
            Err(cause) if cause.kind() == ErrorKind::InvalidInput && self.direct.is_some() => {
                self.direct = None;
                file.write_all_at(block, self.offset)?;
            }
            written => written?,
        }
        self.offset += block.len() as u64;
        self.buffer.truncate(self.padding);
        Ok(())
    }
}

fn flag() -> Option<i32> {
    #[cfg(target_os = "linux")]
    return Some(libc::O_DIRECT);
    #[cfg(not(target_os = "linux"))]
    None
}
