use uuid::Uuid;

/// Why an object could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and nothing was changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Blob(#[from] blob::Error),
    /// Reclaim took the bytes before they were named. Sending them again works.
    #[error("blob {0} was reclaimed before it could be named")]
    Reclaimed(Uuid),
    /// The stored bytes are authentic, and yet not the object's.
    #[error("the stored object is damaged: {0}")]
    Damaged(&'static str),
    /// A linked file is gone, has changed, or is not under a source.
    #[error("a linked file cannot be read: {0}")]
    Link(String),
    /// The work was stopped, as it is when the server shuts down.
    #[error("the work was interrupted")]
    Interrupted,
    #[error("the master key is not the one that this database was created with")]
    ForeignKey,
    #[error("the storage belongs to another database")]
    ForeignStorage,
    #[error("the storage has no identity marker, so it is not the one that this database was created with")]
    UnmarkedStorage,
    #[error("no server has run on this database")]
    Unused,
    #[error("the new master key is one that this database has had before")]
    RetiredKey,
}

/// What is wrong with a request for an object.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the key {0} does not exist")]
    NoSuchKey(String),
    #[error("a key must have from 1 to {0} bytes")]
    KeyLength(usize),
    #[error("the upload does not exist for this key; it may have been completed or aborted")]
    NoSuchUpload,
    #[error("the condition {0} does not hold")]
    PreconditionFailed(&'static str),
    #[error("the range is outside the object, which has {0} bytes")]
    InvalidRange(u64),
    #[error("the body ended before all of it had arrived")]
    IncompleteBody,
    #[error("the body arrived too slowly")]
    SlowBody,
    #[error("the body is malformed: {0}")]
    MalformedBody(&'static str),
    #[error("the signature of a chunk does not match its data")]
    ChunkSignature,
    #[error("the body does not match x-amz-content-sha256")]
    PayloadMismatch,
    #[error("the {0} that was sent does not match the data")]
    BadDigest(&'static str),
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("part {0} was not uploaded, or has another ETag or checksum")]
    InvalidPart(u32),
    #[error("the parts must be at least one, in ascending order")]
    InvalidPartOrder,
    #[error("part {0} is smaller than 5 MiB, which only the last part may be")]
    PartTooSmall(u32),
    #[error("the parts add up to {0} bytes, which is not the size that was given")]
    WrongSize(u64),
}
