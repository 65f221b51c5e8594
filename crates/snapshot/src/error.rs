//! Why a snapshot could not be written.

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a snapshot could not be written.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The table or the change has something that cannot be written faithfully.
    #[error("{0}")]
    Unfit(String),
    /// A file is missing or damaged, or a counter has run out.
    #[error("{0}")]
    Failed(String),
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// An [`Error::Unfit`] with a formatted reason.
macro_rules! unfit {
    ($($reason:tt)*) => { $crate::Error::Unfit(format!($($reason)*)) };
}
pub(crate) use unfit;
