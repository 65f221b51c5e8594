//! One SQLite connection.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, ErrorCode, ffi};

use super::checkpoint::exit_keeping_log;
use crate::{Cell, Connection, Error, Row, Value, migrate};

/// How long to wait for another process, such as a backup tool, to release the file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// More than the number of distinct statements in the product.
const CACHED_STATEMENTS: usize = 256;
/// What the log's file may keep of its length.
pub(super) const LOG_BYTES: u64 = 32 << 20;

pub(super) struct Session {
    connection: rusqlite::Connection,
    /// Bytes bound to statements so far; the writer sizes its batches by it.
    pub(super) bound_bytes: usize,
}

impl Session {
    pub(super) fn writer(path: &Path) -> Result<Self, Error> {
        // Setting the vacuum mode again is a write, which would keep a server from starting on a full disk.
        let exists = path.metadata().is_ok_and(|file| file.len() > 0);
        let vacuum = if exists { "" } else { "PRAGMA auto_vacuum = INCREMENTAL;" };
        let pragmas = format!(
            "{vacuum} PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA foreign_keys = ON; PRAGMA cache_size = -4096; PRAGMA temp_store = MEMORY;
             PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LOG_BYTES}"
        );
        Self::open(path, &pragmas)
    }

    pub(super) fn reader(path: &Path) -> Result<Self, Error> {
        // A checkpoint, which a reader may make, syncs as its own connection is set to.
        let pragmas = "PRAGMA query_only = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -1024;
            PRAGMA temp_store = MEMORY";
        Self::open(path, pragmas)
    }

    pub(super) fn open(path: &Path, pragmas: &str) -> Result<Self, Error> {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        connection.execute_batch(pragmas)?;
        Ok(Self { connection, bound_bytes: 0 })
    }

    /// False once SQLite has rolled back by itself, as it may when the disk is full.
    pub(super) fn in_transaction(&self) -> bool {
        !self.connection.is_autocommit()
    }

    /// Folds the log into the file and empties it, and says whether it could. It does not wait for readers.
    pub(super) fn truncate_log(&mut self) -> Result<bool, Error> {
        self.connection.busy_timeout(Duration::ZERO)?;
        let result = self.checkpoint("TRUNCATE");
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        result.map(|(pages, _)| pages == 0)
    }

    /// Runs a checkpoint. Returns the pages in the log, and how many of them are in the file too.
    pub(super) fn checkpoint(&mut self, mode: &str) -> Result<(i64, i64), Error> {
        let mut statement = self.connection.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?;
        statement.query_row([], |row| Ok((row.get(1)?, row.get(2)?))).map_err(|error| {
            if error.sqlite_error().is_some_and(|cause| cause.extended_code.get() == ffi::SQLITE_IOERR_FSYNC)
            {
                exit_keeping_log(&error);
            }
            error.into()
        })
    }

    fn prepare(&mut self, sql: &str, params: &[Value]) -> Result<CachedStatement<'_>, Error> {
        let sql = sql.strip_suffix(" FOR UPDATE").or_else(|| sql.strip_suffix(" FOR SHARE")).unwrap_or(sql);
        let mut statement = self.connection.prepare_cached(sql)?;
        if statement.parameter_count() != params.len() {
            return Err(Error::Unexpected(format!("{} parameters were given to: {sql}", params.len())));
        }
        for (index, param) in params.iter().enumerate() {
            self.bound_bytes += param.size();
            let value = match *param {
                Value::Null => ValueRef::Null,
                Value::Int(number) => ValueRef::Integer(number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                Value::Bytes(bytes) => ValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }
}

impl Connection for Session {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        Ok(self.prepare(sql, params)?.raw_execute()? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        let mut statement = self.prepare(sql, params)?;
        let columns = statement.column_count();
        let mut cursor = statement.raw_query();
        let mut rows = Vec::new();
        while let Some(row) = cursor.next()? {
            let mut cells = Vec::with_capacity(columns);
            for index in 0..columns {
                cells.push(match row.get_ref(index)? {
                    ValueRef::Null => Cell::Null,
                    ValueRef::Integer(number) => Cell::Int(number),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
                    ValueRef::Real(_) => return Err(Error::Unexpected(format!("a fraction from: {sql}"))),
                });
            }
            rows.push(Row::new(cells));
        }
        Ok(rows)
    }

    fn give_back_space(&mut self) -> Result<(), Error> {
        self.query("PRAGMA incremental_vacuum(640)", &[]).map(drop)
    }

    fn migrate(&mut self, script: &str) -> Result<(), Error> {
        Ok(self.connection.execute_batch(&migrate::dialect(script, "sqlite"))?)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let text = error.to_string();
        let Some(cause) = error.sqlite_error() else { return Self::Unexpected(text) };
        match (cause.code, cause.extended_code.get()) {
            (_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY) => Self::Duplicate(text),
            (_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => Self::Reference(text),
            (ErrorCode::DiskFull, _) => Self::Full,
            (ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked, _) => Self::Busy(text),
            (ErrorCode::Unknown | ErrorCode::ConstraintViolation, _) => Self::Unexpected(text),
            _ => Self::Unavailable(text),
        }
    }
}
