//! Folds the log into the database file while commits go on.
//!
//! The log starts afresh only if all of it has been folded in between two writes. So another thread does nearly all
//! of the copying and syncing, and the writer does the last few pages.
//!
//! A sync that fails may have dropped pages which SQLite counts as copied, and will not copy again. The log is then
//! their only copy, so the process ends before anything can reuse it. The next start folds all of it in anew.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::session::Session;
use crate::Error;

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

    /// For the writer to call between batches. After an error the log keeps everything, and the next call tries again.
    pub(super) fn step(&mut self, session: &mut Session) -> Result<(), Error> {
        let (pages, folded) = session.checkpoint("NOOP")?;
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
            if let Err(error) = Session::reader(&path).and_then(|mut session| fold(&mut session)) {
                tracing::debug!(%error, "a checkpoint failed");
            }
            if let Err(error) = file.sync_data() {
                exit_keeping_log(&error);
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
    session.checkpoint("PASSIVE").map(drop)
}

/// Ends the process without closing a connection, since the last one to close would remove the log.
pub(super) fn exit_keeping_log(cause: &dyn std::fmt::Display) -> ! {
    tracing::error!(
        %cause,
        "the disk failed to sync the database, so the server stops. The log beside the database holds every \
         acknowledged write, and the next start applies it"
    );
    std::process::exit(1)
}

fn unavailable(error: std::io::Error) -> Error {
    Error::Unavailable(error.to_string())
}
