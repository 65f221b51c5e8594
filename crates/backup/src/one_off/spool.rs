//! Streams what a read of the database writes, to a client that may be slow.
//!
//! SQLite's log grows for as long as a snapshot is open. So once the log is over its limit, the read stops waiting for
//! the client, and writes the rest to a temporary file at the speed of the disk.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use store::{Store, Tx};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::SendTimeoutError;

use crate::{Chunks, Error, Result, copy};

const BUFFER_BYTES: usize = 256 << 10;
/// How long a read waits for the client before it looks at the log.
const PATIENCE: Duration = Duration::from_millis(5);

pub(super) fn stream_read(
    store: Store,
    folder: PathBuf,
    read: impl Fn(&mut Tx, &mut dyn Write) -> Result<()> + Send + 'static,
) -> Chunks {
    let (sender, receiver) = mpsc::channel(4);
    tokio::spawn(async move {
        let mut pipe = Pipe {
            sender: sender.clone(),
            store: store.clone(),
            folder,
            runtime: Handle::current(),
            file: None,
        };
        let write = move |tx: &mut Tx| {
            let mut out = io::BufWriter::with_capacity(BUFFER_BYTES, &mut pipe);
            read(tx, &mut out)?;
            out.flush()?;
            drop(out);
            Ok::<_, Error>(pipe.file.take().map(|mut file| file.rewind().map(|()| file)).transpose()?)
        };
        let mut rest = match store.scan(write).await {
            Ok(file) => stream::iter(file).flat_map(copy::chunks_of).boxed(),
            Err(error) => {
                tracing::warn!(cause = ?error.to_string(), "a backup's records were cut short");
                stream::iter([Err(error)]).boxed()
            }
        };
        while let Some(chunk) = rest.next().await
            && sender.send(chunk).await.is_ok()
        {}
    });
    stream::unfold(receiver, async |mut receiver| Some((receiver.recv().await?, receiver))).boxed()
}

struct Pipe {
    sender: mpsc::Sender<Result<Bytes>>,
    store: Store,
    folder: PathBuf,
    runtime: Handle,
    file: Option<File>,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut chunk = Ok(Bytes::copy_from_slice(bytes));
        loop {
            if let Some(file) = self.file.as_mut().filter(|_| !self.sender.is_closed()) {
                return file.write(bytes);
            }
            match self.runtime.block_on(self.sender.send_timeout(chunk, PATIENCE)) {
                Ok(()) => return Ok(bytes.len()),
                Err(SendTimeoutError::Closed(_)) => return Err(ErrorKind::BrokenPipe.into()),
                Err(SendTimeoutError::Timeout(unsent)) => chunk = unsent,
            }
            if self.store.log_is_overdue() {
                self.file = Some(tempfile::tempfile_in(&self.folder)?);
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
