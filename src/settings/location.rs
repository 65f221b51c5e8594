//! Where a server's data is, for every command that opens it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use blob::{DiskStorage, S3Storage, Storage};
use store::{Address, DEFAULT_CONNECTIONS, MIN_CONNECTIONS, Store};
use tokio::runtime::Handle;

use super::{DEFAULT_DATA, local_path};
use crate::data_dir::DataDir;

#[derive(clap::Args)]
pub struct Location {
    /// A TOML file of settings, with the flags' names as keys
    #[arg(long, env = "FLOEBERG_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The directory that holds everything
    #[arg(long, env = "FLOEBERG_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    #[arg(value_parser = local_path())]
    pub data: PathBuf,

    /// A file with the 64 hex digits of the master key [default: master.key in the data directory, which a first start makes]
    #[arg(long, env = "FLOEBERG_MASTER_KEY_FILE", value_name = "FILE")]
    pub master_key_file: Option<PathBuf>,

    /// A postgres:// URL for the records [default: SQLite in the data directory]
    #[arg(long, env = "FLOEBERG_DATABASE", value_name = "URL", hide_env_values = true)]
    pub database: Option<String>,

    /// The most connections that this node opens to PostgreSQL
    #[arg(long, env = "FLOEBERG_DATABASE_CONNECTIONS", value_name = "COUNT", default_value_t = DEFAULT_CONNECTIONS)]
    #[arg(value_parser = clap::value_parser!(u16).range(i64::from(MIN_CONNECTIONS)..=512))]
    pub database_connections: u16,

    /// An s3://bucket/prefix for the blobs, reached as the AWS_* variables say [default: the data directory]
    #[arg(long, env = "FLOEBERG_STORAGE", value_name = "URL")]
    pub storage: Option<String>,
}

impl Location {
    /// The data directory. A key that was made there would be lost with a node that keeps nothing else.
    pub fn data_dir(&self) -> Result<DataDir> {
        if self.storage.is_some() && self.master_key_file.is_none() {
            bail!("--storage needs --master-key-file; `openssl rand -hex 32` makes a key");
        }
        Ok(DataDir(self.data.clone()))
    }

    /// The database as it is, which may be without a schema.
    pub fn connect(&self) -> Result<Store> {
        let file = self.data_dir()?.database();
        let address = match self.database.as_deref() {
            None => store::check_log(&file).map(|()| Address::Sqlite(&file))?,
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Address::Postgres(url, self.database_connections)
            }
            Some(_) => bail!("--database must be a postgres:// URL"),
        };
        Store::connect(address).context("cannot open the database")
    }

    pub async fn open_store(&self) -> Result<Store> {
        self.connect()?.migrated().await.context("cannot open the database")
    }

    pub fn open_storage(&self) -> Result<Arc<dyn Storage>> {
        let Some(url) = &self.storage else {
            return Ok(Arc::new(DiskStorage::open(self.data_dir()?.blobs())?));
        };
        Ok(Arc::new(S3Storage::open(url, variables(), Handle::current()).context("cannot use --storage")?))
    }
}

/// The variables of this process that are text.
pub(super) fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}
