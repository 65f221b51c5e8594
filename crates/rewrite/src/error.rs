//! Why a run stopped.

use std::fmt::Display;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a run stopped. Each message names the file at fault.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be carried out as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The table names a path that the prefix does not cover.
    #[error("the path {path} is outside {prefix}")]
    Outside {
        /// As the table has it.
        path: String,
        /// The prefix that was to be replaced.
        prefix: String,
    },
    /// A file that is needed does not exist.
    #[error("{0} does not exist")]
    Missing(String),
    /// A file's content cannot be used.
    #[error("{0}")]
    Damaged(String),
    /// What went wrong with a file, or with something that it names.
    #[error("{file}: {cause}")]
    In {
        /// The file's URL.
        file: String,
        /// What went wrong.
        cause: String,
    },
}

impl Error {
    pub(crate) fn within(file: impl Display, cause: impl Display) -> Self {
        Self::In { file: file.to_string(), cause: cause.to_string() }
    }
}

impl From<manifest::Error> for Error {
    fn from(cause: manifest::Error) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(cause: parquet::errors::ParquetError) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Damaged(format!("not a table's metadata: {cause}"))
    }
}

/// Turns a file that does not exist into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Missing(_)) => Ok(None),
        other => other.map(Some),
    }
}
