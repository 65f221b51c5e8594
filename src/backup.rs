//! `floeberg backup` and `floeberg restore`.

use std::convert::Infallible;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use objects::backup::{self, Archive, Draft};
use serde_json::json;
use uuid::Uuid;

use crate::client::Client;
use crate::output::{Format, Output, counted, spinner};
use crate::settings::{Location, local_path};

/// Blobs that are fetched at once.
const COPIES: usize = 8;
/// Several times within the life of a hold, so that one renewal may fail.
const RENEWAL: Duration = Duration::from_secs(60);
/// A node behind a load balancer may stop at any time.
const TRIES: usize = 3;

#[derive(clap::Args)]
pub struct Backup {
    /// A directory. One that holds earlier backups gets only the blobs that it lacks
    #[arg(value_parser = local_path())]
    dest: PathBuf,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A backup directory, for its newest backup, or one of the `records-*` files in it
    #[arg(value_parser = local_path())]
    source: PathBuf,

    #[command(flatten)]
    target: Location,

    #[command(flatten)]
    format: Format,
}

pub async fn backup(options: &Backup) -> Result<()> {
    let (client, hold) = (Client::from_env()?, format!("backup/holds/{}", Uuid::new_v4()));
    let draft = Draft::begin(&options.dest)?;
    client.call(Method::PUT, &hold, None).await?;
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string();
    let copied = tokio::select! {
        copied = copy(&client, &draft) => copied,
        never = renew(&client, &hold) => match never {},
    };
    // A hold lapses by itself.
    let _ = client.call(Method::DELETE, &hold, None).await;
    let (new, all) = copied?;
    let records = draft.finish(&time)?.display().to_string();
    let text = format!(
        "Backed up to {records}: all records, and {} of which {new} had to be copied.\n\
         The master key is not in the backup. Keep it too, somewhere else: without it nothing can be restored.",
        counted(all, "blob")
    );
    options.format.print(Output { text, json: json!({"records": records, "blobs": all, "copied": new}) })
}

/// A hold that does lapse can only fail the backup, on a blob that is missing.
async fn renew(client: &Client, hold: &str) -> Infallible {
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Err(error) = client.call(Method::PUT, hold, None).await {
            eprintln!("warning: cannot keep reclaim suspended: {error:#}");
        }
    }
}

/// Returns how many blobs were copied, and how many the backup has.
async fn copy(client: &Client, draft: &Draft) -> Result<(u64, u64)> {
    let progress = spinner("Copying the records");
    let mut file = draft.create_records()?;
    let fetched = client.download(Method::POST, "backup/records", |bytes| Ok(file.write_all(bytes)?)).await;
    fetched.context("cannot copy the records")?;
    let copies = stream::iter(draft.accept_records()?.blobs()?).map(async |blob| {
        let (id, _) = blob?;
        if draft.has_blob(id) {
            return Ok(0);
        }
        for _ in 1..TRIES {
            if copy_blob(client, draft, id).await.is_ok() {
                return Ok(1);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        copy_blob(client, draft, id).await.map(|()| 1).with_context(|| format!("cannot copy blob {id}"))
    });
    copies
        .buffer_unordered(COPIES)
        .try_fold((0, 0), async |(new, all), copied| {
            progress.set_message(format!("Copying blobs: {} done", all + 1));
            Ok((new + copied, all + 1))
        })
        .await
}

async fn copy_blob(client: &Client, draft: &Draft, id: Uuid) -> Result<()> {
    let mut copy = draft.create_blob(id)?;
    client.download(Method::GET, &format!("backup/blobs/{id}"), |bytes| Ok(copy.write(bytes)?)).await?;
    Ok(draft.accept_blob(id, copy)?)
}

pub async fn restore(Restore { source, target, format }: &Restore) -> Result<()> {
    let archive = Archive::open(source)?;
    let (data, shown) = (target.data_dir()?, archive.records.path().display().to_string());
    let master_key = data.existing_master_key(target.master_key_file.as_deref())?;
    let _lock = data.lock()?;
    let progress = spinner("Restoring");
    let blobs = backup::restore(archive, &master_key, &target.connect()?, target.open_storage()?).await?;
    drop(progress);
    let text = format!(
        "Restored {shown}: all records and {}. Start `floeberg serve` with these same settings.",
        counted(blobs, "blob")
    );
    format.print(Output { text, json: json!({"records": shown, "blobs": blobs}) })
}
