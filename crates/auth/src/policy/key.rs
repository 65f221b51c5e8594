//! The facts about a request that conditions and variables can name.

use std::borrow::Cow;
use std::net::IpAddr;

/// A condition key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Key {
    CurrentTime,
    EpochTime,
    TokenIssueTime,
    SourceIp,
    SecureTransport,
    RequestedRegion,
    PrincipalAccount,
    PrincipalArn,
    PrincipalType,
    UserId,
    UserName,
    ResourceAccount,
    Namespace,
    NamespacePath,
    TableName,
    SseAlgorithm,
    Owner,
    ExternalId,
    RoleSessionName,
    PolicyArn,
    PassedToService,
    SourceAccount,
    SourceArn,
    /// The caller's tag of this name, which like every name below is in lower case.
    PrincipalTag(String),
    /// A tag of the resource.
    ResourceTag(String),
    /// A tag of the table bucket that is, or holds, the resource.
    BucketTag(String),
    /// A claim of a web identity, as `issuer:claim`.
    Claim(String),
}

const PLAIN: [(&str, Key); 23] = [
    ("aws:currenttime", Key::CurrentTime),
    ("aws:epochtime", Key::EpochTime),
    ("aws:tokenissuetime", Key::TokenIssueTime),
    ("aws:sourceip", Key::SourceIp),
    ("aws:securetransport", Key::SecureTransport),
    ("aws:requestedregion", Key::RequestedRegion),
    ("aws:principalaccount", Key::PrincipalAccount),
    ("aws:principalarn", Key::PrincipalArn),
    ("aws:principaltype", Key::PrincipalType),
    ("aws:userid", Key::UserId),
    ("aws:username", Key::UserName),
    ("aws:resourceaccount", Key::ResourceAccount),
    ("s3tables:namespace", Key::Namespace),
    ("s3tables:tablename", Key::TableName),
    ("s3tables:ssealgorithm", Key::SseAlgorithm),
    ("floeberg:namespacepath", Key::NamespacePath),
    ("floeberg:owner", Key::Owner),
    ("sts:externalid", Key::ExternalId),
    ("sts:rolesessionname", Key::RoleSessionName),
    ("iam:policyarn", Key::PolicyArn),
    ("iam:passedtoservice", Key::PassedToService),
    ("aws:sourceaccount", Key::SourceAccount),
    ("aws:sourcearn", Key::SourceArn),
];

impl Key {
    /// A key that Floeberg never supplies is refused: a Deny that rests on it might never apply.
    /// Claims are known only while a role is being assumed, so only a trust policy may name them.
    pub(super) fn parse(text: &str, claims: bool) -> Result<Self, String> {
        let name = text.to_lowercase();
        if let Some((_, key)) = PLAIN.iter().find(|(known, _)| *known == name) {
            return Ok(key.clone());
        }
        let is_claim = || {
            let service = name.split_once(':').map(|(service, _)| service);
            service.is_some_and(|service| !["aws", "sts", "iam", "saml", "s3tables"].contains(&service))
        };
        match name.split_once('/') {
            Some(("aws:principaltag", tag)) => Ok(Self::PrincipalTag(tag.to_owned())),
            Some(("aws:resourcetag" | "iam:resourcetag", tag)) => Ok(Self::ResourceTag(tag.to_owned())),
            Some(("s3tables:tablebuckettag", tag)) => Ok(Self::BucketTag(tag.to_owned())),
            _ if claims && is_claim() => Ok(Self::Claim(name)),
            _ => Err(format!("{text:?} is not a condition key that Floeberg can evaluate")),
        }
    }
}

/// The claim that a [`Key::Claim`] names, if it is one of `issuer`. That has no scheme; the key may.
pub fn claim_name<'k>(key: &'k str, issuer: &str) -> Option<&'k str> {
    let bare = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://")).unwrap_or(key);
    bare.strip_prefix(&issuer.trim_end_matches('/').to_lowercase())?.trim_start_matches('/').strip_prefix(':')
}

/// The value of a key.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Text(&'a str),
    List(&'a [String]),
    /// Milliseconds since the epoch.
    Time(i64),
    Number(i64),
    Address(IpAddr),
}

impl<'a> Value<'a> {
    /// The value as text, unless it is a list of several or none.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::List([only]) => Some(only.into()),
            Self::List(_) => None,
            Self::Time(ms) => Some(jiff::Timestamp::from_second(ms / 1000).ok()?.to_string().into()),
            Self::Number(number) => Some(number.to_string().into()),
            Self::Address(address) => Some(address.to_string().into()),
        }
    }
}

/// Gives the value of each key that a request has.
pub type Facts<'f, 'a> = &'f dyn Fn(&Key) -> Option<Value<'a>>;
