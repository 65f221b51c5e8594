//! The crate's tests, in one binary.
#![cfg(test)]

mod sigv4;
mod sigv4_oracle;
mod token;
