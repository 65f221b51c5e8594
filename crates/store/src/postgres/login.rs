//! From an address to a connection that is ready for statements.

use std::net::SocketAddr;
use std::path::PathBuf;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::certificate::end_point_hash;
use super::fault::Fault;
use super::tls;
use super::url::{Host, Keepalive, Need, SslMode, Url};
use super::wire::Wire;

/// Where a server listens.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Socket {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub(super) struct Login {
    pub url: Url,
    tls: TlsConnector,
}

impl Login {
    pub(super) fn new(url: Url) -> Result<Self, String> {
        Ok(Self { tls: tls::connector(&url.tls)?, url })
    }

    /// Like libpq, it tries once more with TLS, or without, if the server's rules refuse the first way and the mode
    /// allows the other. Unlike libpq, it does not give up TLS over a bad certificate.
    pub(super) async fn open(&self, host: &Host, socket: &Socket) -> Result<Wire, Fault> {
        let address = match socket {
            Socket::Unix(path) => {
                return self.sign_in(Wire::new(Box::new(UnixStream::connect(path).await?)), None).await;
            }
            Socket::Tcp(address) => *address,
        };
        let mode = self.url.tls.mode;
        match self.open_tcp(host, address, mode >= SslMode::Prefer).await {
            Err(first) if first.is_unadmitted() && matches!(mode, SslMode::Allow | SslMode::Prefer) => {
                self.open_tcp(host, address, mode == SslMode::Allow).await.map_err(|_| first)
            }
            opened => opened,
        }
    }

    async fn open_tcp(&self, host: &Host, address: SocketAddr, wants_tls: bool) -> Result<Wire, Fault> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        if let Some(Keepalive { idle, interval, count }) = self.url.keepalive {
            let keepalive = TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(count);
            SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        }
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_user_timeout(Some(self.url.tcp_user_timeout))?;
        if wants_tls && (self.url.tls.is_direct || offers_tls(&mut stream).await?) {
            let name = ServerName::try_from(host.name.clone()).map_err(Fault::new)?;
            let stream = self.tls.connect(name, stream).await?;
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let end_point = certificate.and_then(end_point_hash);
            return self.sign_in(Wire::new(Box::new(stream)), end_point).await;
        }
        if self.url.tls.mode >= SslMode::Require {
            return Err(Fault::new("the server has no TLS, which sslmode requires"));
        }
        self.sign_in(Wire::new(Box::new(stream)), None).await
    }

    async fn sign_in(&self, mut wire: Wire, end_point: Option<Vec<u8>>) -> Result<Wire, Fault> {
        let Url { user, password, startup, channel_binding, .. } = &self.url;
        let password =
            || password.as_deref().map(str::as_bytes).ok_or_else(|| Fault::new("the URL has no password"));
        let (mut output, mut scram) = (BytesMut::new(), None);
        let mut end_point = end_point.filter(|_| *channel_binding != Need::Disable);
        let mut lacks_binding = *channel_binding == Need::Require;
        let unbound = || Fault::new("the server does not use channel_binding, which the URL requires");
        let early = || Fault::new("the server broke off its proof of the password");
        frontend::startup_message(startup.iter().map(|(name, value)| (*name, value.as_str())), &mut output)?;
        loop {
            wire.send(&output.split()).await?;
            match wire.receive().await? {
                Message::AuthenticationSasl(body) => {
                    let can_bind = body.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))?;
                    let (mechanism, binding) = match end_point.take() {
                        Some(hash) if can_bind => {
                            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                        }
                        _ if lacks_binding => return Err(unbound()),
                        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                    };
                    let scram = scram.insert(ScramSha256::new(password()?, binding));
                    frontend::sasl_initial_response(mechanism, scram.message(), &mut output)?;
                }
                Message::AuthenticationSaslContinue(body) => {
                    let scram = scram.as_mut().ok_or_else(early)?;
                    scram.update(body.data())?;
                    frontend::sasl_response(scram.message(), &mut output)?;
                }
                Message::AuthenticationSaslFinal(body) => {
                    scram.take().ok_or_else(early)?.finish(body.data())?;
                    lacks_binding = false;
                }
                Message::ErrorResponse(body) => return Err(Fault::read(body.fields())?),
                _ if scram.is_some() => return Err(early()),
                _ if lacks_binding => return Err(unbound()),
                Message::AuthenticationCleartextPassword => {
                    frontend::password_message(password()?, &mut output)?
                }
                Message::AuthenticationMd5Password(body) => {
                    let hash = md5_hash(user.as_bytes(), password()?, body.salt());
                    frontend::password_message(hash.as_bytes(), &mut output)?;
                }
                Message::ReadyForQuery(_) => return Ok(wire),
                Message::AuthenticationOk
                | Message::BackendKeyData(_)
                | Message::ParameterStatus(_)
                | Message::NoticeResponse(_) => {}
                _ => return Err(Fault::new("the server asks for a way of signing in that is not supported")),
            }
        }
    }
}

async fn offers_tls(stream: &mut TcpStream) -> Result<bool, Fault> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request).await?;
    Ok(stream.read_u8().await? == b'S')
}
