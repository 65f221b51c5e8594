//! What the server holds in memory when idle, and when given the largest inputs.

use std::io::{self, Write, sink};
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::api::Api;
use crate::client::{Client, random_bytes};
use crate::options::Options;
use crate::parallel;
use crate::report::{Report, bytes, millis};
use crate::speed::History;
use crate::table::{Summary, Table};
use crate::wire::{Body, Refused};

/// Enough snapshots for a document of 50 MB.
const BIG_HISTORY: usize = 125_000;
const HUGE_OBJECT: usize = 5 << 30;
/// A prime, so that no two frames or buffers of the huge object are alike.
const PATTERN: usize = 1_000_003;
const SETTLE: Duration = Duration::from_millis(500);
const MB: u64 = 1_000_000;
/// The target for a start.
pub const START: Duration = Duration::from_millis(100);

/// Start time and memory on a new data directory.
pub fn idle(options: &Options, report: &mut Report) -> Result<()> {
    let mut server = options.start_server(&[])?;
    let first = server.start_time();
    thread::sleep(SETTLE);
    let memory = server.memory()?;
    report.figure("Idle memory", &bytes(memory), "30 MB", memory <= 30 * MB);
    server.restart()?;
    let times = format!("{} the first time, then {}", millis(first), millis(server.start_time()));
    report.figure("Start to `/readyz`, empty", &times, "100 ms", first.max(server.start_time()) <= START);
    Ok(())
}

/// One commit on a big document that is in no cache, while another table is in use.
pub fn big_commit(options: &Options, report: &mut Report) -> Result<()> {
    let mut server = options.start_server(&[])?;
    let mut table = Table::with_snapshots(server.api(), options.sized(BIG_HISTORY), Summary::Counters)?;
    let other = History::Short.create(server.api(), options)?;
    server.restart()?;
    let api = server.api();
    let ((size, took), p99) = beside(api, other, || {
        let began = Instant::now();
        Ok((table.commit(api, &mut api.connect()?, 1, 1)?, began.elapsed()))
    })?;
    let case = format!("One commit on a {} document", bytes(size as u64));
    let peak = server.peak_memory()?;
    report.figure(&case, &format!("{}, in {}", bytes(peak), millis(took)), "250 MB", peak <= 250 * MB);
    report.figure("Another table's p99 meanwhile", &millis(p99), "20 ms", p99 < Duration::from_millis(20));
    table.check(api)
}

/// Four rival commits on each of 16 big documents, all at once.
pub fn big_commits(options: &Options, report: &mut Report) -> Result<()> {
    const TABLES: usize = 16;
    const RIVALS: usize = 4;
    let mut server = options.start_server(&[])?;
    let create = |_| Table::with_snapshots(server.api(), options.sized(BIG_HISTORY), Summary::Counters);
    let build_half = |_| (0..TABLES / 2).map(create).collect::<Result<Vec<_>>>();
    let mut tables = parallel::each(0..2, build_half)?.concat();
    let other = History::Short.create(server.api(), options)?;
    server.restart()?;
    let (api, ready) = (server.api(), Barrier::new(TABLES * RIVALS));
    let connections = (0..TABLES * RIVALS).map(|_| api.connect()).collect::<Result<Vec<_>>>()?;
    let (outcomes, p99) = beside(api, other, || {
        parallel::each(tables.iter().cycle().zip(connections), |(table, mut connection)| {
            let commit = table.prepare(1, 1);
            ready.wait();
            let reply = connection.exchange(api.post(&table.path, &commit.json), &mut sink());
            Ok((status_of_rival(reply)?, commit))
        })
    })?;
    let peak = server.peak_memory()?;
    let tally = [200, 409, 429]
        .map(|code| format!("{} × {code}", outcomes.iter().filter(|(status, _)| *status == code).count()));
    let figure = format!("{}; {}", bytes(peak), tally.join(", "));
    report.figure("64 such commits at once, on 16 tables", &figure, "1 GB", peak < 1000 * MB);
    report.figure("Another table's p99 during the 64", &millis(p99), "none", true);
    for (index, (status, commit)) in outcomes.into_iter().enumerate() {
        if status == 200 {
            tables[index % TABLES].acknowledge(commit);
        }
    }
    tables.iter().try_for_each(|table| table.check(api))
}

/// The largest object that one request may carry, up and down again.
pub fn huge_object(options: &Options, report: &mut Report) -> Result<()> {
    let server = options.start_server(&[])?;
    let (api, idle) = (server.api(), server.memory()?);
    let connection = &mut api.connect()?;
    let target = format!("/{}/data/huge", Table::create(api, connection, Summary::Bare)?.bucket());
    let (block, length) = (&random_bytes(PATTERN), options.sized(HUGE_OBJECT));
    connection.fetch(api.presign("PUT", &target)?.with(Body { block, length }))?;
    let read = connection.exchange(api.presign("GET", &target)?.bare(), &mut Repeats { block, offset: 0 })?;
    ensure!(read == length, "{read} of {length} bytes came back");
    let case = format!("A {:.1} GiB upload and download", length as f64 / f64::from(1 << 30));
    let growth = server.peak_memory()?.saturating_sub(idle);
    report.figure(&case, &format!("{} more than idle", bytes(growth)), "64 MB more", growth <= 64 * MB);
    Ok(())
}

/// A rival may lose or be told to wait. Any other refusal is an error.
fn status_of_rival(reply: Result<usize>) -> Result<u16> {
    let Err(error) = reply else { return Ok(200) };
    let status = error.downcast_ref::<Refused>().map(|refused| refused.status);
    status.filter(|status| [409, 429].contains(status)).ok_or(error)
}

/// Runs `work` while one client commits to `other` and loads it, in turn. Returns that client's p99 too.
fn beside<T: Send>(
    api: &Api,
    other: Table,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, Duration)> {
    let mut connection = api.connect()?;
    let mut clients = [Client::Load(other.clone()), Client::Commit(other)];
    clients[0].step(api, &mut connection)?;
    let mut times = Vec::new();
    let outcome = thread::scope(|scope| {
        let worker = scope.spawn(work);
        while times.is_empty() || !worker.is_finished() {
            for client in &mut clients {
                let began = Instant::now();
                client.step(api, &mut connection)?;
                times.push(began.elapsed());
            }
        }
        parallel::join(worker)
    })?;
    clients[1].check(api)?;
    times.sort_unstable();
    Ok((outcome, times[times.len() * 99 / 100]))
}

/// A sink that takes only `block`, over and over.
struct Repeats<'a> {
    block: &'a [u8],
    offset: usize,
}

impl Write for Repeats<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let expected = &self.block[self.offset..];
        let length = bytes.len().min(expected.len());
        if bytes[..length] != expected[..length] {
            return Err(io::Error::other("the download differs from the upload"));
        }
        self.offset = (self.offset + length) % self.block.len();
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
