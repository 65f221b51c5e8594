//! The stored form of a patch, before compression: the id of its base's blob, then steps.
//!
//! A step is three big-endian 64-bit lengths and some text: how much new text follows, and after that text, how much
//! of the base to skip and how much to copy. So the base is read once, from front to back.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::compression;
use crate::{ByteStream, Error};

/// The longest patch. It always fits in the store, and a reader holds it whole.
pub(super) const MAX_LEN: usize = 512 << 10;
pub(super) const MISFIT: Error = Error::Damaged("its patch does not fit its base");

const ID_LEN: usize = 16;
const STEP_LEN: usize = 24;

/// Bytes that are at `from` in one document and at `to` in a later one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub from: usize,
    pub to: usize,
    pub len: usize,
}

/// The length of what [`encode`] gives.
pub(super) fn len(runs: &[Run], document_len: usize) -> usize {
    ID_LEN + (runs.len() + 1) * STEP_LEN + document_len - runs.iter().map(|run| run.len).sum::<usize>()
}

/// `runs` lie inside `json`, in the order of both documents.
pub(super) fn encode(base: Uuid, runs: &[Run], json: &[u8]) -> Vec<u8> {
    let mut patch = Vec::with_capacity(len(runs, json.len()));
    patch.put_slice(base.as_bytes());
    let end = Run { from: runs.last().map_or(0, |run| run.from + run.len), to: json.len(), len: 0 };
    let (mut read, mut written) = (0, 0);
    for run in runs.iter().chain([&end]) {
        for length in [run.to - written, run.from - read, run.len] {
            patch.put_u64(length as u64);
        }
        patch.put_slice(&json[written..run.to]);
        (read, written) = (run.from + run.len, run.to + run.len);
    }
    patch
}

/// A stretch of the document.
enum Part {
    Text(Bytes),
    Base(Range<u64>),
}

impl Part {
    fn len(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::Base(range) => range.end - range.start,
        }
    }

    /// What lies inside `wanted` of a part that starts at `start`.
    fn clip(self, start: u64, wanted: &Range<u64>) -> Option<Self> {
        let (from, to) =
            (wanted.start.saturating_sub(start), wanted.end.saturating_sub(start).min(self.len()));
        (from < to).then(|| match self {
            Self::Text(text) => Self::Text(text.slice(from as usize..to as usize)),
            Self::Base(range) => Self::Base(range.start + from..range.start + to),
        })
    }
}

pub(super) struct Patch(Vec<Part>);

impl Patch {
    pub(super) fn parse(mut patch: Bytes, base: Uuid) -> Result<Self, Error> {
        if patch.try_get_u128().ok() != Some(base.as_u128()) {
            return Err(MISFIT);
        }
        let (mut parts, mut read) = (Vec::new(), 0u64);
        while patch.has_remaining() {
            let mut length = || patch.try_get_u64().map_err(|_| MISFIT);
            let (text, skip, copy) = (length()?, length()?, length()?);
            let text = usize::try_from(text).ok().filter(|text| *text <= patch.len()).ok_or(MISFIT)?;
            let start = read.checked_add(skip).ok_or(MISFIT)?;
            read = start.checked_add(copy).ok_or(MISFIT)?;
            parts.extend([Part::Text(patch.split_to(text)), Part::Base(start..read)]);
        }
        Ok(Self(parts))
    }

    /// A range of the document of `size` bytes that this makes of the compressed `base`.
    pub(super) fn apply(self, base: ByteStream, size: u64, wanted: Range<u64>) -> Result<ByteStream, Error> {
        let (mut parts, mut start, mut needed) = (Vec::new(), 0u64, 0);
        for part in self.0 {
            let end = start.checked_add(part.len()).ok_or(MISFIT)?;
            let part = part.clip(std::mem::replace(&mut start, end), &wanted);
            if let Some(Part::Base(range)) = &part {
                needed = range.end;
            }
            parts.extend(part);
        }
        if start != size {
            return Err(MISFIT);
        }
        parts.reverse();
        let base = compression::decompress_range(base, 0..needed)?;
        let patcher = Patcher { parts, base, chunk: Bytes::new(), position: 0 };
        let chunks = stream::try_unfold(patcher, async |mut patcher| {
            Ok(patcher.next().await?.map(|chunk| (chunk, patcher)))
        });
        Ok(chunks.boxed())
    }
}

struct Patcher {
    /// What is still to be given, last first.
    parts: Vec<Part>,
    base: ByteStream,
    /// Bytes of the base from `position` on.
    chunk: Bytes,
    position: u64,
}

impl Patcher {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let range = match self.parts.pop() {
            None => return Ok(None),
            Some(Part::Text(text)) => return Ok(Some(text)),
            Some(Part::Base(range)) => range,
        };
        while self.position + self.chunk.len() as u64 <= range.start {
            self.position += self.chunk.len() as u64;
            self.chunk = self.base.try_next().await?.ok_or(MISFIT)?;
        }
        let end = range.end.min(self.position + self.chunk.len() as u64);
        if end < range.end {
            self.parts.push(Part::Base(end..range.end));
        }
        Ok(Some(self.chunk.slice((range.start - self.position) as usize..(end - self.position) as usize)))
    }
}
