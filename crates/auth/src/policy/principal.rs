//! The `Principal` element.

use super::json::Node;
use super::{Error, is_account_id};

/// The one service of AWS that Floeberg stands in for.
pub const REPLICATION_SERVICE: &str = "replication.s3tables.amazonaws.com";

/// Who makes a request.
#[derive(Debug, Clone, Copy)]
pub enum Requester<'a> {
    /// An account's root, a user, or a session of a role.
    Aws { account: &'a str, arn: &'a str, session_arn: Option<&'a str> },
    /// The holder of a web identity, by the ARN of its provider.
    Federated(&'a str),
    /// The server, as the [`REPLICATION_SERVICE`].
    Replication,
}

/// How closely a statement names a requester.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Named {
    No,
    /// By its account, which must still grant the action itself.
    ByAccount,
    Directly,
}

#[derive(Debug)]
pub(super) struct Principals(Vec<Principal>);

#[derive(Debug)]
enum Principal {
    Everyone,
    Account(String),
    Arn(String),
    Provider(String),
    Replication,
    /// Any other service of AWS, which never calls Floeberg.
    Service,
}

impl Principals {
    pub(super) fn parse(node: &Node<'_>) -> Result<Self, Error> {
        match node.text() {
            Ok("*") => return Ok(Self(vec![Principal::Everyone])),
            Ok(_) => return Err(node.error("expected \"*\" or an object such as {\"AWS\": \"<ARN>\"}")),
            Err(_) => {}
        }
        let [aws, federated, services] = node.only(["AWS", "Federated", "Service"])?;
        let mut listed = aws.map(|it| it.each(aws_principal)).transpose()?.unwrap_or_default();
        listed.extend(federated.map(|it| it.each(provider)).transpose()?.unwrap_or_default());
        listed.extend(services.map(|it| it.each(service)).transpose()?.unwrap_or_default());
        if listed.is_empty() { Err(node.error("no principal is named")) } else { Ok(Self(listed)) }
    }

    pub(super) fn are_all_services(&self) -> bool {
        self.0.iter().all(|principal| matches!(principal, Principal::Service | Principal::Replication))
    }

    pub(super) fn has_everyone(&self) -> bool {
        self.0.iter().any(|principal| matches!(principal, Principal::Everyone))
    }

    pub(super) fn arns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|principal| match principal {
            Principal::Arn(arn) => Some(arn.as_str()),
            _ => None,
        })
    }

    /// `by_arn` is whether the requester's ARN counts as naming it.
    pub(super) fn name(&self, requester: Requester<'_>, by_arn: bool) -> Named {
        let named = |principal: &Principal| match (principal, requester) {
            (Principal::Everyone, Requester::Aws { .. }) => Named::Directly,
            (Principal::Account(id), Requester::Aws { account, arn, .. }) if id == account => {
                if arn.ends_with(":root") && !arn.contains('/') { Named::Directly } else { Named::ByAccount }
            }
            (Principal::Arn(listed), Requester::Aws { arn, session_arn, .. })
                if by_arn && (listed == arn || Some(listed.as_str()) == session_arn) =>
            {
                Named::Directly
            }
            (Principal::Provider(listed), Requester::Federated(arn)) if listed == arn => Named::Directly,
            (Principal::Replication, Requester::Replication) => Named::Directly,
            _ => Named::No,
        };
        self.0.iter().map(named).max().unwrap_or(Named::No)
    }
}

/// The account and resource of an ARN of IAM or STS.
fn split(arn: &str) -> Option<(&str, &str)> {
    let rest = arn.strip_prefix("arn:aws:iam::").or_else(|| arn.strip_prefix("arn:aws:sts::"))?;
    rest.split_once(':').filter(|(account, _)| is_account_id(account))
}

fn aws_principal(text: &str) -> Result<Principal, String> {
    let is_identity = |name: &str| ["user/", "role/", "assumed-role/"].iter().any(|it| name.starts_with(it));
    match split(text) {
        _ if text == "*" => Ok(Principal::Everyone),
        _ if text.contains(['*', '?']) => {
            Err("a principal cannot hold a wildcard; use \"*\" with a condition on aws:PrincipalArn".into())
        }
        None if is_account_id(text) => Ok(Principal::Account(text.to_owned())),
        Some((account, "root")) => Ok(Principal::Account(account.to_owned())),
        Some((_, name)) if is_identity(name) => Ok(Principal::Arn(text.to_owned())),
        _ => Err(format!("{text:?} is not an account id, nor the ARN of an account, user, role or session")),
    }
}

fn service(text: &str) -> Result<Principal, String> {
    Ok(if text == REPLICATION_SERVICE { Principal::Replication } else { Principal::Service })
}

fn provider(text: &str) -> Result<Principal, String> {
    match split(text) {
        Some((_, name)) if name.starts_with("oidc-provider/") => Ok(Principal::Provider(text.to_owned())),
        _ => Err(format!("{text:?} is not of the form arn:aws:iam::<account>:oidc-provider/<issuer>")),
    }
}
