//! Expiry, orphan removal and compaction.
