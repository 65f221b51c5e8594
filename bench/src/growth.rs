//! What changes when there is ten times as much.

use std::thread;
use std::time::Duration;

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
const TURNS: u32 = 5;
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
    let mut stored_after = |commits| {
        let mut connection = server.api().connect()?;
        while table.len() < commits {
            table.commit(server.api(), &mut connection, 1, 0)?;
        }
        let stored = reclaimed_size(&mut server)?;
        table.check(server.api())?;
        anyhow::Ok(stored)
    };
    let (few, many) = (stored_after(sizes[0])?, stored_after(sizes[1])?);
    let case = format!("Stored after {} commits, none expired", then(sizes));
    let figure = format!("{} then {}: {:.1}x", bytes(few), bytes(many), many as f64 / few as f64);
    report.figure(&case, &figure, "15x", many <= 15 * few);
    Ok(())
}

/// Loads, commits, listings and the start, among many tables.
pub fn many_tables(options: &Options, report: &mut Report) -> Result<()> {
    let sizes = [options.sized(10_000), options.sized(100_000)];
    let names = ["Load", "Commit", "One page of a listing"];
    let mut server = slowdowns(options, report, names, "tables", sizes, |api, tables| {
        fill(api, tables, |connection, _| Table::create(api, connection, Summary::Bare).map(drop))?;
        let (read, written) = (History::Short.create(api, options)?, History::Short.create(api, options)?);
        let page = format!("{}?pageToken=&pageSize={}", api.tables(), options.sized(PAGE));
        Ok([Client::Load(read), Client::Commit(written), Client::ListTables(page)])
    })?;
    server.restart()?;
    let case = format!("Start to `/readyz`, with {} tables", count(sizes[1]));
    report.figure(&case, &millis(server.start_time()), "100 ms", server.start_time() <= START);
    Ok(())
}

/// Reads and listings, among many objects of one table.
pub fn many_objects(options: &Options, report: &mut Report) -> Result<()> {
    let sizes = [options.sized(100_000), options.sized(1_000_000)];
    slowdowns(options, report, ["Get", "One page of a listing"], "objects", sizes, |api, objects| {
        let bucket = Table::create(api, &mut api.connect()?, Summary::Bare)?.bucket().to_owned();
        fill(api, objects, |connection, index| {
            let upload = api.presign("PUT", &format!("/{bucket}/data/{index:07}"))?;
            connection.fetch(upload.with(client::random_bytes(OBJECT_SIZE).as_slice())).map(drop)
        })?;
        let (keys, middle) = (options.sized(PAGE), objects / 2);
        let page = format!("/{bucket}?list-type=2&max-keys={keys}&start-after=data%2F{middle:07}");
        Ok([
            Client::Get(Object::upload(api, &bucket, OBJECT_SIZE)?),
            Client::List(api.presign("GET", &page)?),
        ])
    })
    .map(drop)
}

fn fill(api: &Api, count: usize, add: impl Fn(&mut Connection, usize) -> Result<()> + Sync) -> Result<()> {
    parallel::each(0..FILLERS, |filler| {
        let mut connection = api.connect()?;
        (filler..count).step_by(FILLERS).try_for_each(|index| add(&mut connection, index))
    })
    .map(drop)
}

/// Fills one server to each size with `prepare`, and reports how much slower each client is on the larger, which it
/// returns. The two take short turns, so that a slow spell of the machine is not taken for growth.
fn slowdowns<const N: usize>(
    options: &Options,
    report: &mut Report,
    names: [&str; N],
    things: &str,
    sizes: [usize; 2],
    prepare: impl Fn(&Api, usize) -> Result<[Client; N]>,
) -> Result<Server> {
    let (small, large) = (options.start_server(&[])?, options.start_server(&[])?);
    let pairs = prepare(small.api(), sizes[0])?.into_iter().zip(prepare(large.api(), sizes[1])?);
    let turn = options.seconds / (TURNS * 2);
    for (name, (on_small, on_large)) in names.into_iter().zip(pairs) {
        let (mut on_small, mut on_large, mut few, mut many) = ([on_small], [on_large], 0f64, 0f64);
        for _ in 0..options.rounds * TURNS {
            few = few.max(client::measure(small.api(), &mut on_small, turn)?);
            many = many.max(client::measure(large.api(), &mut on_large, turn)?);
        }
        let figure = format!("{:.0} then {:.0} µs: {:.2}x", 1e6 / few, 1e6 / many, few / many);
        report.figure(&format!("{name}, among {} {things}", then(sizes)), &figure, "1.5x", few / many <= 1.5);
    }
    Ok(large)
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
