//! PostgreSQL. Each transaction borrows a pooled connection and runs on a thread that may block.

mod tls;

use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use deadpool_postgres::{Manager, Object, Pool, PoolError, Runtime, TimeoutType};
use tokio::runtime::Handle;
use tokio_postgres::Statement;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::{Cell, Connection, Driver, Error, Lane, Row, Value, Verdict, Work, Written};

const CONNECTIONS: usize = 16;
/// How long to wait for a connection, new or pooled.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for any answer. Longer than the server's own limits below, which end more tidily.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(35);
/// Runs of one transaction that PostgreSQL keeps choosing as the victim of a deadlock.
const TRIES: usize = 8;

const BEGIN_READ: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = '30s'";
/// A node that vanishes must not hold its locks for long, and a reply must mean synced whatever the
/// server's default. Settings are local to the transaction, so that poolers keep them.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '30s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
/// The key is "floeberg" in ASCII.
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(7380396448181875303)";

type Failure = Box<dyn std::error::Error + Sync + Send>;

pub(crate) struct Postgres {
    pool: Pool,
}

impl Postgres {
    pub(crate) fn connect(url: &str) -> Result<Self, Error> {
        let (config, tls) = tls::configure(url).map_err(Error::Unavailable)?;
        let pool = Pool::builder(Manager::new(config, tls))
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(CONNECT_TIMEOUT))
            .create_timeout(Some(CONNECT_TIMEOUT))
            .build();
        Ok(Self { pool: pool.map_err(|error| Error::Unexpected(error.to_string()))? })
    }

    async fn transact(&self, begin: &'static str, mut work: Work) -> Written {
        let (pool, runtime) = (self.pool.clone(), Handle::current());
        let client = match lease(&pool, begin).await {
            Ok(client) => client,
            Err(error) => return Written::Failed(error),
        };
        let run = tokio::task::spawn_blocking(move || {
            let mut session = Session { client, runtime, deadlocked: false };
            let written = session.run(begin, &mut work);
            if matches!(written, Written::Done) {
                session.client.release();
            }
            written
        });
        run.await.unwrap_or_else(|error| Written::Unknown(error.to_string()))
    }
}

/// A connection with a transaction open. Pooled connections that died while idle are passed over.
async fn lease(pool: &Pool, begin: &str) -> Result<Lease, Error> {
    let mut tries = 0;
    loop {
        let client = Lease(Some(pool.get().await.map_err(|error| match error {
            PoolError::Timeout(TimeoutType::Wait) => Error::Busy("every connection is in use".into()),
            PoolError::Backend(error) => Error::Unavailable(describe(&error)),
            error => Error::Unavailable(error.to_string()),
        })?));
        match tokio::time::timeout(CONNECT_TIMEOUT, client.get()?.batch_execute(begin)).await {
            Ok(Ok(())) => return Ok(client),
            Ok(Err(error)) if tries >= CONNECTIONS => return Err(error.into()),
            Ok(Err(_)) => tries += 1,
            Err(_) => return Err(no_answer()),
        }
    }
}

/// A pooled connection that is closed when dropped, since a transaction may be open on it.
struct Lease(Option<Object>);

impl Lease {
    fn get(&self) -> Result<&Object, Error> {
        self.0.as_ref().ok_or_else(|| Error::Unexpected("the connection was given back".into()))
    }

    /// Returns the connection to the pool.
    fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn read(&self, _: Lane, work: Work) -> Result<(), Error> {
        match self.transact(BEGIN_READ, work).await {
            Written::Done => Ok(()),
            Written::Failed(error) => Err(error),
            Written::Unknown(cause) => Err(Error::Unavailable(cause)),
        }
    }

    async fn write(&self, _: Lane, work: Work) -> Written {
        self.transact(BEGIN_WRITE, work).await
    }

    /// Autovacuum makes the space of deleted rows reusable.
    async fn compact(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct Session {
    client: Lease,
    runtime: Handle,
    deadlocked: bool,
}

impl Session {
    fn run(&mut self, begin: &str, work: &mut Work) -> Written {
        for _ in 0..TRIES {
            if work(self) == Verdict::Keep {
                // Only an answer says that COMMIT applied or not; a server that is shutting down can
                // send an error after it has.
                return self
                    .script("COMMIT")
                    .map_or_else(|e| Written::Unknown(e.to_string()), |()| Written::Done);
            }
            if !std::mem::take(&mut self.deadlocked) {
                return self.script("ROLLBACK").map_or_else(Written::Failed, |()| Written::Done);
            }
            if let Err(error) = self.script(&format!("ROLLBACK; {begin}")) {
                return Written::Failed(error);
            }
        }
        Written::Failed(Error::Busy("the write kept meeting others".into()))
    }

    fn script(&mut self, sql: &str) -> Result<(), Error> {
        self.wait(async |client| client.batch_execute(sql).await)
    }

    fn wait<T>(
        &mut self,
        call: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let call = call(self.client.get()?);
        let answer = self.runtime.block_on(async { tokio::time::timeout(ANSWER_TIMEOUT, call).await });
        let Ok(answer) = answer else {
            self.client = Lease(None);
            return Err(no_answer());
        };
        answer.map_err(|error| {
            self.deadlocked = error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED);
            error.into()
        })
    }
}

async fn prepare(client: &Object, sql: &str) -> Result<Statement, tokio_postgres::Error> {
    client.prepare_cached(&sql.replace('?', "$")).await
}

fn bind<'a>(params: &'a [Value]) -> Vec<&'a (dyn ToSql + Sync)> {
    params.iter().map(|param| param as _).collect()
}

impl Connection for Session {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        self.wait(async |client| client.execute(&prepare(client, sql).await?, &bind(params)).await)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        let rows =
            self.wait(async |client| client.query(&prepare(client, sql).await?, &bind(params)).await)?;
        let cells =
            |row: &tokio_postgres::Row| (0..row.len()).map(|at| row.try_get(at)).collect::<Result<_, _>>();
        rows.iter().map(|row| cells(row).map(Row::new).map_err(|e| Error::Unexpected(describe(&e)))).collect()
    }

    fn migrate(&mut self, script: &str) -> Result<(), Error> {
        self.script(&format!("SET LOCAL client_min_messages = warning; {LOCK_SCHEMA}; {script}"))
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match *self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) if *kind == Type::INT4 => i32::try_from(number)?.to_sql(kind, out),
            Self::Int(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            _ => Self::Bytes(raw.to_vec()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::INT4 | Type::BOOL | Type::TEXT | Type::BYTEA)
    }
}

fn no_answer() -> Error {
    Error::Unavailable("PostgreSQL did not answer in time".into())
}

/// The server's message without its detail, which may quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let text = describe(&error);
        match error.code() {
            Some(&SqlState::UNIQUE_VIOLATION) => Self::Duplicate(text),
            Some(&SqlState::FOREIGN_KEY_VIOLATION) => Self::Reference(text),
            Some(&SqlState::DISK_FULL) => Self::Full,
            Some(&(SqlState::T_R_DEADLOCK_DETECTED | SqlState::QUERY_CANCELED)) => Self::Busy(text),
            // Classes 22, 23 and 42: a fault of the statement or its data.
            Some(code) if ["22", "23", "42"].iter().any(|class| code.code().starts_with(class)) => {
                Self::Unexpected(text)
            }
            _ => Self::Unavailable(text),
        }
    }
}
