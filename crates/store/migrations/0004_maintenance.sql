-- The queue of maintenance: a row for each table that has ever changed. An idle table's row is in
-- neither index, so finding work never looks at it.
CREATE TABLE upkeep (
    table_id     BYTEA PRIMARY KEY REFERENCES tables (id) ON DELETE CASCADE,
    -- The first change that no worker has seen.
    changed_at   BIGINT,
    -- When there is work even without a change: a snapshot comes of age, or a job is tried again.
    due_at       BIGINT,
    lease        BYTEA,
    leased_until BIGINT NOT NULL DEFAULT 0,
    -- How each job ended last, in JSON.
    last_runs    BYTEA
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX upkeep_by_change ON upkeep (changed_at) WHERE changed_at IS NOT NULL;
CREATE INDEX upkeep_by_due ON upkeep (due_at) WHERE due_at IS NOT NULL;

-- Maintenance that someone asked for. Ids are UUIDv7, and the wish and the report are JSON.
CREATE TABLE runs (
    id       BYTEA PRIMARY KEY,
    table_id BYTEA NOT NULL REFERENCES upkeep (table_id) ON DELETE CASCADE,
    wish     BYTEA NOT NULL,
    report   BYTEA NOT NULL,
    starts   BIGINT NOT NULL DEFAULT 0,
    ended_at BIGINT
);
CREATE INDEX runs_by_table ON runs (table_id, ended_at);
CREATE INDEX runs_by_end ON runs (ended_at, id);
