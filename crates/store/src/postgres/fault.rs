//! What PostgreSQL, or the way to it, reports as wrong.

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorFields;

use crate::Error;

/// An error or a notice, without its detail, which may quote a row. A failure on the way has no code.
#[derive(Debug, Clone, Default)]
pub(super) struct Fault {
    code: String,
    pub message: String,
    /// The function of the server that raised it. Unlike the message, it is never translated.
    routine: String,
}

impl Fault {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    pub(super) fn read(mut fields: ErrorFields) -> Result<Self, Self> {
        let mut fault = Self::default();
        while let Some(field) = fields.next()? {
            let text = String::from_utf8_lossy(field.value_bytes()).into();
            match field.type_() {
                b'C' => fault.code = text,
                b'M' => fault.message = text,
                b'R' => fault.routine = text,
                _ => {}
            }
        }
        Ok(fault)
    }

    pub(super) fn is_deadlock(&self) -> bool {
        self.code == "40P01"
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.code == "25006"
    }

    /// Whether the server's rules admit no connection of this kind, with TLS or without.
    pub(super) fn is_unadmitted(&self) -> bool {
        self.code == "28000"
    }

    /// Whether a prepared statement is missing or exists already, as behind a pooler that does not track them.
    pub(super) fn is_of_pooler(&self) -> bool {
        ["26000", "42P05"].contains(&&*self.code)
    }

    /// Whether a commit has given up waiting for its synchronous standby.
    pub(super) fn is_unreplicated(&self) -> bool {
        self.routine == "SyncRepWaitForLSN"
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.code.as_str() {
            "23505" => Self::Duplicate(fault.message),
            "23503" => Self::Reference(fault.message),
            "53100" => Self::Full,
            "40P01" | "57014" | "55P03" => Self::Busy(fault.message),
            _ if fault.is_of_pooler() => Self::Unavailable(fault.message),
            // A fault of the statement or its data.
            code if ["22", "23", "42", "54"].iter().any(|class| code.starts_with(class)) => {
                Self::Unexpected(fault.message)
            }
            _ => Self::Unavailable(fault.message),
        }
    }
}
