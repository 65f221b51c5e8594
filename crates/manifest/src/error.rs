//! Why a file could not be read.

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a manifest or manifest list could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The magic bytes are missing.
    #[error("not an Avro container file")]
    NotAvro,
    /// The bytes end inside a header, block or value.
    #[error("the Avro data ends too early")]
    Truncated,
    /// The bytes break Avro's encoding rules.
    #[error("damaged Avro data: {0}")]
    Damaged(&'static str),
    /// The header's schema is not a usable Avro schema.
    #[error("invalid Avro schema: {0}")]
    Schema(String),
    /// The header names a codec that is not supported.
    #[error("unsupported Avro codec {0:?}: use null, deflate, snappy or zstandard")]
    UnsupportedCodec(String),
    /// The codec failed on a block.
    #[error("the {codec} codec failed on an Avro block: {cause}")]
    Codec {
        /// The codec's name in Avro.
        codec: &'static str,
        /// The codec's own message.
        cause: String,
    },
    /// A file of deletion vectors cannot be used.
    #[error("not a usable Puffin file: {0}")]
    Puffin(&'static str),
    /// One of the [`limits`](crate::limits) was passed.
    #[error("over the limit of {limit} {what}")]
    Limit {
        /// What was counted.
        what: &'static str,
        /// The most that is allowed.
        limit: u64,
    },
    /// A field has another Avro type than Iceberg gives it.
    #[error("a field that must be {0} has another Avro type")]
    WrongType(&'static str),
    /// A required field is absent or null.
    #[error("the required field {0} is missing")]
    Missing(&'static str),
    /// A number that has no meaning in its field.
    #[error("{value} is not a valid {field}")]
    Invalid {
        /// The field's name.
        field: &'static str,
        /// What the file holds.
        value: i64,
    },
}

impl Error {
    pub(crate) fn limit(what: &'static str, limit: usize) -> Self {
        Self::Limit { what, limit: limit as u64 }
    }
}
