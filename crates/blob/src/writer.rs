use crate::frame::{FRAME_LEN, HEADER, HEADER_LEN, TAG_LEN};
use crate::{BlobKey, Error, Sink, Storage};

/// Bytes per write to the storage: few system calls, from a buffer that stays in the CPU's cache. A power of two, so that
/// the page cache takes each write as one run of pages.
const WRITE_BYTES: usize = 256 << 10;

/// Encrypts a stream into a new blob, in constant memory. Dropping it unfinished discards the blob.
pub struct Writer {
    key: BlobKey,
    sink: Box<dyn Sink>,
    /// Plaintext held back until it is known whether its frame is the last.
    pending: Vec<u8>,
    sealed: Vec<u8>,
    filled: usize,
    next_frame: u64,
}

impl Writer {
    /// Starts the blob that `key` was made for.
    pub fn create(storage: &dyn Storage, key: BlobKey) -> Result<Self, Error> {
        let sink = storage.create(key.id)?;
        let mut sealed = vec![0; WRITE_BYTES + FRAME_LEN + TAG_LEN];
        sealed[..HEADER_LEN].copy_from_slice(&HEADER);
        let pending = Vec::with_capacity(FRAME_LEN);
        Ok(Self { key, sink, pending, sealed, filled: HEADER_LEN, next_frame: 0 })
    }

    /// Appends plaintext. After an error the writer must be dropped.
    pub fn write(&mut self, mut plain: &[u8]) -> Result<(), Error> {
        if !self.pending.is_empty() {
            let (fill, rest) = plain.split_at(plain.len().min(FRAME_LEN - self.pending.len()));
            self.pending.extend_from_slice(fill);
            if rest.is_empty() {
                return Ok(());
            }
            self.seal_pending(false)?;
            plain = rest;
        }
        while plain.len() > FRAME_LEN {
            let (frame, rest) = plain.split_at(FRAME_LEN);
            self.seal(frame, false)?;
            plain = rest;
        }
        self.pending.extend_from_slice(plain);
        Ok(())
    }

    /// See [`Sink::drain`].
    pub fn drain(&mut self) -> Result<(), Error> {
        self.sink.drain()
    }

    /// Ends the blob and makes it durable.
    pub fn finish(mut self) -> Result<(), Error> {
        self.seal_pending(true)?;
        self.sink.write(&self.sealed[..self.filled])?;
        self.sink.finish()
    }

    fn seal_pending(&mut self, last: bool) -> Result<(), Error> {
        let mut frame = std::mem::take(&mut self.pending);
        self.seal(&frame, last)?;
        frame.clear();
        self.pending = frame;
        Ok(())
    }

    fn seal(&mut self, frame: &[u8], last: bool) -> Result<(), Error> {
        let len = frame.len() + TAG_LEN;
        if self.filled >= WRITE_BYTES {
            self.sink.write(&self.sealed[..WRITE_BYTES])?;
            self.sealed.copy_within(WRITE_BYTES..self.filled, 0);
            self.filled -= WRITE_BYTES;
        }
        self.key.seal(self.next_frame, last, frame, &mut self.sealed[self.filled..self.filled + len])?;
        self.filled += len;
        self.next_frame += 1;
        Ok(())
    }
}
