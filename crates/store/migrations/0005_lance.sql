-- Prefixes of a Lance table's bucket that are not its dataset, and that reclaim is to clear.
CREATE TABLE lance_leftovers (
    table_id BYTEA NOT NULL,
    prefix   BYTEA NOT NULL,
    -- staged, abandoned or replaced.
    fate     TEXT NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (table_id, prefix)
) /*sqlite WITHOUT ROWID*/;
