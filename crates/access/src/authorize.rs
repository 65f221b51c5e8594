//! The one decision point.

use std::sync::Arc;

use auth::policy::{Decision, Guard, Key, Policies, Request, Value};
use records::log::Change;
use records::{Bucket, Clock, Error, Namespace, Result, State, Table, audit, table};
use store::{Store, Tx};

use crate::directory::{Directory, Protection};
use crate::{Action, Caller};

/// What an action is done to.
#[derive(Debug, Clone, Copy)]
pub enum Resource<'a> {
    Bucket(&'a Bucket),
    /// A table bucket that is missing, or about to be made. Only identity policies speak of it.
    AbsentBucket(&'a Bucket),
    Namespace(&'a Bucket, &'a Namespace),
    /// A table's name that is about to be taken, by a create or a rename.
    NewTable(&'a Bucket, &'a Namespace, &'a str),
    /// A name that holds no table. Allowing the action only lets the caller learn that.
    MissingTable(&'a Bucket, &'a Namespace, &'a str),
    Table(&'a Table),
}

/// What AWS asks of whoever sends rows: the two actions that write, and the two that read.
pub const WRITE_ROWS: [Action; 4] = [
    Action::UpdateTableMetadataLocation,
    Action::PutTableData,
    Action::GetTableData,
    Action::GetTableMetadataLocation,
];

/// The actions that change a table's rows or files, or have them changed.
const WRITES: [Action; 5] = [
    Action::UpdateTableMetadataLocation,
    Action::PutTableData,
    Action::AppendRows,
    Action::EraseRows,
    Action::PutTableRecordExpirationConfiguration,
];

/// A resource as policies see it.
pub(crate) struct Target<'t> {
    pub arn: &'t str,
    pub account: &'t str,
    /// The policies on its side. The last also gives its tags.
    pub protections: &'t [&'t Protection],
    pub facts: &'t dyn Fn(&Key) -> Option<Value<'t>>,
}

/// Judges what a caller asks for, by the policies of both sides.
pub struct Authorizer {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) directory: Arc<Directory>,
}

impl Authorizer {
    /// Succeeds if the caller may do `action` to `resource`.
    ///
    /// A refusal names neither the resource nor its id, and reads the same whether or not it exists.
    pub async fn authorize(&self, caller: &Caller, action: Action, resource: Resource<'_>) -> Result<()> {
        let verdict = self.verdict(caller, action, resource).await;
        if matches!(verdict, Ok(()) | Err(Error::Denied(_))) {
            audit::note_check(caller.arn(), action, verdict.is_ok(), || (resource.arn(), resource.name()));
        }
        verdict
    }

    /// Succeeds if the caller may back up the whole server, which only the first account can grant.
    pub fn authorize_backup(&self, caller: &Caller) -> Result<()> {
        caller.refuse_vended()?;
        let target = Target { arn: "*", account: records::FIRST_ACCOUNT, protections: &[], facts: &|_| None };
        let decision = self.decide(caller, Action::Backup, &target);
        let verdict = enforce(decision, caller, Action::Backup, caller.account() == target.account);
        audit::note_check(caller.arn(), Action::Backup, verdict.is_ok(), || ("*".into(), None));
        verdict
    }

    /// Whether the caller may, for leaving out what it may not see. That refuses no request, so it is not noted.
    pub async fn may(&self, caller: &Caller, action: Action, resource: Resource<'_>) -> Result<bool> {
        Ok(Error::unless_denied(self.verdict(caller, action, resource).await)?.is_some())
    }

    /// Whether a search may show the table: the caller may list it, or may open it and is not denied listing.
    pub async fn may_find(&self, caller: &Caller, table: &Table) -> Result<bool> {
        caller.refuse_vended()?;
        match self
            .judge(caller, Action::ListTables, Resource::Namespace(&table.bucket, &table.namespace))
            .await?
        {
            Decision::NotAllowed => self.may(caller, Action::GetTable, Resource::Table(table)).await,
            decision => Ok(decision == Decision::Allowed),
        }
    }

    /// Whether the caller may append rows to a table that it may not write, and is not denied writing either.
    pub async fn may_only_append(&self, caller: &Caller, table: &Table) -> Result<bool> {
        let mut decisions = Vec::new();
        for action in WRITE_ROWS {
            decisions.push(self.judge(caller, action, Resource::Table(table)).await?);
        }
        Ok(decisions.iter().any(|it| *it != Decision::Allowed)
            && !decisions[..2].contains(&Decision::Denied)
            && self.may(caller, Action::AppendRows, Resource::Table(table)).await?)
    }

    /// Writes something that decisions rest on, such as a table's tags. This node sees the change at once.
    pub async fn write<T, F>(&self, change: Change, body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        self.directory.write_one(change, body).await
    }

    /// Makes this node read policies and tags anew.
    pub fn forget(&self) {
        self.directory.forget();
    }

    async fn verdict(&self, caller: &Caller, action: Action, resource: Resource<'_>) -> Result<()> {
        let on_files = matches!(action, Action::GetTableData | Action::PutTableData);
        if !(on_files && matches!(resource, Resource::Table(it) if Some(it.id) == caller.0.claims.table)) {
            caller.refuse_vended()?;
        }
        let decision = match (self.judge(caller, action, resource).await?, resource) {
            (Decision::NotAllowed, Resource::Table(table)) if on_files && is_staging(caller, table) => {
                let name = Resource::NewTable(&table.bucket, &table.namespace, &table.name);
                self.judge(caller, Action::CreateTable, name).await?
            }
            (Decision::NotAllowed, Resource::MissingTable(bucket, namespace, _)) => {
                Box::pin(self.judge_absence(caller, action, bucket, namespace)).await?
            }
            (decision, _) => decision,
        };
        enforce(decision, caller, action, resource.bucket().account == caller.account())?;
        match resource {
            Resource::Table(table) if WRITES.contains(&action) => refuse_mirror(table),
            _ => Ok(()),
        }
    }

    /// A caller that may list a namespace may learn what it lacks. So may one that may use `ns.t` and asks
    /// for `ns.t.files`: Iceberg's Java client finds its metadata tables only after a 404.
    async fn judge_absence(
        &self,
        caller: &Caller,
        action: Action,
        bucket: &Bucket,
        namespace: &Namespace,
    ) -> Result<Decision> {
        let by_listing =
            self.judge(caller, Action::ListTables, Resource::Namespace(bucket, namespace)).await?;
        let (Decision::NotAllowed, Some(outer), Some(name)) =
            (by_listing, namespace.parent(), namespace.0.last().cloned())
        else {
            return Ok(by_listing);
        };
        let id = bucket.id;
        match self.store.read(move |tx| table::by_name(tx, id, &outer, &name)).await? {
            Some(base) => self.judge(caller, action, Resource::Table(&base)).await,
            None => Ok(Decision::NotAllowed),
        }
    }

    async fn judge(&self, caller: &Caller, action: Action, resource: Resource<'_>) -> Result<Decision> {
        let bucket = resource.bucket();
        if caller.is_root() && caller.account() == bucket.account && manages_policy(action) {
            // As on AWS, no policy can lock its own account's root out of replacing it.
            return Ok(Decision::Allowed);
        }
        let nothing = Protection::default();
        let of_bucket = match resource {
            Resource::AbsentBucket(_) => None,
            _ => Some(self.directory.protection(bucket.id).await?),
        };
        let of_table = match resource {
            Resource::Table(table) => Some(self.directory.protection(table.id).await?),
            _ => None,
        };
        let of_bucket = of_bucket.as_deref().unwrap_or(&nothing);
        let protections: &[&Protection] = match resource {
            Resource::Table(_) | Resource::MissingTable(..) => {
                &[of_bucket, of_table.as_deref().unwrap_or(&nothing)]
            }
            _ => &[of_bucket],
        };
        if caller.is_root()
            && caller.account() == bucket.account
            && protections.iter().all(|it| it.policy.is_none())
        {
            return Ok(Decision::Allowed);
        }
        let namespace = resource.namespace().map(Namespace::to_string);
        let path = resource.namespace().map(Namespace::path);
        let facts = |key: &Key| {
            Some(Value::Text(match (key, resource) {
                (Key::Namespace, _) => namespace.as_deref()?,
                (Key::NamespacePath, _) => path.as_deref()?,
                (Key::TableName, Resource::NewTable(.., name) | Resource::MissingTable(.., name)) => name,
                (Key::TableName, Resource::Table(table)) => &table.name,
                (Key::Owner, Resource::Table(table)) => &table.owner,
                (Key::RequestedRegion, _) => &bucket.region,
                (Key::SseAlgorithm, _) => "AES256",
                (Key::BucketTag(name), _) => of_bucket.tags.get(name)?,
                _ => return None,
            }))
        };
        let target = Target { arn: &resource.arn(), account: &bucket.account, protections, facts: &facts };
        Ok(self.decide(caller, action, &target))
    }

    /// Weighs the caller's policies with the target's.
    pub(crate) fn decide<'t>(&self, caller: &'t Caller, action: Action, target: &Target<'t>) -> Decision {
        let bound = target.protections.iter().flat_map(|protection| &protection.policy);
        let guards: Vec<_> = bound
            .map(|it| Guard {
                policy: &it.policy,
                knows_requester: it.principals.contains(&caller.entity().id),
            })
            .collect();
        let policies = Policies {
            root: caller.is_root(),
            identity: &caller.0.identity.policies,
            session: caller.0.session.as_ref().and_then(|session| session.policies.as_deref()),
            guards: &guards,
        };
        let facts = |key: &Key| {
            target
                .fact(key)
                .or_else(|| caller.fact(key))
                .or_else(|| caller.0.origin.fact(key, || self.clock.now()))
        };
        let (requester, resource, account) = (caller.requester(), target.arn, target.account);
        policies.decide(Request { requester, action, resource, account, facts: &facts })
    }
}

