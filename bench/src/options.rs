//! The command line.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};

use crate::CASES;
use crate::peer::Peer;
use crate::server::Server;
use crate::services::Services;
use crate::speed::WORKLOADS;

/// The name that stands for every timed workload.
const SPEED: &str = "speed";

/// Measures a real Floeberg server beside the floor and any peers, and prints the results as Markdown.
#[derive(Parser)]
pub struct Options {
    /// What to run; `speed` is every timed workload [default: everything]
    #[arg(value_parser = names())]
    workloads: Vec<String>,
    /// How long each round lasts
    #[arg(long, default_value = "5", value_parser = seconds)]
    pub seconds: Duration,
    /// How many rounds to take the best of
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Divide every size by this. Only for checking that the benchmark runs
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub shrink: u32,
    /// The `floeberg` binary to measure [default: a release build of this checkout]
    #[arg(long)]
    server: Option<PathBuf>,
    /// Where the server and the floor keep their files [default: beside this program]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// A postgres:// URL on which each server gets a database of its own, made and dropped with psql
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// An s3://bucket/prefix under which each server gets a prefix of its own, which is left behind
    #[arg(long, value_name = "URL")]
    storage: Option<String>,
    /// A running catalog or store to measure too, as in `Other,uri=http://127.0.0.1:8181/catalog,warehouse=w`
    #[arg(long = "peer", value_name = "NAME,KEY=VALUE,...")]
    pub peers: Vec<Peer>,
    /// How many seconds a peer may keep a request waiting
    #[arg(long, default_value = "30", value_parser = seconds)]
    pub patience: Duration,
}

impl Options {
    /// Whether the workload or case of this name was asked for.
    pub fn wants(&self, name: &str) -> bool {
        let timed = WORKLOADS.iter().any(|workload| workload.name == name);
        self.workloads.is_empty()
            || self.workloads.iter().any(|asked| asked == name || (timed && asked == SPEED))
    }

    /// A size, after `--shrink`.
    pub fn sized(&self, full: usize) -> usize {
        full.div_ceil(self.shrink as usize)
    }

    /// Where files go. Not the system's temporary directory, which may be in memory and sync nothing.
    pub fn dir(&self) -> Result<PathBuf> {
        self.dir.clone().map_or_else(own_dir, Ok)
    }

    /// Builds the server, unless one was named.
    pub fn build_server(&self) -> Result<()> {
        if self.server.is_some() {
            return Ok(());
        }
        ensure!(!cfg!(debug_assertions), "run the benchmark with --release, or name a binary with --server");
        let mut build = Command::new(env!("CARGO"));
        build.current_dir(env!("CARGO_MANIFEST_DIR"));
        build.args(["build", "--release", "--locked", "--package", "floeberg", "--target-dir"]);
        ensure!(build.arg(own_dir()?.join("..")).status()?.success(), "the server did not build");
        Ok(())
    }

    /// Starts a server with no data.
    pub fn start_server(&self, flags: &'static [&'static str]) -> Result<Server> {
        let built = own_dir()?.join("floeberg");
        let services = Services::create(self.database.as_deref(), self.storage.as_deref())?;
        Server::start(self.server.as_ref().unwrap_or(&built), &self.dir()?, flags, services)
    }
}

fn own_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.parent().context("this program is in no directory")?.to_owned())
}

fn names() -> PossibleValuesParser {
    let timed = WORKLOADS.iter().map(|workload| workload.name);
    PossibleValuesParser::new([SPEED].into_iter().chain(timed).chain(CASES.map(|(name, _)| name)))
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
