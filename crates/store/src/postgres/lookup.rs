//! Serves a [lookup](crate::Store::lookup) in one round trip, without a transaction or a thread.
//!
//! Its body runs twice: until it first needs an answer, which shows its statements, and then with their answers.

use super::pool::Lease;
use super::wire::Statement;
use crate::{Answer, Connection, Error, Row, Value, Work};

#[derive(Default)]
struct Script {
    statements: Vec<Statement>,
    answers: Vec<Option<Answer>>,
    sent: usize,
    /// Whether the body needed an answer that it could not be given.
    is_stuck: bool,
}

/// False if the body needs more, and so a transaction.
pub(super) async fn run(lease: &mut Lease, work: &mut Work) -> Result<bool, Error> {
    let mut script = Script::default();
    work(&mut script);
    if !script.is_stuck {
        return Ok(true);
    }
    let reply = lease.open(&mut script.statements).await?;
    if reply.fault.is_some() {
        return Ok(false);
    }
    let answers = reply.answers.into_iter().map(Some).collect();
    let mut script = Script { statements: script.statements, answers, ..Script::default() };
    work(&mut script);
    Ok(!script.is_stuck)
}

impl Script {
    fn stick(&mut self) -> Error {
        self.is_stuck = true;
        Error::Unexpected(String::new())
    }
}

impl Connection for Script {
    fn execute(&mut self, _: &str, _: &[Value]) -> Result<u64, Error> {
        Err(self.stick())
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        let ticket = self.send(sql, params)?.unwrap_or_default();
        Ok(self.receive(ticket)?.rows)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn send(&mut self, sql: &str, params: &[Value]) -> Result<Option<usize>, Error> {
        let statement = Statement::new(sql, params);
        if self.answers.is_empty() {
            self.statements.push(statement);
        } else if self.statements.get(self.sent) != Some(&statement) {
            return Err(self.stick());
        }
        self.sent += 1;
        Ok(Some(self.sent - 1))
    }

    fn receive(&mut self, ticket: usize) -> Result<Answer, Error> {
        self.answers.get_mut(ticket).and_then(Option::take).ok_or_else(|| self.stick())
    }

    fn migrate(&mut self, _: &str) -> Result<(), Error> {
        Err(self.stick())
    }
}
