//! AWS's policy language: [`Policy::parse`] compiles a document, and [`Policies::decide`] judges a request.
//!
//! Whatever could not be evaluated is refused by the parser, so evaluation cannot fail.

mod action;
mod condition;
mod decide;
mod futile;
mod json;
mod key;
mod parse;
mod pattern;
mod principal;

pub use action::Action;
pub use decide::{Decision, Guard, Policies, Request};
pub use key::{Facts, Key, Value, claim_name};
pub use principal::{REPLICATION_SERVICE, Requester};

use action::Actions;
use condition::Condition;
use pattern::Pattern;
use principal::Principals;

/// The longest document, in bytes. AWS stops at 20 KB.
pub const MAX_POLICY_BYTES: usize = 128 * 1024;

/// Where a policy is attached, which decides the elements that it may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// To a user, group, role or session: it has resources and no principals.
    Identity,
    /// To a table bucket or table: it has both.
    Resource,
    /// To a role, saying who may assume it: it has principals and no resources.
    Trust,
}

/// Why a document was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    /// A path such as `Statement[2].Condition`, or a line and column.
    pub place: String,
    pub problem: String,
}

/// A compiled policy.
#[derive(Debug)]
pub struct Policy {
    statements: Vec<Statement>,
    /// The first restriction that can never apply.
    futile: Option<Error>,
}

#[derive(Debug)]
struct Statement {
    allows: bool,
    actions: Actions,
    principals: Option<Negatable<Principals>>,
    resources: Option<Negatable<Vec<Pattern>>>,
    conditions: Vec<Condition>,
}

/// An element, or its `Not` form.
#[derive(Debug)]
struct Negatable<T> {
    listed: T,
    negated: bool,
}

impl Policy {
    /// Refuses a policy with a restriction that can never apply. `issuers` are the configured ones, without schemes.
    pub fn check_restrictions(&self, issuers: &[String]) -> Result<(), Error> {
        self.futile.clone().map_or(Ok(()), Err)?;
        let denials = self.statements.iter().filter(|statement| !statement.allows);
        let mut claims = denials.flat_map(|it| &it.conditions).filter_map(Condition::claim);
        let Some(issuer) = issuers.first() else { return Ok(()) };
        claims.find(|key| issuers.iter().all(|issuer| claim_name(key, issuer).is_none())).map_or(
            Ok(()),
            |key| {
                let problem = format!(
                    "no token has {key:?}, so it restricts nothing: claims are named {issuer}:<claim>"
                );
                Err(Error { place: "a Deny's Condition".into(), problem })
            },
        )
    }

    /// The ARNs of the users, roles and sessions that the policy names as principals.
    pub fn principals(&self) -> impl Iterator<Item = &str> {
        self.statements.iter().flat_map(|it| &it.principals).flat_map(|it| it.listed.arns())
    }
}

/// Whether `text` is an account id: twelve digits.
pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}
