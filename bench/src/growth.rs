//! What changes when there is ten times as much.

use std::time::Duration;
use std::{slice, thread};

use anyhow::Result;

use crate::api::Api;
use crate::client::{self, Client, Object};
use crate::memory::START;
use crate::options::Options;
use crate::parallel;
use crate::report::{Report, bytes, count, millis};
use crate::server::Server;
use crate::speed::History;
use crate::table::{Summary, Table};
use crate::wire::Connection;

const FILLERS: usize = 64;
const TURNS: u32 = 3;
const OBJECT_SIZE: usize = 100;
/// Entries in one page of a listing.
const PAGE: usize = 1000;
const QUICK_RECLAIM: &[&str] = &["--reclaim-grace", "1s", "--reclaim-interval", "1s"];
/// Long enough for a superseded document, and then its blob, to pass their grace and meet a reclaim.
const RECLAIM_WAIT: Duration = Duration::from_secs(5);

/// Bytes stored for a history from which nothing is expired.
pub fn history(options: &Options, report: &mut Report) -> Result<()> {
    let mut server = options.start_server(QUICK_RECLAIM)?;
    let mut table = Table::with_snapshots(server.api(), 0, Summary::Counters)?;
    let sizes = [options.sized(1000), options.sized(10_000)];
    let [few, many] = at_each(sizes, |_, commits| {
        let mut connection = server.api().connect()?;
        while table.len() < commits {
            table.commit(server.api(), &mut connection, 1, 0)?;
        }
        let stored = reclaimed_size(&mut server)?;
        table.check(server.api())?;
        Ok(stored)
    })?;
    let case = format!("Stored after {} commits, none expired", then(sizes));
    let figure = format!("{} then {}: {:.1}x", bytes(few), bytes(many), many as f64 / few as f64);
    report.figure(&case, &figure, "15x", many <= 15 * few);
    Ok(())
}

/// Loads, commits, listings and the start, among many tables.
pub fn many_tables(options: &Options, report: &mut Report) -> Result<()> {
    let mut server = options.start_server(&[])?;
    let api = server.api();
    let sizes = [options.sized(10_000), options.sized(100_000)];
    let rates = at_each(sizes, |from, to| {
        fill(api, from, to, |connection, _| Table::create(api, connection, Summary::Bare).map(drop))?;
        let table = History::Short.create(api, options)?;
        let page = format!("{}?pageToken=&pageSize={}", api.tables(), options.sized(PAGE));
        best(api, options, [Client::Load(table.clone()), Client::Commit(table), Client::ListTables(page)])
    })?;
    slowdowns(report, ["Load", "Commit", "One page of a listing"], &format!("{} tables", then(sizes)), rates);
    server.restart()?;
    let case = format!("Start to `/readyz`, with {} tables", count(sizes[1]));
    report.figure(&case, &millis(server.start_time()), "100 ms", server.start_time() <= START);
    Ok(())
}

/// Reads and listings, among many objects of one table.
pub fn many_objects(options: &Options, report: &mut Report) -> Result<()> {
    let server = options.start_server(&[])?;
    let api = server.api();
    let bucket = Table::create(api, &mut api.connect()?, Summary::Bare)?.bucket().to_owned();
    let sizes = [options.sized(100_000), options.sized(1_000_000)];
    let rates = at_each(sizes, |from, to| {
        fill(api, from, to, |connection, index| {
            let upload = api.presign("PUT", &format!("/{bucket}/data/{index:07}"))?;
            connection.fetch(upload.with(client::random_bytes(OBJECT_SIZE).as_slice())).map(drop)
        })?;
        let (keys, middle) = (options.sized(PAGE), to / 2);
        let page = format!("/{bucket}?list-type=2&max-keys={keys}&start-after=data%2F{middle:07}");
        let get = Client::Get(Object::upload(api, &bucket, OBJECT_SIZE)?);
        best(api, options, [get, Client::List(api.presign("GET", &page)?)])
    })?;
    slowdowns(report, ["Get", "One page of a listing"], &format!("{} objects", then(sizes)), rates);
    Ok(())
}

/// Calls `grow_and_measure(from, to)` for the smaller size, then for the larger.
fn at_each<T>(
    [few, many]: [usize; 2],
    mut grow_and_measure: impl FnMut(usize, usize) -> Result<T>,
) -> Result<[T; 2]> {
    Ok([grow_and_measure(0, few)?, grow_and_measure(few, many)?])
}

fn fill(
    api: &Api,
    from: usize,
    to: usize,
    add: impl Fn(&mut Connection, usize) -> Result<()> + Sync,
) -> Result<()> {
    parallel::each(0..FILLERS, |filler| {
        let mut connection = api.connect()?;
        (from + filler..to).step_by(FILLERS).try_for_each(|index| add(&mut connection, index))
    })
    .map(drop)
}

/// The best rate of each client, alone. The two sizes cannot take turns, so a round is cut into short ones: their
/// best depends less on the machine's slow spells. Together the clients take as long as one workload does.
fn best<const N: usize>(api: &Api, options: &Options, clients: [Client; N]) -> Result<[f64; N]> {
    let (turns, mut rates) = (options.rounds * TURNS, [0f64; N]);
    let time = options.seconds / TURNS / N as u32;
    for (mut client, best) in clients.into_iter().zip(&mut rates) {
        for _ in 0..turns {
            *best = best.max(client::measure(api, slice::from_mut(&mut client), time)?);
        }
    }
    Ok(rates)
}

fn slowdowns<const N: usize>(report: &mut Report, names: [&str; N], among: &str, [few, many]: [[f64; N]; 2]) {
    for ((name, few), many) in names.into_iter().zip(few).zip(many) {
        let figure = format!("{:.0} then {:.0} µs: {:.2}x", 1e6 / few, 1e6 / many, few / many);
        report.figure(&format!("{name}, among {among}"), &figure, "1.5x", few / many <= 1.5);
    }
}

fn reclaimed_size(server: &mut Server) -> Result<u64> {
    let mut before = u64::MAX;
    loop {
        thread::sleep(RECLAIM_WAIT);
        // A stop folds the write-ahead log into the database, which leaves only what is kept.
        server.restart()?;
        let now = server.stored_bytes()?;
        if now >= before {
            return Ok(now);
        }
        before = now;
    }
}

fn then([few, many]: [usize; 2]) -> String {
    format!("{} then {}", count(few), count(many))
}
