//! The schema's versions. A released migration is never edited: add another.

use crate::{Error, Tx, params};

/// In order; version N is the Nth. `/*sqlite X*/` reads as `X` on SQLite only.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_catalog.sql"),
    include_str!("../migrations/0002_objects.sql"),
    include_str!("../migrations/0003_access.sql"),
    include_str!("../migrations/0004_maintenance.sql"),
];

/// The schema version that this release writes.
pub const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

/// Applies, in one transaction, the migrations that the database lacks.
pub(crate) fn run(tx: &mut Tx) -> Result<(), Error> {
    tx.migrate("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)")?;
    let found = tx.value("SELECT COALESCE(MAX(version), 0) FROM schema_versions", &[])?.unwrap_or(0);
    if found > SCHEMA_VERSION {
        return Err(Error::NewerSchema { found, known: SCHEMA_VERSION });
    }
    for (version, script) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        tx.migrate(script)?;
        tx.execute("INSERT INTO schema_versions (version) VALUES (?1)", params![version])?;
    }
    Ok(())
}
