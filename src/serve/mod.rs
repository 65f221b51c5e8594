//! `floeberg serve`: opens the data directory, and serves until it is told to stop.

mod connections;
mod logs;
mod private;
mod repoll;
mod stopping;
mod tls;
mod webhooks;

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use api::App;
use backup::{Guards, Service, Source};
use catalog::{Catalog, Clock, DEFAULT_BUCKET, Parts, Reclaimed, Schedule};
use reqwest::Url;
use store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub use self::connections::MAX_CONNECTIONS;
use self::connections::Site;
pub use self::private::serve_view;
use self::stopping::{Stop, Stopping};
use self::webhooks::Webhook;
use crate::data_dir::DataDir;
use crate::env::shell_word;
use crate::settings::{DEFAULT_DATA, Role, Settings};

/// How often a node that shares its database looks whether the schema or the master key has changed.
const WATCH: Duration = Duration::from_secs(2);
/// How long a server that stops waits for the transactions of its background work.
const CLOSING: Duration = Duration::from_secs(5);
/// A server that is restarted often must reclaim too.
const FIRST_RECLAIM: Duration = Duration::from_secs(5);

pub async fn run(settings: Settings) -> Result<()> {
    logs::start(&settings);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shares_database = settings.location.database.is_some();
    ensure!(
        settings.role == Role::All || shares_database,
        "--role needs --database, which other nodes share"
    );
    let data = settings.location.data_dir()?;
    let copy = settings.copy.settings(&settings.location)?;
    let receivers = settings.webhooks.urls()?;
    let _lock = data.lock()?;
    let (tls, audit) = (tls::start(&settings)?, logs::audit(&settings)?);
    let listener = TcpListener::bind(&settings.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let (catalog, backup, store) = open(&settings, &data, copy).await?;
    let url = settings.public_url.clone().unwrap_or(local_url(&settings, listener.local_addr()?));
    // A server on a full disk still serves reads.
    if let Err(error) = data.note_address(&url, catalog.region()) {
        tracing::warn!("`floeberg env` may be out of date: {error:#}");
    }
    let stopping = Stopping::default();
    start_webhooks(&settings, &data, &receivers, (&catalog, &backup, &stopping)).await?;
    announce(&settings, listener.local_addr()?, &url, &backup);
    let worker = start_upkeep(&settings, &catalog, &backup, &stopping);
    let app = App {
        catalog: catalog.clone(),
        backup: backup.clone(),
        worker: worker.clone(),
        public_url: settings.public_url.as_deref().map(Into::into),
        audit,
        env_command: env_command(&settings).into(),
        serves: settings.role != Role::Jobs,
    };
    let stop = async {
        let reason = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            reason = outdated(&catalog), if shares_database => Err(reason),
        };
        catalog.feed.close();
        let _ = tokio::join!(worker.shut_down(), tokio::time::timeout(CLOSING, stopping.ask()));
        reason
    };
    let ended = connections::serve(listener, tls, Site { app, idle: settings.idle_timeout }, stop).await;
    backup.stop().await;
    if tokio::time::timeout(CLOSING, store.close()).await.is_err() {
        // The thread of a transaction would panic if the runtime ended under it.
        let cause = ended.err().map(|error| format!("{error:#}"));
        tracing::warn!(cause, "stopped with a transaction that the database has not answered");
        std::process::exit(cause.is_some().into());
    }
    ended
}

/// Work in the background writes, so it runs only while this server is the primary.
fn start_upkeep(
    settings: &Settings,
    catalog: &Catalog,
    backup: &Service,
    stopping: &Stopping,
) -> jobs::Worker {
    let worker = jobs::Worker::new(catalog.clone(), settings.maintenance_threads);
    let (reclaimed, working, scrubbed) = (catalog.clone(), worker.clone(), backup.clone());
    if settings.role == Role::Requests {
        tokio::spawn(backup.clone().while_primary(move || working.clone().assist()));
        return worker;
    }
    let schedule = Schedule { pause: settings.reclaim_interval, stray_pause: settings.stray_interval };
    let stopping = stopping.clone();
    let reclaim = move || reclaim(reclaimed.clone(), schedule, stopping.subscribe());
    tokio::spawn(backup.clone().while_primary(reclaim));
    tokio::spawn(backup.clone().while_primary(move || working.clone().run()));
    tokio::spawn(backup.clone().while_primary(move || scrubbed.scrub_forever()));
    worker
}

/// Each is subscribed before the first request is served, so that it misses no change.
async fn start_webhooks(
    settings: &Settings,
    data: &DataDir,
    urls: &[Url],
    (catalog, backup, stopping): (&Catalog, &Service, &Stopping),
) -> Result<()> {
    if urls.is_empty() {
        return Ok(());
    }
    let secret = settings
        .webhooks
        .secret(data, &data.existing_master_key(settings.location.master_key_file.as_deref())?)?;
    for url in urls {
        let webhook = Webhook::new(url, &secret, settings.public_url.as_deref(), catalog)?;
        if backup.refusal().is_none() {
            webhook.subscribe().await?;
        }
        if settings.role != Role::Requests {
            let stopping = stopping.clone();
            tokio::spawn(backup.clone().while_primary(move || webhook.clone().run(stopping.subscribe())));
        }
    }
    Ok(())
}

