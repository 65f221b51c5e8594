-- The first commit after which no worker has looked whether the table needs work at once.
ALTER TABLE upkeep ADD COLUMN pressed_at BIGINT;
-- No worker looks again before this.
ALTER TABLE upkeep ADD COLUMN rests_until BIGINT NOT NULL DEFAULT 0;
CREATE INDEX upkeep_by_pressure ON upkeep (pressed_at) WHERE pressed_at IS NOT NULL;
