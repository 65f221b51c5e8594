//! Floeberg's benchmark. `docs/design/benchmark.md` gives the method.

mod api;
mod client;
mod floor;
mod growth;
mod lance;
mod memory;
mod options;
mod parallel;
mod peer;
mod policy;
mod report;
mod server;
mod services;
mod speed;
mod store;
mod table;
mod wire;

use std::fs;

use anyhow::{Result, ensure};
use clap::Parser;

use options::Options;
use report::Report;

type Case = fn(&Options, &mut Report) -> Result<()>;

/// The cases of memory and growth. Each starts a server of its own.
const CASES: [(&str, Case); 9] = [
    ("idle", memory::idle),
    ("big_commit", memory::big_commit),
    ("big_commits", memory::big_commits),
    ("huge_object", memory::huge_object),
    ("long_policy", policy::long_policy),
    ("lance", lance::lance),
    ("history", growth::history),
    ("many_tables", growth::many_tables),
    ("many_objects", growth::many_objects),
];

fn main() -> Result<()> {
    let options = Options::parse();
    options.build_server()?;
    let (cores, seconds) = (std::thread::available_parallelism()?, options.seconds.as_secs_f64());
    println!("{cores} cores of {}; best of {} rounds of {seconds} s.", processor(), options.rounds);
    if options.shrink > 1 {
        println!("Sizes are divided by {}, so the targets do not apply.", options.shrink);
    }
    let mut report = Report::default();
    let chosen = CASES.into_iter().filter(|(name, _)| options.wants(name));
    let mut failed = Vec::new();
    for (name, case) in [("speed", speed::run as Case)].into_iter().chain(chosen) {
        if let Err(error) = case(&options, &mut report) {
            eprintln!("error: {name}: {error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "Floeberg failed in {}", failed.join(", "));
    Ok(())
}

fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or("an unknown processor", |(_, name)| name.trim()).to_owned()
}
