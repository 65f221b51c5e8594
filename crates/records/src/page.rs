//! Listings in pages, in the byte order of names.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::{Error, Result};

/// Which part of a listing a caller wants. The default is all of it.
#[derive(Debug, Clone, Default)]
pub struct Paging {
    /// Only names that start with this.
    pub prefix: String,
    /// The [`Page::next`] of the page before.
    pub token: Option<String>,
    pub limit: Option<u32>,
}

/// One page of a listing.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The token of the next page, if there is one.
    pub next: Option<String>,
}

/// The keys of a page, as bounds for `key >= from AND key < to ... LIMIT rows`.
pub struct Span {
    pub from: Vec<u8>,
    pub to: Vec<u8>,
    /// One more than the page holds, which shows whether another follows.
    pub rows: u64,
}

impl Paging {
    /// The span among keys that all start with `lead`.
    pub fn span(&self, lead: &str) -> Result<Span> {
        let first = [lead.as_bytes(), self.prefix.as_bytes()].concat();
        let resume = URL_SAFE_NO_PAD
            .decode(self.token.as_deref().unwrap_or_default())
            .map_err(|_| Error::Invalid("The page token is not one that this server issued".into()))?;
        // No UTF-8 text holds the byte 0xff.
        let to = [&first[..], &[0xff]].concat();
        let rows = self.limit.map_or(u64::MAX, |limit| u64::from(limit.max(1)) + 1);
        Ok(Span { from: first.max(resume), to, rows })
    }
}

impl Span {
    /// The page made of the rows that this span selected.
    pub fn page<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> Vec<u8>) -> Page<T> {
        let following = if items.len() as u64 == self.rows { items.pop() } else { None };
        Page { next: following.map(|item| URL_SAFE_NO_PAD.encode(key(&item))), items }
    }
}
