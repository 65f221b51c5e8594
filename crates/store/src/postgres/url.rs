//! A `postgres://` URL, read as libpq reads it. What cannot be honoured is refused by its name.
//!
//! An error never quotes a value, since a misplaced one may be a password.

use std::collections::HashMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_SOCKETS: &str = "/var/run/postgresql";
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// These change nothing here: text is always UTF-8, only the primary is used, and GSSAPI never is.
const IGNORED: [&str; 6] =
    ["client_encoding", "load_balance_hosts", "sslcompression", "krbsrvname", "gsslib", "gssdelegation"];
const UNSUPPORTED: [&str; 9] = [
    "passfile",
    "service",
    "replication",
    "require_auth",
    "requirepeer",
    "sslpassword",
    "sslcrl",
    "sslcrldir",
    "sslkeylogfile",
];

/// How to reach a database.
pub struct Url {
    pub(super) hosts: Vec<Host>,
    pub(super) user: String,
    pub(super) password: Option<String>,
    /// The parameters of the startup message.
    pub(super) startup: Vec<(&'static str, String)>,
    /// For each address.
    pub(super) connect_timeout: Duration,
    pub(super) keepalive: Option<Keepalive>,
    pub(super) tcp_user_timeout: Duration,
    pub(super) channel_binding: Need,
    pub(super) tls: TlsOptions,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Host {
    /// What its certificate must name.
    pub name: String,
    /// A name to look up, an IP address, or the folder of a socket.
    pub address: String,
    pub port: u16,
}

pub(super) struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    pub count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Disable,
    Prefer,
    Require,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct TlsOptions {
    pub mode: SslMode,
    /// A file, or `system`.
    pub roots: Option<String>,
    /// The files of a client's certificate and key.
    pub identity: Option<(String, String)>,
    /// Whether the handshake starts without asking first.
    pub is_direct: bool,
    pub sends_name: bool,
    /// The lowest and the highest minor version of TLS 1.
    pub versions: [u8; 2],
}

impl Url {
    pub fn parse(url: &str) -> Result<Self, String> {
        let mut given = Parameters::of(url)?;
        given.pick("target_session_attrs", &[("any", ()), ("read-write", ()), ("primary", ())])?;
        given.pick("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let user = given.take("user").map_or_else(whoami::username, Ok);
        let user = user.map_err(|_| "the URL names no user, and this process has none")?;
        let application = [given.take("application_name"), given.take("fallback_application_name")];
        let mut startup = vec![
            ("user", user.clone()),
            ("client_encoding", "UTF8".into()),
            ("application_name", application.into_iter().flatten().next().unwrap_or("floeberg".into())),
        ];
        startup.extend(given.take("dbname").map(|name| ("database", name)));
        startup.extend(given.take("options").map(|options| ("options", options)));
        let binding = [("disable", Need::Disable), ("prefer", Need::Prefer), ("require", Need::Require)];
        let url = Self {
            hosts: given.hosts()?,
            user,
            password: given.take("password"),
            startup,
            connect_timeout: given.seconds("connect_timeout")?.unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            keepalive: given.keepalive()?,
            tcp_user_timeout: Duration::from_millis(given.count("tcp_user_timeout")?.unwrap_or(0).into()),
            channel_binding: given.pick("channel_binding", &binding)?.unwrap_or(Need::Prefer),
            tls: given.tls()?,
        };
        given.refuse_rest().map(|()| url)
    }
}

/// What is still to be taken from a URL.
struct Parameters(HashMap<String, String>);

impl Parameters {
    fn of(url: &str) -> Result<Self, String> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest.ok_or("the URL must start with postgres://")?;
        // A password may hold a question mark or a slash.
        let ends_login =
            |at: &usize| !rest[..*at].split_once('/').is_some_and(|(_, path)| path.contains('?'));
        let (login, rest) =
            rest.find('@').filter(ends_login).map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let mut pairs = vec![
            ("user", user),
            ("password", password),
            ("host", &*hosts),
            ("port", &*ports),
            ("dbname", database),
        ];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            pairs.push(match pair.split_once('=').ok_or("a parameter of the URL has no `=`")? {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                ("requiressl", "0") => ("sslmode", "prefer"),
                ("keepalives_retries", count) => ("keepalives_count", count),
                other => other,
            });
        }
        let decode = |text: &str| {
            let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
            decoded.map(String::from).ok_or("the URL holds a %-escape that is not text")
        };
        let decoded = pairs.into_iter().map(|(name, value)| Ok((decode(name)?, decode(value)?)));
        decoded.collect::<Result<_, String>>().map(Self)
    }

    /// An empty value stands for the default.
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    fn pick<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        chosen
            .map(|(_, choice)| Some(*choice))
            .ok_or_else(|| format!("{name} must be one of {}", words.join(", ")))
    }

