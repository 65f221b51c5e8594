//! A TCP relay in front of the test PostgreSQL server that cuts one write's connection.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

const FLUSH: &[u8] = b"H\0\0\0\x04";

/// Where the next write loses its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// At its first statements, which go with BEGIN.
    AtBegin,
    /// At those that follow them.
    BeforeCommit,
    /// COMMIT is sent, and never arrives.
    DuringCommit,
    /// COMMIT applies, and its answer never arrives.
    AfterCommit,
    /// The client is cut off at once, and its COMMIT arrives a while later.
    LateCommit,
    /// The same, and the statements that go with COMMIT are as late.
    LateBatch,
}

/// The relay.
pub struct Severer {
    url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    armed: Mutex<Option<Cut>>,
    ended: Notify,
}

impl Severer {
    /// Starts relaying to the server of a `postgres://user@host:port/...` URL.
    pub async fn start(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).expect("a URL with a user and a host").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let url = url.replacen(&server, &listener.local_addr().expect("its address").to_string(), 1);
        let state = Arc::<State>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), shared.clone()));
            }
        });
        Self { url, state }
    }

    /// The URL that leads through the relay.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn arm(&self, cut: Cut) {
        *self.state.armed.lock() = Some(cut);
    }

    /// Waits until nothing of the write that was cut is still on its way.
    pub async fn ended(&self) {
        self.state.ended.notified().await;
    }
}

async fn relay(mut client: TcpStream, server: String, state: Arc<State>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut writing = false;
    loop {
        let message = tokio::select! {
            length = client.read(&mut up) => &up[..length?],
            length = server.read(&mut down) => match length? {
                0 => return Ok(()),
                length => { client.write_all(&down[..length]).await?; continue }
            },
        };
        let has = |text| contains(message, text);
        let cut = state.armed.lock().take_if(|cut| match cut {
            Cut::AtBegin => has(b"READ COMMITTED"),
            Cut::BeforeCommit => writing && !has(b"COMMIT\0"),
            _ => writing && has(b"COMMIT\0"),
        });
        writing = has(b"READ COMMITTED") || (writing && !has(b"COMMIT\0") && !has(b"ROLLBACK\0"));
        match cut {
            None if message.is_empty() => return Ok(()),
            None => server.write_all(message).await?,
            Some(cut) => {
                let outcome = sever(cut, message, client, server).await;
                state.ended.notify_one();
                return outcome;
            }
        }
    }
}

async fn sever(cut: Cut, batch: &[u8], mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
    let (early, late) = match cut {
        Cut::AtBegin | Cut::BeforeCommit | Cut::DuringCommit => return Ok(()),
        Cut::LateCommit => batch.split_at(start_of_commit(batch)),
        Cut::AfterCommit | Cut::LateBatch => batch.split_at(0),
    };
    let mut answer = vec![0; 1 << 16];
    if !early.is_empty() {
        server.write_all(&[early, FLUSH].concat()).await?;
        server.read(&mut answer).await.map(drop)?;
    }
    if cut != Cut::AfterCommit {
        client.shutdown().await?;
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    server.write_all(late).await?;
    server.read(&mut answer).await.map(drop)
}

/// Where the message starts that has COMMIT. Each is a letter, and then a length that counts itself.
fn start_of_commit(batch: &[u8]) -> usize {
    let mut start = 0;
    loop {
        let length = batch[start + 1..].first_chunk().expect("whole messages");
        let end = start + 1 + u32::from_be_bytes(*length) as usize;
        if contains(&batch[start..end], b"COMMIT\0") {
            return start;
        }
        start = end;
    }
}

fn contains(bytes: &[u8], text: &[u8]) -> bool {
    bytes.windows(text.len()).any(|window| window == text)
}
