//! Why a scan could not be planned.

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a scan could not be planned.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request is malformed, does not fit the table, or passes a limit.
    #[error("{0}")]
    Invalid(String),
    /// A manifest list or manifest cannot be read, or disagrees with the table's document.
    #[error("{0}")]
    Damaged(String),
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

/// The start of a client's text, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> &str {
    text.get(..text.floor_char_boundary(100)).unwrap_or_default()
}
