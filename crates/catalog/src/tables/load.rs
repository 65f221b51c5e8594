//! Reading tables: their names, records and documents.

use access::{Action, Permit};
use auth::token::Credentials;
use bytes::Bytes;
use records::{namespace, table};
use store::Tx;
use uuid::Uuid;

use crate::documents::transform;
use crate::replay::{Answer, Receipt};
use crate::swap::until_fresh;
use crate::{
    Bucket, BucketName, Caller, Catalog, Error, Kind, Namespace, Page, Paging, Result, State, Table,
    TableName,
};

/// A table or view, with what a client needs to use it.
#[derive(Debug)]
pub struct Loaded {
    pub table: Table,
    /// The document. It counts against the memory budget until it is dropped.
    pub json: Bytes,
    pub credentials: Credentials,
    /// Stands for the document and, roughly, for when the credentials expire. So a client that keeps
    /// what it has for as long as the tag matches is never left with expired ones.
    pub tag: String,
}

/// How to load a table.
#[derive(Debug, Clone, Default)]
pub struct Load {
    /// Leave out the snapshots that no branch or tag points at.
    pub referenced_only: bool,
    /// The [`Loaded::tag`] of each version that the caller holds.
    pub known: Vec<String>,
}

impl Catalog {
    /// Loads an Iceberg table. If the caller holds it already, [`Loaded::json`] is empty.
    pub async fn load_table(&self, caller: &Caller, name: &TableName, how: &Load) -> Result<Loaded> {
        until_fresh(|| async {
            let table = self.table_to_read(caller, name, Kind::Iceberg).await?;
            let mut loaded = self.loaded(caller, table.clone(), Bytes::new())?;
            if how.referenced_only {
                loaded.tag.push_str("-refs");
            }
            if !how.known.contains(&loaded.tag) {
                loaded.json = self.admitted_json(&table, how.referenced_only).await?;
            }
            Ok(loaded)
        })
        .await
    }

    /// The record of a table or view.
    pub async fn describe(&self, caller: &Caller, name: &TableName, kind: Kind) -> Result<Table> {
        self.authorized_table(caller, name, kind, Action::GetTable).await.map(Permit::into_table)
    }

    /// The tables of one kind in a namespace.
    pub async fn list_tables(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        kind: Kind,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let Bucket { id, .. } = self.namespace_bucket(caller, bucket, name, Action::ListTables).await?;
        let name = name.clone();
        let list = move |tx: &mut Tx| {
            namespace::get(tx, id, &name)?;
            table::list(tx, id, &name, kind, &paging)
        };
        self.store.scan(list).await
    }

    /// The caller's staged table of this name: the one with `uuid`, or else the newest.
    pub(super) async fn staged(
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

    pub(crate) fn loaded(&self, caller: &Caller, table: Permit, json: Bytes) -> Result<Loaded> {
        let credentials = self.sessions.vend(caller, &table)?;
        let period = i64::try_from(self.settings.credential_lifetime.as_millis() / 4).unwrap_or(i64::MAX);
        let tag = format!("{}-{:x}", table.token.simple(), credentials.expires_at_ms / period.max(1));
        Ok(Loaded { table: table.into_table(), json, credentials, tag })
    }

    /// The current document of a table or view, charged to the memory budget for as long as it lives.
    pub(crate) async fn admitted_json(&self, table: &Permit, referenced_only: bool) -> Result<Bytes> {
        let reservation =
            self.documents_budget.reserve(table.document_size * (1 + u64::from(referenced_only))).await?;
        if table.kind == Kind::View {
            return Ok(reservation.attach(Box::pin(self.document_json(table)).await?));
        }
        let metadata = self.document(table).await?;
        Ok(reservation.attach(if referenced_only {
            transform(table.document_size, move || Ok(metadata.json_with_referenced_snapshots())).await?
        } else {
            metadata.json().clone()
        }))
    }

    /// Runs a change to one table. A resend of it is shown that table as it is now.
    pub(crate) async fn once_loaded(
        &self,
        caller: &Caller,
        receipt: Receipt,
        work: impl Future<Output = Result<Loaded>>,
    ) -> Result<Loaded> {
        match self.answer::<_, [Uuid; 1]>(receipt, work).await? {
            Answer::New(loaded) => Ok(loaded),
            Answer::Replayed([id]) => self.reload(caller, id).await,
        }
    }

    /// The reply to a resend. The change has applied, so no failure here may read as a refusal.
    pub(super) async fn reload(&self, caller: &Caller, id: Uuid) -> Result<Loaded> {
        let attempt = || async {
            let table = self.authorized_id(caller, id, Action::GetTableData).await?;
            let json = self.admitted_json(&table, false).await?;
            self.loaded(caller, table, json)
        };
        let applied = |cause| Error::Unknown(format!("the change was applied, but cannot be shown: {cause}"));
        until_fresh(attempt).await.map_err(applied)
    }
}
