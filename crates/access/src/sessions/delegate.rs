//! Work that the server goes on doing with someone's rights, as they are at each step.

use auth::policy::{Decision, Guard, Key, Policies, REPLICATION_SERVICE, Request, Requester, Value};
use records::{Error, Result, audit};

use super::tokens::{Claims, SessionClaims};
use crate::authorize::{Target, enforce};
use crate::directory::{Protection, Role};
use crate::{Action, Caller, Origin, Sessions};

/// Such work crosses no network.
const INSIDE: Origin = Origin { address: None, secure: true };

/// What is replicated, as a trust policy's conditions see it.
#[derive(Debug, Clone, Copy)]
pub struct ReplicationSource<'a> {
    pub account: &'a str,
    pub arn: &'a str,
}

impl Sessions {
    /// The root, user or role that has this [`Caller::principal_id`].
    pub async fn act_as(&self, id: &str) -> Result<Caller> {
        match self.resolve(Claims { principal: id.into(), ..Claims::default() }, INSIDE, None).await {
            Err(Error::Unauthenticated(_)) => {
                Err(Error::Denied("The user or role that made it no longer exists".into()))
            }
            resolved => resolved,
        }
    }

    /// The id of the role `arn`, if the caller may hand it to replication and it trusts that.
    pub async fn pass_role(
        &self,
        caller: &Caller,
        arn: &str,
        source: ReplicationSource<'_>,
    ) -> Result<String> {
        let role = self.directory.role(arn).await?;
        let role = role.filter(|it| it.arn == arn && it.entity.account == caller.account());
        let tags = role.as_ref().map(|it| it.protection.tags.clone()).unwrap_or_default();
        let facts = |key: &Key| (*key == Key::PassedToService).then_some(Value::Text(REPLICATION_SERVICE));
        let protection = Protection { policy: None, tags };
        let target = Target { arn, account: caller.account(), protections: &[&protection], facts: &facts };
        let decision = self.authorizer.decide(caller, Action::PassRole, &target);
        audit::note_check(caller.arn(), Action::PassRole, decision == Decision::Allowed, || {
            (arn.into(), None)
        });
        enforce(decision, caller, Action::PassRole, true)?;
        let role = role.ok_or_else(|| Error::Invalid(format!("Your account has no role {arn}")))?;
        self.check_trusts_replication(&role, source).map_err(Error::Invalid)?;
        Ok(role.entity.id.clone())
    }

    /// A session of the role that [`Sessions::pass_role`] gave `id` for, if it still trusts replication.
    pub async fn act_for_replication(
        &self,
        arn: &str,
        id: &str,
        source: ReplicationSource<'_>,
    ) -> Result<Caller> {
        let role = self.directory.role(arn).await?.filter(|role| role.entity.id == id);
        let role = role.ok_or_else(|| Error::Denied(format!("The role {arn} was deleted")))?;
        self.check_trusts_replication(&role, source).map_err(Error::Denied)?;
        let (name, issued_at) = ("replication".into(), self.clock.now());
        let session =
            SessionClaims { name, issued_at, expires_at: i64::MAX, policy: None, managed: Vec::new() };
        let claims = Claims { principal: id.into(), session: Some(session), ..Claims::default() };
        self.resolve(claims, INSIDE, None).await
    }

    fn check_trusts_replication(&self, role: &Role, source: ReplicationSource<'_>) -> Result<(), String> {
        let facts = |key: &Key| match key {
            Key::SourceAccount => Some(Value::Text(source.account)),
            Key::SourceArn => Some(Value::Text(source.arn)),
            _ => INSIDE.fact(key, || self.clock.now()),
        };
        let trust = role.protection.policy.iter();
        let guards = &Vec::from_iter(trust.map(|it| Guard { policy: &it.policy, knows_requester: true }));
        let (requester, action) = (Requester::Replication, Action::AssumeRole);
        let request =
            Request { requester, action, resource: &role.arn, account: &role.entity.account, facts: &facts };
        match (Policies { guards, ..Policies::default() }).decide(request) {
            Decision::Allowed => Ok(()),
            _ => {
                Err(format!("The trust policy of {} does not let {REPLICATION_SERVICE} assume it", role.arn))
            }
        }
    }
}
