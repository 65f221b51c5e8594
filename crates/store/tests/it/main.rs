//! One contract for both databases.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

extern crate floeberg_store as store;

mod capture;
mod contract;
mod dump;
mod log;
mod severed;

use store::{Error, Store, Tx, params};

fn insert(tx: &mut Tx, name: &str, value: &[u8]) -> Result<u64, Error> {
    tx.execute("INSERT INTO meta (name, value) VALUES (?1, ?2)", params![name, value])
}

async fn value_of(store: &Store, name: &'static str) -> Option<Vec<u8>> {
    store.read(move |tx| tx.value("SELECT value FROM meta WHERE name = ?1", params![name])).await.unwrap()
}
