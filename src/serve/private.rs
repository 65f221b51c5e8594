//! A server inside a command, through which it reads a backup as any client would read a table.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use api::App;
use auth::sigv4::Signer;
use backup::{Guards, Service, View};
use blob::MasterKey;
use catalog::{AccessKey, Catalog, Clock, Parts};
use tokio::net::TcpListener;

use super::connections::{self, Site};
use crate::client::Client;

/// Serves `view` on loopback until the command ends, and returns a client with a root key that nothing else knows.
pub async fn serve_view(view: &View, master_key: MasterKey) -> Result<Client> {
    let (store, storage) = (view.store.clone(), view.storage.clone());
    let guards = Guards::new(store.clone(), storage.clone());
    let parts = Parts {
        store,
        storage,
        master_key: master_key.clone(),
        settings: Default::default(),
        clock: Clock::default(),
    };
    let (catalog, key) = (Catalog::open(parts).await?, AccessKey::generate()?);
    catalog.accounts.set_root_key(&key).await?;
    let settings = backup::Settings {
        location: None,
        standby: None,
        retention: Duration::MAX,
        interval: None,
        scrub_interval: Duration::MAX,
        scratch: view.folder.path().into(),
    };
    let signer = Signer {
        access_key_id: key.id,
        secret_access_key: key.secret,
        session_token: None,
        region: catalog.region().into(),
        service: String::new(),
    };
    let app = App {
        worker: jobs::Worker::new(catalog.clone(), std::num::NonZeroUsize::MIN),
        catalog,
        backup: Service::start(guards, master_key, settings).await?,
        public_url: None,
        audit: None,
        env_command: "".into(),
        serves: true,
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let site = Site { app, idle: Duration::from_secs(3600) };
    tokio::spawn(connections::serve(listener, None, site, std::future::pending::<()>()));
    Client::new(endpoint, signer)
}
