//! A SQLite file that is filled with another database's rows. Every call blocks.
//!
//! Foreign keys are off: rows arrive in any order, and those that a cascade deleted arrive as deletions too.

use std::path::Path;

use super::session::Session;
use crate::dump::Schema;
use crate::{Cell, Connection, Error, Row, Tx, migrate};

/// A connection that writes rows as they are given.
pub struct Replica {
    session: Session,
    /// `None` until the file has one.
    schema: Option<Schema>,
}

impl Replica {
    /// Makes a file that is worthless after a crash, and is written fast. The caller syncs it once this is dropped.
    pub fn scratch(path: &Path) -> Result<Self, Error> {
        let pragmas =
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;
            PRAGMA foreign_keys = OFF; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY";
        Ok(Self { session: Session::open(path, pragmas)?, schema: None })
    }

    /// Opens a file of this release's schema, which a [`Store`](crate::Store) may be reading.
    pub fn live(path: &Path) -> Result<Self, Error> {
        let mut session = Session::writer(path)?;
        session.migrate("PRAGMA foreign_keys = OFF")?;
        Ok(Self { session, schema: Some(Schema::current()?) })
    }

    /// Starts a transaction, in place of one that was left unfinished.
    pub fn begin(&mut self) -> Result<(), Error> {
        self.rollback()?;
        self.session.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    /// Ends the transaction, and keeps its writes.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.session.execute("COMMIT", &[])?;
        self.session.checkpoint("PASSIVE").map(drop)
    }

    /// Ends the transaction, if there is one, and undoes its writes.
    pub fn rollback(&mut self) -> Result<(), Error> {
        if self.session.in_transaction() {
            self.session.execute("ROLLBACK", &[])?;
        }
        Ok(())
    }

    /// Runs statements, within the transaction if there is one.
    pub fn run<T>(&mut self, body: impl FnOnce(&mut Tx) -> T) -> T {
        body(&mut Tx::new(&mut self.session))
    }

    /// Gives a new file the schema of `version`, and refuses any other version for a file that has one.
    pub fn expect_schema(&mut self, version: i64) -> Result<(), Error> {
        match self.schema.as_ref().map(Schema::version) {
            None => {
                self.run(|tx| migrate::up_to(tx, version))?;
                self.schema = Some(Schema::of(version)?);
                Ok(())
            }
            Some(own) if own == version => Ok(()),
            Some(own) => Err(Error::Dump(format!(
                "the backup has schema version {version}, and this database has {own}: run the same release on both"
            ))),
        }
    }

    /// Deletes every row.
    pub fn clear(&mut self) -> Result<(), Error> {
        for table in self.schema.iter().flat_map(Schema::tables) {
            self.session.execute(&format!("DELETE FROM {}", table.name()), &[])?;
        }
        Ok(())
    }

    /// Writes rows, in place of any that they collide with.
    pub fn put(&mut self, table: &str, rows: &[Vec<Cell>]) -> Result<(), Error> {
        let table = Schema::find(self.schema.as_ref(), table)?;
        let sql = table.insert(1).replacen("INSERT", "REPLACE", 1);
        rows.iter().try_for_each(|row| self.session.execute(&sql, &table.values_of(row)?).map(drop))
    }

    /// Deletes the rows that have these keys.
    pub fn delete(&mut self, table: &str, keys: &[Vec<Cell>]) -> Result<(), Error> {
        let table = Schema::find(self.schema.as_ref(), table)?;
        let sql = format!("DELETE FROM {} WHERE {}", table.name(), table.key_filter());
        keys.iter().try_for_each(|key| self.session.execute(&sql, &table.key_values(key)?).map(drop))
    }

    /// Proves that no row lacks one that it refers to, and brings the schema up to this release's.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.rollback()?;
        let sql = r#"SELECT "table" FROM pragma_foreign_key_check LIMIT 1"#;
        if let Some(table) = self.run(|tx| tx.one(sql, &[], Row::take::<String>))? {
            return Err(Error::Dump(format!(
                "the backup's records are damaged: a row of {table} has lost its parent"
            )));
        }
        // A migration may rely on a cascade.
        self.session.migrate("PRAGMA foreign_keys = ON")?;
        self.begin()?;
        self.run(migrate::run)?;
        self.commit()
    }
}
