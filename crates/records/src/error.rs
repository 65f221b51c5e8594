//! The catalog names the problem; each facade words it for its protocol.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use auth::{oidc, sigv4};

/// Messages quote what callers send, which may be as long as a request's body.
const MAX_TEXT_BYTES: usize = 8192;

/// The result of every call of the catalog.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the catalog did not do something. After any of these but `Unknown`, nothing has changed.
///
/// The serialised form is stored with an idempotency key, so do not rename a variant that
/// [`Error::as_final`] accepts.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(transparent)]
    #[serde(skip)]
    Unauthenticated(AuthFailure),
    #[error("{}", abridged(.0))]
    Denied(String),
    /// Something is wrong with a request for a table's file.
    #[error(transparent)]
    #[serde(skip)]
    File(#[from] objects::Refusal),
    #[error("{}", abridged(.0))]
    Invalid(String),
    /// A policy that cannot be evaluated. The text names the place.
    #[error("{}", abridged(.0))]
    MalformedPolicy(String),
    #[error("{}", abridged(.0))]
    TooLarge(String),
    #[error("{}", abridged(.0))]
    Unsupported(String),
    #[error("Table bucket does not exist: {}", abridged(.0))]
    NoBucket(String),
    #[error("Namespace does not exist: {}", abridged(.0))]
    NoNamespace(String),
    #[error("Table does not exist: {}", abridged(.0))]
    NoTable(String),
    #[error("View does not exist: {}", abridged(.0))]
    NoView(String),
    /// Anything else that is missing. The text is the whole message.
    #[error("{}", abridged(.0))]
    NotFound(String),
    /// The name is taken.
    #[error("{}", abridged(.0))]
    Exists(String),
    #[error("{}", abridged(.0))]
    NotEmpty(String),
    /// The request was made from an older state, and may succeed once rebased.
    #[error("{}", abridged(.0))]
    Conflict(String),
    /// Other writers kept changing the table between a read and the swap that rested on it.
    #[error("{}", abridged(.0))]
    Stale(String),
    /// Shed before any work was done. The same request may succeed in a moment.
    #[error("{}", abridged(.0))]
    Overloaded(String),
    #[error("{}", abridged(.0))]
    Unavailable(String),
    /// It is full, or down to the reserve that keeps deletes working.
    #[error("There is no room left on the server's disk, or only what --disk-reserve keeps for deletes")]
    Full,
    #[error("{}", abridged(.0))]
    OverQuota(String),
    /// The change may have applied.
    #[error("The outcome is unknown: {}", abridged(.0))]
    Unknown(String),
    /// Stored data is damaged, or the code is at fault.
    #[error("{}", abridged(.0))]
    Internal(String),
}

/// Why a request's credentials were not accepted.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AuthFailure {
    #[error("The request has no credentials")]
    Missing,
    #[error("The access key id is unknown or inactive")]
    UnknownKey,
    #[error("The access key id or its secret is wrong")]
    WrongSecret,
    #[error("The signature was not accepted: {0}")]
    Signature(#[from] sigv4::Error),
    #[error("The token was not accepted: {0}")]
    InvalidToken(String),
    #[error("The token has expired")]
    ExpiredToken,
}

impl From<AuthFailure> for Error {
    fn from(failure: AuthFailure) -> Self {
        Self::Unauthenticated(failure)
    }
}

impl From<oidc::Error> for Error {
    fn from(error: oidc::Error) -> Self {
        match error {
            oidc::Error::Expired => AuthFailure::ExpiredToken.into(),
            other => AuthFailure::InvalidToken(other.to_string()).into(),
        }
    }
}

impl Error {
    /// For what is left out, without complaint, if the caller may not see it.
    pub fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Self::Denied(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Whether a check ended in anything but a refusal. A person is offered only the changes for which it does.
    pub fn is_allowed<T>(outcome: &Result<T>) -> bool {
        !matches!(outcome, Err(Self::Denied(_)))
    }

    pub fn stale(table: &crate::Table) -> Self {
        Self::Stale(format!("{} was changed by another request meanwhile", table.full_name()))
    }

    /// What to keep if the request itself was judged, so that a resend under its key gets the same refusal.
    pub(crate) fn as_final(&self) -> Option<Self> {
        let (variant, text): (fn(String) -> Self, _) = match self {
            Self::Invalid(text) => (Self::Invalid, text),
            Self::TooLarge(text) => (Self::TooLarge, text),
            Self::NoBucket(text) => (Self::NoBucket, text),
            Self::NoNamespace(text) => (Self::NoNamespace, text),
            Self::NoTable(text) => (Self::NoTable, text),
            Self::NoView(text) => (Self::NoView, text),
            Self::NotFound(text) => (Self::NotFound, text),
            Self::Exists(text) => (Self::Exists, text),
            Self::NotEmpty(text) => (Self::NotEmpty, text),
            Self::Conflict(text) => (Self::Conflict, text),
            _ => return None,
        };
        Some(variant(abridged(text).into()))
    }
}

/// `text` for a reply, a log or the store: without its middle, if it is too long.
pub(crate) fn abridged(text: &str) -> Cow<'_, str> {
    const GAP: &str = "[...]";
    if text.len() <= MAX_TEXT_BYTES {
        return text.into();
    }
    let half = (MAX_TEXT_BYTES - GAP.len()) / 2;
    let head = text.split_at(text.floor_char_boundary(half)).0;
    let tail = text.split_at(text.ceil_char_boundary(text.len() - half)).1;
    [head, GAP, tail].concat().into()
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error as Store;
        match error {
            Store::Full => Self::Full,
            Store::ReadOnly(why) => Self::Denied(why.into()),
            Store::Unknown(cause) => Self::Unknown(cause),
            Store::Busy(_) => Self::Overloaded(error.to_string()),
            Store::Unavailable(_) | Store::NewerSchema { .. } => Self::Unavailable(error.to_string()),
            Store::Duplicate(_) | Store::Reference(_) => {
                Self::Conflict("Another request changed the same thing at the same moment".into())
            }
            Store::Dump(_) | Store::Url(_) | Store::Unexpected(_) => Self::Internal(error.to_string()),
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
            Objects::Blob(blob::Error::ReadOnly(why)) => Self::Denied(why.into()),
            Objects::Blob(blob::Error::Io { .. }) | Objects::Reclaimed(_) | Objects::Interrupted => {
                Self::Unavailable(error.to_string())
            }
            Objects::Blob(_)
            | Objects::Damaged(_)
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
