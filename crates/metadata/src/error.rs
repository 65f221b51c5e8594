//! The two ways in which a document or a change is refused.

/// Why a document or a change was refused. Nothing has changed in either case.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Sending it again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The change was made from an older document, and may succeed once rebased.
    #[error("{0}")]
    Conflict(String),
}

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Invalid(format!("Invalid JSON: {error}"))
    }
}

/// Makes an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid};
