//! Why a job did not reach its end.

use std::fmt::Display;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job did not reach its end.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The table forbids the job.
    #[error("{0}")]
    Disabled(String),
    /// The table has something that the job cannot handle faithfully.
    #[error("{0}")]
    Skipped(String),
    #[error("{0}")]
    Failed(String),
    /// The table changed between a plan and its commit.
    #[error("Other writers kept changing the table")]
    Stale,
    /// The table was dropped.
    #[error("{0}")]
    Gone(String),
    /// The lease was lost, or is wanted for a requested run.
    #[error("The job was interrupted")]
    Stopped,
}

impl Error {
    /// Names the file that a failure or a refusal is about.
    pub(crate) fn in_file(self, path: &str) -> Self {
        match self {
            Self::Failed(cause) => Self::Failed(format!("Cannot read {path}: {cause}")),
            Self::Skipped(reason) => Self::Skipped(format!("{reason}, in {path}")),
            other => other,
        }
    }

    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::Stale(_) => Self::Stale,
            catalog::Error::NoTable(_) | catalog::Error::NoBucket(_) => Self::Gone(error.to_string()),
            other => Self::failed(other),
        }
    }
}

impl From<snapshot::Error> for Error {
    fn from(error: snapshot::Error) -> Self {
        match error {
            snapshot::Error::Unfit(reason) => Self::Skipped(reason),
            snapshot::Error::Failed(cause) => Self::Failed(cause),
        }
    }
}

macro_rules! failures {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::failed(error)
            }
        }
    )*};
}

failures!(
    arrow_schema::ArrowError,
    manifest::Error,
    parquet::errors::ParquetError,
    serde_json::Error,
    std::io::Error
);

/// An [`Error::Skipped`] with a formatted reason.
macro_rules! skipped {
    ($($reason:tt)*) => { $crate::Error::Skipped(format!($($reason)*)) };
}
pub(crate) use skipped;
