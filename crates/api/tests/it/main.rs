//! Tests of the protocols' parsers. The protocols themselves are tested with real clients.
#![cfg(test)]

mod s3_parsers;
