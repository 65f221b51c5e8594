//! A TCP relay in front of the test PostgreSQL server that cuts one write's connection.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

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
}

/// The relay.
pub struct Severer {
    url: String,
    armed: Arc<Mutex<Option<Cut>>>,
}

impl Severer {
    /// Starts relaying to the server of a `postgres://user@host:port/...` URL.
    pub async fn start(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).expect("a URL with a user and a host").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let url = url.replacen(&server, &listener.local_addr().expect("its address").to_string(), 1);
        let armed = Arc::<Mutex<Option<Cut>>>::default();
        let shared = armed.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), shared.clone()));
            }
        });
        Self { url, armed }
    }

    /// The URL that leads through the relay.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn arm(&self, cut: Cut) {
        *self.armed.lock() = Some(cut);
    }
}

async fn relay(mut client: TcpStream, server: String, armed: Arc<Mutex<Option<Cut>>>) -> std::io::Result<()> {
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
        let has = |text: &[u8]| message.windows(text.len()).any(|window| window == text);
        let cut = armed.lock().take_if(|cut| match cut {
            Cut::AtBegin => has(b"READ COMMITTED"),
            Cut::BeforeCommit => writing && !has(b"COMMIT\0"),
            _ => writing && has(b"COMMIT\0"),
        });
        writing = has(b"READ COMMITTED") || (writing && !has(b"COMMIT\0") && !has(b"ROLLBACK\0"));
        match cut {
            None if message.is_empty() => return Ok(()),
            None => server.write_all(message).await?,
            Some(Cut::AtBegin | Cut::BeforeCommit | Cut::DuringCommit) => return Ok(()),
            Some(cut) => {
                if cut == Cut::LateCommit {
                    client.shutdown().await?;
                    tokio::time::sleep(Duration::from_millis(300)).await;
                }
                server.write_all(message).await?;
                return server.read(&mut down).await.map(drop);
            }
        }
    }
}
