//! Why a job did not reach its end.

use std::fmt::Display;
use std::sync::Arc;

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
    /// The table was looked at for urgent work, and this job has none.
    #[error("The job is not urgent")]
    NotUrgent,
    /// The lease was lost, or is wanted for a requested run.
    #[error("The job was interrupted")]
    Stopped,
}

impl Error {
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

/// A job's own errors pass through the row engine, and come out as they went in.
impl From<Error> for rows::Error {
    fn from(error: Error) -> Self {
        Self::Caller(Arc::new(error))
    }
}

impl From<rows::Error> for Error {
    fn from(error: rows::Error) -> Self {
        match error {
            rows::Error::Fault(fault) if fault.is_failure() => Self::failed(fault),
            rows::Error::Fault(fault) => Self::Skipped(fault.to_string()),
            rows::Error::Caller(own) => own.downcast_ref().cloned().unwrap_or_else(|| Self::failed(own)),
        }
    }
}

impl From<snapshot::Error> for Error {
    fn from(error: snapshot::Error) -> Self {
        rows::Error::from(error).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

/// An [`Error::Skipped`] with a formatted reason.
macro_rules! skipped {
    ($($reason:tt)*) => { $crate::Error::Skipped(format!($($reason)*)) };
}
pub(crate) use skipped;
