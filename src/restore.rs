//! `floeberg restore`.

use anyhow::{Result, ensure};
use backup::{Restored, Source, Target, View};
use blob::MasterKey;
use serde_json::json;
use store::dump;

use crate::data_dir::DataDir;
use crate::moving::export::Exporter;
use crate::output::{Format, Output, counted, spinner};
use crate::settings::{Location, backup_location, instant};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    /// A backup's folder or s3:// URL, for its newest state, or one of the `records-*` files in it
    #[arg(value_name = "URL")]
    source: String,

    /// Bring back the state at this time, such as 2026-03-02T09:30:00Z, or of this age, such as 2h
    #[arg(long, value_name = "TIME", value_parser = instant)]
    at: Option<i64>,

    /// Restore no server, but export this one table as plain Iceberg
    #[arg(long, value_name = "NAMESPACE.TABLE", requires = "to")]
    table: Option<TableName>,

    /// With --table: the folder of the plain table, as a path or URL
    #[arg(long, value_name = "URL", requires = "table")]
    to: Option<String>,

    /// With --table: the table bucket, by name or ARN [default: warehouse]
    #[arg(long, requires = "table")]
    bucket: Option<String>,

    #[command(flatten)]
    target: Location,

    #[command(flatten)]
    format: Format,
}

pub async fn run(Options { source, at, table, to, bucket, target, format }: &Options) -> Result<()> {
    let data = target.data_dir()?;
    let (location, records) = locate(source)?;
    ensure!(records.is_none() || at.is_none(), "give either a `records-*` file or --at");
    let master_key = data.existing_master_key(target.master_key_file.as_deref())?;
    let source = Source { location, master_key, records, at: *at, follow: false };
    if let Some((table, to)) = table.as_ref().zip(to.as_ref()) {
        return export(&source, bucket.as_deref().unwrap_or(catalog::DEFAULT_BUCKET), table, to, format)
            .await;
    }
    let _lock = data.lock()?;
    let progress = spinner("Restoring");
    let restored = into(&source, target, &data).await?;
    drop(progress);
    report(format, "Restored", " Start `floeberg serve` with these same settings.", &restored)?;
    let count = counted(restored.faults.len() as u64, "damaged file");
    ensure!(restored.faults.is_empty(), "the backup has {count}; all else is restored");
    Ok(())
}

/// Reads the records, and of the blobs only those of the table.
async fn export(source: &Source, bucket: &str, table: &TableName, to: &str, format: &Format) -> Result<()> {
    let progress = spinner("Reading the records");
    let view = View::open(source).await?;
    drop(progress);
    eprint!("{}", crate::backup::lines(&view.restored.faults));
    let client = crate::serve::serve_view(&view, source.master_key.clone()).await?;
    format.print(
        Exporter { client, bucket: bucket.into(), extent: rewrite::Extent::History }.export_one(table, to)?,
    )?;
    let count = counted(view.restored.faults.len() as u64, "damaged file");
    ensure!(view.restored.faults.is_empty(), "the backup has {count}; the table is exported all the same");
    Ok(())
}

/// Reads and authenticates all that a restore would, and keeps nothing.
pub async fn rehearse(url: &str, master_key: MasterKey, format: &Format) -> Result<()> {
    let (location, records) = locate(url)?;
    let progress = spinner("Verifying");
    let restored = backup::verify(&Source { location, master_key, records, at: None, follow: false }).await?;
    drop(progress);
    report(format, "Verified", "", &restored)?;
    ensure!(
        restored.faults.is_empty(),
        "the backup has {}",
        counted(restored.faults.len() as u64, "damaged file")
    );
    Ok(())
}

/// Fills the database and the storage of `target`, whose data directory the caller has locked.
pub async fn into(source: &Source, target: &Location, data: &DataDir) -> Result<Restored> {
    let shared = target.database.is_some().then(|| target.connect()).transpose()?;
    let is_empty = match &shared {
        Some(database) => database.write(dump::is_empty).await?,
        None => !data.has_database(),
    };
    ensure!(
        is_empty,
        "the database is not empty: a server has run on it, or a restore has finished. Start `floeberg serve` on it, \
         or restore to another"
    );
    let (scratch, identity) = (data.restoring(), data.restored_identity()?);
    let restored = backup::restore(
        source,
        Target { scratch, database: shared, storage: target.open_storage()?, identity },
    )
    .await?;
    data.end_restore(target.database.is_none())?;
    Ok(restored)
}

/// The location, and the one-off backup in it if `url` names one.
fn locate(url: &str) -> Result<(backup::Location, Option<String>)> {
    let whole = backup_location(url)?;
    let (folder, name) = url.rsplit_once('/').unwrap_or((".", url));
    if whole.folder().map_or(name.starts_with("records-"), std::path::Path::is_file) {
        return Ok((backup_location(if folder.is_empty() { "/" } else { folder })?, Some(name.into())));
    }
    Ok((whole, None))
}

fn report(format: &Format, verb: &str, next: &str, restored: &Restored) -> Result<()> {
    let Restored { records, continuous, time, blobs, faults } = restored;
    let as_of = time.as_ref().map(|time| format!(" as of {time}")).unwrap_or_default();
    let (found, count) = (crate::backup::lines(faults), counted(*blobs, "blob"));
    let text = format!("{found}{verb} {records}{as_of}: all records and {count}.{next}");
    let mut json = json!({"records": records, "blobs": blobs});
    if *continuous {
        json["time"] = json!(time);
    }
    if !faults.is_empty() {
        json["faults"] = json!(faults);
    }
    format.print(Output { text, json })
}
