//! The second copy: continuous and one-off backups, restore, repair and the standby.
//!
//! The database holds every blob's key, so a backup is a series of points, each a whole state of the records. A point
//! is written after the blobs and chunks that it names, so whatever a kill leaves can be restored.
//! `docs/reference/backup-format.md` describes the files.

mod copy;
mod epoch;
mod error;
mod facts;
mod fault;
mod format;
mod guard;
mod history;
mod location;
mod metrics;
pub mod one_off;
mod repair;
mod restore;
mod role;
mod scrub;
mod service;
mod ship;
mod snapshot;
mod standby;
mod view;

pub use error::{Error, Result};
pub use fault::{Fault, Problems};
pub use format::parse_any;
pub use guard::Guards;
pub use location::{Chunks, Location, resolve, scheme};
pub use restore::{Restored, Source, Target, restore, verify};
pub use scrub::ScrubReport;
pub use service::{Service, Settings};
pub use view::View;

/// Runs work that blocks on a thread of its own. It starts at once, and not when the result is awaited.
fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.map_err(|_| Error::Interrupted)? }
}

/// Milliseconds since the epoch.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn millis(time: std::time::Duration) -> i64 {
    i64::try_from(time.as_millis()).unwrap_or(i64::MAX)
}

/// A time as people read it.
fn shown(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}
