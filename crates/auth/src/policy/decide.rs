//! AWS's evaluation logic, over all the policies that bear on a request.

use std::sync::Arc;

use super::principal::Named;
use super::{Action, Facts, Key, Negatable, Policy, Requester, Statement, Value};

/// Nothing that can exist has a longer name or ARN. A caller may still send one, and matching takes time
/// in proportion to its length times a pattern's.
const MAX_JUDGED_BYTES: usize = 4096;

/// What is asked, by whom and of what.
#[derive(Clone, Copy)]
pub struct Request<'r, 'a> {
    pub requester: Requester<'r>,
    pub action: Action,
    /// The resource's ARN.
    pub resource: &'r str,
    /// The account that owns the resource.
    pub account: &'r str,
    pub facts: Facts<'r, 'a>,
}

/// A policy on the resource's side: a bucket's, a table's, or a role's trust policy.
#[derive(Debug, Clone, Copy)]
pub struct Guard<'p> {
    pub policy: &'p Policy,
    /// Whether the policy was put while the requester existed. If not, an Allow for its ARN was meant for
    /// an earlier holder of the name, and is not inherited.
    pub knows_requester: bool,
}

/// The policies that bear on a request.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policies<'p> {
    /// An account's root needs no identity policy.
    pub root: bool,
    pub identity: &'p [Arc<Policy>],
    /// If there are any, they cap what the others allow.
    pub session: Option<&'p [Arc<Policy>]>,
    pub guards: &'p [Guard<'p>],
}

/// The answer to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    Allowed,
    /// Nothing allows it.
    NotAllowed,
    /// A Deny applies.
    Denied,
}

/// A Deny applies, so nothing else matters.
struct Denied;

impl Policies<'_> {
    /// Any Deny wins. Within an account, an Allow from either side is enough; across accounts, and to
    /// assume a role, the resource's side must agree.
    pub fn decide(&self, request: Request<'_, '_>) -> Decision {
        let facts = |key: &Key| match (request.facts)(key) {
            Some(Value::Text(text)) => Some(Value::Text(judged(text))),
            other => other,
        };
        match self.allow(Request { resource: judged(request.resource), facts: &facts, ..request }) {
            Ok(true) => Decision::Allowed,
            Ok(false) => Decision::NotAllowed,
            Err(Denied) => Decision::Denied,
        }
    }

    fn allow(&self, request: Request<'_, '_>) -> Result<bool, Denied> {
        let any_allows = |policies: &[Arc<Policy>]| {
            policies.iter().try_fold(false, |so_far, it| Ok(it.grant(request, true)? != Named::No || so_far))
        };
        let by_identity = any_allows(self.identity)? || self.root;
        let by_session = self.session.map_or(Ok(true), any_allows)?;
        let by_resource = self.guards.iter().try_fold(Named::No, |so_far, guard| {
            Ok(guard.policy.grant(request, guard.knows_requester)?.max(so_far))
        })?;
        let at_home = match request.requester {
            Requester::Aws { account, .. } => account == request.account,
            Requester::Federated(_) | Requester::Replication => true,
        };
        let allowed = match by_resource {
            Named::Directly => at_home || by_identity,
            Named::ByAccount => by_identity,
            Named::No => at_home && by_identity && request.action != Action::AssumeRole,
        };
        Ok(allowed && by_session)
    }
}

fn judged(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(MAX_JUDGED_BYTES)).0
}

impl Policy {
    /// How closely the best Allow that applies names the requester.
    fn grant(&self, request: Request<'_, '_>, knows_requester: bool) -> Result<Named, Denied> {
        let mut best = Named::No;
        for statement in &self.statements {
            if !statement.actions.contains(request.action) || (statement.allows && best == Named::Directly) {
                continue;
            }
            let named = statement.names(request.requester, knows_requester);
            if named != Named::No && statement.covers(request) {
                if !statement.allows {
                    return Err(Denied);
                }
                best = best.max(named);
            }
        }
        Ok(best)
    }
}

impl Statement {
    fn names(&self, requester: Requester<'_>, knows_requester: bool) -> Named {
        match &self.principals {
            None => Named::Directly,
            // An Allow of `*` leaves web identities out, since it would let in all of the issuer's users.
            Some(Negatable { listed, negated: false }) if !self.allows && listed.has_everyone() => {
                Named::Directly
            }
            Some(Negatable { listed, negated: false }) => {
                listed.name(requester, knows_requester || !self.allows)
            }
            Some(Negatable { listed, negated: true }) => match listed.name(requester, knows_requester) {
                Named::Directly => Named::No,
                Named::ByAccount | Named::No => Named::Directly,
            },
        }
    }

    fn covers(&self, Request { resource, facts, .. }: Request<'_, '_>) -> bool {
        let listed = |it: &Negatable<Vec<super::Pattern>>| {
            it.listed.iter().any(|pattern| pattern.matches(resource, facts)) != it.negated
        };
        self.resources.as_ref().is_none_or(listed) && self.conditions.iter().all(|it| it.holds(facts))
    }
}
