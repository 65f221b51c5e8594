use std::collections::BTreeMap;

use uuid::Uuid;

use crate::{Answer, Column, Connection, Error, Row, Value, params};

/// An open transaction.
pub struct Tx<'a> {
    connection: &'a mut dyn Connection,
    failure: Option<Error>,
    additions: BTreeMap<(Uuid, &'static str), [i64; 2]>,
}

/// A statement whose count of rows may be waited for. If it is not, a failure still fails the transaction.
pub struct Sent(Pending);

/// A query whose rows are still to be waited for.
#[must_use]
pub struct Asked<T>(Pending, fn(&mut Row) -> Result<T, Error>);

enum Pending {
    Ticket(usize),
    Answered(Answer),
}

impl Pending {
    fn wait(self, tx: &mut Tx) -> Result<Answer, Error> {
        match self {
            Self::Ticket(ticket) => tx.run(|connection| connection.receive(ticket)),
            Self::Answered(answer) => Ok(answer),
        }
    }
}

impl Sent {
    /// The rows that it changed.
    pub fn count(self, tx: &mut Tx) -> Result<u64, Error> {
        Ok(self.0.wait(tx)?.changed)
    }
}

impl<T> Asked<T> {
    pub fn all(self, tx: &mut Tx) -> Result<Vec<T>, Error> {
        self.0.wait(tx)?.rows.iter_mut().map(self.1).collect()
    }

    /// The row of a query that gives at most one.
    pub fn one(self, tx: &mut Tx) -> Result<Option<T>, Error> {
        self.0.wait(tx)?.rows.first_mut().map(self.1).transpose()
    }
}

impl<'a> Tx<'a> {
    pub(crate) fn new(connection: &'a mut dyn Connection) -> Self {
        Self { connection, failure: None, additions: BTreeMap::new() }
    }

    /// Runs a statement and counts the rows that it changed.
    pub fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        self.run(|connection| connection.execute(sql, params))
    }

    /// Like [`Tx::execute`], without waiting. Later statements still run after it.
    pub fn send(&mut self, sql: &str, params: &[Value]) -> Result<Sent, Error> {
        Ok(Sent(match self.run(|connection| connection.send(sql, params))? {
            Some(ticket) => Pending::Ticket(ticket),
            None => Pending::Answered(Answer { changed: self.execute(sql, params)?, rows: Vec::new() }),
        }))
    }

    /// Like [`Tx::all`], without waiting.
    pub fn ask<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: fn(&mut Row) -> Result<T, Error>,
    ) -> Result<Asked<T>, Error> {
        let pending = self.run(|connection| match connection.send(sql, params)? {
            Some(ticket) => Ok(Pending::Ticket(ticket)),
            None => Ok(Pending::Answered(Answer { rows: connection.query(sql, params)?, changed: 0 })),
        });
        Ok(Asked(pending?, read))
    }

    /// Whether each answer that is waited for costs a round trip.
    pub fn is_remote(&self) -> bool {
        self.connection.is_remote()
    }

    /// Takes a lock on `id` until the transaction ends, which any number may share. Unlike the lock of a row, it writes
    /// nothing, and no update waits for it.
    pub fn share(&mut self, id: Uuid) -> Result<(), Error> {
        self.advise("SELECT pg_advisory_xact_lock_shared(?1)", id)
    }

    /// Waits for all who [share](Tx::share) `id`, and keeps others from doing so until the transaction ends.
    pub fn exclude(&mut self, id: Uuid) -> Result<(), Error> {
        self.advise("SELECT pg_advisory_xact_lock(?1)", id)
    }

    /// SQLite runs one write at a time.
    fn advise(&mut self, sql: &str, id: Uuid) -> Result<(), Error> {
        if self.is_remote() {
            self.send(sql, params![id.as_u64_pair().1.cast_signed()])?;
        }
        Ok(())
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
            if [first, second] != [0; 2] && self.send(sql, params![id, slot, first, second]).is_err() {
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
