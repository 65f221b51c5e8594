//! Plans over manifests that are written here.
#![allow(clippy::unwrap_used, clippy::panic)]

mod deletes;
mod filters;
mod fixture;
mod pages;
