use std::collections::BTreeMap;

use uuid::Uuid;

use crate::{Column, Connection, Error, Row, Value, params};

/// An open transaction.
pub struct Tx<'a> {
    connection: &'a mut dyn Connection,
    failure: Option<Error>,
    additions: BTreeMap<(Uuid, &'static str), [i64; 2]>,
}

impl<'a> Tx<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, failure: None, additions: BTreeMap::new() }
    }

    /// Runs a statement and counts the rows that it changed.
    pub fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        self.run(|connection| connection.execute(sql, params))
    }

    /// Runs a query, or a statement with `RETURNING`, and reads every row.
    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        mut read: impl FnMut(&mut Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let rows = self.run(|connection| connection.query(sql, params))?;
        rows.into_iter().map(|mut row| read(&mut row)).collect()
    }

    /// Reads the row of a query that gives at most one.
    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: impl FnMut(&mut Row) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// Reads the first column of a query that gives at most one row.
    pub fn value<T: Column>(&mut self, sql: &str, params: &[Value]) -> Result<Option<T>, Error> {
        self.one(sql, params, Row::take)
    }

    /// Whether a query gives a row.
    pub fn exists(&mut self, sql: &str, params: &[Value]) -> Result<bool, Error> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }

    /// Adds `amounts` to the counters of `id` when the transaction ends. `sql` takes the id, a slot and the two sums. The
    /// slot varies on PostgreSQL, so that writers rarely meet; and as these rows are locked last and in order, they cause
    /// no deadlock.
    pub fn add_at_commit(&mut self, sql: &'static str, id: Uuid, amounts: [i64; 2]) {
        let sums = self.additions.entry((id, sql)).or_default();
        *sums = [sums[0] + amounts[0], sums[1] + amounts[1]];
    }

    /// Shrinks the database by what has just been deleted. See [`Connection::give_back_space`].
    pub fn give_back_space(&mut self) -> Result<(), Error> {
        self.run(|connection| connection.give_back_space())
    }

    /// Makes the additions. A failure is kept, as that of any statement.
    pub(crate) fn add_up(&mut self, slot: i64) {
        for ((id, sql), [first, second]) in std::mem::take(&mut self.additions) {
            if [first, second] != [0; 2] && self.execute(sql, params![id, slot, first, second]).is_err() {
                return;
            }
        }
    }

    pub(crate) fn migrate(&mut self, script: &str) -> Result<(), Error> {
        self.run(|connection| connection.migrate(script))
    }

    pub(crate) fn into_failure(self) -> Option<Error> {
        self.failure
    }

    /// PostgreSQL runs nothing after a failed statement. SQLite is held to the same rule, so that
    /// code which works on one works on the other.
    fn run<T>(&mut self, step: impl FnOnce(&mut dyn Connection) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self.connection).inspect_err(|error| self.failure = Some(error.clone()))
    }
}
