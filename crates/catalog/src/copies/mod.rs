//! Tables that share the data files of another: clones, mirrors, and AWS's replicas.
//!
//! The [`Copier`] gives a table the files and the document of its source. A clone has that done once, and a mirror
//! after each change. A replica is a mirror that a configuration asks for. A restricted mirror follows like any other, but
//! has files of its own.

mod clones;
mod copier;
mod files;
mod hash_key;
pub(crate) mod lineage;
mod link;
mod making;
mod mirrors;
mod replication;
mod restricted;
mod step;

use std::sync::Arc;

use access::Permit;
pub use rows::restrict::Amendment;

pub use self::clones::{ClonedNamespace, Clones};
pub(crate) use self::copier::Copier;
pub(crate) use self::link::{enrol, forget, is_restricted, shares_files, stopped};
pub use self::mirrors::{MirrorStatus, Mirrors, Standing};
pub use self::replication::{Destination, Replication, ReplicationConfiguration};
pub use self::restricted::{Step, StepWish};
use crate::Result;
use crate::ingest::Backlog;

/// Brings a table up to date for a reader.
pub(crate) struct Latest {
    pub backlog: Arc<Backlog>,
    pub mirrors: Arc<Mirrors>,
}

impl Latest {
    /// The table's record once its waiting rows are committed or, if it is a mirror, once it has caught up.
    pub async fn of(&self, table: Permit) -> Result<Permit> {
        match table.mirror_of {
            Some(_) => Box::pin(self.mirrors.caught_up(table)).await,
            None => self.backlog.flushed(table).await,
        }
    }
}
