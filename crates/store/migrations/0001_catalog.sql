-- Facts about the database itself, such as its identity.
CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value BYTEA NOT NULL
);

-- Times are milliseconds since the epoch, and ids are 16-byte UUIDs.
CREATE TABLE buckets (
    id         BYTEA PRIMARY KEY,
    account    TEXT NOT NULL,
    region     TEXT NOT NULL,
    name       BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (account, region, name)
) /*sqlite WITHOUT ROWID*/;

-- A path is the namespace's levels, joined by the byte 0x1f.
CREATE TABLE namespaces (
    bucket     BYTEA NOT NULL REFERENCES buckets (id),
    path       BYTEA NOT NULL,
    parent     BYTEA,
    id         BYTEA NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (bucket, path),
    FOREIGN KEY (bucket, parent) REFERENCES namespaces (bucket, path)
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX namespaces_by_parent ON namespaces (bucket, parent, path);

-- Tables of every format, and views. A row outlives its name, its namespace and, once purged, its
-- bucket, so it repeats what identifies them.
CREATE TABLE tables (
    id            BYTEA PRIMARY KEY,
    kind          TEXT NOT NULL,
    state         TEXT NOT NULL,
    bucket        BYTEA NOT NULL,
    account       TEXT NOT NULL,
    region        TEXT NOT NULL,
    bucket_name   BYTEA NOT NULL,
    namespace     BYTEA NOT NULL,
    name          BYTEA NOT NULL,
    -- The namespace again while the table holds its name, else NULL. The constraints on it keep
    -- names unique, and keep a namespace that has tables from being deleted.
    listed_in     BYTEA,
    -- The bucket again while the table keeps it from being deleted, else NULL.
    holds_bucket  BYTEA REFERENCES buckets (id),
    token         BYTEA NOT NULL,
    -- The current metadata document: its key, and the length of its JSON.
    document      BYTEA,
    document_size BIGINT NOT NULL,
    uuid          BYTEA,
    owner         TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    created_by    TEXT NOT NULL,
    modified_at   BIGINT NOT NULL,
    modified_by   TEXT NOT NULL,
    dropped_at    BIGINT,
    -- When reclaim may take a staged table, or one dropped with purge.
    lapses_at     BIGINT,
    resent_at     BIGINT,
    FOREIGN KEY (bucket, listed_in) REFERENCES namespaces (bucket, path)
) /*sqlite WITHOUT ROWID*/;
CREATE UNIQUE INDEX tables_by_name ON tables (bucket, listed_in, name);
CREATE INDEX tables_unlisted ON tables (bucket, namespace, name) WHERE listed_in IS NULL;
CREATE INDEX tables_by_holder ON tables (holds_bucket);
CREATE INDEX tables_by_lapse ON tables (lapses_at) WHERE lapses_at IS NOT NULL;

-- Names that tables left in a rename through Glue, whose clients go on to delete the old name.
CREATE TABLE former_names (
    bucket     BYTEA NOT NULL REFERENCES buckets (id) ON DELETE CASCADE,
    namespace  BYTEA NOT NULL,
    name       BYTEA NOT NULL,
    table_id   BYTEA NOT NULL,
    renamed_by TEXT NOT NULL,
    lapses_at  BIGINT NOT NULL,
    PRIMARY KEY (bucket, namespace, name)
) /*sqlite WITHOUT ROWID*/;

-- Named values of a bucket, namespace or table, in sets: properties, tags, configuration.
CREATE TABLE attributes (
    resource BYTEA NOT NULL,
    family   TEXT NOT NULL,
    name     BYTEA NOT NULL,
    value    BYTEA NOT NULL,
    PRIMARY KEY (resource, family, name)
) /*sqlite WITHOUT ROWID*/;

-- The fate of each recent change to the catalog. Ids are UUIDv7, so the key orders them by age.
-- A row without an outcome fences a change off: it never applied, and now it cannot.
CREATE TABLE commits (
    id         BYTEA PRIMARY KEY,
    replay_key BYTEA,
    digest     BYTEA,
    outcome    BYTEA
) /*sqlite WITHOUT ROWID*/;
CREATE UNIQUE INDEX commits_by_replay_key ON commits (replay_key) WHERE replay_key IS NOT NULL;
