//! The core names the problem; each facade words it for its protocol.

use serde::{Deserialize, Serialize};

use crate::AuthFailure;

/// The result of every call of the catalog.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the catalog did not do something. After any of these but `Unknown`, nothing has changed.
///
/// The serialised form is stored with an idempotency key, so do not rename a variant that
/// [`Error::is_final`] accepts.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(transparent)]
    #[serde(skip)]
    Unauthenticated(AuthFailure),
    #[error("{0}")]
    Denied(String),
    /// Something is wrong with a request for a table's file.
    #[error(transparent)]
    #[serde(skip)]
    File(#[from] objects::Refusal),
    #[error("{0}")]
    Invalid(String),
    /// A policy that cannot be evaluated. The text names the place.
    #[error("{0}")]
    MalformedPolicy(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("Table bucket does not exist: {0}")]
    NoBucket(String),
    #[error("Namespace does not exist: {0}")]
    NoNamespace(String),
    #[error("Table does not exist: {0}")]
    NoTable(String),
    #[error("View does not exist: {0}")]
    NoView(String),
    /// Anything else that is missing. The text is the whole message.
    #[error("{0}")]
    NotFound(String),
    /// The name is taken.
    #[error("{0}")]
    Exists(String),
    #[error("{0}")]
    NotEmpty(String),
    /// The request was made from an older state, and may succeed once rebased.
    #[error("{0}")]
    Conflict(String),
    /// Other writers kept changing the table between a read and the swap that rested on it.
    #[error("{0}")]
    Stale(String),
    /// Shed before any work was done. The same request may succeed in a moment.
    #[error("{0}")]
    Overloaded(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("There is no room left on the server's disk")]
    Full,
    /// The change may have applied.
    #[error("The outcome is unknown: {0}")]
    Unknown(String),
    /// Stored data is damaged, or the code is at fault.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// For what is left out, without complaint, if the caller may not see it.
    pub fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Self::Denied(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) fn stale(table: &crate::Table) -> Self {
        Self::Stale(format!("{} was changed by another request meanwhile", table.full_name()))
    }

    /// Whether the request itself was judged, so that a resend under its key gets the same refusal.
    pub(crate) fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Invalid(_)
                | Self::TooLarge(_)
                | Self::NoBucket(_)
                | Self::NoNamespace(_)
                | Self::NoTable(_)
                | Self::NoView(_)
                | Self::NotFound(_)
                | Self::Exists(_)
                | Self::NotEmpty(_)
                | Self::Conflict(_)
        )
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error as Store;
        match error {
            Store::Full => Self::Full,
            Store::Unknown(cause) => Self::Unknown(cause),
            Store::Busy(_) => Self::Overloaded(error.to_string()),
            Store::Unavailable(_) => Self::Unavailable(error.to_string()),
            Store::Duplicate(_) | Store::Reference(_) => {
                Self::Conflict("Another request changed the same thing at the same moment".into())
            }
            Store::NewerSchema { .. } | Store::Dump(_) | Store::Unexpected(_) => {
                Self::Internal(error.to_string())
            }
        }
    }
}

impl From<objects::Error> for Error {
    fn from(error: objects::Error) -> Self {
        use objects::Error as Objects;
        match error {
            Objects::Refused(refusal) => refusal.into(),
            Objects::Store(error) => error.into(),
            Objects::Blob(blob::Error::Full) => Self::Full,
            Objects::Blob(blob::Error::Io { .. }) | Objects::Reclaimed(_) | Objects::Interrupted => {
                Self::Unavailable(error.to_string())
            }
            Objects::Blob(_)
            | Objects::Damaged(_)
            | Objects::Backup(_)
            | Objects::Unused
            | Objects::RetiredKey
            | Objects::Link(_)
            | Objects::ForeignKey
            | Objects::ForeignStorage
            | Objects::UnmarkedStorage => Self::Internal(error.to_string()),
        }
    }
}

impl From<metadata::Error> for Error {
    fn from(error: metadata::Error) -> Self {
        match error {
            metadata::Error::Invalid(message) => Self::Invalid(message),
            metadata::Error::Conflict(message) => Self::Conflict(message),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(format!("A task ended early: {error}"))
    }
}
