//! `floeberg promote`.

use anyhow::{Result, ensure};
use http::Method;

use crate::client::Client;
use crate::output::{Format, Output, spinner};

#[derive(clap::Args)]
pub struct Options {
    /// Confirm that the present primary, if it still runs, is to stop taking writes
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    format: Format,
}

pub async fn run(options: &Options) -> Result<()> {
    ensure!(
        options.yes,
        "this makes the server the primary. The present one stops taking writes, and what it has not shipped is lost: \
         give --yes to go ahead"
    );
    let progress = spinner("Promoting");
    let json = Client::from_env()?.call(Method::POST, "backup/promote", None).await?;
    drop(progress);
    options
        .format
        .print(Output { text: "This server is now the primary, and keeps the backup.".into(), json })
}
