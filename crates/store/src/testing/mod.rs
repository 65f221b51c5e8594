//! Throw-away stores and fault injection.

#![allow(clippy::expect_used, reason = "a test cannot go on without its store")]

mod faults;
mod severer;

pub use faults::{Fault, Faults};
pub use severer::{Cut, Severer};
use tempfile::TempDir;
use uuid::Uuid;

use crate::{Address, MIN_CONNECTIONS, Store};

/// Names a PostgreSQL server, by the URL of a database whose user may create others.
pub const POSTGRES_VARIABLE: &str = "FLOEBERG_TEST_POSTGRES";

/// A kind of database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

/// An empty, migrated store and a scratch directory, both gone when this is dropped.
pub struct TestStore {
    pub store: Store,
    pub directory: TempDir,
    /// The schema that stands in for a database of its own, which takes far longer to create.
    schema: Option<String>,
}

impl TestStore {
    pub async fn new(backend: Backend) -> Self {
        let directory = tempfile::tempdir().expect("a scratch directory");
        let schema = (backend == Backend::Postgres).then(|| format!("test_{}", Uuid::new_v4().simple()));
        if let Some(schema) = &schema {
            administer(format!("CREATE SCHEMA {schema}")).await;
        }
        Self { store: connect(&directory, schema.as_deref()).await.expect("a store"), directory, schema }
    }

    /// Another handle on the same records, as a second node or a restarted one has.
    pub async fn reopen(&self) -> Result<Store, crate::Error> {
        connect(&self.directory, self.schema.as_deref()).await
    }

    /// The URL of the store, if it is on PostgreSQL.
    pub fn url(&self) -> Option<String> {
        self.schema.as_deref().map(url_of)
    }
}

impl Drop for TestStore {
    fn drop(&mut self) {
        let Some(schema) = self.schema.take() else { return };
        // Not awaited: a transaction of the ending test may hold locks until its runtime stops.
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(administer(format!("DROP SCHEMA {schema} CASCADE")));
        });
    }
}

fn server_url() -> String {
    std::env::var(POSTGRES_VARIABLE)
        .expect("FLOEBERG_TEST_POSTGRES must name a PostgreSQL server; ./test starts one")
}

fn url_of(schema: &str) -> String {
    let url = server_url();
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}options=-csearch_path%3D{schema}")
}

async fn connect(directory: &TempDir, schema: Option<&str>) -> Result<Store, crate::Error> {
    match schema {
        Some(schema) => Store::postgres(&url_of(schema)).await,
        None => Store::sqlite(&directory.path().join("catalog.db")).await,
    }
}

async fn administer(sql: String) {
    let server = Store::connect(Address::Postgres(&server_url(), MIN_CONNECTIONS)).expect("a URL");
    let done = server.write(move |tx| tx.migrate(&sql)).await;
    done.expect("the test PostgreSQL server, and the right to create and drop schemas");
}

/// Makes two tests, one on each database, of every named `async fn(Backend)`.
#[macro_export]
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::testing::Backend::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test($crate::testing::Backend::Postgres).await;
            }
        }
    )*};
}
