//! Where the log and the audit log go.

use std::fs::{File, OpenOptions};
use std::io::{self, Write, stderr, stdout};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use api::AuditLog;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::settings::{LogFormat, Settings};

pub fn start(settings: &Settings) {
    // A log that cannot be written, as on a full disk, must not end a request.
    let log =
        tracing_subscriber::fmt().with_writer(stderr).with_max_level(settings.log).log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// Also keeps SIGHUP from ending the server, whether or not there is a file to open again.
pub fn audit(settings: &Settings) -> Result<Option<AuditLog>> {
    let hangups = signal(SignalKind::hangup())?;
    let Some(path) = settings.audit_log.clone() else { return Ok(None) };
    if path == Path::new("-") {
        return Ok(Some(AuditLog::new(|line| report(stdout().write_all(line), line))));
    }
    let file = Arc::new(Mutex::new(open(&path)?));
    tokio::spawn(reopen(path, file.clone(), hangups));
    let write =
        move |line: &[u8]| report(file.lock().unwrap_or_else(PoisonError::into_inner).write_all(line), line);
    Ok(Some(AuditLog::new(write)))
}

/// Lets logrotate move the file away.
async fn reopen(path: PathBuf, file: Arc<Mutex<File>>, mut hangups: Signal) {
    while hangups.recv().await.is_some() {
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        match open(&path) {
            Ok(opened) => *file = opened,
            Err(error) => tracing::error!(cause = format!("{error:#}"), "the old audit log stays in use"),
        }
    }
}

fn open(path: &Path) -> Result<File> {
    let opened = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    opened.with_context(|| format!("cannot open the audit log {}", path.display()))
}

/// The change has been made by now, so an entry that finds no room goes to the log instead.
fn report(written: io::Result<()>, line: &[u8]) {
    if let Err(error) = written {
        tracing::error!(%error, entry = ?String::from_utf8_lossy(line), "cannot write to the audit log");
    }
}
