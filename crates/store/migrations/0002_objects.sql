-- Immutable encrypted bytes, with the number of objects, trashed objects and parts that name them.
-- A count of -1 is reclaim's claim: the bytes are going, and nothing may name them again.
CREATE TABLE blobs (
    id          BYTEA PRIMARY KEY,
    refs        BIGINT NOT NULL,
    wrapped_key BYTEA NOT NULL,
    -- When the count last fell, or when the claim was made.
    released_at BIGINT
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX blobs_unnamed ON blobs (refs, released_at) WHERE refs <= 0;

-- The bytes of small blobs. Those of the others are in the storage.
CREATE TABLE bodies (
    blob  BYTEA PRIMARY KEY,
    bytes BYTEA NOT NULL
);

-- What each key of a table's bucket holds. `content` lists its blobs.
CREATE TABLE objects (
    table_id    BYTEA NOT NULL,
    key         BYTEA NOT NULL,
    version     BYTEA NOT NULL,
    size        BIGINT NOT NULL,
    etag        TEXT NOT NULL,
    modified_at BIGINT NOT NULL,
    checksum    TEXT,
    headers     BYTEA NOT NULL,
    content     BYTEA NOT NULL,
    -- When reclaim may take a superseded document.
    expires_at  BIGINT,
    PRIMARY KEY (table_id, key)
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX objects_by_expiry ON objects (expires_at, version) WHERE expires_at IS NOT NULL;

-- Objects that were deleted or overwritten.
CREATE TABLE trash (
    table_id    BYTEA NOT NULL,
    key         BYTEA NOT NULL,
    trashed_at  BIGINT NOT NULL,
    version     BYTEA NOT NULL,
    size        BIGINT NOT NULL,
    etag        TEXT NOT NULL,
    modified_at BIGINT NOT NULL,
    checksum    TEXT,
    headers     BYTEA NOT NULL,
    content     BYTEA NOT NULL,
    PRIMARY KEY (table_id, key, trashed_at, version)
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX trash_by_age ON trash (trashed_at, version);

-- Multipart uploads in progress.
CREATE TABLE uploads (
    id         BYTEA PRIMARY KEY,
    table_id   BYTEA NOT NULL,
    key        BYTEA NOT NULL,
    headers    BYTEA NOT NULL,
    algorithm  TEXT,
    composite  BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    touched_at BIGINT NOT NULL
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX uploads_by_key ON uploads (table_id, key, id);

CREATE TABLE parts (
    upload      BYTEA NOT NULL REFERENCES uploads (id),
    number      BIGINT NOT NULL,
    etag        TEXT NOT NULL,
    modified_at BIGINT NOT NULL,
    checksums   TEXT NOT NULL,
    content     BYTEA NOT NULL,
    PRIMARY KEY (upload, number)
) /*sqlite WITHOUT ROWID*/;
