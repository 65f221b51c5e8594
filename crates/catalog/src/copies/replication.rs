//! AWS's replication of a table or a table bucket: a configuration that asks for mirrors in other buckets.

use std::collections::HashSet;
use std::sync::Arc;

use access::{Action, ReplicationSource, Sessions};
use records::attributes;
use records::log::{ChangeLog, Verb};
use serde::{Deserialize, Serialize};
use store::{Store, Tx};
use uuid::Uuid;

use super::MirrorStatus;
use super::link::{self, Link};
use crate::aws::{Found, Subject};
use crate::catalog::Services;
use crate::{BucketName, Caller, Error, Request, Resolver, Result, Table};

const FAMILY: &str = "replication";
const NAME: &str = "rule";
const MAX_DESTINATIONS: usize = 5;

/// A configuration, in AWS's form.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReplicationConfiguration {
    pub(super) role: String,
    rules: Vec<Destinations>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Destinations {
    destinations: Vec<Destination>,
}

/// A table bucket that gets replicas.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Destination {
    #[serde(rename = "destinationTableBucketARN")]
    pub arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<MetricsSwitch>,
}

/// It is kept and given back. The server's metrics count every mirror's steps either way.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum MetricsSwitch {
    Enabled,
    Disabled,
}

/// A configuration as it is stored, so the fields must keep their names.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rule {
    token: String,
    /// The ARN of the table or bucket that it is set on.
    pub subject: String,
    /// A later role of the same name was never passed.
    pub role_id: String,
    pub configuration: ReplicationConfiguration,
}

impl ReplicationConfiguration {
    fn places(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| &rule.destinations).map(|destination| &*destination.arn)
    }

    fn check(&self, found: &Found) -> Result<()> {
        if self.rules.len() != 1 || !(1..=MAX_DESTINATIONS).contains(&self.places().count()) {
            return Err(Error::Invalid(format!(
                "A configuration has one rule, with 1 to {MAX_DESTINATIONS} destinations"
            )));
        }
        if matches!(found, Found::Table(table) if table.mirror_of.is_some()) {
            return Err(Error::Invalid("A replica or a mirror cannot be replicated".into()));
        }
        let mut seen = HashSet::from([found.bucket().full_name()].map(|it| (it.account, it.region, it.name)));
        for place in self.places() {
            let BucketName { account, region, name } = BucketName::from_arn(place)?;
            if !seen.insert((account, region, name)) {
                return Err(Error::Invalid(format!(
                    "The destination {place} is the source's bucket, or is named twice"
                )));
            }
        }
        Ok(())
    }
}

impl Rule {
    /// The table's own, or else its bucket's.
    pub fn in_force(tx: &mut Tx, table: &Table) -> Result<Option<Self>> {
        match Self::stored(tx, table.id)? {
            None => Self::stored(tx, table.bucket.id),
            own => Ok(own),
        }
    }

    /// The ARNs of the buckets that get replicas.
    pub fn places(&self) -> impl Iterator<Item = &str> {
        self.configuration.places()
    }

    fn stored(tx: &mut Tx, holder: Uuid) -> Result<Option<Self>> {
        let text = attributes::get(tx, holder, FAMILY, NAME)?;
        text.map(|text| serde_json::from_str(&text)).transpose().map_err(unusable)
    }
}

/// Sets, shows and deletes configurations of replication.
pub struct Replication {
    store: Store,
    log: Arc<ChangeLog>,
    sessions: Arc<Sessions>,
    resolver: Arc<Resolver>,
}

