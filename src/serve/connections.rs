//! Accepts connections, bounds what each may cost, and drains them at the end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use api::{App, Body, Secure};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::repoll::repolling;
use super::tls::Tls;

/// Further clients wait in the listener's backlog.
pub const MAX_CONNECTIONS: usize = 4096;
/// How long a connection may go without a whole request head, or without taking any of a reply.
const IDLE: Duration = Duration::from_secs(60);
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

/// Serves until `stop` ends, then finishes the requests in flight.
pub async fn serve<T>(listener: TcpListener, tls: Option<Tls>, app: App, stop: impl Future<Output = T>) -> T {
    let (stopping, places) = (watch::Sender::new(false), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut stop = pin!(stop);
    let reason = loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            reason = &mut stop => break reason,
        };
        match accepted {
            Ok((stream, peer)) => {
                let tls = tls.as_ref().map(|tls| tls.borrow().clone());
                let conversation = greet(stream, tls, peer, app.clone(), stopping.subscribe());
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
    stopping.send_replace(true);
    if timeout(DRAIN, stopping.closed()).await.is_err() {
        tracing::warn!("requests were still running after {DRAIN:?}, and are cut off");
    }
    reason
}

type Stopping = watch::Receiver<bool>;

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    peer: SocketAddr,
    app: App,
    mut stopping: Stopping,
) {
    // These only affect speed, so a socket that refuses one is served all the same.
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    let Some(tls) = tls else { return converse(stream, peer, None, app, stopping).await };
    let handshake = tokio::select! {
        handshake = timeout(HANDSHAKE, tls.accept(stream)) => handshake.unwrap_or_else(|late| Err(late.into())),
        _ = stopping.changed() => return,
    };
    match handshake {
        Ok(stream) => Box::pin(converse(stream, peer, Some(Secure), app, stopping)).await,
        Err(error) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    secure: Option<Secure>,
    app: App,
    mut stopping: Stopping,
) {
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        if let Some(secure) = secure {
            request.extensions_mut().insert(secure);
        }
        let app = app.clone();
        async move { Ok::<_, Infallible>(api::handle(app, request.map(Body::new)).await) }
    });
    let mut io = TimeoutWriter::new(&mut stream);
    io.set_timeout(Some(IDLE));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(Box::pin(io)), service));
    let ended = tokio::select! {
        ended = repolling(connection.as_mut()) => ended,
        _ = stopping.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.as_mut().await
        }
    };
    drop((connection, stopping));
    if let Err(error) = ended {
        tracing::debug!(%peer, %error, "a connection ended badly");
    }
    // Closing with unread bytes resets the connection, and the client would lose the refusal that it was sent.
    let linger = async {
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, linger).await;
}
