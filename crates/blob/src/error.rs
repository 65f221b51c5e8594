use std::io;

use uuid::Uuid;

/// Why a blob could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The storage has no room. Nothing was kept, and writes work again once there is room.
    #[error("the storage is full")]
    Full,
    /// This server takes no writes, for this reason.
    #[error("{0}")]
    ReadOnly(&'static str),
    /// The storage holds no blob of this id.
    #[error("blob {0} is missing from the storage")]
    Missing(Uuid),
    /// The stored bytes are not those that were written under this id.
    #[error("blob {id} is damaged: {reason}")]
    Damaged { id: Uuid, reason: &'static str },
    /// A later release wrote the blob.
    #[error("blob {id} has format version {version}, which needs a newer Floeberg")]
    NewerFormat { id: Uuid, version: u16 },
    /// The text given as a master key is not one.
    #[error("a master key must be 64 hexadecimal digits")]
    InvalidMasterKey,
    /// The storage's URL, or the variables that say how to reach it, cannot be used.
    #[error("{0}")]
    InvalidStorage(String),
    /// The cryptographic library refused to work.
    #[error("the cipher failed")]
    Cipher,
    /// Any other failure of the storage.
    #[error("the storage could not {action}: {cause}")]
    Io { action: &'static str, cause: io::Error },
}

/// Whether the device could not read these bytes, which says nothing about others.
pub fn is_bad_sector(cause: &io::Error) -> bool {
    cause.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error())
}

impl Error {
    /// Whether the fault is in one blob's bytes, so that another copy of them would cure it. A flipped bit can make a
    /// header look like that of a newer format.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Missing(_) | Self::Damaged { .. } | Self::NewerFormat { .. } => true,
            Self::Io { action, cause } => {
                matches!(*action, "read a blob" | "open a blob") && is_bad_sector(cause)
            }
            _ => false,
        }
    }

    /// Classifies a failure to do `action`, a phrase such as "sync a blob".
    pub fn io(action: &'static str, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Io { action, cause },
        }
    }
}

impl From<aws_lc_rs::error::Unspecified> for Error {
    fn from(_: aws_lc_rs::error::Unspecified) -> Self {
        Self::Cipher
    }
}
