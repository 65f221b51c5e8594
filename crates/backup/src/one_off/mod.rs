//! A backup that a client makes. The server reads, authenticates and encrypts; the client, which has no key, carries
//! the files to a location of its choice. So a caller can neither read the data nor point the server anywhere.

mod carrier;
mod frames;
mod provider;
mod spool;

pub use self::carrier::{Report, Server, back_up};
pub use self::provider::Provider;

/// Reads `bytes` as a server's reply, for the fuzzer.
#[doc(hidden)]
pub fn parse_any(bytes: &[u8]) {
    use futures_util::{FutureExt, StreamExt};
    let mut frames = frames::Frames::new(futures_util::stream::iter([Ok(bytes.to_vec().into())]).boxed());
    while let Some(Ok(_)) = frames.next().now_or_never() {}
}
