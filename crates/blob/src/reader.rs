use std::io::{ErrorKind, IoSliceMut, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::frame::{FRAME_LEN, HEADER_LEN, TAG_LEN, check_header, cut_short, frame_count, stored_len};
use crate::{BlobKey, Error, Source, Storage};

/// Frames that are read and decrypted at a time. With fewer, waking the receiver takes a growing share of a download.
const FRAMES_PER_READ: usize = 8;
const FRAME: u64 = FRAME_LEN as u64;

/// Decrypts a range of a blob, touching only the frames that hold it.
pub struct Reader {
    key: BlobKey,
    source: Box<dyn Source>,
    plain_len: u64,
    wanted: Range<u64>,
    frames: Range<u64>,
    frames_per_read: u64,
    spare: Spare,
}

impl Reader {
    /// Opens `range` of a blob of `plain_len` bytes. The range is clipped to the blob.
    pub fn open(
        storage: &dyn Storage,
        key: BlobKey,
        plain_len: u64,
        range: Range<u64>,
    ) -> Result<Self, Error> {
        let id = key.id;
        let end = range.end.min(plain_len);
        let wanted = range.start.min(end)..end;
        let frames = (wanted.start / FRAME).min(frame_count(plain_len) - 1)..frame_count(end);
        let offset =
            |frame: u64| frame.saturating_mul(FRAME + TAG_LEN as u64).saturating_add(HEADER_LEN as u64);
        let stored_end = offset(frames.end).min(stored_len(plain_len));
        // Every frame authenticates the header, so a later range does without a second request for it.
        let mut source =
            storage.read(id, if frames.start == 0 { 0 } else { offset(frames.start) }..stored_end)?;
        if frames.start == 0 {
            let mut header = [0; HEADER_LEN];
            fill(id, &mut source, &mut [IoSliceMut::new(&mut header)])?;
            check_header(id, &header)?;
        }
        Ok(Self {
            key,
            source,
            plain_len,
            wanted,
            frames,
            frames_per_read: FRAMES_PER_READ as u64,
            spare: Spare::default(),
        })
    }

    /// Makes each chunk one frame.
    pub fn read_single_frames(&mut self) {
        self.frames_per_read = 1;
    }

    /// Whether the whole range has been returned.
    pub fn is_finished(&self) -> bool {
        self.frames.is_empty()
    }

    /// The next authenticated bytes, or `None` at the end. After an error the reader must be dropped.
    pub fn next_chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.chunk(|id, source, slices| fill(id, source, slices).map(|()| true))
    }

    /// Like [`Reader::next_chunk`], but never waits: `None` also says that the bytes are not in memory.
    pub fn ready_chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.chunk(|_, source, slices| Ok(source.read_ready(slices)))
    }

    fn chunk(&mut self, read: Fill) -> Result<Option<Bytes>, Error> {
        if self.is_finished() {
            return Ok(None);
        }
        let frames = self.frames.start..self.frames.end.min(self.frames.start + self.frames_per_read);
        let start = frames.start * FRAME;
        let end = (frames.end * FRAME).min(self.plain_len);
        let mut lent =
            Lent { buffer: self.spare.lock().pop().unwrap_or_default(), spare: self.spare.clone() };
        let len = (end - start) as usize;
        lent.buffer.resize(len.max(lent.buffer.len()), 0);
        if !self.decrypt(frames.clone(), &mut lent.buffer[..len], read)? {
            return Ok(None);
        }
        self.frames.start = frames.end;
        let keep =
            (self.wanted.start.max(start) - start) as usize..(self.wanted.end.min(end) - start) as usize;
        Ok(Some(Bytes::from_owner(lent).slice(keep)))
    }

    /// Reads tags apart from their frames, which leaves the plaintext contiguous without a copy.
    fn decrypt(&mut self, frames: Range<u64>, buffer: &mut [u8], read: Fill) -> Result<bool, Error> {
        let mut tags = [[0; TAG_LEN]; FRAMES_PER_READ];
        let mut bodies: Vec<&mut [u8]> = buffer.chunks_mut(FRAME_LEN).collect();
        if bodies.is_empty() {
            bodies.push(&mut []);
        }
        let pairs = bodies.iter_mut().zip(&mut tags);
        let mut slices: Vec<_> =
            pairs.flat_map(|(body, tag)| [IoSliceMut::new(body), IoSliceMut::new(tag)]).collect();
        if !read(self.key.id, &mut *self.source, &mut slices)? {
            return Ok(false);
        }
        let last = frame_count(self.plain_len) - 1;
        for ((index, body), tag) in frames.zip(bodies).zip(&tags) {
            self.key.open(index, index == last, body, tag)?;
        }
        Ok(true)
    }
}

/// Fills slices from the source of a blob, and says whether it did.
type Fill = fn(Uuid, &mut dyn Source, &mut [IoSliceMut<'_>]) -> Result<bool, Error>;

fn fill(id: Uuid, source: &mut dyn Read, mut slices: &mut [IoSliceMut<'_>]) -> Result<(), Error> {
    while !slices.is_empty() {
        match source.read_vectored(slices) {
            Ok(0) => return Err(cut_short(id)),
            Ok(read) => IoSliceMut::advance_slices(&mut slices, read),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::io("read a blob", cause)),
        }
    }
    Ok(())
}

/// Buffers that the consumer is done with. Reusing them saves zeroing and faulting in new ones.
type Spare = Arc<Mutex<Vec<Vec<u8>>>>;

struct Lent {
    buffer: Vec<u8>,
    spare: Spare,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.spare.lock().push(std::mem::take(&mut self.buffer));
    }
}
