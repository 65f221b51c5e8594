/// Why the store did not do something. After any of these but `Unknown`, nothing was written.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The statement would have repeated a unique key.
    #[error("a record with the same key exists: {0}")]
    Duplicate(String),
    /// The statement would have left a record without the one that it refers to.
    #[error("a record that this one depends on is missing, or still in use: {0}")]
    Reference(String),
    /// The database has no room.
    #[error("the database's disk is full")]
    Full,
    /// This server takes no writes, for this reason.
    #[error("{0}")]
    ReadOnly(&'static str),
    /// Too many writes are waiting, or a lock was not granted in time.
    #[error("the database is busy: {0}")]
    Busy(String),
    /// The database cannot be reached, read or written.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The database's URL cannot be honoured.
    #[error("{0}")]
    Url(String),
    /// COMMIT was sent and not answered. The write may have applied, so delete nothing that it names.
    #[error("the database did not say whether the write applied: {0}")]
    Unknown(String),
    /// A later release has migrated this database.
    #[error(
        "the database has schema version {found}, and this release knows up to {known}: upgrade Floeberg"
    )]
    NewerSchema { found: i64, known: i64 },
    /// A dump cannot be written, read or loaded.
    #[error("{0}")]
    Dump(String),
    /// A statement or a record is not what the code expects.
    #[error("unexpected answer from the database: {0}")]
    Unexpected(String),
}
