/// The result of every call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a backup could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The location did not do as asked. The same call may succeed later.
    #[error("cannot use {url}: {cause}")]
    Location { url: String, cause: String },
    /// The location answers, and no longer has the backup that was there.
    #[error(
        "cannot use {0}: its files are gone. To start a new backup there, restart the server, or promote a standby"
    )]
    Gone(String),
    /// A file of the backup is missing or unreadable, and trying again will not help.
    #[error("{file} {problem}")]
    Damaged { file: String, problem: String },
    #[error("the master key is not the one that this backup was made with")]
    WrongKey,
    /// What was asked for must not be done. The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
    /// Reclaim freed a blob before it was copied, so the snapshot that names it is of no use.
    #[error("a blob was freed before it was copied")]
    Overtaken,
    #[error("a copy of this data directory is writing to the same location")]
    Forked,
    /// The server of a one-off backup failed. The same call may succeed later.
    #[error("cannot copy from the server: {0}")]
    Server(String),
    #[error("the work was interrupted")]
    Interrupted,
    #[error("cannot use a temporary file: {0}")]
    Scratch(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Blob(#[from] blob::Error),
    #[error(transparent)]
    Objects(#[from] objects::Error),
}

impl Error {
    /// Whether the storage lacks a blob that was asked for.
    pub fn is_missing_blob(&self) -> bool {
        matches!(self, Self::Blob(blob::Error::Missing(_)))
    }

    pub(crate) fn damaged(file: &str, problem: impl Into<String>) -> Self {
        Self::Damaged { file: file.into(), problem: problem.into() }
    }

    /// What is wrong with a blob, as a phrase such as "is missing", if this error is about its bytes. Any other
    /// error says nothing about the blob.
    pub(crate) fn into_problem(self) -> Result<String> {
        match self {
            Self::Damaged { problem, .. } => Ok(problem),
            Self::Blob(blob::Error::Missing(_)) => Ok("is missing".into()),
            Self::Blob(blob::Error::Damaged { reason, .. }) => Ok(format!("is damaged: {reason}")),
            Self::Blob(cause) if cause.is_damage() => Ok(format!("is damaged: {cause}")),
            other => Err(other),
        }
    }
}
