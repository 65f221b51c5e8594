//! Accepts connections, bounds what each may cost, and drains them at the end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use api::{App, Body};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

/// Further clients wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 4096;
/// How long a connection may go without a whole request head, or without taking any of a reply.
const IDLE: Duration = Duration::from_secs(60);
/// How long requests in flight get after a signal to stop.
const DRAIN: Duration = Duration::from_secs(25);
/// How long a refused body is still read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// Serves until `stop` ends, then finishes the requests in flight.
pub async fn serve(listener: TcpListener, app: App, stop: impl Future<Output = ()>) {
    let (stopping, places) = (watch::Sender::new(false), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut stop = pin!(stop);
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let conversation = converse(stream, peer, app.clone(), stopping.subscribe());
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
    }
    drop(listener);
    tracing::info!("stopping");
    stopping.send_replace(true);
    if timeout(DRAIN, stopping.closed()).await.is_err() {
        tracing::warn!("requests were still running after {DRAIN:?}, and are cut off");
    }
}

async fn converse(mut stream: TcpStream, peer: SocketAddr, app: App, mut stopping: watch::Receiver<bool>) {
    // A socket that refuses the option is dead, and the first read will say so.
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        let app = app.clone();
        async move { Ok::<_, Infallible>(api::handle(app, request.map(Body::new)).await) }
    });
    let mut io = TimeoutWriter::new(&mut stream);
    io.set_timeout(Some(IDLE));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(Box::pin(io)), service));
    let ended = tokio::select! {
        ended = connection.as_mut() => ended,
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
