//! From a name to a record that the caller may act on.

mod listing;

pub use self::listing::Shown;

use std::sync::Arc;

use access::{Action, Authorizer, Permit, Resource, WRITE_ROWS};
use records::{bucket, namespace, table};
use store::{Store, Tx};
use uuid::Uuid;

use crate::aws::Subject;
use crate::{Bucket, BucketName, Caller, Clock, Error, Kind, Namespace, Result, State, Table, TableName};

/// Finds what a name stands for, and has the caller's right to it checked.
pub struct Resolver {
    store: Store,
    clock: Clock,
    authorizer: Arc<Authorizer>,
    region: String,
}

impl Resolver {
    pub(crate) fn new(store: Store, clock: Clock, authorizer: Arc<Authorizer>, region: String) -> Self {
        Self { store, clock, authorizer, region }
    }

    /// The region that the request was signed for, as it would pick the endpoint on AWS.
    pub fn region_of<'a>(&'a self, caller: &'a Caller) -> &'a str {
        caller.signed_region().unwrap_or(&self.region)
    }

    /// The bucket. Only its absence is authorised.
    pub(crate) async fn bucket(&self, caller: &Caller, name: &BucketName) -> Result<Bucket> {
        Ok(self.read_in(caller, name, |_, _| Ok(())).await?.0)
    }

    /// The account and region that a bucket's name means to the caller.
    fn home_of(&self, caller: &Caller, name: &BucketName) -> (String, String) {
        let account = name.account.as_deref().unwrap_or(caller.account());
        (account.into(), name.region.as_ref().unwrap_or(&self.region).clone())
    }

