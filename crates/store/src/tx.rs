use crate::{Column, Connection, Error, Row, Value};

/// An open transaction.
pub struct Tx<'a> {
    connection: &'a mut dyn Connection,
    failure: Option<Error>,
}

impl<'a> Tx<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, failure: None }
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