/// Ends once this node must stop. With SQLite, the data directory's lock keeps these from happening under a server.
async fn outdated(catalog: &Catalog) -> anyhow::Error {
    loop {
        if let Some(newer) = catalog.operator.newer_schema().await {
            return newer.into();
        }
        if !catalog.operator.master_key_is_current().await.unwrap_or(true) {
            return anyhow!("the master key was rotated: start this node with the new one");
        }
        tokio::time::sleep(WATCH).await;
    }
}

async fn open(
    settings: &Settings,
    data: &DataDir,
    copy: backup::Settings,
) -> Result<(Catalog, Service, Store)> {
    let location = &settings.location;
    let is_new = location.database.is_none() && !data.has_database();
    ensure!(
        !(is_new && data.is_restored() && copy.standby.is_none()),
        "a restore to {} did not finish: run it again, or empty that directory",
        location.data.display()
    );
    let master_key = data.master_key(location.master_key_file.as_deref())?;
    if let Some(followed) = copy.location.clone().filter(|_| is_new && copy.standby.is_some()) {
        tracing::info!("copying the backup at {}", followed.url());
        let source = Source {
            location: followed,
            master_key: master_key.clone(),
            records: None,
            at: None,
            follow: true,
        };
        for fault in crate::restore::into(&source, location, data).await?.faults {
            tracing::error!(fault = ?fault.to_string(), "the backup is damaged");
        }
    }
    let database = location.open_store().await?;
    let guards = Guards::new(database.clone(), location.open_storage()?);
    let (store, storage) = guards.views(copy.location.is_some());
    let parts = Parts {
        store,
        storage,
        master_key: master_key.clone(),
        settings: settings.catalog()?,
        clock: Clock::default(),
    };
    let catalog = Catalog::open(parts).await?;
    data.recover_root_key(&catalog).await?;
    // A standby's keys are the primary's.
    if copy.standby.is_none() {
        data.settle_root_key(&catalog).await?;
    }
    Ok((catalog, Service::start(guards, master_key, copy).await?, database))
}

async fn reclaim(catalog: Catalog, schedule: Schedule, mut stop: Stop) {
    stop.pause(schedule.pause.min(FIRST_RECLAIM)).await;
    while !stop.is_asked() {
        match catalog.reclaimer.reclaim_in_turn(schedule, stop.asked()).await {
            Ok(Some(freed)) if freed != Reclaimed::default() => tracing::info!(?freed, "reclaimed"),
            Ok(_) => {}
            Err(error) => tracing::warn!(cause = ?error.to_string(), "a step of reclaim failed"),
        }
        stop.pause(schedule.pause).await;
    }
}

/// The URL by which this machine reaches a listener.
fn local_url(settings: &Settings, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{}://{address}", if settings.tls_cert.is_some() { "https" } else { "http" })
}

fn env_command(settings: &Settings) -> String {
    let env = shell_word(&std::env::args().next().unwrap_or_default()) + " env";
    match &settings.location.data {
        data if data == Path::new(DEFAULT_DATA) => env,
        data => format!("{env} --data {}", shell_word(&data.to_string_lossy())),
    }
}

/// Says how to connect, without the key: the output of a server ends up in logs.
fn announce(settings: &Settings, address: SocketAddr, url: &str, backup: &Service) {
    if !address.ip().is_loopback() && settings.tls_cert.is_none() {
        tracing::warn!(
            "listening on {address} without TLS: give --tls-cert and --tls-key, or put a proxy in front"
        );
    }
    let (env, local) = (env_command(settings), local_url(settings, address));
    let copy = match (settings.copy.backup.as_ref().or(settings.copy.standby.as_ref()), backup.refusal()) {
        (None, _) => "none: if this disk is lost, so are the tables. Give --backup URL to keep one".into(),
        (Some(url), None) => url.clone(),
        (Some(url), Some(refusal)) => format!("{url} ({refusal})"),
    };
    // Nobody may be reading.
    let _ = writeln!(
        stdout(),
        "Floeberg is serving at {local}\n  \
         Iceberg REST catalog   {url}/iceberg (warehouse: {DEFAULT_BUCKET})\n  \
         S3 and the AWS APIs    {url}\n  \
         The console            {url}/console\n  \
         Continuous backup      {copy}\n  \
         The key, for a shell   eval \"$({env})\"\n\
         Tables keep 5 days of history. For more, set history.expire.max-snapshot-age-ms on a table, or use \
         `aws s3tables put-table-maintenance-configuration`."
    );
}
