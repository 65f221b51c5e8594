//! The schema's versions. A released migration is never edited: add another.

use crate::{Error, Tx, params};

/// In order; version N is the Nth. `/*sqlite X*/` reads as `X` on SQLite only, and `/*postgres X*/` on PostgreSQL.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_catalog.sql"),
    include_str!("../migrations/0002_objects.sql"),
    include_str!("../migrations/0003_access.sql"),
    include_str!("../migrations/0004_maintenance.sql"),
    include_str!("../migrations/0005_lance.sql"),
    include_str!("../migrations/0006_patches.sql"),
    include_str!("../migrations/0007_job_starts.sql"),
    include_str!("../migrations/0008_changes.sql"),
    include_str!("../migrations/0009_urgency.sql"),
    include_str!("../migrations/0010_space.sql"),
    include_str!("../migrations/0011_channels.sql"),
    include_str!("../migrations/0012_copies.sql"),
];

/// The schema version that this release writes.
pub const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

/// Applies, in one transaction, the migrations that the database lacks.
pub(crate) fn run(tx: &mut Tx) -> Result<(), Error> {
    up_to(tx, SCHEMA_VERSION)
}

pub(crate) fn up_to(tx: &mut Tx, target: i64) -> Result<(), Error> {
    let found = known(applied(tx)?)?;
    if found < target {
        // Waits for the writes of running nodes. Their next ones see the new version, and are refused.
        tx.migrate("/*postgres LOCK TABLE schema_versions*/")?;
    }
    for (version, script) in (1..=target).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        tx.migrate(script)?;
        tx.execute("INSERT INTO schema_versions (version) VALUES (?1)", params![version])?;
    }
    Ok(())
}

/// Like [`version`], for a database that may be empty. No other node migrates until the transaction ends.
pub(crate) fn applied(tx: &mut Tx) -> Result<i64, Error> {
    tx.migrate("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)")?;
    version(tx)
}

pub(crate) fn version(tx: &mut Tx) -> Result<i64, Error> {
    Ok(tx.value("SELECT COALESCE(MAX(version), 0) FROM schema_versions", &[])?.unwrap_or(0))
}

/// A script as one kind of database is to run it.
pub(crate) fn dialect(script: &str, kind: &str) -> String {
    let mark = format!("/*{kind}");
    let mut parts = script.split(&mark);
    let mut revealed = parts.next().unwrap_or_default().to_owned();
    revealed.extend(parts.map(|part| part.replacen("*/", "", 1)));
    revealed
}

pub(crate) fn known(found: i64) -> Result<i64, Error> {
    if found > SCHEMA_VERSION { Err(Error::NewerSchema { found, known: SCHEMA_VERSION }) } else { Ok(found) }
}