impl<'t> Target<'t> {
    pub(crate) fn fact(&self, key: &Key) -> Option<Value<'t>> {
        match key {
            Key::ResourceAccount => Some(Value::Text(self.account)),
            Key::ResourceTag(name) => self.protections.last()?.tags.get(name).map(|it| Value::Text(it)),
            _ => (self.facts)(key),
        }
    }
}

impl<'a> Resource<'a> {
    fn bucket(self) -> &'a Bucket {
        match self {
            Self::Bucket(bucket)
            | Self::AbsentBucket(bucket)
            | Self::Namespace(bucket, _)
            | Self::NewTable(bucket, ..)
            | Self::MissingTable(bucket, ..) => bucket,
            Self::Table(table) => &table.bucket,
        }
    }

    fn namespace(self) -> Option<&'a Namespace> {
        let namespace = match self {
            Self::Bucket(_) | Self::AbsentBucket(_) => return None,
            Self::Namespace(_, it) | Self::NewTable(_, it, _) | Self::MissingTable(_, it, _) => it,
            Self::Table(table) => &table.namespace,
        };
        Some(namespace).filter(|it| !it.0.is_empty())
    }

    fn name(self) -> Option<String> {
        let namespace = self.namespace()?;
        Some(match self {
            Self::NewTable(.., name) | Self::MissingTable(.., name) => format!("{namespace}.{name}"),
            Self::Table(table) => format!("{namespace}.{}", table.name),
            _ => namespace.to_string(),
        })
    }

    /// As on AWS, a namespace has no ARN, and a table is created by an action on its bucket.
    fn arn(self) -> String {
        match self {
            Self::Table(table) => table.arn(),
            Self::MissingTable(bucket, ..) => format!("{}/table/*", bucket.arn()),
            _ => self.bucket().arn(),
        }
    }
}

