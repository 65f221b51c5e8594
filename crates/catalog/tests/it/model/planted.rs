//! Shows that the model test can fail: each case breaks one statement on its way to the database.

use std::sync::Arc;

use async_trait::async_trait;
use store::testing::Backend;
use store::{Connection, Driver, Error, Lane, Row, Store, Value, Work, Written};

/// A piece of SQL, and what is run in its place.
type Bug = (&'static str, &'static str);

struct Planted<T> {
    inner: T,
    bug: Bug,
}

impl Planted<Arc<dyn Driver>> {
    fn infect(&self, mut work: Work) -> Work {
        let bug = self.bug;
        Box::new(move |inner| work(&mut Planted { inner, bug }))
    }
}

#[async_trait]
impl Driver for Planted<Arc<dyn Driver>> {
    async fn read(&self, lane: Lane, work: Work) -> Result<(), Error> {
        self.inner.read(lane, self.infect(work)).await
    }

    async fn write(&self, lane: Lane, work: Work) -> Written {
        self.inner.write(lane, self.infect(work)).await
    }

    async fn compact(&self) -> Result<(), Error> {
        self.inner.compact().await
    }
}

impl Connection for Planted<&mut dyn Connection> {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64, Error> {
        self.inner.execute(&sql.replace(self.bug.0, self.bug.1), params)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, Error> {
        self.inner.query(&sql.replace(self.bug.0, self.bug.1), params)
    }

    fn migrate(&mut self, script: &str) -> Result<(), Error> {
        self.inner.migrate(script)
    }
}

/// Asserts that some seed fails with one of `symptoms`.
fn assert_caught(bug: Bug, symptoms: &[&str]) {
    let view = |store: &Store| store.wrap(|inner| Arc::new(Planted { inner, bug }));
    let failures = super::failures(0..300, Backend::Sqlite, view);
    let shows = |message: &str| symptoms.iter().any(|symptom| message.contains(symptom));
    assert!(failures.iter().any(|(_, message)| shows(message)), "{failures:?}");
}

#[test]
fn a_swap_that_ignores_the_token_is_caught() {
    assert_caught(("WHERE id = ?1 AND token = ?2", "WHERE id = ?1 AND ?2 = ?2"), &["is lost"]);
}

#[test]
fn a_fence_that_takes_its_own_record_for_the_commit_is_caught() {
    assert_caught((" AND outcome IS NOT NULL", ""), &["is lost", "answers disagree"]);
}

#[test]
fn a_forgotten_first_answer_is_caught() {
    let bug = ("FROM commits WHERE replay_key = ?1", "FROM commits WHERE replay_key = ?1 AND 0");
    assert_caught(bug, &["answers disagree", "refused row", "is lost"]);
}

#[test]
fn a_trash_that_gives_nothing_back_is_caught() {
    let bug = ("ORDER BY trashed_at DESC LIMIT 1 FOR UPDATE", "LIMIT 0");
    assert_caught(bug, &["a file is lost", "which is gone"]);
}
