//! The floor: the least that any durable server must do.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use anyhow::Result;

use crate::parallel::join;
use crate::wire::{Connection, Framing};

/// Runs `work` with `count` connections to a floor that keeps its files in `dir` and answers with `reply_length`
/// bytes.
pub fn with_connections<T>(
    dir: &Path,
    count: usize,
    reply_length: usize,
    work: impl FnOnce(Vec<Connection>) -> Result<T>,
) -> Result<T> {
    let mut reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {reply_length}\r\n\r\n").into_bytes();
    reply.resize(reply.len() + reply_length, b'.');
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    thread::scope(|scope| {
        let (mut connections, mut servers) = (Vec::new(), Vec::new());
        for _ in 0..count {
            connections.push(Connection::open(listener.local_addr()?)?);
            let (stream, _) = listener.accept()?;
            servers.push(scope.spawn(|| serve(stream, dir, &reply)));
        }
        let outcome = work(connections);
        servers.into_iter().try_for_each(join)?;
        outcome
    })
}

fn serve(stream: TcpStream, dir: &Path, reply: &[u8]) -> Result<()> {
    let mut connection = Connection::over(stream)?;
    let mut file = tempfile::tempfile_in(dir)?;
    while let Some(framing) = connection.next_request()? {
        if framing != Framing::Length(0) {
            connection.read_body(framing, &mut file)?;
            file.sync_data()?;
        }
        connection.write(reply)?;
    }
    Ok(())
}
