//! Namespaces and tables under AWS's rules.

use access::{Action, Resource};
use metadata::{NewTable, Properties};
use records::log::Receipt;
use records::{aws_names, namespace, table};
use store::Tx;
use uuid::Uuid;

use super::{AwsTables, Options, Subject};
use crate::iceberg::create::{first_document, new_document};
use crate::swap::Swap;
use crate::{
    BucketName, Caller, Error, Kind, Namespace, Page, Paging, Request, Result, Table, TableName, Version,
};

/// A table, with the id of its namespace.
#[derive(Debug)]
pub struct Described {
    pub table: Table,
    pub namespace_id: Uuid,
}

impl AwsTables {
    /// Creates a top-level namespace whose name AWS would allow.
    pub async fn create_aws_namespace(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &str,
        properties: &Properties,
    ) -> Result<()> {
        aws_names::check_namespace(name)?;
        self.namespaces.create_namespace(request, bucket, &Namespace(vec![name.into()]), properties).await
    }

    /// Creates an Iceberg table whose name AWS would allow. Without `layout` it is empty: it has a
    /// location, and waits for its first document from [`Commits::move_pointer`].
    pub async fn create_aws_table(
        &self,
        request: &Request,
        name: &TableName,
        layout: Option<&NewTable>,
        options: &Options,
    ) -> Result<Version> {
        aws_names::check_table(&name.name)?;
        let work = async {
            let table = self.resolver.new_table(&request.caller, name, Kind::Iceberg).await?;
            self.configuration.admit_options(&request.caller, options, Resource::Table(&table)).await?;
            let swap = match layout {
                Some(layout) => {
                    let first = new_document(&table, &first_document(&table, &table.location(), layout)?);
                    self.documents.stage_document(Swap::insert(table), first).await?
                }
                None => Swap::insert(table),
            };
            self.insert_with(request.receipt(), swap, options.clone()).await
        };
        self.log.once(request.receipt(), work).await
    }

    async fn insert_with(&self, receipt: Receipt, swap: Swap, options: Options) -> Result<Version> {
        let (is_tagged, change) = (!options.tags.is_empty(), swap.change());
        let create = move |tx: &mut Tx| {
            swap.apply(tx)?;
            options.store(tx, swap.new.id).map(|()| Version::of(&swap.new))
        };
        let created = self.log.apply(receipt, change, create).await;
        if is_tagged {
            // The right to tag it was judged, and remembered, while it had no tags.
            self.authorizer.forget();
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
        name.filter(|name| *name != from.name).map_or(Ok(()), aws_names::check_table)?;
        let to = (namespace.unwrap_or(&from.namespace), name.unwrap_or(&from.name));
        self.tables.rename(request, Kind::Iceberg, from, to, token).await
    }

    /// The record of an Iceberg table, by its name or its id.
    pub async fn describe_aws_table(&self, caller: &Caller, subject: &Subject) -> Result<Described> {
        let table = self.latest.of(subject.table(&self.resolver, caller, Action::GetTable).await?).await?;
        let (bucket, name) = (table.bucket.id, table.namespace.clone());
        let namespace_id = self.store.read(move |tx| namespace::get(tx, bucket, &name)).await?.id;
        Ok(Described { table: table.into_table(), namespace_id })
    }

    /// The Iceberg tables of one namespace, or of all top-level ones that the caller may list.
    pub async fn list_aws_tables(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        within: Option<Namespace>,
        paging: Paging,
    ) -> Result<Page<Described>> {
        let whole_bucket = Namespace::default();
        let scope = within.as_ref().unwrap_or(&whole_bucket);
        let id = self.resolver.namespace_bucket(caller, bucket, scope, Action::ListTables).await?.id;
        let Some(name) = within else { return self.list_across_namespaces(caller, id, paging).await };
        let list = move |tx: &mut Tx| {
            let namespace_id = namespace::get(tx, id, &name)?.id;
            let Page { items, next } = table::list(tx, id, &name, Kind::Iceberg, &paging)?;
            Ok(Page {
                items: items.into_iter().map(|table| Described { table, namespace_id }).collect(),
                next,
            })
        };
        self.store.scan(list).await
    }

    async fn list_across_namespaces(
        &self,
        caller: &Caller,
        bucket: Uuid,
        paging: Paging,
    ) -> Result<Page<Described>> {
        let list =
            move |tx: &mut Tx, paging: &Paging| table::list_top_level(tx, bucket, Kind::Iceberg, paging);
        let Page { items: tables, next } =
            self.resolver.listable_page((caller, crate::Shown::Listable), paging, list).await?;
        let describe = move |tx: &mut Tx| {
            let mut items = Vec::with_capacity(tables.len());
            for same in tables.chunk_by(|a, b| a.namespace == b.namespace) {
                let Some(first) = same.first() else { continue };
                match namespace::get(tx, bucket, &first.namespace) {
                    Ok(found) => items.extend(
                        same.iter().map(|it| Described { table: it.clone(), namespace_id: found.id }),
                    ),
                    // It was emptied and dropped since its tables were read.
                    Err(Error::NoNamespace(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(items)
        };
        Ok(Page { items: self.store.scan(describe).await?, next })
    }
}
