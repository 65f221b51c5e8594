//! The options that the subcommands of a family, such as `floeberg table`, share.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::bucket::Within;
use crate::client::Client;
use crate::output::{Format, Output};

#[derive(Args)]
pub struct Family<C: Subcommand> {
    #[command(flatten)]
    format: Format,
    #[command(subcommand)]
    command: C,
}

#[derive(Args)]
pub struct BucketFamily<C: Subcommand> {
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    family: Family<C>,
}

impl<C: Subcommand> Family<C> {
    pub async fn run(self, run: impl AsyncFnOnce(&Client, C) -> Result<Output>) -> Result<()> {
        self.format.print(run(&Client::from_env()?, self.command).await?)
    }
}

impl<C: Subcommand> BucketFamily<C> {
    pub async fn run(self, run: impl AsyncFnOnce(&Client, &str, C) -> Result<Output>) -> Result<()> {
        self.family.run(async |client, command| run(client, &self.within.bucket, command).await).await
    }
}
