//! `floeberg serve`: opens the data directory, and serves until it is told to stop.

mod connections;

use std::io::{Write, stderr, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use api::App;
use blob::DiskStorage;
use catalog::{Catalog, Clock, DEFAULT_BUCKET, Parts, Reclaimed};
use store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::data_dir::DataDir;
use crate::env::shell_word;
use crate::settings::{DEFAULT_DATA, Settings};

pub async fn run(settings: Settings) -> Result<()> {
    // A log that cannot be written, as on a full disk, must not end a request.
    tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_max_level(settings.log)
        .log_internal_errors(false)
        .init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let data = DataDir(settings.data.clone());
    let _lock = data.lock()?;
    let listener = TcpListener::bind(&settings.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let catalog = open(&settings, &data).await?;
    let url = settings.public_url.clone().unwrap_or(local_url(listener.local_addr()?));
    // A server on a full disk still serves reads.
    if let Err(error) = data.note_address(&url, catalog.region()) {
        tracing::warn!("`floeberg env` may be out of date: {error:#}");
    }
    announce(&settings, listener.local_addr()?, &url);
    tokio::spawn(reclaim_forever(catalog.clone(), settings.reclaim_interval));
    tokio::spawn(jobs::Worker::new(catalog.clone(), settings.maintenance_threads).run());
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    connections::serve(listener, App { catalog, public_url: settings.public_url.map(Into::into) }, stop)
        .await;
    Ok(())
}

async fn open(settings: &Settings, data: &DataDir) -> Result<Catalog> {
    let master_key = data.master_key(settings.master_key_file.as_deref())?;
    let store = match settings.database.as_deref() {
        None => Store::sqlite(&data.database()).await,
        Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
            Store::postgres(url).await
        }
        Some(_) => bail!("--database must be a postgres:// URL"),
    };
    let store = store.context("cannot open the database")?;
    let storage = Arc::new(DiskStorage::open(data.blobs())?);
    let parts = Parts { store, storage, master_key, settings: settings.catalog()?, clock: Clock::default() };
    let catalog = Catalog::open(parts).await?;
    data.settle_root_key(&catalog).await?;
    Ok(catalog)
}

async fn reclaim_forever(catalog: Catalog, pause: Duration) {
    loop {
        tokio::time::sleep(pause).await;
        match catalog.reclaim().await {
            Ok(freed) if freed == Reclaimed::default() => {}
            Ok(freed) => tracing::info!(?freed, "reclaimed"),
            Err(error) => tracing::warn!(cause = ?error.to_string(), "reclaim stopped early"),
        }
    }
}

/// The URL by which this machine reaches a listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

/// Says how to connect, without the key: the output of a server ends up in logs.
fn announce(settings: &Settings, address: SocketAddr, url: &str) {
    if !address.ip().is_loopback() {
        tracing::warn!("listening on {address} without TLS: put a proxy that has it in front");
    }
    let mut env = shell_word(&std::env::args().next().unwrap_or_default()) + " env";
    if settings.data != Path::new(DEFAULT_DATA) {
        env = format!("{env} --data {}", shell_word(&settings.data.to_string_lossy()));
    }
    let local = local_url(address);
    // Nobody may be reading.
    let _ = writeln!(
        stdout(),
        "Floeberg is serving at {local}\n  \
         Iceberg REST catalog   {url}/iceberg (warehouse: {DEFAULT_BUCKET})\n  \
         S3 and the AWS APIs    {url}\n  \
         The key, for a shell   eval \"$({env})\"\n\
         Tables keep 5 days of history. For more, set history.expire.max-snapshot-age-ms on a table, or use \
         `aws s3tables put-table-maintenance-configuration`."
    );
}
