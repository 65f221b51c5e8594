//! Floeberg's benchmark. `docs/performance.md` gives the method.

mod api;
mod client;
mod floor;
mod growth;
mod lance;
mod memory;
mod options;
mod parallel;
mod policy;
mod report;
mod server;
mod services;
mod speed;
mod table;
mod wire;

use anyhow::{Context, Result};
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
    println!("{cores} cores; best of {} rounds of {seconds} s.", options.rounds);
    if options.shrink > 1 {
        println!("Sizes are divided by {}, so the targets do not apply.", options.shrink);
    }
    let mut report = Report::default();
    speed::run(&options, &mut report)?;
    for (name, case) in CASES {
        if options.wants(name) {
            case(&options, &mut report).context(name)?;
        }
    }
    Ok(())
}
