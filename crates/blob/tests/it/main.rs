//! Tests of the blob crate, through its public interface.
#![cfg(test)]

mod format;
mod keys;
mod storage;
mod verifier;
