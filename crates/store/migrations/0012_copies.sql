-- The ARN of the table that this one follows. While it is set, the table takes no writes.
ALTER TABLE tables ADD COLUMN mirror_of TEXT;

-- A row for each mirror, and for each replica that a table has or is to get.
CREATE TABLE mirrors (
    source         BYTEA NOT NULL,
    -- The ARN of a replica's table bucket, or else the mirror's id.
    place          TEXT NOT NULL,
    table_id       BYTEA UNIQUE,
    -- The id of the root, user or role with whose rights it follows. A replica has its configuration's role.
    maker          TEXT,
    -- The version of the source that it last reached: its token, its document's location, and when that was.
    followed_token BYTEA,
    followed_path  BYTEA,
    followed_at    BIGINT,
    -- Why the last step failed, and when the next may be taken. NULL waits for a change of the configuration.
    failure        BYTEA,
    due_at         BIGINT,
    -- Of a restricted mirror: its rule, the source's `erased_at` when it was emptied, and the snapshot that it shows.
    rule           BYTEA,
    emptied_after  BIGINT,
    followed_snapshot BIGINT,
    PRIMARY KEY (source, place)
);

-- Work that one node does at a time, and how far it has come.
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    holder     BYTEA,
    held_until BIGINT NOT NULL,
    position   BIGINT NOT NULL
);

-- The path of the subject's namespace, which a dotted name does not give exactly.
ALTER TABLE changes ADD COLUMN namespace BYTEA;
-- A record enters this index when a reader orders it, so a commit does not pay for it.
CREATE INDEX changes_by_subject ON changes (subject, ordinal) WHERE ordinal > 0;

-- When the object was deleted, where `trashed_at` was shifted to give it another retention.
ALTER TABLE trash ADD COLUMN deleted_at BIGINT;

-- The length of the plaintext, noted when a name of the blob goes.
ALTER TABLE blobs ADD COLUMN length BIGINT;

-- An entry of the earlier index held a path twice, which can be more than PostgreSQL allows. The namespaces inside one
-- are those that start with its path and have a parent of that length.
DROP INDEX IF EXISTS namespaces_by_parent;
CREATE INDEX namespaces_by_level ON namespaces (bucket, COALESCE(length(parent), 0), path);
CREATE INDEX namespaces_inside ON namespaces (bucket, parent);

-- When an engine last began a delete or an update, as far as another node than the worker's has seen it.
ALTER TABLE upkeep ADD COLUMN scanned_at BIGINT;

-- When rows were last erased from the table, or a restricted mirror was emptied.
ALTER TABLE tables ADD COLUMN erased_at BIGINT;

-- Each table with those that were copied from it, directly or not. `restricted` is 1 if a rule lay on the way.
CREATE TABLE copies (
    source     BYTEA NOT NULL,
    table_id   BYTEA NOT NULL,
    restricted BIGINT NOT NULL,
    PRIMARY KEY (source, table_id)
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX copies_by_table ON copies (table_id);
