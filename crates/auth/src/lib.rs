//! SigV4, tokens and policy evaluation. No I/O and no clock: the time is always a parameter.

pub mod oidc;
pub mod policy;
mod secret;
pub mod sigv4;
pub mod token;

pub use secret::Secret;
