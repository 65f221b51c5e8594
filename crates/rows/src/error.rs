//! Why rows could not be read or written.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use arrow_schema::ArrowError;
use parquet::errors::ParquetError;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why rows could not be read or written.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The table's contents are the cause, so another try would end the same way.
    #[error("{0}")]
    Fault(Fault),
    /// The caller's [`Files`](crate::Files) failed, or told the work to stop. This says nothing of the table.
    #[error("{0}")]
    Caller(Arc<dyn std::error::Error + Send + Sync>),
}

/// Something about a table, or one of its files, that stands in the way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub reason: String,
    /// The path of the file, if it is about one.
    pub file: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// It cannot be handled faithfully.
    Unfit,
    /// It needs more than the memory allowance.
    TooLarge,
    /// It is missing, or is not what its manifest says.
    Damaged,
    /// A rewrite failed its proof.
    Unproven,
}

impl Fault {
    /// Whether something is wrong, and not merely beyond what is done here.
    pub fn is_failure(&self) -> bool {
        matches!(self.kind, FaultKind::Damaged | FaultKind::Unproven)
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, &self.file) {
            (_, None) => f.write_str(&self.reason),
            (FaultKind::Damaged, Some(file)) => write!(f, "Cannot read {file}: {}", self.reason),
            (_, Some(file)) => write!(f, "{}, in {file}", self.reason),
        }
    }
}

impl Error {
    pub fn new(kind: FaultKind, reason: impl Display) -> Self {
        Self::Fault(Fault { kind, reason: reason.to_string(), file: None })
    }

    pub fn damaged(cause: impl Display) -> Self {
        Self::new(FaultKind::Damaged, cause)
    }

    /// Names the file that a fault is about, unless it names one already.
    pub fn in_file(mut self, path: &str) -> Self {
        if let Self::Fault(fault) = &mut self {
            fault.file.get_or_insert_with(|| path.into());
        }
        self
    }

    /// The fault, or else this error, which ends the work.
    pub fn into_fault(self) -> Result<Fault> {
        match self {
            Self::Fault(fault) => Ok(fault),
            other => Err(other),
        }
    }
}

/// The caller's writers and readers pass their own errors through those of `io`, Parquet and Arrow.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::damaged)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(inner) => match inner.downcast::<io::Error>() {
                Ok(io) => (*io).into(),
                Err(other) => other.downcast().map_or_else(Self::damaged, |own| *own),
            },
            other => Self::damaged(other),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, io) => io.into(),
            ArrowError::ParquetError(_) => Self::damaged(error),
            // Arrow's other errors are about values that were read well, and do not fit the table's schema.
            other => Self::new(FaultKind::Unfit, other),
        }
    }
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<snapshot::Error> for Error {
    fn from(error: snapshot::Error) -> Self {
        match error {
            snapshot::Error::Unfit(reason) => Self::new(FaultKind::Unfit, reason),
            snapshot::Error::Failed(cause) => Self::damaged(cause),
        }
    }
}

/// A fault of the kind [`FaultKind::Unfit`], with a formatted reason.
macro_rules! unfit {
    ($($reason:tt)*) => { $crate::Error::new($crate::FaultKind::Unfit, format_args!($($reason)*)) };
}
pub(crate) use unfit;
