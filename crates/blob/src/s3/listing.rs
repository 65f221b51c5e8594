//! Lists a storage, past whatever else lies under its prefix.

use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Error::{BadSegment, EmptySegment};
use uuid::Uuid;

use super::{S3Storage, failed};
use crate::Error;

const PAGE: usize = 1000;

/// Pages of blobs' ids.
pub(super) struct Listing {
    storage: S3Storage,
    /// Where the next page starts, unless there is none.
    next: Option<PaginatedListOptions>,
    /// `object_store` refuses a whole page for one key that is no path of its own. So a page is halved until that key
    /// is alone, and then passed over.
    size: usize,
}

impl Listing {
    pub(super) fn new(storage: S3Storage) -> Self {
        Self { storage, next: Some(PaginatedListOptions::default()), size: PAGE }
    }
}

impl Iterator for Listing {
    type Item = Result<Vec<Uuid>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let (start, S3Storage { bucket, prefix, runtime, .. }) = (self.next.take()?, &self.storage);
        let prefix = prefix.parts().next().map(|_| format!("{prefix}/"));
        let options = PaginatedListOptions { max_keys: Some(self.size), ..start.clone() };
        match runtime.block_on(bucket.list_paginated(prefix.as_deref(), options)) {
            Ok(page) => {
                self.next = page
                    .page_token
                    .map(|token| PaginatedListOptions { page_token: Some(token), ..Default::default() });
                return Some(Ok(page
                    .result
                    .objects
                    .iter()
                    .filter_map(|it| self.storage.blob_id(it))
                    .collect()));
            }
            Err(object_store::Error::InvalidPath { .. }) if self.size > 1 => {
                (self.next, self.size) = (Some(start), self.size / 2);
            }
            Err(object_store::Error::InvalidPath {
                source: BadSegment { path, .. } | EmptySegment { path },
            }) if start.offset.as_ref() != Some(&path) => {
                (self.next, self.size) =
                    (Some(PaginatedListOptions { offset: Some(path), ..Default::default() }), PAGE);
            }
            Err(cause) => return Some(Err(failed("list its blobs", cause))),
        }
        Some(Ok(Vec::new()))
    }
}
