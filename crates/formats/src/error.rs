//! Why rows were refused, and where.

use std::fmt::{self, Display};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why rows were refused. It is boxed, since every value's conversion may give one.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    place: Option<String>,
    /// Dotted.
    column: Option<String>,
    cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    /// A row has a value for a column that the table lacks.
    NewColumn,
    /// There are more rows, or more bytes, than a request may ever have.
    TooLarge,
    /// The rows take more memory than they were given.
    NoRoom,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details { kind, place: None, column: None, cause: cause.to_string() }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Puts it inside the column `name`.
    pub(crate) fn within(mut self, name: &str) -> Self {
        let name = excerpt(name);
        self.0.column =
            Some(self.0.column.take().map_or_else(|| name.clone(), |inner| format!("{name}.{inner}")));
        self
    }

    /// Says in which line or row it is, unless that is known.
    pub(crate) fn at(mut self, unit: &str, number: u64) -> Self {
        self.0.place.get_or_insert_with(|| format!("{unit} {number}"));
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { place, column, cause, .. } = &*self.0;
        match (place, column) {
            (Some(place), Some(column)) => write!(f, "{place}, column {column}: {cause}"),
            (Some(place), None) => write!(f, "{place}: {cause}"),
            (None, Some(column)) => write!(f, "column {column}: {cause}"),
            (None, None) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Error {}

impl From<rows::Error> for Error {
    fn from(error: rows::Error) -> Self {
        match error {
            rows::Error::Fault(fault) if fault.kind == rows::FaultKind::TooLarge => {
                Self::new(ErrorKind::NoRoom, fault.reason)
            }
            rows::Error::Fault(fault) => invalid!("{}", fault.reason),
            rows::Error::Caller(own) => own.downcast_ref().cloned().unwrap_or_else(|| invalid!("{own}")),
        }
    }
}

/// It passes through the row engine, and comes out as it went in.
impl From<Error> for rows::Error {
    fn from(error: Error) -> Self {
        Self::Caller(std::sync::Arc::new(error))
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        invalid!("{error}")
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        invalid!("{error}")
    }
}

impl From<manifest::Error> for Error {
    fn from(error: manifest::Error) -> Self {
        invalid!("the Avro file cannot be read: {error}")
    }
}

/// The start of a user's text, fit to be quoted in a message.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(80);
    crate::printable(&text[..end]) + if end < text.len() { "..." } else { "" }
}

macro_rules! invalid {
    ($($cause:tt)*) => { $crate::Error::new($crate::ErrorKind::Invalid, format_args!($($cause)*)) };
}
pub(crate) use invalid;