/// Words a decision. Only within its own account is a caller told that a Deny applied.
pub(crate) fn enforce(decision: Decision, caller: &Caller, action: Action, at_home: bool) -> Result<()> {
    let cause = match decision {
        Decision::Allowed => return Ok(()),
        Decision::Denied if at_home => "a policy denies it explicitly",
        Decision::NotAllowed if at_home => "no policy allows it",
        Decision::Denied | Decision::NotAllowed => "the policies of both accounts must allow it",
    };
    Err(Error::Denied(format!("{} is not authorized to perform {action} here: {cause}", caller.arn())))
}

/// No policy opens a mirror to writers. A dropped one protects nothing, since engines purge by deleting.
fn refuse_mirror(table: &Table) -> Result<()> {
    if table.mirror_of.is_none() || table.state == State::Dropped {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} is a read-only mirror of another table. Write to that one, or make this one writable for good with \
         `floeberg table detach`",
        table.full_name()
    )))
}

/// A staged table has no policy yet, so its files are open to its creator while that may create it.
pub(crate) fn is_staging(caller: &Caller, table: &Table) -> bool {
    table.state == State::Staged && table.created_by == caller.principal()
}

fn manages_policy(action: Action) -> bool {
    matches!(
        action,
        Action::GetTableBucketPolicy
            | Action::PutTableBucketPolicy
            | Action::DeleteTableBucketPolicy
            | Action::GetTablePolicy
            | Action::PutTablePolicy
            | Action::DeleteTablePolicy
    )
}
