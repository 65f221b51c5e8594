//! The catalog's promises, on both databases.
#![cfg(test)]

extern crate floeberg_catalog as catalog;

mod access;
mod buckets;
mod changes;
mod contract;
mod documents;
mod failures;
mod files;
mod fixture;
mod issuer;
mod lance;
mod liveness;
mod memory;
mod merge;
mod model;
mod planning;
mod pointer;
mod reclaim;
mod space;
