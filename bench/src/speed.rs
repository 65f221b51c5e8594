//! The timed workloads, each beside the floor and the peers.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::api::Api;
use crate::client::{self, Client, Object};
use crate::options::Options;
use crate::peer::{Failure, Peer};
use crate::report::{Report, bytes, count, judged, rate};
use crate::table::{Summary, Table};
use crate::{floor, parallel};

const SMALL: usize = 8 << 10;
const LARGE: usize = 32 << 20;
const COLUMNS: [&str; 7] =
    ["Workload", "Clients", "Reply", "Floeberg", "Floor", "Share of the floor", "Target"];

/// Some clients that all do the same work, each on a table or key of its own.
pub struct Workload {
    pub name: &'static str,
    clients: usize,
    data: Data,
    writes: bool,
    /// The share of the floor to reach, in percent.
    target: u8,
}

/// What a client works on. No workload changes its size, so those that are alike in this share their set-up.
#[derive(Clone, Copy, PartialEq)]
enum Data {
    Table(History),
    Object(usize),
}

/// How many snapshots a table has.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// 100.
    Short,
    /// 100, with DuckDB's summaries.
    DuckDb,
    /// 10,000.
    Long,
}

/// Every timed workload.
pub const WORKLOADS: [Workload; 11] = [
    Workload { name: "load", clients: 16, data: Data::Table(History::Short), writes: false, target: 25 },
    Workload { name: "commit_one", clients: 1, data: Data::Table(History::Short), writes: true, target: 25 },
    Workload {
        name: "commit_many",
        clients: 16,
        data: Data::Table(History::Short),
        writes: true,
        target: 25,
    },
    Workload {
        name: "commit_one_duckdb",
        clients: 1,
        data: Data::Table(History::DuckDb),
        writes: true,
        target: 25,
    },
    Workload {
        name: "commit_many_duckdb",
        clients: 16,
        data: Data::Table(History::DuckDb),
        writes: true,
        target: 25,
    },
    Workload { name: "load_long", clients: 1, data: Data::Table(History::Long), writes: false, target: 50 },
    Workload { name: "commit_long", clients: 1, data: Data::Table(History::Long), writes: true, target: 25 },
    Workload { name: "put_small", clients: 16, data: Data::Object(SMALL), writes: true, target: 50 },
    Workload { name: "get_small", clients: 16, data: Data::Object(SMALL), writes: false, target: 25 },
    Workload { name: "put_large", clients: 2, data: Data::Object(LARGE), writes: true, target: 80 },
    Workload { name: "get_large", clients: 2, data: Data::Object(LARGE), writes: false, target: 50 },
];

/// Runs the chosen workloads on one server and on the peers, and reports the server's peak memory over all of them.
pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let chosen: Vec<_> = WORKLOADS.iter().filter(|workload| options.wants(workload.name)).collect();
    if chosen.is_empty() {
        return Ok(());
    }
    let server = options.start_server(&[])?;
    let api = server.api();
    let bucket = Table::create(api, &mut api.connect()?, Summary::Bare)?.bucket().to_owned();
    for alike in chosen.chunk_by(|one, next| one.data == next.data) {
        let serves = |peer: &&Peer| match alike[0].data {
            Data::Table(_) => peer.has_catalog(),
            Data::Object(_) => peer.bucket().is_some(),
        };
        let mut rivals: Vec<_> = options.peers.iter().filter(serves).map(Rival::new).collect();
        let names = rivals.iter().map(|rival| rival.peer.name.as_str());
        report.table(&COLUMNS.into_iter().chain(names).collect::<Vec<_>>());
        let mut clients = Vec::new();
        for workload in alike {
            let clients = workload.prepare(api, &bucket, &mut clients, options).context(workload.name)?;
            workload.run(api, clients, &mut rivals, options, report).context(workload.name)?;
        }
    }
    let peak = server.peak_memory()?;
    report.figure("Peak memory over the timed workloads", &bytes(peak), "150 MB", peak <= 150_000_000);
    Ok(())
}

impl History {
    /// Creates a table with this history.
    pub fn create(self, api: &Api, options: &Options) -> Result<Table> {
        match self {
            Self::Short => Table::with_snapshots(api, options.sized(100), Summary::Bare),
            Self::DuckDb => Table::with_snapshots(api, options.sized(100), Summary::DuckDb),
            Self::Long => Table::with_snapshots(api, options.sized(10_000), Summary::Counters),
        }
    }
}