impl Replication {
    pub(crate) fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            log: services.log.clone(),
            sessions: services.sessions.clone(),
            resolver: services.resolver.clone(),
        })
    }

    /// The version token and the configuration that is set on a table or a bucket.
    pub async fn get(
        &self,
        caller: &Caller,
        subject: &Subject,
    ) -> Result<(String, ReplicationConfiguration)> {
        let action = subject.action(Action::GetTableBucketReplication, Action::GetTableReplication);
        let id = subject.resolve(&self.resolver, caller, action).await?.id();
        let rule = self.store.read(move |tx| Rule::stored(tx, id)).await?.ok_or_else(unset)?;
        Ok((rule.token, rule.configuration))
    }

    /// Replaces it, if it still has the version `token`, and gives the new version's.
    pub async fn put(
        &self,
        request: &Request,
        subject: &Subject,
        token: Option<String>,
        configuration: ReplicationConfiguration,
    ) -> Result<String> {
        let caller = &request.caller;
        let work = async {
            let action = subject.action(Action::PutTableBucketReplication, Action::PutTableReplication);
            let found = subject.resolve(&self.resolver, caller, action).await?;
            configuration.check(&found)?;
            let (arn, account) = (found.arn(), &found.bucket().account);
            let role_id = self
                .sessions
                .pass_role(caller, &configuration.role, ReplicationSource { account, arn: &arn })
                .await?;
            let change = found.change(caller, Verb::Replicate).with(FAMILY, &configuration);
            let rule =
                Rule { token: Uuid::new_v4().simple().to_string(), subject: arn, role_id, configuration };
            let text = serde_json::to_string(&rule).map_err(unusable)?;
            let put = move |tx: &mut Tx| {
                let id = found.lock(tx)?;
                check_token(Rule::stored(tx, id)?.as_ref(), token.as_deref())?;
                attributes::set(tx, id, FAMILY, NAME, &text)?;
                rule.places().try_for_each(|place| link::request(tx, id, place)).map(|()| rule.token.clone())
            };
            self.log.apply(request.receipt(), [change], put).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// Removes it. The replicas stay as they are, and a table falls under its bucket's configuration again.
    pub async fn delete(&self, request: &Request, subject: &Subject, token: Option<String>) -> Result<()> {
        let work = async {
            let action = subject.action(Action::DeleteTableBucketReplication, Action::DeleteTableReplication);
            let found = subject.resolve(&self.resolver, &request.caller, action).await?;
            let change = found.change(&request.caller, Verb::Replicate).with(FAMILY, ());
            let delete = move |tx: &mut Tx| {
                let id = found.lock(tx)?;
                check_token(Some(&Rule::stored(tx, id)?.ok_or_else(unset)?), token.as_deref())?;
                attributes::remove(tx, id, FAMILY, NAME)?;
                if let Found::Table(table) = &found { link::enrol(tx, table) } else { Ok(()) }
            };
            self.log.apply(request.receipt(), [change], delete).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// The ARN of a table, and how its replica stands in each bucket that is to have one.
    pub async fn status(
        &self,
        caller: &Caller,
        subject: &Subject,
    ) -> Result<(String, Vec<(String, MirrorStatus)>)> {
        let table = subject.table(&self.resolver, caller, Action::GetTableReplicationStatus).await?;
        let read = move |tx: &mut Tx| {
            let rule = Rule::in_force(tx, &table)?.filter(|_| table.mirror_of.is_none()).ok_or_else(unset)?;
            let status =
                |place: &str| Ok((place.into(), MirrorStatus::of(Link::get(tx, &(table.id, place.into()))?)));
            Ok((table.arn(), rule.places().map(status).collect::<Result<_>>()?))
        };
        self.store.read(read).await
    }
}

fn check_token(current: Option<&Rule>, token: Option<&str>) -> Result<()> {
    if token.is_some_and(|token| current.is_none_or(|rule| rule.token != token)) {
        return Err(Error::Conflict(
            "The version token of the replication configuration is out of date".into(),
        ));
    }
    Ok(())
}

fn unset() -> Error {
    Error::NotFound("There is no replication configuration".into())
}

fn unusable(error: serde_json::Error) -> Error {
    Error::Internal(format!("A stored configuration of replication is unusable: {error}"))
}
