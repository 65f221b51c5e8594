//! The `floeberg` binary: settings, wiring and the command line.

mod account;
mod backup;
mod check;
mod client;
mod data_dir;
mod env;
mod maintain;
mod moving;
mod rotate;
mod serve;
mod settings;
mod sources;
mod table;
mod table_name;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

/// A request that waits for the upstream holds a thread. With more threads than connections, an upstream
/// that stalls cannot hold up the database too.
const BLOCKING_THREADS: usize = serve::MAX_CONNECTIONS + 512;

/// An Iceberg catalog and the encrypted S3 storage under it, in one binary.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<settings::Settings>),
    /// Print the variables that point clients, and the commands below, at the server
    Env(env::Options),
    /// List tables, and restore or purge dropped ones
    Table(table::Options),
    /// Compact a table, expire its old snapshots and remove its orphan files, now
    Maintain(maintain::Options),
    /// Change the paths in any table's metadata, without a server and without touching its data
    RewritePath(moving::rewrite_path::Options),
    /// Bring in a table, with its snapshots and refs
    Import(moving::import::Options),
    /// Write a table out as plain Iceberg, which any engine opens without Floeberg
    Export(moving::export::Options),
    /// Make and manage accounts
    Account(account::Options),
    /// Prove that every snapshot's files exist and that every stored object is whole
    Check(check::Options),
    /// Copy everything but the master key to a directory, while the server runs
    Backup(backup::Backup),
    /// Fill an empty database and storage from a backup, without a server
    Restore(backup::Restore),
    /// Change the master key of a stopped server, without rewriting its data
    RotateKey(rotate::Options),
}

fn main() -> ExitCode {
    let runtime = Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run())) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    match settings::parse::<Cli>()?.command {
        Command::Serve(settings) => serve::run(*settings).await,
        Command::Env(options) => env::run(&options),
        Command::Check(options) => check::run(&options).await,
        Command::Backup(options) => backup::backup(&options).await,
        Command::Restore(options) => backup::restore(&options).await,
        Command::RotateKey(options) => rotate::run(&options).await,
        Command::Table(options) => table::run(options).await,
        Command::Maintain(options) => maintain::run(options).await,
        Command::RewritePath(options) => moving::rewrite_path::run(&options),
        Command::Import(options) => moving::import::run(&options),
        Command::Export(options) => moving::export::run(options).await,
        Command::Account(options) => account::run(options).await,
    }
}
