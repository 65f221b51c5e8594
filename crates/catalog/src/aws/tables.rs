//! Namespaces and tables under AWS's rules.

use metadata::{NewTable, Properties};
use store::Tx;
use uuid::Uuid;

use super::subject::Found;
use super::{Options, Subject, names};
use crate::access::{Action, Resource};
use crate::records::{namespace, table};
use crate::replay::Receipt;
use crate::swap::Swap;
use crate::tables::{draft, first_document};
use crate::{
    BucketName, Caller, Catalog, Error, Kind, Namespace, Page, Paging, Request, Result, Table, TableName,
    Version,
};

/// A table, with the id of its namespace.
#[derive(Debug)]
pub struct Described {
    pub table: Table,
    pub namespace_id: Uuid,
}

impl Catalog {
    /// Creates a top-level namespace whose name AWS would allow.
    pub async fn create_aws_namespace(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &str,
        properties: &Properties,
    ) -> Result<()> {
        names::check_namespace(name)?;
        self.create_namespace(request, bucket, &Namespace(vec![name.into()]), properties).await
    }

    /// Creates an Iceberg table whose name AWS would allow. Without `layout` it is empty: it has a
    /// location, and waits for its first document from [`Catalog::move_pointer`].
    pub async fn create_aws_table(
        &self,
        request: &Request,
        name: &TableName,
        layout: Option<&NewTable>,
        options: &Options,
    ) -> Result<Version> {
        names::check_table(&name.name)?;
        let work = async {
            let table = self.new_table(&request.caller, name, Kind::Iceberg).await?;
            self.admit_options(&request.caller, options, Resource::Table(&table)).await?;
            let swap = match layout {
                Some(layout) => {
                    let first = draft(&table, &first_document(&table, layout)?);
                    self.stage_draft(None, table, first).await?
                }
                None => Swap::new(None, table),
            };
            self.insert_with(request.receipt(), swap, options.clone()).await
        };
        self.once(request.receipt(), work).await
    }

    async fn insert_with(&self, receipt: Receipt, swap: Swap, options: Options) -> Result<Version> {
        let is_tagged = !options.tags.is_empty();
        let create = move |tx: &mut Tx| {
            swap.apply(tx)?;
            options.store(tx, swap.new.id).map(|()| Version::of(&swap.new))
        };
        let created = self.apply(receipt, create).await;
        if is_tagged {
            // The right to tag it was judged, and remembered, while it had no tags.
            self.forget_access();
        }
        created
    }

    /// Renames an Iceberg table, or moves it to another namespace, or both.
    pub async fn rename_aws_table(
        &self,
        request: &Request,
        from: &TableName,
        (namespace, name): (Option<&Namespace>, Option<&str>),
        token: Option<&str>,
    ) -> Result<()> {
        if namespace.is_none() && name.is_none() {
            return Err(Error::Invalid("A rename needs a new name, a new namespace or both".into()));
        }
        name.filter(|name| *name != from.name).map_or(Ok(()), names::check_table)?;
        let to = (namespace.unwrap_or(&from.namespace), name.unwrap_or(&from.name));
        self.rename(request, Kind::Iceberg, from, to, token).await
    }

    /// The record of an Iceberg table, by its name or its id.
    pub async fn describe_aws_table(&self, caller: &Caller, subject: &Subject) -> Result<Described> {
        let Found::Table(table) = self.found(caller, subject, Action::GetTable).await? else {
            return Err(Error::Invalid("The ARN is that of a table bucket, not of a table".into()));
        };
        self.store.read(move |tx| described(tx, (*table).clone(), None)).await
    }

    /// The Iceberg tables of one namespace, or of all top-level ones.
    pub async fn list_aws_tables(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        within: Option<Namespace>,
        paging: Paging,
    ) -> Result<Page<Described>> {
        let whole_bucket = Namespace::default();
        let scope = within.as_ref().unwrap_or(&whole_bucket);
        let id = self.namespace_bucket(caller, bucket, scope, Action::ListTables).await?.id;
        let list = move |tx: &mut Tx| {
            let Page { items: tables, next } = match &within {
                Some(name) => namespace::get(tx, id, name)
                    .and_then(|_| table::list(tx, id, name, Kind::Iceberg, &paging))?,
                None => table::list_top_level(tx, id, Kind::Iceberg, &paging)?,
            };
            let mut items = Vec::with_capacity(tables.len());
            for table in tables {
                items.push(described(tx, table, items.last())?);
            }
            Ok(Page { items, next })
        };
        self.store.scan(list).await
    }
}

/// Looks the namespace up, unless it is that of `neighbour`.
fn described(tx: &mut Tx, table: Table, neighbour: Option<&Described>) -> Result<Described> {
    let namespace_id = match neighbour.filter(|it| it.table.namespace == table.namespace) {
        Some(neighbour) => neighbour.namespace_id,
        None => namespace::get(tx, table.bucket.id, &table.namespace)?.id,
    };
    Ok(Described { table, namespace_id })
}
