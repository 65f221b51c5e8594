//! HTTP's conditional and partial requests, as S3 applies them.

use std::ops::Range;

use objects::{Object, Refusal};

use crate::Result;

/// What must hold of an object. ETags are as in the headers: lists, quoted or not, or `*`. Times are
/// whole seconds since the epoch.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
    pub if_modified_since: Option<i64>,
    pub if_unmodified_since: Option<i64>,
}

impl Conditions {
    /// Whether a reader lacks `object`. A condition on the ETag overrides its twin on the time.
    pub(super) fn check_read(&self, object: &Object) -> Result<bool, Refusal> {
        let modified = object.modified_at.div_euclid(1000);
        match (&self.if_match, self.if_unmodified_since) {
            (Some(tags), _) if !matches(tags, object) => return Err(Refusal::PreconditionFailed("If-Match")),
            (None, Some(since)) if modified > since => {
                return Err(Refusal::PreconditionFailed("If-Unmodified-Since"));
            }
            _ => {}
        }
        Ok(match &self.if_none_match {
            Some(tags) => !matches(tags, object),
            None => self.if_modified_since.is_none_or(|since| modified > since),
        })
    }

    /// Checks what `key` holds before it is written or deleted.
    pub(super) fn check_write(&self, key: &str, current: Option<&Object>) -> Result<(), Refusal> {
        match current {
            None if self.if_match.is_some() => Err(Refusal::NoSuchKey(key.into())),
            Some(object) if !self.check_read(object)? => Err(Refusal::PreconditionFailed("If-None-Match")),
            _ => Ok(()),
        }
    }
}

pub(super) fn matches(tags: &str, object: &Object) -> bool {
    tags.split(',')
        .map(str::trim)
        .any(|tag| tag == "*" || tag.trim_start_matches("W/").trim_matches('"') == object.etag)
}

/// Some of an object's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteRange {
    /// From one offset to another, both included.
    Span(u64, u64),
    /// So many from the end.
    Last(u64),
    /// The part that was uploaded in this place, counting from 1.
    Part(usize),
}

impl ByteRange {
    /// The offsets in `object`, of which there must be at least one. The first part of an empty object
    /// is the whole, and so `None`.
    pub(super) fn within(self, object: &Object) -> Result<Option<Range<u64>>, Refusal> {
        let size = object.size;
        let range = match self {
            Self::Span(first, last) => first..last.saturating_add(1).min(size),
            Self::Last(count) => size.saturating_sub(count)..size,
            Self::Part(1) if size == 0 => return Ok(None),
            Self::Part(number) => object.parts().get(number.wrapping_sub(1)).cloned().unwrap_or_default(),
        };
        if range.is_empty() { Err(Refusal::InvalidRange(size)) } else { Ok(Some(range)) }
    }
}
