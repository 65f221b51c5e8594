//! `floeberg backup`.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use backup::one_off::{self, Report};
use backup::{Chunks, Fault, Problems};
use futures_util::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::json;
use uuid::Uuid;

use crate::client::Client;
use crate::data_dir::read_master_key;
use crate::output::{Format, Output, counted, printable, spinner};
use crate::settings::backup_location;

/// Several times within the life of a hold, so that one renewal may fail.
const RENEWAL: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// A folder, or an s3://bucket/prefix that BACKUP_AWS_* say how to reach. It gets only what it lacks
    #[arg(value_name = "URL")]
    dest: String,

    /// Also read the whole backup back, and write again whatever is damaged there
    #[arg(long)]
    verify: bool,

    /// With --verify: make no backup and ask no server, but rehearse a restore of the newest one with this key
    #[arg(long, value_name = "FILE", requires = "verify")]
    master_key_file: Option<PathBuf>,

    #[command(flatten)]
    format: Format,
}

pub async fn run(options: &Options) -> Result<()> {
    if let Some(file) = &options.master_key_file {
        return crate::restore::rehearse(&options.dest, read_master_key(file)?, &options.format).await;
    }
    let location = backup_location(&options.dest)?;
    let (server, hold) = (Server(Client::from_env()?), format!("backup/v2/holds/{}", Uuid::new_v4()));
    server.0.call(Method::PUT, &hold, None).await?;
    let progress = spinner("Copying the records");
    let show = |done| progress.set_message(format!("Copying blobs: {done} done"));
    let report = tokio::select! {
        report = one_off::back_up(&server, &location, options.verify, show) => report,
        never = renew(&server.0, &hold) => match never {},
    };
    // A hold lapses by itself.
    let _ = server.0.call(Method::DELETE, &hold, None).await;
    drop(progress);
    let Report { records, blobs, copied, faults, replaced } = report?;
    let mut text = lines(&faults);
    text.extend(
        replaced.iter().map(|fault| printable(&format!("{fault}, and has been copied again")) + "\n"),
    );
    text += &format!(
        "Backed up to {records}: all records, and {} of which {copied} had to be copied.{}\n\
         The master key is not in the backup. Keep it too, somewhere else: without it nothing can be restored.",
        counted(blobs, "blob"),
        if options.verify { " Every file was read back." } else { "" }
    );
    let mut json = json!({"records": records, "blobs": blobs, "copied": copied});
    for (name, found) in
        [("faults", &faults), ("replaced", &replaced)].into_iter().filter(|(_, found)| !found.is_empty())
    {
        json[name] = json!(found);
    }
    options.format.print(Output { text, json })?;
    ensure!(
        faults.is_empty(),
        "the server has {}; all else is backed up",
        counted(faults.len() as u64, "damaged file")
    );
    ensure!(
        replaced.is_empty(),
        "{} had {}; the new backup is whole",
        location.url(),
        counted(replaced.len() as u64, "damaged file")
    );
    Ok(())
}

/// A line for each fault.
pub fn lines(faults: &[Fault]) -> String {
    faults.iter().map(|fault| printable(&fault.to_string()) + "\n").collect()
}

/// A hold that does lapse can only fail the backup, on a blob that was freed.
async fn renew(client: &Client, hold: &str) -> Infallible {
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Err(error) = client.call(Method::PUT, hold, None).await {
            eprintln!("warning: cannot keep reclaim suspended: {error:#}");
        }
    }
}

struct Server(Client);

impl Server {
    async fn download(&self, method: Method, route: &str) -> backup::Result<Chunks> {
        Ok(self.0.download(method, route).await.map_err(failed)?.map_err(failed).boxed())
    }
}

impl one_off::Server for Server {
    async fn snapshot(&self) -> backup::Result<Chunks> {
        self.download(Method::POST, "backup/v2/snapshot").await
    }

    async fn blob(&self, id: Uuid) -> backup::Result<Chunks> {
        self.download(Method::GET, &format!("backup/v2/blobs/{id}")).await
    }

    async fn name(&self, problems: &Problems) -> backup::Result<Vec<Fault>> {
        let reply = self.0.call(Method::POST, "backup/v2/faults", Some(&json!(problems))).await;
        reply.and_then(|reply| Ok(serde_json::from_value(reply)?)).map_err(failed)
    }
}

fn failed(error: anyhow::Error) -> backup::Error {
    backup::Error::Server(format!("{error:#}"))
}