    /// The bucket, and what `read` finds in it, from one snapshot.
    async fn read_in<T, F>(&self, caller: &Caller, name: &BucketName, read: F) -> Result<(Bucket, T)>
    where
        F: Fn(&mut Tx, Uuid) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        let ((account, region), short) = (self.home_of(caller, name), name.name.clone());
        let find = move |tx: &mut Tx| match bucket::find(tx, &account, &region, &short)? {
            Some(bucket) => read(tx, bucket.id).map(|found| (bucket, Some(found))),
            None => Ok((Bucket::new(account.clone(), region.clone(), short.clone()), None)),
        };
        match self.store.read(find).await? {
            (bucket, Some(found)) => Ok((bucket, found)),
            (absent, None) => {
                self.authorizer
                    .authorize(caller, Action::GetTableBucket, Resource::AbsentBucket(&absent))
                    .await?;
                Err(Error::NoBucket(absent.name))
            }
        }
    }

    /// The bucket, and whatever holds the name, without authorising anything.
    pub(crate) async fn find_by_name(
        &self,
        caller: &Caller,
        name: &TableName,
    ) -> Result<(Bucket, Option<Table>)> {
        let (namespace, short) = (name.namespace.clone(), name.name.clone());
        self.read_in(caller, &name.bucket, move |tx, bucket| table::by_name(tx, bucket, &namespace, &short))
            .await
    }

    /// The table or view of this kind that holds the name, if the caller may do `action` to it.
    pub(crate) async fn authorized_table(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
        action: Action,
    ) -> Result<Permit> {
        Ok(self.authorized_with_backlog(caller, name, kind, action).await?.0)
    }

    /// The same, and the number of the last batch of rows that waits for it.
    async fn authorized_with_backlog(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
        action: Action,
    ) -> Result<(Permit, Option<i64>)> {
        let ((account, region), wanted) = (self.home_of(caller, &name.bucket), name.clone());
        let found = self.store.lookup(move |tx| table::by_full_name(tx, &account, &region, &wanted)).await?;
        let Some((table, waiting)) = found.filter(|(table, _)| table.kind == kind) else {
            return Box::pin(async {
                let bucket = self.bucket(caller, &name.bucket).await?;
                self.authorizer
                    .authorize(caller, action, Resource::MissingTable(&bucket, &name.namespace, &name.name))
                    .await?;
                Err(kind.missing(name))
            })
            .await;
        };
        Ok((self.authorizer.permit(caller, action, table).await?, waiting))
    }

    /// The table or view, if the caller may read its document. The actions are those that AWS asks for.
    pub(crate) async fn table_to_read(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<Permit> {
        Ok(self.table_and_backlog(caller, name, kind).await?.0)
    }

    /// The same, and the number of the last batch of rows that waits for it.
    pub(crate) async fn table_and_backlog(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<(Permit, Option<i64>)> {
        let found =
            self.authorized_with_backlog(caller, name, kind, Action::GetTableMetadataLocation).await?;
        self.authorizer.authorize(caller, Action::GetTableData, Resource::Table(&found.0)).await?;
        Ok(found)
    }

    /// The table or view, if the caller may have the catalog write its next document.
    pub(crate) async fn table_to_write(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<Permit> {
        let table = self.authorized_table(caller, name, kind, Action::UpdateTableMetadataLocation).await?;
        for action in [Action::GetTableData, Action::PutTableData] {
            self.authorizer.authorize(caller, action, Resource::Table(&table)).await?;
        }
        Ok(table)
    }

    /// The Iceberg table, if the caller may read it and it has something to copy.
    pub(crate) async fn table_to_copy(&self, caller: &Caller, name: &TableName) -> Result<Permit> {
        let table = self.table_of_any_kind(caller, name, Action::GetTableMetadataLocation).await?;
        match (table.kind, table.state) {
            (Kind::Iceberg, State::Live) => self.permit_to_read(caller, table.into_table()).await,
            _ => Err(Error::Invalid(format!(
                "Only an Iceberg table with metadata can be copied, and {name} is none"
            ))),
        }
    }

    /// A permit for a table that was found, if the caller may read its document.
    pub(crate) async fn permit_to_read(&self, caller: &Caller, table: Table) -> Result<Permit> {
        self.authorizer.authorize(caller, Action::GetTableMetadataLocation, Resource::Table(&table)).await?;
        self.authorizer.permit(caller, Action::GetTableData, table).await
    }

    /// A permit for work that the server does on a table for the caller, whose policies must let it write there. Unlike
    /// the caller's own writes, such work reaches a mirror.
    pub(crate) async fn authorize_server_writes(&self, caller: &Caller, table: &Table) -> Result<Permit> {
        let plain = Table { mirror_of: None, ..table.clone() };
        for action in [Action::UpdateTableMetadataLocation, Action::PutTableData] {
            self.authorizer.authorize(caller, action, Resource::Table(&plain)).await?;
        }
        self.authorizer.permit(caller, Action::GetTableData, table.clone()).await
    }

    /// The Iceberg table, if the caller may send rows to it, and whether it may only append them.
    pub(crate) async fn table_for_rows(&self, caller: &Caller, subject: &Subject) -> Result<(Permit, bool)> {
        let found = match subject {
            Subject::Table(name) => {
                let ((account, region), name) = (self.home_of(caller, &name.bucket), name.clone());
                self.store
                    .lookup(move |tx| table::by_full_name(tx, &account, &region, &name))
                    .await?
                    .map(|it| it.0)
            }
            Subject::TableId(_, id) => {
                let id = Uuid::try_parse(id).unwrap_or_default();
                self.store.lookup(move |tx| table::by_id(tx, id)).await?
            }
            Subject::Bucket(_) => None,
        };
        if let Some(table) = &found
            && self.authorizer.may_only_append(caller, table).await?
        {
            return Ok((subject.table(self, caller, Action::AppendRows).await?, true));
        }
        let table = subject.table(self, caller, WRITE_ROWS[0]).await?;
        for action in &WRITE_ROWS[1..] {
            self.authorizer.authorize(caller, *action, Resource::Table(&table)).await?;
        }
        Ok((table, false))
    }

    /// The table with this id, in whatever state, if the caller may do `action` to it.
    pub(crate) async fn authorized_id(&self, caller: &Caller, id: Uuid, action: Action) -> Result<Permit> {
        let table = self.store.lookup(move |tx| table::by_id(tx, id)).await?;
        let table = table.ok_or_else(|| Error::NoTable(id.to_string()))?;
        self.authorizer.permit(caller, action, table).await
    }

    /// Whatever holds the name, if the caller may do `action` to it.
    pub(crate) async fn table_of_any_kind(
        &self,
        caller: &Caller,
        name: &TableName,
        action: Action,
    ) -> Result<Permit> {
        let (bucket, found) = self.find_by_name(caller, name).await?;
        let missing = Resource::MissingTable(&bucket, &name.namespace, &name.name);
        self.permit_found(caller, action, found, missing)
            .await?
            .ok_or_else(|| Error::NoTable(name.to_string()))
    }

    /// A permit for the table that was found. If none was, the caller must be allowed to learn of `missing`.
    pub(crate) async fn permit_found(
        &self,
        caller: &Caller,
        action: Action,
        found: Option<Table>,
        missing: Resource<'_>,
    ) -> Result<Option<Permit>> {
        match found {
            Some(table) => self.authorizer.permit(caller, action, table).await.map(Some),
            None => self.authorizer.authorize(caller, action, missing).await.map(|()| None),
        }
    }

    /// A new record under the name, and whatever holds that now, if the name is legal and the caller may take it.
    pub(crate) async fn authorized_name(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<(Permit, Option<Table>)> {
        let (bucket, holder) = self.find_by_name(caller, name).await?;
        let new = Table::new(kind, bucket, name, caller.principal(), self.clock.now());
        let new = self.authorizer.permit_new(caller, new).await?;
        name.check()?;
        Ok((new, holder))
    }

    /// A record for a new table or view, if the name is free and the caller may take it.
    pub(crate) async fn new_table(&self, caller: &Caller, name: &TableName, kind: Kind) -> Result<Permit> {
        let (new, holder) = self.authorized_name(caller, name, kind).await?;
        if let Some(holder) = holder {
            return Err(taken(&holder, kind));
        }
        let (bucket, path) = (new.bucket.id, name.namespace.clone());
        self.store.read(move |tx| namespace::get(tx, bucket, &path)).await?;
        Ok(new)
    }

    /// What stands for every bucket of the caller's account and region, if it may list them.
    pub(crate) async fn any_bucket(&self, caller: &Caller) -> Result<Bucket> {
        let any = Bucket::new(caller.account().into(), self.region_of(caller).into(), "*".into());
        self.authorizer
            .authorize(caller, Action::ListTableBuckets, Resource::AbsentBucket(&any))
            .await
            .map(|()| any)
    }

    /// The bucket, if the caller may do `action` to it.
    pub(crate) async fn authorized_bucket(
        &self,
        caller: &Caller,
        name: &BucketName,
        action: Action,
    ) -> Result<Bucket> {
        let bucket = self.bucket(caller, name).await?;
        self.authorizer.authorize(caller, action, Resource::Bucket(&bucket)).await?;
        Ok(bucket)
    }

    /// The bucket, if the caller may do `action` to this namespace of it.
    pub(crate) async fn namespace_bucket(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        action: Action,
    ) -> Result<Bucket> {
        let bucket = self.bucket(caller, bucket).await?;
        self.authorizer.authorize(caller, action, Resource::Namespace(&bucket, name)).await?;
        Ok(bucket)
    }

    /// The table whose bucket holds `location`.
    pub(crate) async fn owner_of(&self, location: &str) -> Result<Option<Table>> {
        let bucket = location.split('/').nth(2).and_then(Table::id_of_s3_bucket);
        let Some(id) = bucket else { return Ok(None) };
        self.store.read(move |tx| table::by_id(tx, id)).await
    }

    /// The caller's staged table of this name: the one with `uuid`, or else the newest.
    pub(crate) async fn staged(
        &self,
        caller: &Caller,
        bucket: &Bucket,
        name: &TableName,
        uuid: Option<Uuid>,
    ) -> Result<Option<Permit>> {
        let (bucket, name, caller) = (bucket.id, name.clone(), caller.clone());
        let find = move |tx: &mut Tx| {
            let mut candidates = Vec::from_iter(uuid.map(|id| table::by_id(tx, id)).transpose()?.flatten());
            candidates.extend(table::unlisted(tx, bucket, &name, State::Staged)?);
            candidates.retain(|it| it.bucket.id == bucket);
            Ok(candidates.into_iter().find_map(|it| Permit::for_creator(&caller, it)))
        };
        self.store.read(find).await
    }

    /// The Iceberg table in `bucket` whose ARN ends in `id`, if the caller may do `action` to it.
    pub(crate) async fn table_with_id(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        id: &str,
        action: Action,
    ) -> Result<Permit> {
        let bucket = self.bucket(caller, bucket).await?;
        let wanted = Uuid::try_parse(id).unwrap_or_default();
        let found = self.store.lookup(move |tx| table::by_id(tx, wanted)).await?;
        let found =
            found.filter(|it| it.bucket.id == bucket.id && it.kind == Kind::Iceberg && it.is_listed());
        let missing = Resource::MissingTable(&bucket, &Namespace::default(), "");
        self.permit_found(caller, action, found, missing).await?.ok_or_else(|| Error::NoTable(id.into()))
    }
}

/// The refusal for something of kind `wanted` whose name `holder` has, in the words that Java expects.
pub(crate) fn taken(holder: &Table, wanted: Kind) -> Error {
    let other_kind = if holder.kind == wanted { "" } else { " with same name" };
    Error::Exists(format!("{}{other_kind} already exists: {}", holder.kind.noun(), holder.full_name()))
}
