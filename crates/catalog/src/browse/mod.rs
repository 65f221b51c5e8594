//! Looking at the catalog as a person does: without knowing what kind of thing a name holds.

mod search;
mod sizes;

use std::sync::Arc;

use access::{Action, Permit};
use metadata::{TableMetadata, ViewMetadata};
use records::{namespace, table};
use store::Tx;

use crate::documents::{damaged, transform};
use crate::swap::until_fresh;
use crate::{
    BucketName, Caller, Catalog, Kind, Namespace, Page, Paging, Reservation, Result, Table, TableName,
};

pub use search::{MAX_MATCHES, Match};
pub use sizes::{FileSizes, SIZE_BOUNDS};

/// The parsed document of an Iceberg table or view.
pub enum Document {
    Table(Arc<TableMetadata>),
    View(Box<ViewMetadata>),
}

/// A document, which counts against the memory budget until it is dropped.
pub struct Opened {
    pub document: Document,
    _reservation: Reservation,
}

impl Catalog {
    /// The tables of every format, and the views, in a namespace.
    pub async fn list_contents(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        paging: Paging,
    ) -> Result<Page<Table>> {
        let (id, name) =
            (self.namespace_bucket(caller, bucket, name, Action::ListTables).await?.id, name.clone());
        let list = move |tx: &mut Tx| {
            namespace::get(tx, id, &name)?;
            table::list_all(tx, id, &name, &paging)
        };
        self.store.scan(list).await
    }

    /// The record of whatever holds the name.
    pub async fn describe_holder(&self, caller: &Caller, name: &TableName) -> Result<Table> {
        self.table_of_any_kind(caller, name, Action::GetTable).await.map(Permit::into_table)
    }

    /// The current document of a table or view. A Lance table, or one that is still empty, has none.
    pub async fn open_document(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
    ) -> Result<Option<Opened>> {
        until_fresh(|| async {
            let table = self.table_to_read(caller, name, kind).await?;
            if kind == Kind::Lance || table.document.is_none() {
                return Ok(None);
            }
            let _reservation = self.documents_budget.reserve(table.document_size).await?;
            let document = if kind == Kind::View {
                let json = self.document_json(&table).await?;
                let parsed = transform(table.document_size, move || Ok(ViewMetadata::parse(json))).await?;
                Document::View(Box::new(parsed.map_err(|cause| damaged(&table, &cause))?))
            } else {
                Document::Table(self.document(&table).await?)
            };
            Ok(Some(Opened { document, _reservation }))
        })
        .await
    }
}
