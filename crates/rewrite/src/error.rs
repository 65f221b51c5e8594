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
    /// The store did not give or take a file, which may be whole.
    #[error("{0}")]
    Store(String),
    /// What went wrong with a file, or with something that it names.
    #[error("{file}: {cause}")]
    In {
        /// The file's URL.
        file: String,
        /// What went wrong.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn damaged(file: impl Display, cause: impl Display) -> Self {
        Self::Damaged(cause.to_string()).within(file)
    }

    pub(crate) fn of_store(file: impl Display, cause: impl Display) -> Self {
        Self::Store(cause.to_string()).within(file)
    }

    pub(crate) fn within(self, file: impl Display) -> Self {
        Self::In { file: file.to_string(), cause: Box::new(self) }
    }

    /// What went wrong, without the files that led to it.
    pub fn root(&self) -> &Self {
        if let Self::In { cause, .. } = self { cause.root() } else { self }
    }

    /// Whether a file of the table is gone or damaged, so that another try would fail too.
    pub fn is_damage(&self) -> bool {
        matches!(self.root(), Self::Missing(_) | Self::Damaged(_))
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

impl From<rows::Error> for Error {
    fn from(cause: rows::Error) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<snapshot::Error> for Error {
    fn from(cause: snapshot::Error) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<metadata::Error> for Error {
    fn from(cause: metadata::Error) -> Self {
        Self::Invalid(format!("not valid table metadata: {cause}"))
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
