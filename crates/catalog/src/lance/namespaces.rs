//! Namespaces as Lance has them: a table bucket is the outermost, and creates and drops have modes.

use access::{Action, Resource};
use metadata::Properties;
use records::log::{Change, Receipt, Verb};
use records::{namespace, table};
use store::Tx;
use uuid::Uuid;

use super::{LanceTables, Mode};
use crate::namespaces::{check_properties, replace_properties};
use crate::swap::{Swap, until_fresh};
use crate::{BucketName, Caller, Error, Kind, Namespace, Paging, Request, Result, Table};

/// The most namespaces and tables that one cascading drop takes.
const MAX_CASCADE: u32 = 1000;

impl LanceTables {
    /// The properties of a namespace. With no levels it is the bucket, which has none.
    pub async fn lance_namespace(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
    ) -> Result<Properties> {
        if name.0.is_empty() {
            return self.buckets.load_bucket(caller, bucket).await.map(|_| Properties::new());
        }
        Ok(self.namespaces.load_namespace(caller, bucket, name).await?.properties)
    }

    /// Creates a namespace or a bucket, and gives its properties. Only an empty namespace is overwritten.
    pub async fn create_lance_namespace(
        &self,
        request: &Request,
        (bucket, name): (&BucketName, &Namespace),
        mode: Mode,
        properties: &Properties,
    ) -> Result<Properties> {
        let created = if !name.0.is_empty() {
            self.namespaces.create_namespace(request, bucket, name, properties).await
        } else if properties.is_empty()
            && mode != Mode::Overwrite
            && bucket.account.is_none()
            && bucket.region.is_none()
        {
            self.buckets.create_bucket(request, &bucket.name, &Default::default()).await.map(drop)
        } else {
            let message =
                "A table bucket is created by its plain name, has no properties and is not overwritten";
            return Err(Error::Invalid(message.into()));
        };
        match (created, mode) {
            (Err(Error::Exists(_)), Mode::ExistOk) => {
                return self.lance_namespace(&request.caller, bucket, name).await;
            }
            (Err(Error::Exists(_)), Mode::Overwrite) => {
                self.recreate(&request.caller, bucket, name, properties).await?
            }
            (created, _) => created?,
        }
        Ok(properties.clone())
    }

    async fn recreate(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
        properties: &Properties,
    ) -> Result<()> {
        let bucket = self.resolver.namespace_bucket(caller, bucket, name, Action::DeleteNamespace).await?;
        check_properties(properties)?;
        let changes =
            [Verb::Drop, Verb::Create].map(|verb| Change::of_namespace(caller.author(), verb, &bucket, name));
        let (name, properties, principal, now) =
            (name.clone(), properties.clone(), caller.principal().to_owned(), self.clock.now());
        let recreate = move |tx: &mut Tx| {
            namespace::delete(tx, bucket.id, &name)?;
            let id = namespace::ensure(tx, &bucket, &name, &principal, now)?;
            id.map_or(Ok(()), |id| replace_properties(tx, id, &properties))
        };
        // The request's key, if it has one, holds the refusal of the create that came first.
        self.log.apply(Receipt::default(), changes, recreate).await
    }

    /// Drops a namespace or a bucket. `cascade` drops the namespaces and Lance tables in a namespace with
    /// it, all or none. An Iceberg table or a view, which the caller may not know of, refuses that.
    pub async fn drop_lance_namespace(
        &self,
        request: &Request,
        (bucket, name): (&BucketName, &Namespace),
        cascade: bool,
        missing_ok: bool,
    ) -> Result<()> {
        let dropped = if name.0.is_empty() {
            self.buckets.delete_bucket(request, bucket).await
        } else if cascade {
            self.log.once(request.receipt(), until_fresh(|| self.drop_tree(request, bucket, name))).await
        } else {
            self.namespaces.drop_namespace(request, bucket, name).await
        };
        match dropped {
            Err(Error::NoBucket(_) | Error::NoNamespace(_)) if missing_ok => Ok(()),
            dropped => dropped,
        }
    }

    async fn drop_tree(&self, request: &Request, bucket: &BucketName, top: &Namespace) -> Result<()> {
        let caller = &request.caller;
        let bucket = self.resolver.namespace_bucket(caller, bucket, top, Action::DeleteNamespace).await?;
        let (id, top) = (bucket.id, top.clone());
        let (namespaces, tables) = self.store.scan(move |tx| tree(tx, id, &top)).await?;
        for name in &namespaces {
            self.authorizer
                .authorize(caller, Action::DeleteNamespace, Resource::Namespace(&bucket, name))
                .await?;
        }
        let mut swaps = Vec::new();
        for table in tables {
            let table = self.authorizer.permit(caller, Action::DeleteTable, table).await?;
            swaps.push(self.tables.drop_swap(caller, table, true));
        }
        let dropped =
            namespaces.iter().rev().map(|it| Change::of_namespace(caller.author(), Verb::Drop, &bucket, it));
        let changes: Vec<Change> = swaps.iter().filter_map(Swap::change).chain(dropped).collect();
        let apply = move |tx: &mut Tx| {
            swaps.iter().try_for_each(|swap| swap.apply(tx))?;
            namespaces.iter().rev().try_for_each(|name| namespace::delete(tx, id, name))
        };
        self.log.apply(request.receipt(), changes, apply).await
    }
}

/// A namespace and those within it, outer ones first, and their Lance tables.
fn tree(tx: &mut Tx, bucket: Uuid, top: &Namespace) -> Result<(Vec<Namespace>, Vec<Table>)> {
    let paging = Paging { limit: Some(MAX_CASCADE + 1), ..Paging::default() };
    let (mut namespaces, mut tables, mut waiting) = (Vec::new(), Vec::new(), vec![top.clone()]);
    while let Some(name) = waiting.pop() {
        waiting.extend(
            namespace::children(tx, bucket, &name, &paging)?.items.into_iter().map(|it| it.namespace),
        );
        tables.extend(table::list(tx, bucket, &name, Kind::Lance, &paging)?.items);
        namespaces.push(name);
        if namespaces.len() + waiting.len() + tables.len() > MAX_CASCADE as usize {
            return Err(Error::Invalid(format!(
                "One drop can take at most {MAX_CASCADE} namespaces and tables"
            )));
        }
    }
    Ok((namespaces, tables))
}
