//! The clients of the timed workloads, and the closed loop that runs them.

use std::io::sink;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::api::Api;
use crate::parallel;
use crate::store::Presigned;
use crate::table::Table;
use crate::wire::Connection;

/// A server has answered 200, but does not hold what it should.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Wrong(pub String);

/// A client that repeats one request, and knows what the server must hold afterwards.
#[derive(Clone)]
pub enum Client {
    Load(Table),
    Commit(Table),
    Put(Object),
    Get(Object),
    List(Presigned),
    /// The REST path of one page.
    ListTables(String),
}

/// A key that one client owns, and the bytes last acknowledged for it.
#[derive(Clone)]
pub struct Object {
    put: Presigned,
    get: Presigned,
    bytes: Vec<u8>,
}

impl Object {
    /// Uploads `size` random bytes under a new key.
    pub fn upload(api: &Api, bucket: &str, size: usize) -> Result<Self> {
        let target = format!("/{bucket}/data/{:016x}", fastrand::u64(..));
        let (put, get) = (api.presign("PUT", &target)?, api.presign("GET", &target)?);
        let object = Self { put, get, bytes: random_bytes(size) };
        api.connect()?.fetch(object.put.with(object.bytes.as_slice()))?;
        Ok(object)
    }
}

impl Client {
    /// The client that writes the same table or object, or the one that reads it.
    pub fn writing(self, writes: bool) -> Self {
        match (self, writes) {
            (Self::Load(table), true) => Self::Commit(table),
            (Self::Commit(table), false) => Self::Load(table),
            (Self::Get(object), true) => Self::Put(object),
            (Self::Put(object), false) => Self::Get(object),
            (same, _) => same,
        }
    }

    /// Makes one request and returns the length of the reply.
    pub fn step(&mut self, api: &Api, connection: &mut Connection) -> Result<usize> {
        match self {
            Self::Load(table) => connection.exchange(api.get(&table.path), &mut sink()),
            Self::Commit(table) => table.commit(api, connection, 1, 1),
            Self::List(page) => connection.exchange(page.bare(), &mut sink()),
            Self::ListTables(page) => connection.exchange(api.get(page), &mut sink()),
            Self::Put(object) => {
                // No two uploads are equal, so none can be skipped.
                object.bytes.iter_mut().take(8).for_each(|byte| *byte = fastrand::u8(..));
                connection.exchange(object.put.with(object.bytes.as_slice()), &mut sink())
            }
            Self::Get(object) => {
                let length = connection.exchange(object.get.bare(), &mut sink())?;
                ensure!(
                    length == object.bytes.len(),
                    Wrong(format!("an object came back with {length} bytes"))
                );
                Ok(length)
            }
        }
    }

    /// Fails unless the server holds exactly what it acknowledged.
    pub fn check(&self, api: &Api) -> Result<()> {
        match self {
            Self::Load(table) | Self::Commit(table) => table.check(api)?,
            Self::Put(object) | Self::Get(object) => {
                let held = api.connect()?.fetch(object.get.bare())?;
                ensure!(
                    held == object.bytes,
                    Wrong("an object differs from the last one acknowledged".into())
                );
            }
            Self::List(page) => {
                let listing = String::from_utf8(api.connect()?.fetch(page.bare())?)?;
                ensure!(listing.contains("<IsTruncated>true<"), "a page of the listing is not full");
            }
            Self::ListTables(page) => {
                let listing: serde_json::Value =
                    serde_json::from_slice(&api.connect()?.fetch(api.get(page))?)?;
                ensure!(listing["next-page-token"].is_string(), "a page of the listing is not full");
            }
        }
        Ok(())
    }
}

/// Runs the clients against the server for `time`, checks what it holds, and returns requests per second.
pub fn measure(api: &Api, clients: &mut [Client], time: Duration) -> Result<f64> {
    let connections = clients.iter().map(|_| api.connect()).collect::<Result<_>>()?;
    let rate = closed_loop(api, clients, connections, time)?;
    clients.iter().try_for_each(|client| client.check(api))?;
    Ok(rate)
}

/// Runs each client on its connection for `time`, and returns requests per second. Any error ends the run.
pub fn closed_loop(
    api: &Api,
    clients: &mut [Client],
    connections: Vec<Connection>,
    time: Duration,
) -> Result<f64> {
    let ready = Barrier::new(clients.len());
    let runs = parallel::each(clients.iter_mut().zip(connections), |(client, mut connection)| {
        ready.wait();
        let (began, mut requests) = (Instant::now(), 0u32);
        while requests == 0 || began.elapsed() < time {
            client.step(api, &mut connection)?;
            requests += 1;
        }
        Ok((requests, began, Instant::now()))
    })?;
    let requests: f64 = runs.iter().map(|run| f64::from(run.0)).sum();
    let span = runs.iter().map(|run| run.1).min().zip(runs.iter().map(|run| run.2).max());
    Ok(span.map_or(0.0, |(first, last)| requests / (last - first).as_secs_f64()))
}

/// Bytes that do not compress.
pub fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::new().fill(&mut bytes);
    bytes
}
