//! A database and a storage of its own for one server, on a PostgreSQL and an S3 store that are running.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The database is dropped with this.
pub struct Services {
    name: String,
    postgres: Option<String>,
    s3: Option<String>,
}

impl Services {
    /// `None` leaves that part in the data directory.
    pub fn create(postgres: Option<&str>, s3: Option<&str>) -> Result<Self> {
        let name = format!("floeberg_bench_{:016x}", fastrand::u64(..));
        if let Some(url) = postgres {
            psql(url, &format!("CREATE DATABASE {name}"))?;
        }
        Ok(Self { name, postgres: postgres.map(Into::into), s3: s3.map(Into::into) })
    }

    /// Points a server with the data directory `data` at them.
    pub fn configure(&self, server: &mut Command, data: &Path) -> Result<()> {
        if let Some(url) = &self.postgres {
            let separator = if url.contains('?') { '&' } else { '?' };
            server.env("FLOEBERG_DATABASE", format!("{url}{separator}dbname={}", self.name));
        }
        if let Some(url) = &self.s3 {
            // The data is random, and nobody reads it again.
            let key = data.join("master.key");
            fs::write(&key, "0".repeat(64))?;
            server.env("FLOEBERG_MASTER_KEY_FILE", key);
            server.env("FLOEBERG_STORAGE", format!("{}/{}", url.trim_end_matches('/'), self.name));
            server.envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")));
        }
        Ok(())
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        let drop = |url| psql(url, &format!("DROP DATABASE {} WITH (FORCE)", self.name)).err();
        if let Some(error) = self.postgres.as_deref().and_then(drop) {
            eprintln!("warning: {error:#}");
        }
    }
}

fn psql(url: &str, sql: &str) -> Result<()> {
    let status =
        Command::new("psql").args(["-Xq", "-d", url, "-c", sql]).status().context("cannot run psql")?;
    ensure!(status.success(), "psql failed on {sql}");
    Ok(())
}
