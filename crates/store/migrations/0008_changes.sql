-- The change log: a record of each change to the catalog or to access, written in that change's transaction.
CREATE TABLE changes (
    -- The record's place in the log. It is 0 until a reader has ordered the records that are committed.
    ordinal    BIGINT NOT NULL,
    -- Greater than that of each unordered record that had committed when this one was written.
    arrival    BIGINT NOT NULL,
    id         BYTEA NOT NULL,
    changed_at BIGINT NOT NULL,
    kind       TEXT NOT NULL,
    -- A change has a principal, a job, or both if that principal asked for the job.
    principal  TEXT,
    job        TEXT,
    -- The account and the ARN of what was changed, and the name of a namespace or table.
    account    TEXT NOT NULL,
    subject    BYTEA NOT NULL,
    name       BYTEA,
    -- A JSON object.
    details    BYTEA NOT NULL,
    PRIMARY KEY (ordinal, arrival, id)
) /*sqlite WITHOUT ROWID*/;

ALTER TABLE runs ADD COLUMN requested_by TEXT;
