//! The crate's tests, in one binary.
#![cfg(test)]

mod oidc;
mod policy;
mod policy_oracle;
mod policy_parse;
mod sigv4;
mod sigv4_oracle;
mod token;
