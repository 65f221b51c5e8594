//! The rewrite on made-up tables. Those of real engines are in the end-to-end tests.

#![cfg(test)]

mod failures;
mod fixture;
mod round_trip;
mod versions;