impl Workload {
    fn run(
        &self,
        api: &Api,
        clients: &mut [Client],
        rivals: &mut [Rival],
        options: &Options,
        report: &mut Report,
    ) -> Result<()> {
        let reply = clients.first_mut().context("no clients")?.step(api, &mut api.connect()?)?;
        let (mut best, mut best_floor) = (0f64, 0f64);
        let mut theirs: Vec<Result<f64, Failure>> = vec![Ok(0.0); rivals.len()];
        // All take turns, so that a slow spell of the machine falls on each.
        for _ in 0..options.rounds {
            best = best.max(client::measure(api, clients, options.seconds)?);
            let floor = floor::with_connections(&options.dir()?, self.clients, reply, |connections| {
                client::closed_loop(api, &mut clients.to_vec(), connections, options.seconds)
            })?;
            best_floor = best_floor.max(floor);
            for (rival, outcome) in rivals.iter_mut().zip(&mut theirs) {
                let Ok(so_far) = *outcome else { continue };
                *outcome = rival.round(self, options).map(|rate| rate.max(so_far));
                flush(options)?;
            }
        }

        let share = 100.0 * best / best_floor;
        let mut row = vec![
            format!("`{}`", self.name),
            self.clients.to_string(),
            bytes(reply as u64),
            self.speed(best, options),
            self.speed(best_floor, options),
            judged(&format!("{:.0}%", share.floor()), share >= f64::from(self.target)),
            format!("{}%", self.target),
        ];
        for (rival, outcome) in rivals.iter().zip(theirs) {
            row.push(match outcome {
                Ok(rate) => format!("{} ({:.1}x)", self.speed(rate, options), best / rate),
                Err(Failure { verdict, cause }) => {
                    report.note(format!("{}, `{}`: `{cause}`", rival.peer.name, self.name));
                    verdict.into()
                }
            });
        }
        report.row(&row);
        Ok(())
    }

    fn speed(&self, requests: f64, options: &Options) -> String {
        match self.data {
            Data::Object(LARGE) => {
                format!("{} MB/s", count((requests * options.sized(LARGE) as f64 / 1e6) as usize))
            }
            _ => rate(requests),
        }
    }

    /// This workload's clients: those of `made`, which is filled up to their number.
    fn prepare<'a>(
        &self,
        api: &Api,
        bucket: &str,
        made: &'a mut Vec<Client>,
        options: &Options,
    ) -> Result<&'a mut [Client]> {
        let new = parallel::each(made.len()..self.clients, |_| match self.data {
            Data::Table(history) => history.create(api, options).map(Client::Load),
            Data::Object(size) => Object::upload(api, bucket, options.sized(size)).map(Client::Get),
        })?;
        *made = made.drain(..).chain(new).map(|client| client.writing(self.writes)).collect();
        Ok(&mut made[..self.clients])
    }
}

/// A peer, with its clients for workloads that are alike.
struct Rival<'a> {
    peer: &'a Peer,
    /// A set-up that has failed is not tried again.
    clients: Result<Vec<Client>, Failure>,
}

impl<'a> Rival<'a> {
    fn new(peer: &'a Peer) -> Self {
        Self { peer, clients: Ok(Vec::new()) }
    }

    fn round(&mut self, workload: &Workload, options: &Options) -> Result<f64, Failure> {
        let made = self.clients.as_mut().map_err(|failure| failure.clone())?;
        // Each round signs in again, since a peer's tokens may last only minutes.
        let api = match workload.data {
            Data::Table(_) => Api::catalog(&self.peer.properties, options.patience),
            Data::Object(_) => Api::store_only(&self.peer.properties, options.patience),
        };
        let prepared = api.and_then(|api| {
            Ok((workload.prepare(&api, self.peer.bucket().unwrap_or_default(), made, options)?, api))
        });
        match prepared {
            Ok((clients, api)) => client::measure(&api, clients, options.seconds).map_err(|error| {
                // What the peer holds is no longer known, so the next workload starts afresh.
                self.clients = Ok(Vec::new());
                error.into()
            }),
            Err(error) => {
                let failure = Failure::from(error.context("set-up"));
                self.clients = Err(failure.clone());
                Err(failure)
            }
        }
    }
}

/// Writes out what a peer has left unsynced, so that the next in turn does not pay for it.
fn flush(options: &Options) -> Result<()> {
    let status = Command::new("sync").arg("--file-system").arg(options.dir()?).status();
    ensure!(status.context("cannot run sync")?.success(), "sync failed");
    Ok(())
}
