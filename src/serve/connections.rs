//! Accepts connections, bounds what each may cost, and drains them at the end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::{App, Body, Secure};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::repoll::repolling;
use super::tls::Tls;

/// Further clients wait in the listener's backlog.
pub const MAX_CONNECTIONS: usize = 4096;
/// Open files that are kept for the database, the logs and maintenance. Each connection may need two more.
const SPARE_FILES: u64 = 256;
/// When there is no place left, connections that have not begun a request for this long are closed.
const CROWDED_IDLE: Duration = Duration::from_secs(1);
/// How long a TLS handshake may take.
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long requests in flight get after a signal to stop.
const DRAIN: Duration = Duration::from_secs(25);
/// How long a refused body is still read and thrown away.
const LINGER: Duration = Duration::from_secs(5);
/// How much of a reply waits in the kernel, beside what is in flight. Left alone that grows to megabytes, which leave the
/// processor's cache before they are sent.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

/// What serves a connection.
#[derive(Clone)]
pub struct Site {
    pub app: App,
    /// How long a connection may go without a whole request head, or without taking any of a reply.
    pub idle: Duration,
}

/// Serves until `stop` ends, then finishes the requests in flight.
pub async fn serve<T>(
    listener: TcpListener,
    tls: Option<Tls>,
    site: Site,
    stop: impl Future<Output = T>,
) -> T {
    let (stopping, places) =
        (watch::Sender::new(Notice::Crowded), Arc::new(Semaphore::new(connection_limit())));
    let mut stop = pin!(stop);
    let reason = loop {
        let next = async { (find_place(&places, &stopping).await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            reason = &mut stop => break reason,
        };
        match accepted {
            Ok((stream, peer)) => {
                let tls = tls.as_ref().map(|tls| tls.borrow().clone());
                let conversation = greet(stream, tls, peer, site.clone(), stopping.subscribe());
                tokio::spawn(async move {
                    conversation.await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    };
    drop(listener);
    tracing::info!("stopping");
    stopping.send_replace(Notice::Stopping);
    if timeout(DRAIN, stopping.closed()).await.is_err() {
        tracing::warn!("requests were still running after {DRAIN:?}, and are cut off");
    }
    reason
}

/// Raises the limit on open files as far as it goes, and gives the number of connections that it allows.
fn connection_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let files =
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).map_or(current, |()| maximum);
    let allowed = files.map_or(u64::MAX, |files| (files.saturating_sub(SPARE_FILES) / 2).max(files / 8));
    if allowed < MAX_CONNECTIONS as u64 {
        tracing::warn!(
            files,
            "the limit on open files allows only {allowed} connections of {MAX_CONNECTIONS}"
        );
    }
    allowed.min(MAX_CONNECTIONS as u64) as usize
}

async fn find_place(
    places: &Arc<Semaphore>,
    connections: &watch::Sender<Notice>,
) -> Option<OwnedSemaphorePermit> {
    loop {
        match timeout(CROWDED_IDLE / 4, places.clone().acquire_owned()).await {
            Ok(place) => return place.ok(),
            Err(_) => drop(connections.send_replace(Notice::Crowded)),
        }
    }
}

/// Why connections are told to close.
#[derive(PartialEq)]
enum Notice {
    /// Only the idle ones.
    Crowded,
    Stopping,
}

type Stopping = watch::Receiver<Notice>;

/// Ends when the connection is to close, after its request if it has one. `active` is when it last began one.
async fn dismissed(notices: &mut Stopping, active: &Mutex<Instant>) {
    while notices.changed().await.is_ok() {
        if *notices.borrow() == Notice::Stopping || active.lock().elapsed() >= CROWDED_IDLE {
            return;
        }
    }
}

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    peer: SocketAddr,
    site: Site,
    mut stopping: Stopping,
) {
    // These only affect speed, so a socket that refuses one is served all the same.
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    let Some(tls) = tls else { return converse(stream, peer, None, site, stopping).await };
    let accepted = Mutex::new(Instant::now());
    let handshake = tokio::select! {
        handshake = timeout(HANDSHAKE, tls.accept(stream)) => handshake.unwrap_or_else(|late| Err(late.into())),
        () = dismissed(&mut stopping, &accepted) => return,
    };
    match handshake {
        Ok(stream) => Box::pin(converse(stream, peer, Some(Secure), site, stopping)).await,
        Err(error) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    secure: Option<Secure>,
    Site { app, idle }: Site,
    mut stopping: Stopping,
) {
    let active = &Mutex::new(Instant::now());
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        *active.lock() = Instant::now();
        request.extensions_mut().insert(peer);
        if let Some(secure) = secure {
            request.extensions_mut().insert(secure);
        }
        let app = app.clone();
        async move { Ok::<_, Infallible>(api::handle(app, request.map(Body::new)).await) }
    });
    let mut io = TimeoutWriter::new(&mut stream);
    io.set_timeout(Some(idle));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle);
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(Box::pin(io)), service));
    let (ended, linger) = tokio::select! {
        ended = repolling(connection.as_mut()) => (ended, LINGER),
        () = dismissed(&mut stopping, active) => {
            connection.as_mut().graceful_shutdown();
            (connection.as_mut().await, CROWDED_IDLE / 4)
        }
    };
    drop((connection, stopping));
    if let Err(error) = ended {
        tracing::debug!(%peer, %error, "a connection ended badly");
    }
    // Closing with unread bytes resets the connection, and the client would lose the refusal that it was sent.
    let drain = async {
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(linger, drain).await;
}
