-- The rows that were accepted for a table and are not committed. Each batch of them is an object, under an id that
-- is derived from the table's and that no request can name. Batches are numbered from 1.
CREATE TABLE channels (
    table_id      BYTEA PRIMARY KEY REFERENCES tables (id) ON DELETE CASCADE,
    -- The number of the last batch that was accepted, and of the last that is in the table.
    accepted      BIGINT NOT NULL,
    committed     BIGINT NOT NULL,
    waiting_rows  BIGINT NOT NULL,
    waiting_bytes BIGINT NOT NULL,
    -- How long the last batch may wait, when the waiting rows are to be committed, and when that was last tried.
    delay_ms      BIGINT NOT NULL,
    due_at        BIGINT,
    tried_at      BIGINT NOT NULL,
    -- Why that try failed.
    failure       BYTEA
) /*sqlite WITHOUT ROWID*/;
CREATE INDEX channels_by_due ON channels (due_at) WHERE due_at IS NOT NULL;
