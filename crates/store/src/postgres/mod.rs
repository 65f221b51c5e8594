//! PostgreSQL, over the messages of `postgres-protocol`.

mod certificate;
mod fault;
mod login;
mod lookup;
mod pool;
mod primary;
mod tls;
mod transaction;
mod url;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::RwLock;

use self::login::Login;
use self::pool::{Access, Lease, Pool};
pub use self::pool::{DEFAULT_CONNECTIONS, MIN_CONNECTIONS};
use self::primary::Primary;
use self::transaction::Transaction;
pub use self::url::Url;
use crate::{Driver, Error, Lane, Work, Written};

pub(crate) struct Postgres {
    pool: Arc<Pool>,
    has_schema: AtomicBool,
    /// Each transaction shares it while it has a thread, from which it uses the runtime.
    running: Arc<RwLock<()>>,
}

impl Postgres {
    /// Nothing is sent yet.
    pub(crate) fn connect(url: &str, connections: u16) -> Result<Self, Error> {
        let login = Url::parse(url).and_then(Login::new).map_err(Error::Url)?;
        Ok(Self {
            pool: Pool::new(Primary::new(login), connections),
            has_schema: false.into(),
            running: Arc::default(),
        })
    }

    async fn transact(&self, lease: Lease, access: Access, lane: Lane, mut work: Work) -> Written {
        let has_schema = self.has_schema.load(Ordering::Relaxed);
        let transaction = Transaction::new(lease, Handle::current(), access, has_schema);
        let running = self.running.clone().read_owned().await;
        let run = tokio::task::spawn_blocking(move || {
            let _running = running;
            transaction.run(lane, &mut work)
        });
        run.await.unwrap_or_else(|error| Written::Unknown(error.to_string()))
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn read(&self, lane: Lane, mut work: Work) -> Result<(), Error> {
        let mut lease = self.pool.lease(Access::Read, lane).await?;
        if lane == Lane::Lookup && lookup::run(&mut lease, &mut work).await? {
            lease.give_back();
            return Ok(());
        }
        match self.transact(lease, Access::Read, lane, work).await {
            Written::Done => Ok(()),
            Written::Failed(error) => Err(error),
            Written::Unknown(cause) => Err(Error::Unavailable(cause)),
        }
    }

    async fn write(&self, lane: Lane, work: Work) -> Written {
        match self.pool.lease(Access::Write, lane).await {
            Ok(lease) => self.transact(lease, Access::Write, lane, work).await,
            Err(error) => Written::Failed(error),
        }
    }

    /// Autovacuum makes the space of deleted rows reusable.
    async fn compact(&self) -> Result<(), Error> {
        Ok(())
    }

    fn watch_schema(&self) {
        self.has_schema.store(true, Ordering::Relaxed);
    }

    async fn close(&self) {
        std::mem::forget(self.running.write().await);
    }
}
