//! The real `floeberg` binary, as a child process on loopback.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::api::{Api, Key};
use crate::services::Services;
use crate::wire::{Body, Connection, Request};

const READY: &str = "Floeberg is serving at http://";

/// A running server. Its data is removed when it is dropped.
pub struct Server {
    process: Process,
    launch: Launch,
}

struct Launch {
    binary: PathBuf,
    flags: &'static [&'static str],
    data: TempDir,
    key: Key,
    services: Services,
}

struct Process {
    child: Child,
    api: Api,
    start_time: Duration,
}

impl Server {
    /// Starts `binary` on a new data directory under `dir`, with default settings but for `flags`.
    pub fn start(
        binary: &Path,
        dir: &Path,
        flags: &'static [&'static str],
        services: Services,
    ) -> Result<Self> {
        let data = TempDir::with_prefix_in("floeberg-bench-", dir)?;
        let launch = Launch { binary: binary.to_owned(), flags, data, key: Key::random(), services };
        Ok(Self { process: launch.spawn()?, launch })
    }

    /// Stops the server gracefully and starts it again, on another port and with empty caches.
    pub fn restart(&mut self) -> Result<()> {
        let child = &mut self.process.child;
        Command::new("kill").arg(child.id().to_string()).status().context("cannot run kill")?;
        let status = child.wait()?;
        ensure!(status.success(), "the server ended with {status}");
        self.process = self.launch.spawn()?;
        Ok(())
    }

    /// Where the server is, and root's credentials.
    pub fn api(&self) -> &Api {
        &self.process.api
    }

    /// How long the latest start took, from spawning to the answer of `/readyz`.
    pub fn start_time(&self) -> Duration {
        self.process.start_time
    }

    /// Resident bytes now.
    pub fn memory(&self) -> Result<u64> {
        self.status_bytes("VmRSS:")
    }

    /// The most resident bytes since the latest start.
    pub fn peak_memory(&self) -> Result<u64> {
        self.status_bytes("VmHWM:")
    }

    /// The size of all files in the data directory.
    pub fn stored_bytes(&self) -> Result<u64> {
        Ok(size_of(self.launch.data.path())?)
    }

    fn status_bytes(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.child.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)).context("the server has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
    }
}

impl Launch {
    fn spawn(&self) -> Result<Process> {
        let mut command = Command::new(&self.binary);
        command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(self.data.path()).args(self.flags);
        command.env_clear().stdout(Stdio::piped());
        self.services.configure(&mut command, self.data.path())?;
        command
            .env("FLOEBERG_ROOT_ACCESS_KEY", &self.key.id)
            .env("FLOEBERG_ROOT_SECRET_KEY", &self.key.secret);
        let began = Instant::now();
        let mut child = command.spawn().with_context(|| format!("cannot run {}", self.binary.display()))?;
        let ready = wait_until_ready(&mut child).and_then(|address| {
            let start_time = began.elapsed();
            Ok((Api::floeberg(address, &self.key)?, start_time))
        });
        let (api, start_time) = ready.inspect_err(|_| end(&mut child))?;
        Ok(Process { child, api, start_time })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

fn end(child: &mut Child) {
    // Either call fails only if the process has already gone.
    let _ = child.kill();
    let _ = child.wait();
}

fn wait_until_ready(child: &mut Child) -> Result<SocketAddr> {
    let mut lines = BufReader::new(child.stdout.as_mut().context("the server has no output")?).lines();
    let address = lines.find_map(|line| line.ok()?.strip_prefix(READY)?.trim().parse().ok());
    let address = address.context("the server ended before it was ready")?;
    let ready = Request { method: "GET", target: "/readyz", headers: "", body: Body::default() };
    Connection::open(address)?.fetch(ready)?;
    Ok(address)
}

fn size_of(path: &Path) -> std::io::Result<u64> {
    if !path.is_dir() {
        // The server may have reclaimed the file since its directory was read.
        return Ok(path.metadata().map_or(0, |file| file.len()));
    }
    fs::read_dir(path)?.map(|entry| size_of(&entry?.path())).sum()
}
