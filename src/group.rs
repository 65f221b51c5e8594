//! The options that the subcommands of a group, such as `floeberg table`, share.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::bucket::Within;
use crate::client::Client;
use crate::output::{Format, Output};

#[derive(Args)]
pub struct Group<C: Subcommand> {
    #[command(flatten)]
    format: Format,
    #[command(subcommand)]
    command: C,
}

#[derive(Args)]
pub struct BucketGroup<C: Subcommand> {
    #[command(flatten)]
    within: Within,
    #[command(flatten)]
    group: Group<C>,
}

impl<C: Subcommand> Group<C> {
    pub async fn run(self, run: impl AsyncFnOnce(&Client, C) -> Result<Output>) -> Result<()> {
        self.format.print(run(&Client::from_env()?, self.command).await?)
    }
}

impl<C: Subcommand> BucketGroup<C> {
    pub async fn run(self, run: impl AsyncFnOnce(&Client, &str, C) -> Result<Output>) -> Result<()> {
        self.group.run(async |client, command| run(client, &self.within.bucket, command).await).await
    }
}
