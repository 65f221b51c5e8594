//! A caller sees the record of a change if it may now read the thing that was changed.

use std::collections::HashMap;

use access::{Action, Resource};
use records::log::{Change, Record, Verb};
use records::{bucket, table};
use store::Tx;
use uuid::Uuid;

use super::Feed;
use crate::{Bucket, Caller, Kind, Result, Table, TableName};

/// The rights that a record needs beyond that to read its subject, on a bucket and on a table.
fn further_rights(verb: Verb) -> Option<[Action; 2]> {
    match verb {
        Verb::PutPolicy | Verb::DeletePolicy => Some([Action::GetTableBucketPolicy, Action::GetTablePolicy]),
        Verb::Tag | Verb::Untag => Some([Action::ListTagsForResource; 2]),
        Verb::Replicate => Some([Action::GetTableBucketReplication, Action::GetTableReplication]),
        Verb::Configure => {
            Some([Action::GetTableBucketMaintenanceConfiguration, Action::GetTableMaintenanceConfiguration])
        }
        _ => None,
    }
}

/// Whether all who may read a table may see this change to it.
pub(crate) fn is_open_to_readers(change: &Change) -> bool {
    change.noun_and_verb().is_some_and(|(_, verb)| further_rights(verb).is_none())
}

/// Judges the records of one page for one caller.
pub(super) struct Viewer<'a> {
    feed: &'a Feed,
    caller: &'a Caller,
    /// By type, subject and name.
    verdicts: HashMap<(String, String, Option<String>), bool>,
}

impl<'a> Viewer<'a> {
    pub fn new(feed: &'a Feed, caller: &'a Caller) -> Self {
        Self { feed, caller, verdicts: HashMap::new() }
    }

    pub async fn may_see(&mut self, record: &Record) -> Result<bool> {
        let Change { kind, subject, name, .. } = &record.change;
        let key = (kind.clone(), subject.clone(), name.clone());
        let verdict = match self.verdicts.get(&key) {
            Some(known) => *known,
            None => self.judge(record).await?,
        };
        self.verdicts.insert(key, verdict);
        Ok(verdict)
    }

    /// What no policy can speak of is shown to the root of its account.
    async fn judge(&self, record: &Record) -> Result<bool> {
        let (caller, change) = (self.caller, &record.change);
        let is_owner = caller.is_root() && caller.account() == change.account;
        let Some((noun, verb)) = change.noun_and_verb() else { return Ok(is_owner) };
        let Some(bucket) = self.bucket_of(record).await? else {
            return Ok(is_owner
                || (noun == "account" && caller.is_operator())
                || (caller.account() == change.account
                    && self.feed.iam.may_see(caller, noun, &change.subject).await?));
        };
        let [on_bucket, on_table] = further_rights(verb).map_or([None; 2], |rights| rights.map(Some));
        match (noun, &change.namespace) {
            ("bucket", _) => {
                self.may([Some(Action::GetTableBucket), on_bucket], Resource::Bucket(&bucket)).await
            }
            ("namespace", Some(namespace)) => {
                self.may([Some(Action::GetNamespace)], Resource::Namespace(&bucket, namespace)).await
            }
            ("table" | "view", _) => {
                let Some(table) = self.table_of(change, bucket).await? else { return Ok(is_owner) };
                let rights = [Some(Action::GetTableMetadataLocation), Some(Action::GetTableData), on_table];
                self.may(rights, Resource::Table(&table)).await
            }
            _ => Ok(is_owner),
        }
    }

    async fn may<const N: usize>(
        &self,
        actions: [Option<Action>; N],
        resource: Resource<'_>,
    ) -> Result<bool> {
        for action in actions.into_iter().flatten() {
            if !self.feed.authorizer.may(self.caller, action, resource).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The record's table bucket, unless it has been deleted since: the policy of a successor does not count.
    async fn bucket_of(&self, record: &Record) -> Result<Option<Bucket>> {
        let Some(name) = record.bucket() else { return Ok(None) };
        let (account, region) = (name.account.unwrap_or_default(), name.region.unwrap_or_default());
        let time = record.time;
        let find = move |tx: &mut Tx| {
            let found = bucket::find(tx, &account, &region, &name.name)?;
            let found = found.map(|found| bucket::get(tx, &found)).transpose()?;
            Ok(found.filter(|it| it.created_at <= time).map(|it| it.bucket))
        };
        self.feed.store.read(find).await
    }

    /// The table as it is now or, once it is purged, as far as the record tells.
    async fn table_of(&self, change: &Change, bucket: Bucket) -> Result<Option<Table>> {
        let Some(id) = change.subject.rsplit('/').next().and_then(|id| Uuid::try_parse(id).ok()) else {
            return Ok(None);
        };
        let as_recorded = || {
            let namespace = change.namespace.clone()?;
            let name = change.name.as_ref()?.strip_prefix(&format!("{namespace}."))?.into();
            let name = TableName { bucket: bucket.full_name(), namespace, name };
            Some(Table { id, ..Table::new(Kind::Iceberg, bucket, &name, "", 0) })
        };
        Ok(self.feed.store.read(move |tx| table::by_id(tx, id)).await?.or_else(as_recorded))
    }
}
