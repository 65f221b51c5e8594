//! The timed workloads, each beside the floor.

use anyhow::{Context, Result};

use crate::api::Api;
use crate::client::{self, Client, Object};
use crate::options::Options;
use crate::report::{Report, bytes, count};
use crate::table::{Summary, Table};
use crate::{floor, parallel};

const SMALL: usize = 8 << 10;
const LARGE: usize = 32 << 20;

/// Some clients that all do the same work, each on a table or key of its own.
pub struct Workload {
    pub name: &'static str,
    clients: usize,
    work: Work,
    /// The share of the floor to reach, in percent.
    target: u8,
}

#[derive(Clone, Copy)]
enum Work {
    Load(History),
    Commit(History),
    Put(usize),
    Get(usize),
}

/// How many snapshots a table has.
#[derive(Clone, Copy)]
pub enum History {
    /// 100.
    Short,
    /// 10,000.
    Long,
}

/// Every timed workload.
pub const WORKLOADS: [Workload; 9] = [
    Workload { name: "load", clients: 16, work: Work::Load(History::Short), target: 25 },
    Workload { name: "commit_one", clients: 1, work: Work::Commit(History::Short), target: 25 },
    Workload { name: "commit_many", clients: 16, work: Work::Commit(History::Short), target: 25 },
    Workload { name: "load_long", clients: 1, work: Work::Load(History::Long), target: 50 },
    Workload { name: "commit_long", clients: 1, work: Work::Commit(History::Long), target: 25 },
    Workload { name: "put_small", clients: 16, work: Work::Put(SMALL), target: 50 },
    Workload { name: "get_small", clients: 16, work: Work::Get(SMALL), target: 25 },
    Workload { name: "put_large", clients: 2, work: Work::Put(LARGE), target: 80 },
    Workload { name: "get_large", clients: 2, work: Work::Get(LARGE), target: 50 },
];

/// Runs the chosen workloads on one server, and reports its peak memory over all of them.
pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let chosen: Vec<_> = WORKLOADS.iter().filter(|workload| options.wants(workload.name)).collect();
    if chosen.is_empty() {
        return Ok(());
    }
    let server = options.start_server(&[])?;
    report.table(&["Workload", "Clients", "Reply", "Floeberg", "Floor", "Share of the floor", "Target"]);
    for workload in chosen {
        report.row(&workload.run(server.api(), options).context(workload.name)?);
    }
    report.figure("Peak memory over the timed workloads", &bytes(server.peak_memory()?), "150 MB");
    Ok(())
}

impl History {
    /// Creates a table with this history.
    pub fn create(self, api: &Api, options: &Options) -> Result<Table> {
        match self {
            Self::Short => Table::with_snapshots(api, options.sized(100), Summary::Bare),
            Self::Long => Table::with_snapshots(api, options.sized(10_000), Summary::Counters),
        }
    }
}

impl Workload {
    fn run(&self, api: &Api, options: &Options) -> Result<[String; 7]> {
        let mut clients = self.prepare(api, options)?;
        let reply = clients.first_mut().context("no clients")?.step(api, &mut api.connect()?)?;
        let (mut best, mut best_floor) = (0f64, 0f64);
        // The two take turns, so that a slow spell of the machine falls on both.
        for _ in 0..options.rounds {
            best = best.max(client::measure(api, &mut clients, options.seconds)?);
            let floor = floor::with_connections(&options.dir()?, self.clients, reply, |connections| {
                client::closed_loop(api, &mut clients.clone(), connections, options.seconds)
            })?;
            best_floor = best_floor.max(floor);
        }
        let speed = |rate: f64| match self.work {
            Work::Put(LARGE) | Work::Get(LARGE) => {
                format!("{} MB/s", count((rate * options.sized(LARGE) as f64 / 1e6) as usize))
            }
            _ => format!("{}/s", count(rate.round() as usize)),
        };
        Ok([
            format!("`{}`", self.name),
            self.clients.to_string(),
            bytes(reply as u64),
            speed(best),
            speed(best_floor),
            format!("{:.0}%", 100.0 * best / best_floor),
            format!("{}%", self.target),
        ])
    }

    fn prepare(&self, api: &Api, options: &Options) -> Result<Vec<Client>> {
        let shared = Table::create(api, &mut api.connect()?, Summary::Bare)?;
        let object = |size| Object::upload(api, &shared.bucket, options.sized(size));
        parallel::each(0..self.clients, |_| match self.work {
            Work::Load(history) => history.create(api, options).map(Client::Load),
            Work::Commit(history) => history.create(api, options).map(Client::Commit),
            Work::Put(size) => object(size).map(Client::Put),
            Work::Get(size) => object(size).map(Client::Get),
        })
    }
}
