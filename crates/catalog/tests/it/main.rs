//! The catalog's promises, on both databases.
#![cfg(test)]

extern crate floeberg_catalog as catalog;

mod buckets;
mod files;
mod fixture;
mod liveness;
mod planning;
mod pointer;
mod reclaim;
