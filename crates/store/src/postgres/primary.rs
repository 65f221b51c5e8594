//! Finds the server that takes writes, and notices when that becomes another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::fault::Fault;
use super::login::{Login, Socket};
use super::url::Host;
use super::wire::{Statement, Wire};
use crate::Answer;

/// How long an address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a connection is believed to lead to the primary. An address may be moved while connections to it stay.
const TRUST: Duration = Duration::from_secs(1);
/// How often the primary is looked for while an answer is late.
pub(super) const PROBE_PAUSE: Duration = Duration::from_secs(2);

/// Gives a row if the server takes writes. Its start tells it from any other.
const IDENTIFY: &str = "SELECT pg_postmaster_start_time() \
    WHERE NOT pg_is_in_recovery() AND current_setting('default_transaction_read_only') = 'off'";
const AWAITS_STANDBY: &str = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query_start < now() - interval '5s' LIMIT 1";

/// One run of one server.
pub(super) type ServerId = Arc<[u8]>;

/// A connection to what was the primary.
pub(super) struct Link {
    pub wire: Wire,
    pub server: ServerId,
    confirmed_at: Instant,
}

impl Link {
    /// The statement that is to go along with its next batch, if it is time to ask again.
    pub(super) fn doubt(&self) -> Option<Statement> {
        (self.confirmed_at.elapsed() > TRUST).then(|| Statement::control(IDENTIFY))
    }

    /// Whether the answer to [`Link::doubt`] shows the same primary.
    pub(super) fn confirm(&mut self, answer: Option<Answer>) -> bool {
        self.confirmed_at = Instant::now();
        server_in(answer).as_ref() == Some(&self.server)
    }
}

fn server_in(answer: Option<Answer>) -> Option<ServerId> {
    answer?.rows.pop()?.take::<Vec<u8>>().ok().map(Into::into)
}

pub(super) struct Primary {
    login: Login,
    /// Which the last connection found, and where.
    known: Mutex<Option<(ServerId, Socket)>>,
    /// When the last probe ended, and whether it found commits waiting for a standby.
    probed: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl Primary {
    pub(super) fn new(login: Login) -> Self {
        Self { login, known: Mutex::default(), probed: None.into() }
    }

    /// Whether no other server has been found to be the primary since.
    pub(super) fn is(&self, server: &ServerId) -> bool {
        self.known.lock().as_ref().is_some_and(|(known, _)| known == server)
    }

    /// Tries the hosts in their order, but first the one that was the primary last. Each has its own time limit.
    pub(super) async fn connect(&self) -> Result<Link, Fault> {
        let (limit, last) =
            (self.login.url.connect_timeout, self.known.lock().clone().map(|(_, socket)| socket));
        let late = |host: &Host| at(host, Fault::new(format!("no answer within {limit:?}")));
        let attempt = async |host, socket: Socket, turn: u32| {
            if turn > 0 && last.as_ref() != Some(&socket) {
                sleep(HEAD_START * turn).await;
            }
            let link = timeout(limit, self.connect_to(host, &socket)).await.map_err(|_| late(host))?;
            Ok::<_, Fault>((link.map_err(|fault| at(host, fault))?, socket))
        };
        let hosts = self.login.url.hosts.iter().zip(u32::from(last.is_some())..);
        let of_host = |(host, turn)| {
            let attempt = &attempt;
            async move {
                let sockets = timeout(limit, sockets_of(host)).await.map_err(|_| late(host))??;
                let turns = sockets.into_iter().zip(turn..);
                first_success(turns.map(|(socket, turn)| attempt(host, socket, turn)).collect()).await
            }
        };
        let (link, socket) = first_success(hosts.map(of_host).collect()).await?;
        let before = self.known.lock().replace((link.server.clone(), socket));
        if before.is_some_and(|(server, _)| server != link.server) {
            tracing::warn!("PostgreSQL has restarted or failed over");
        }
        Ok(link)
    }

    async fn connect_to(&self, host: &Host, socket: &Socket) -> Result<Link, Fault> {
        let mut wire = self.login.open(host, socket).await?;
        let mut reply = wire.exchange(&[Statement::control(IDENTIFY)], false).await?;
        let Some(server) = server_in(reply.answers.pop()) else {
            // A pooler closes its connection to a server if a client leaves in the middle of a transaction. Otherwise it would
            // go on handing out those to an old primary.
            let _ = wire.exchange(&[Statement::control("BEGIN READ ONLY")], false).await;
            return Err(reply.fault.unwrap_or_else(|| Fault::new("the server is a standby, or read-only")));
        };
        Ok(Link { wire, server, confirmed_at: Instant::now() })
    }

    /// Ends once another server has become the primary. A frozen one says nothing, so this has to look.
    pub(super) async fn replaced(&self, server: &ServerId) {
        loop {
            self.probe().await;
            if !self.is(server) {
                return;
            }
            sleep(PROBE_PAUSE).await;
        }
    }

    /// Looks for the primary, and says whether its commits are waiting for a standby. All who ask share one look.
    pub(super) async fn probe(&self) -> bool {
        let mut last = self.probed.lock().await;
        if let Some((_, awaits)) = last.filter(|(at, _)| at.elapsed() < PROBE_PAUSE) {
            return awaits;
        }
        let look = async {
            let mut wire = self.connect().await.ok()?.wire;
            let batch = [Statement::control(AWAITS_STANDBY)];
            let reply = timeout(PROBE_PAUSE, wire.exchange(&batch, false)).await.ok()?.ok()?;
            reply.answers.first()?.rows.first().map(drop)
        };
        let awaits = look.await.is_some();
        if awaits && last.is_none_or(|(_, did)| !did) {
            tracing::warn!("PostgreSQL's commits are waiting for a synchronous standby");
        }
        last.insert((Instant::now(), awaits)).1
    }
}

async fn sockets_of(host: &Host) -> Result<Vec<Socket>, Fault> {
    let Host { address, port, .. } = host;
    if address.starts_with('/') {
        return Ok(vec![Socket::Unix(format!("{address}/.s.PGSQL.{port}").into())]);
    }
    let found = tokio::net::lookup_host((address.as_str(), *port)).await;
    Ok(found.map_err(|cause| at(host, cause.into()))?.map(Socket::Tcp).collect())
}

fn at(host: &Host, fault: Fault) -> Fault {
    Fault::new(format!("{}:{}: {}", host.name, host.port, fault.message))
}

/// If none succeeds, the failure has every cause.
async fn first_success<T>(
    mut attempts: FuturesUnordered<impl Future<Output = Result<T, Fault>>>,
) -> Result<T, Fault> {
    let mut causes = Vec::new();
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(found) => return Ok(found),
            Err(fault) => causes.push(fault.message),
        }
    }
    causes.dedup();
    Err(Fault::new(causes.join("; ")))
}
