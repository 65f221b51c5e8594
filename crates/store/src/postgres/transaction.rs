//! One transaction, on a thread that may block. Statements are sent only when an answer is needed.

use tokio::runtime::Handle;
use uuid::Uuid;

use super::fault::Fault;
use super::pool::{Access, Lease};
use super::wire::{Reply, Statement};
use crate::{Answer, Connection, Error, Lane, Row, Value, Verdict, Work, Written, migrate, params};

/// Runs of one transaction that PostgreSQL keeps choosing as the victim of a deadlock.
const TRIES: usize = 8;
/// With this much unsent, it is sent although no answer is needed yet.
const MAX_UNSENT: usize = 2048;
const MAX_UNSENT_BYTES: usize = 4 << 20;

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
const SET_READ: &str = "SELECT set_config('statement_timeout', '30s', true)";
/// A node that vanishes must not hold its locks for long, and a reply must mean synced whatever the server's default.
/// Settings are local to the transaction, so that poolers keep them.
macro_rules! set_write {
    ($first:literal) => {
        concat!(
            "SELECT ",
            $first,
            ", set_config('statement_timeout', '30s', true), \
             set_config('idle_in_transaction_session_timeout', '10s', true), \
             CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END"
        )
    };
}
/// The lock that this takes on the table keeps a migration out until the write has ended.
const SET_WRITE: &str = set_write!("(SELECT MAX(version) FROM schema_versions)");
const SET_WRITE_WITHOUT_SCHEMA: &str = set_write!("0");
/// The key is "floeberg" in ASCII.
const BEFORE_MIGRATION: &str = "SET LOCAL client_min_messages = warning; SET LOCAL statement_timeout = 0; \
    SELECT pg_advisory_xact_lock(7380396448181875303)";

pub(super) struct Transaction {
    lease: Lease,
    runtime: Handle,
    access: Access,
    /// Whether the database is known to have a schema.
    has_schema: bool,
    run: Run,
}

/// One try.
#[derive(Default)]
struct Run {
    has_begun: bool,
    has_written: bool,
    /// By ticket, until they are received.
    answers: Vec<Option<Answer>>,
    unsent: Vec<Statement>,
    unsent_bytes: usize,
    failure: Option<Error>,
    /// Whether another try may go better.
    was_unlucky: bool,
}

impl Transaction {
    pub(super) fn new(lease: Lease, runtime: Handle, access: Access, has_schema: bool) -> Self {
        Self { lease, runtime, access, has_schema, run: Run::default() }
    }

    pub(super) fn run(mut self, lane: Lane, work: &mut Work) -> Written {
        // A long read may have handed on some of its rows.
        let may_repeat = self.access == Access::Write || lane != Lane::Bulk;
        for _ in 0..TRIES {
            let commits = work(&mut self) == Verdict::Keep && self.access == Access::Write;
            match commits.then(|| self.commit()) {
                Some(Ok(())) => {
                    self.lease.give_back();
                    return Written::Done;
                }
                Some(Err(fault)) if self.run.failure.is_none() => {
                    self.runtime.spawn(self.lease.abandon());
                    return Written::Unknown(fault.message);
                }
                _ if self.run.has_begun => self.runtime.block_on(self.lease.roll_back()),
                _ => {}
            }
            let Run { failure, was_unlucky, .. } = std::mem::take(&mut self.run);
            if !(was_unlucky && may_repeat) {
                self.lease.give_back();
                return failure.filter(|_| commits).map_or(Written::Done, Written::Failed);
            }
        }
        Written::Failed(Error::Busy("the write kept meeting others".into()))
    }

    /// After an `Err`, it has provably not applied if it has a failure.
    fn commit(&mut self) -> Result<(), Fault> {
        if !self.run.has_begun || self.run.failure.is_some() {
            self.flush().map_err(Fault::new)?;
        }
        let mut batch = std::mem::take(&mut self.run.unsent);
        // What it has read may be a commit that no standby has yet. Only a real write waits for the standby.
        if !self.run.has_written {
            let name = Uuid::new_v4().to_string();
            batch.push(Statement::new("INSERT INTO meta (name, value) VALUES (?1, '')", params![name]));
            batch.push(Statement::new("DELETE FROM meta WHERE name = ?1", params![name]));
        }
        batch.push(Statement::control("COMMIT"));
        match self.runtime.block_on(self.lease.exchange(&batch))? {
            Reply { fault: Some(fault), is_aborted, .. } => {
                // A server that is shutting down can send an error after the commit has applied.
                if is_aborted {
                    self.fail(fault.clone());
                }
                Err(fault)
            }
            Reply { is_unreplicated: true, .. } => Err(Fault::new("the commit did not wait for the standby")),
            Reply { .. } => Ok(()),
        }
    }

