//! The settings of the second copy.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{Location, values};

#[derive(clap::Args)]
#[group(skip)]
pub struct Backup {
    /// A folder or an s3://bucket/prefix to keep a continuous backup in, reached as BACKUP_AWS_* say [default: none]
    #[arg(long, env = "FLOEBERG_BACKUP", value_name = "URL")]
    pub backup: Option<String>,

    /// Follow the continuous backup at this URL and serve reads, until `floeberg promote`
    #[arg(long, env = "FLOEBERG_STANDBY", value_name = "URL", conflicts_with = "backup")]
    pub standby: Option<String>,

    /// How far back the continuous backup can be restored
    #[arg(long, env = "FLOEBERG_BACKUP_RETENTION", value_name = "TIME", default_value = "7d")]
    #[arg(value_parser = values::positive_duration)]
    pub backup_retention: Duration,

    /// The time between two whole snapshots of the records [default: 1h, and 5m with PostgreSQL]
    #[arg(long, env = "FLOEBERG_BACKUP_INTERVAL", value_name = "TIME")]
    #[arg(value_parser = values::positive_duration)]
    pub backup_interval: Option<Duration>,

    /// The time between two scrubs, which read every blob and the database
    #[arg(long, env = "FLOEBERG_SCRUB_INTERVAL", value_name = "TIME", default_value = "30d")]
    #[arg(value_parser = values::positive_duration)]
    pub scrub_interval: Duration,
}

impl Backup {
    /// Refuses a backup that would be lost or useless together with the server's own disk.
    pub fn settings(&self, own: &Location) -> Result<backup::Settings> {
        let location =
            self.backup.as_ref().or(self.standby.as_ref()).map(|url| backup_location(url)).transpose()?;
        if let Some(location) = &location {
            check_apart(location, own, if self.standby.is_some() { "--standby" } else { "--backup" })?;
        }
        ensure!(
            self.standby.is_none() || own.database.is_none(),
            "--standby is for SQLite: with --database, use a standby of PostgreSQL's own"
        );
        Ok(backup::Settings {
            location,
            standby: self.standby.is_some().then_some(own.data_dir()?.database()),
            retention: self.backup_retention,
            interval: self.backup_interval,
            scrub_interval: self.scrub_interval,
            scratch: own.data.clone(),
        })
    }
}

/// The folder or S3 prefix at `url`.
pub fn backup_location(url: &str) -> Result<backup::Location> {
    Ok(backup::Location::open(url, super::location::variables())?)
}

fn check_apart(location: &backup::Location, own: &Location, flag: &str) -> Result<()> {
    let data = backup::resolve(&own.data)?;
    let key = own.master_key_file.as_deref().map(backup::resolve).transpose()?;
    let Some(key) = key.filter(|key| !key.starts_with(&data)) else {
        let old = own.master_key_file.clone().unwrap_or(own.data.join("master.key"));
        let step =
            if old.exists() { format!("mv {}", old.display()) } else { "openssl rand -hex 32 >".into() };
        bail!(
            "{flag} needs a --master-key-file outside the data directory, or the key would be lost with the disk. Run \
             `{step} /etc/floeberg/master.key`, keep a copy on another machine, and give \
             --master-key-file /etc/floeberg/master.key"
        );
    };
    if let Some(folder) = location.folder() {
        ensure!(
            !folder.starts_with(&data),
            "{flag} must be outside the data directory, and best on another disk"
        );
        ensure!(!key.starts_with(folder), "the master key must not be kept with the backup, which it opens");
    }
    Ok(())
}
