use crate::frame::{FRAME_LEN, HEADER_LEN, TAG_LEN, check_header, cut_short};
use crate::{BlobKey, Error};

/// Authenticates a blob's stored bytes as they pass by, in constant memory.
pub struct Verifier {
    key: BlobKey,
    /// The header, or a frame that is held back until it is known whether it is the last.
    pending: Vec<u8>,
    /// `None` within the header.
    frame: Option<u64>,
}

impl Verifier {
    /// Starts on the blob that `key` was made for.
    pub fn new(key: BlobKey) -> Self {
        Self { key, pending: Vec::new(), frame: None }
    }

    /// Takes the next bytes. After an error the verifier must be dropped.
    pub fn update(&mut self, mut stored: &[u8]) -> Result<(), Error> {
        while !stored.is_empty() {
            let room =
                if self.frame.is_none() { HEADER_LEN } else { FRAME_LEN + TAG_LEN } - self.pending.len();
            if room == 0 {
                self.check_pending(false)?;
            }
            let (taken, rest) = stored.split_at(room.min(stored.len()));
            self.pending.extend_from_slice(taken);
            stored = rest;
        }
        Ok(())
    }

    /// Succeeds if the bytes so far are the whole blob.
    pub fn finish(mut self) -> Result<(), Error> {
        if self.frame.is_none() { Err(cut_short(self.key.id)) } else { self.check_pending(true) }
    }

    fn check_pending(&mut self, last: bool) -> Result<(), Error> {
        let id = self.key.id;
        if let Some(index) = self.frame {
            let (body, tag) = self.pending.split_last_chunk_mut().ok_or_else(|| cut_short(id))?;
            self.key.open(index, last, body, tag)?;
        } else {
            check_header(id, self.pending.first_chunk().ok_or_else(|| cut_short(id))?)?;
        }
        self.frame = Some(self.frame.map_or(0, |index| index + 1));
        self.pending.clear();
        Ok(())
    }
}
