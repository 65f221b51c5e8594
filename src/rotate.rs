//! `floeberg rotate-key`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use catalog::{Catalog, Clock, Parts, Rewrapped};
use serde_json::json;

use crate::output::{Format, Output, counted, spinner};
use crate::settings::Location;

#[derive(clap::Args)]
pub struct Options {
    /// A file with the 64 hex digits of the new master key
    #[arg(long, value_name = "FILE")]
    new_master_key_file: PathBuf,

    #[command(flatten)]
    location: Location,

    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { new_master_key_file, location, format }: &Options) -> Result<()> {
    let (data, old_file) = (location.data_dir()?, location.master_key_file.as_deref());
    ensure!(
        location.database.is_some() || data.database().exists(),
        "{} holds no database: give the server's --data or --database",
        location.data.display()
    );
    let (old, new) =
        (data.existing_master_key(old_file)?, data.existing_master_key(Some(new_master_key_file))?);
    let _lock = data.lock()?;
    let progress = spinner("Wrapping the keys anew");
    let (store, storage) = (location.open_store().await?, location.open_storage()?);
    objects::switch_master_key(&store, storage.clone(), &old, &new).await?;
    if old_file.is_none() {
        data.replace_master_key(&new)?;
    }
    let parts =
        Parts { store, storage, master_key: new, settings: Default::default(), clock: Clock::default() };
    let Rewrapped { blob_keys, secret_keys } = Catalog::open(parts).await?.operator.rewrap_keys().await?;
    drop(progress);
    let next = match old_file {
        Some(_) => format!("Start every node with --master-key-file {}", new_master_key_file.display()),
        None => "The new key is in the data directory: start the server as before".into(),
    };
    let text = format!(
        "Rewrapped {} and {}. {next}.\nKeep the old key for as long as you keep backups from before now.",
        counted(blob_keys, "blob key"),
        counted(secret_keys, "secret key")
    );
    format.print(Output { text, json: json!({"blob-keys": blob_keys, "secret-keys": secret_keys}) })
}
