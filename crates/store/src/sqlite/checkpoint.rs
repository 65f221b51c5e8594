//! Folds the log into the database file while commits go on.
//!
//! The log starts afresh only if all of it has been folded in between two writes. So another thread does nearly all
//! of the copying and syncing, and the writer does the last few pages.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::session::Session;
use crate::{Connection, Error};

/// The length of the log, in pages, from which it is folded in.
const START_PAGES: i64 = 2000;
/// What the writer may fold in itself.
const LAST_PAGES: i64 = 200;
/// At this length the other thread is not keeping up, and writes wait for the rest.
const MAX_PAGES: i64 = 8000;

pub(super) struct Checkpoints {
    path: PathBuf,
    /// Closing any handle to a file drops the process's locks on it, so this outlasts the connections.
    file: Arc<File>,
    running: Option<JoinHandle<()>>,
}

impl Checkpoints {
    pub(super) fn new(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            path: path.to_owned(),
            file: Arc::new(File::open(path).map_err(unavailable)?),
            running: None,
        })
    }

    /// For the writer to call between batches. After a failure the log keeps everything, and the next call tries again.
    pub(super) fn step(&mut self, session: &mut Session) -> Result<(), Error> {
        let (pages, folded) = checkpoint(session, "PRAGMA wal_checkpoint(NOOP)")?;
        if pages >= MAX_PAGES {
            self.wait();
            return fold(session);
        }
        if pages < START_PAGES || self.running.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return Ok(());
        }
        if pages - folded <= LAST_PAGES {
            return fold(session);
        }
        let (path, file) = (self.path.clone(), self.file.clone());
        let run = move || {
            // SQLite syncs the file only when it has caught up, which would leave that to the writer.
            let folded = Session::reader(&path).and_then(|mut session| fold(&mut session));
            if let Err(error) = folded.and_then(|()| file.sync_data().map_err(unavailable)) {
                tracing::debug!(%error, "a checkpoint failed");
            }
        };
        self.running =
            Some(thread::Builder::new().name("store-checkpoint".into()).spawn(run).map_err(unavailable)?);
        Ok(())
    }

    /// Closes the writer's connection. As the last one, it folds in the rest and removes the log.
    pub(super) fn close(mut self, session: Session) {
        self.wait();
        drop(session);
    }

    fn wait(&mut self) {
        drop(self.running.take().map(JoinHandle::join));
    }
}

fn fold(session: &mut Session) -> Result<(), Error> {
    checkpoint(session, "PRAGMA wal_checkpoint(PASSIVE)").map(drop)
}

/// The pages in the log, and how many of them are in the file too.
fn checkpoint(session: &mut Session, pragma: &str) -> Result<(i64, i64), Error> {
    let Some(mut row) = session.query(pragma, &[])?.pop() else { return Ok((0, 0)) };
    let _busy: bool = row.take()?;
    Ok((row.take()?, row.take()?))
}

fn unavailable(error: std::io::Error) -> Error {
    Error::Unavailable(error.to_string())
}