    /// Sends what is unsent, and fails if any statement has.
    fn flush(&mut self) -> Result<(), Error> {
        if self.run.failure.is_none() {
            let batch = std::mem::take(&mut self.run.unsent);
            let reply = match self.run.has_begun {
                true if batch.is_empty() => return Ok(()),
                true => self.runtime.block_on(self.lease.exchange(&batch)),
                false => self.begin(batch),
            };
            let Reply { answers, fault, changed_rows, .. } =
                reply.unwrap_or_else(|fault| Reply { fault: Some(fault), ..Reply::default() });
            self.run.answers.extend(answers.into_iter().map(Some));
            (self.run.has_written, self.run.unsent_bytes) = (self.run.has_written || changed_rows, 0);
            fault.into_iter().for_each(|fault| self.fail(fault));
        }
        self.run.failure.clone().map_or(Ok(()), Err)
    }

    fn begin(&mut self, statements: Vec<Statement>) -> Result<Reply, Fault> {
        let (begin, set) = match (self.access, self.has_schema) {
            (Access::Read, _) => (BEGIN_READ, SET_READ),
            (Access::Write, true) => (BEGIN_WRITE, SET_WRITE),
            (Access::Write, false) => (BEGIN_WRITE, SET_WRITE_WITHOUT_SCHEMA),
        };
        let mut batch = vec![Statement::control(begin), Statement::new(set, &[])];
        batch.extend(statements);
        self.run.has_begun = true;
        let mut reply = self.runtime.block_on(self.lease.open(&mut batch))?;
        let settings = reply.answers.drain(..reply.answers.len().min(2)).nth(1);
        let version = settings.and_then(|mut it| it.rows.pop()?.take::<i64>().ok());
        if let Some(Err(newer)) = version.map(migrate::known) {
            self.run.failure = Some(newer);
            return Ok(Reply::default());
        }
        Ok(reply)
    }

    fn fail(&mut self, fault: Fault) {
        self.run.was_unlucky = fault.is_deadlock()
            || fault.is_of_pooler()
            || (fault.is_read_only() && self.access == Access::Write);
        self.run.failure = Some(fault.into());
    }

    fn ask(&mut self, sql: &str, params: &[Value]) -> Result<Answer, Error> {
        let ticket = self.send(sql, params)?.unwrap_or_default();
        self.receive(ticket)
    }
}

impl Connection for Transaction {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        Ok(self.ask(sql, params)?.changed)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        Ok(self.ask(sql, params)?.rows)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn send(&mut self, sql: &str, params: &[Value]) -> Result<Option<usize>, Error> {
        let Run { unsent, unsent_bytes, failure, .. } = &self.run;
        if failure.is_some() || unsent.len() >= MAX_UNSENT || *unsent_bytes >= MAX_UNSENT_BYTES {
            self.flush()?;
        }
        self.run.unsent_bytes += params.iter().map(Value::size).sum::<usize>();
        self.run.unsent.push(Statement::new(sql, params));
        Ok(Some(self.run.answers.len() + self.run.unsent.len() - 1))
    }

    fn receive(&mut self, ticket: usize) -> Result<Answer, Error> {
        let flushed = if ticket < self.run.answers.len() { Ok(()) } else { self.flush() };
        let answer = self.run.answers.get_mut(ticket).and_then(Option::take);
        answer.ok_or_else(|| {
            flushed.err().unwrap_or_else(|| Error::Unexpected("a statement got no answer".into()))
        })
    }

    fn migrate(&mut self, script: &str) -> Result<(), Error> {
        self.flush()?;
        (self.lease.is_patient, self.run.has_written) = (true, true);
        let script =
            [Statement::script(&format!("{BEFORE_MIGRATION}; {}", migrate::dialect(script, "postgres")))];
        let reply = self.runtime.block_on(self.lease.exchange(&script));
        reply.map_or_else(Some, |reply| reply.fault).into_iter().for_each(|fault| self.fail(fault));
        self.flush()
    }
}
