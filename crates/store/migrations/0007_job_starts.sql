-- A row for each start of a job of maintenance that has not ended. One that no worker holds is a death.
CREATE TABLE job_starts (
    id       BYTEA PRIMARY KEY,
    table_id BYTEA NOT NULL REFERENCES upkeep (table_id) ON DELETE CASCADE,
    job      TEXT NOT NULL,
    -- 1 once a later worker has found too many of these, and has left the job out.
    parked   BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX job_starts_by_table ON job_starts (table_id, job);
