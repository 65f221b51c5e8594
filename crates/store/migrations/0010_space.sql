-- The bytes that each table stores: the sum of its rows. On PostgreSQL there are several, so that uploads to one table
-- rarely wait for each other. The first start after this migration counts what is there already.
CREATE TABLE space_used (
    table_id BYTEA NOT NULL,
    slot     BIGINT NOT NULL,
    -- Of objects and of the parts of uploads; of the trash.
    named    BIGINT NOT NULL,
    trashed  BIGINT NOT NULL,
    PRIMARY KEY (table_id, slot)
) /*sqlite WITHOUT ROWID*/;