    /// Zero and less stand for the default.
    fn count(&mut self, name: &str) -> Result<Option<u32>, String> {
        let number = self.take(name).map(|text| text.trim().parse::<i32>()).transpose();
        let number = number.map_err(|_| format!("{name} must be a whole number"))?;
        Ok(number.filter(|number| *number > 0).map(i32::unsigned_abs))
    }

    fn seconds(&mut self, name: &str) -> Result<Option<Duration>, String> {
        Ok(self.count(name)?.map(|seconds| Duration::from_secs(seconds.into())))
    }

    fn hosts(&mut self) -> Result<Vec<Host>, String> {
        let mut list = |name| -> Vec<String> {
            self.take(name).map(|text| text.split(',').map(Into::into).collect()).unwrap_or_default()
        };
        let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = names.len().max(addresses.len()).max(1);
        if [names.len(), addresses.len()].iter().any(|length| ![0, count].contains(length)) {
            return Err("host and hostaddr must be lists of one length".into());
        }
        if ![0, 1, count].contains(&ports.len()) {
            return Err("port must be one number, or one for each host".into());
        }
        let host = |at: usize| {
            let [name, address] = [&names, &addresses].map(|list| list.get(at).filter(|it| !it.is_empty()));
            let port = ports.get(at).or(ports.first()).filter(|port| !port.is_empty());
            let port = port.map_or(Ok(DEFAULT_PORT), |port| port.parse());
            let [name, address] = [name.or(address), address.or(name)]
                .map(|it| it.map_or(DEFAULT_SOCKETS, String::as_str).into());
            Ok(Host { name, address, port: port.map_err(|_| "port must be a number up to 65535")? })
        };
        (0..count).map(host).collect()
    }

    /// Unlike the system's defaults, these notice a machine that has gone within half a minute.
    fn keepalive(&mut self) -> Result<Option<Keepalive>, String> {
        let keepalive = Keepalive {
            idle: self.seconds("keepalives_idle")?.unwrap_or(Duration::from_secs(15)),
            interval: self.seconds("keepalives_interval")?.unwrap_or(Duration::from_secs(5)),
            count: self.count("keepalives_count")?.unwrap_or(3),
        };
        Ok(self.take("keepalives").is_none_or(|value| value != "0").then_some(keepalive))
    }

    fn tls(&mut self) -> Result<TlsOptions, String> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let roots = self.take("sslrootcert");
        let trusts_system = roots.as_deref() == Some("system");
        let default = if trusts_system { SslMode::VerifyFull } else { SslMode::Prefer };
        let mode = self.pick("sslmode", &modes)?.unwrap_or(default);
        if mode != SslMode::VerifyFull && (trusts_system || (mode == SslMode::VerifyCa && roots.is_none())) {
            return Err("sslrootcert must name a file, except with sslmode=verify-full".into());
        }
        let identity = match (self.take("sslcert"), self.take("sslkey")) {
            (Some(_), None) | (None, Some(_)) => {
                return Err("give both sslcert and sslkey, or neither".into());
            }
            (chain, key) => chain.zip(key),
        };
        let sends_identity =
            self.pick("sslcertmode", &[("allow", true), ("disable", false)])?.unwrap_or(true);
        let is_direct =
            self.pick("sslnegotiation", &[("postgres", false), ("direct", true)])?.unwrap_or(false);
        if is_direct && mode < SslMode::Require {
            return Err("sslnegotiation=direct needs sslmode=require or more".into());
        }
        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let versions = [
            self.pick("ssl_min_protocol_version", &minors)?.unwrap_or(2),
            self.pick("ssl_max_protocol_version", &minors[2..])?.unwrap_or(3),
        ];
        if versions[0] > versions[1] {
            return Err("ssl_min_protocol_version is above ssl_max_protocol_version".into());
        }
        let sends_name = self.take("sslsni").is_none_or(|value| value == "1");
        Ok(TlsOptions {
            mode,
            roots,
            identity: identity.filter(|_| sends_identity),
            is_direct,
            sends_name,
            versions,
        })
    }

    fn refuse_rest(self) -> Result<(), String> {
        let left =
            self.0.iter().filter(|(name, value)| !value.is_empty() && !IGNORED.contains(&name.as_str()));
        match left.map(|(name, _)| name).min() {
            None => Ok(()),
            Some(name) if UNSUPPORTED.contains(&name.as_str()) => {
                Err(format!("the URL's parameter {name} is not supported"))
            }
            Some(name) => Err(format!("the URL has an unknown parameter, {name:?}")),
        }
    }
}

fn split_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => host.split_once(':').unwrap_or((host, "")),
    }
}

#[cfg(test)]
#[path = "url_tests.rs"]
mod tests;
