//! Another system to measure, described by the properties that an Iceberg client would be given.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::client::Wrong;

/// Settings by the names that Iceberg's clients use.
pub type Properties = BTreeMap<String, String>;

const KEYS: [&str; 11] = [
    "uri",
    "warehouse",
    "token",
    "credential",
    "oauth2-server-uri",
    "scope",
    "s3.endpoint",
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.region",
    "s3.bucket",
];
/// A peer's error may be a whole stack trace.
const CAUSE_LENGTH: usize = 300;

/// A catalog, a store or both, which someone else has started.
#[derive(Clone)]
pub struct Peer {
    pub name: String,
    pub properties: Properties,
}

impl Peer {
    /// Whether it has an Iceberg REST catalog.
    pub fn has_catalog(&self) -> bool {
        self.properties.contains_key("uri")
    }

    /// The bucket for the object workloads.
    pub fn bucket(&self) -> Option<&str> {
        self.properties.get("s3.bucket").map(String::as_str)
    }
}

impl FromStr for Peer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split(',');
        let name = parts.next().filter(|name| !name.is_empty() && !name.contains('='));
        let name = name.context("a peer starts with its name")?.to_owned();
        let property = |part: &str| {
            let (key, value) = part.split_once('=').context("a property is KEY=VALUE")?;
            ensure!(KEYS.contains(&key), "no property is called {key}: choose from {}", KEYS.join(", "));
            Ok((key.to_owned(), value.to_owned()))
        };
        let peer = Self { name, properties: parts.map(property).collect::<Result<_>>()? };
        ensure!(peer.has_catalog() || peer.bucket().is_some(), "a peer needs a uri or an s3.bucket");
        Ok(peer)
    }
}

/// Why a peer has no figure.
#[derive(Clone)]
pub struct Failure {
    /// What stands in place of the figure.
    pub verdict: &'static str,
    /// One line.
    pub cause: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        let verdict = match kind {
            Some(ErrorKind::WouldBlock | ErrorKind::TimedOut) => "hung",
            _ if error.is::<Wrong>() => "wrong result",
            _ => "error",
        };
        let mut cause = format!("{error:#}");
        if kind == Some(ErrorKind::WouldBlock) {
            cause = cause.replace(&error.root_cause().to_string(), "no answer within the time limit");
        }
        let line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        Self { verdict, cause: line.chars().take(CAUSE_LENGTH).collect() }
    }
}
