//! A driver wrapper that fails chosen writes, before and after they land.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{Answer, Connection, Driver, Error, Lane, Row, Store, Value, Verdict, Work, Written};

/// What happens to one write.
pub enum Fault {
    /// It fails without running.
    Before,
    /// It fails without running, for lack of room.
    Full,
    /// Its statement of this number fails, counting from 0. One that has fewer is not affected.
    Statement(usize),
    /// It runs, its COMMIT is lost on the way there, and the outcome is reported unknown.
    CommitLost,
    /// It applies, the answer is lost, and the outcome is reported unknown.
    AnswerLost,
    /// The future runs first, then the write as usual: the way to stage a race.
    Preceded(Pin<Box<dyn Future<Output = ()> + Send>>),
}

type Plan = Box<dyn FnMut(u64) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    plan: Option<Plan>,
    writes: u64,
}

/// Decides which writes of a store fail.
#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<State>>);

impl Faults {
    /// A view of `store` whose writes are subject to these faults.
    pub fn attach(&self, store: &Store) -> Store {
        store.wrap(|inner| Arc::new(Faulty { inner, faults: self.clone() }))
    }

    /// Asks `plan` about each later write, numbered from 0.
    pub fn plan(&self, plan: impl FnMut(u64) -> Option<Fault> + Send + 'static) {
        *self.0.lock() = State { plan: Some(Box::new(plan)), writes: 0 };
    }

    /// Applies `fault` to the `number`th write from now, counting from 0.
    pub fn once(&self, number: u64, fault: Fault) {
        let mut fault = Some(fault);
        self.plan(move |write| fault.take_if(|_| write == number));
    }

    /// Ends the plan, and says how many writes it was asked about.
    pub fn clear(&self) -> u64 {
        std::mem::take(&mut *self.0.lock()).writes
    }

    fn next(&self) -> Option<Fault> {
        let mut state = self.0.lock();
        let number = state.writes;
        state.writes += 1;
        state.plan.as_mut().and_then(|plan| plan(number))
    }
}

struct Faulty {
    inner: Arc<dyn Driver>,
    faults: Faults,
}

#[async_trait]
impl Driver for Faulty {
    async fn read(&self, lane: Lane, work: Work) -> Result<(), Error> {
        self.inner.read(lane, work).await
    }

    async fn write(&self, lane: Lane, mut work: Work) -> Written {
        match self.faults.next() {
            None => return self.inner.write(lane, work).await,
            Some(Fault::Before) => return Written::Failed(Error::Unavailable("injected fault".into())),
            Some(Fault::Full) => return Written::Failed(Error::Full),
            Some(Fault::Preceded(first)) => {
                first.await;
                return self.inner.write(lane, work).await;
            }
            Some(Fault::Statement(left)) => {
                let failing: Work = Box::new(move |inner| work(&mut Countdown { inner, left }));
                return self.inner.write(lane, failing).await;
            }
            Some(Fault::AnswerLost) => {}
            Some(Fault::CommitLost) => {
                let mut body = work;
                work = Box::new(move |connection| {
                    body(connection);
                    Verdict::Discard
                });
            }
        }
        match self.inner.write(lane, work).await {
            Written::Done => Written::Unknown("injected fault".into()),
            other => other,
        }
    }

    async fn compact(&self) -> Result<(), Error> {
        self.inner.compact().await
    }
}

/// A connection that fails once it has run `left` more statements.
struct Countdown<'a> {
    inner: &'a mut dyn Connection,
    left: usize,
}

impl Countdown<'_> {
    fn step(&mut self) -> Result<&mut dyn Connection, Error> {
        self.left = self.left.checked_sub(1).ok_or_else(|| Error::Unavailable("injected fault".into()))?;
        Ok(self.inner)
    }
}

impl Connection for Countdown<'_> {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        self.step()?.execute(sql, params)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        self.step()?.query(sql, params)
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }

    fn send(&mut self, sql: &str, params: &[Value]) -> Result<Option<usize>, Error> {
        if self.is_remote() { self.step()?.send(sql, params) } else { Ok(None) }
    }

    fn receive(&mut self, ticket: usize) -> Result<Answer, Error> {
        self.inner.receive(ticket)
    }

    fn migrate(&mut self, script: &str) -> Result<(), Error> {
        self.step()?.migrate(script)
    }
}
