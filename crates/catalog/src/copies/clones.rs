//! Clones: tables of their own, which start with the files of another.

use std::sync::Arc;

use access::{Action, Authorizer, Permit, Resource};
use metadata::Properties;
use records::log::{Change, ChangeLog, Verb};
use records::{attributes, audit, namespace, table};
use serde::{Deserialize, Serialize};
use store::{Store, Tx};
use uuid::Uuid;

use super::copier::Filled;
use super::{Copier, Latest};
use crate::catalog::Services;
use crate::namespaces::{PROPERTIES, replace_properties};
use crate::swap::until_fresh;
use crate::{
    Bucket, BucketName, Caller, Clock, Error, Kind, Namespace, Namespaces, Paging, Request, Resolver, Result,
    State, Table, TableName,
};

/// The most tables and namespaces that one namespace can be cloned with.
const MAX_MEMBERS: usize = 1000;

/// What the clone of a namespace holds. A resend is given this again, so the fields must keep their names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClonedNamespace {
    pub tables: Vec<String>,
    /// The views, Lance tables and tables without metadata, which cannot be cloned.
    pub left_out: Vec<String>,
}

/// A namespace and all below it, from one snapshot of the store.
#[derive(Default)]
struct Contents {
    /// Each after its parent.
    namespaces: Vec<(Namespace, Properties)>,
    tables: Vec<Table>,
}

/// Clones tables and namespaces.
pub struct Clones {
    store: Store,
    clock: Clock,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    namespaces: Arc<Namespaces>,
    latest: Arc<Latest>,
    copier: Arc<Copier>,
}

impl Clones {
    pub(crate) fn new(
        services: &Services,
        namespaces: &Arc<Namespaces>,
        latest: &Arc<Latest>,
        copier: &Arc<Copier>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            namespaces: namespaces.clone(),
            latest: latest.clone(),
            copier: copier.clone(),
        })
    }

    /// Makes `to` a clone of `from`, or of its state `at` an earlier moment, and gives its id. It runs to its end even if
    /// the caller stops waiting.
    pub async fn clone_table(
        self: &Arc<Self>,
        request: Request,
        from: TableName,
        to: TableName,
        at: Option<String>,
    ) -> Result<Uuid> {
        let this = self.clone();
        audit::detach(async move {
            let attempt = || async {
                let source =
                    this.latest.of(this.resolver.table_to_copy(&request.caller, &from).await?).await?;
                let new = this.resolver.new_table(&request.caller, &to, Kind::Iceberg).await?;
                let id = new.id;
                let filled = this.copier.fill(source, at.as_deref(), new).await?;
                let changes = Vec::from_iter(filled.swap.change());
                let apply = move |tx: &mut Tx, all: &[Filled]| {
                    all.iter().try_for_each(|it| it.apply(tx)).map(|()| id)
                };
                this.copier.publish(request.receipt(), changes, vec![filled], apply).await
            };
            this.log.once(request.receipt(), until_fresh(attempt)).await
        })
        .await
    }

    /// Makes the namespace `to`, with a clone of each table and namespace below `from` as they all were at one moment.
    pub async fn clone_namespace(
        self: &Arc<Self>,
        request: Request,
        from: (BucketName, Namespace),
        to: (BucketName, Namespace),
    ) -> Result<ClonedNamespace> {
        let this = self.clone();
        audit::detach(async move {
            let attempt = || Box::pin(this.try_clone_namespace(&request, &from, &to));
            this.log.once(request.receipt(), until_fresh(attempt)).await
        })
        .await
    }

    async fn try_clone_namespace(
        &self,
        request: &Request,
        (from_bucket, from): &(BucketName, Namespace),
        (to_bucket, to): &(BucketName, Namespace),
    ) -> Result<ClonedNamespace> {
        let caller = &request.caller;
        let source = self.resolver.namespace_bucket(caller, from_bucket, from, Action::ListTables).await?;
        let bucket = self.resolver.namespace_bucket(caller, to_bucket, to, Action::CreateNamespace).await?;
        let moved = |inner: &Namespace| Namespace([&to.0[..], &inner.0[from.0.len()..]].concat());
        self.check_free(&bucket, to).await?;
        let (Contents { namespaces, .. }, sources, left_out) =
            self.latest_contents(caller, &source, from).await?;

        let mut made = self.namespaces.authorize_missing_parents(caller, &bucket, to).await?;
        made.reverse();
        let namespaces =
            Vec::from_iter(namespaces.into_iter().map(|(name, properties)| (moved(&name), properties)));
        for (name, _) in &namespaces {
            self.authorizer
                .authorize(caller, Action::CreateNamespace, Resource::Namespace(&bucket, name))
                .await?;
            name.check()?;
            made.push(name.clone());
        }
        let mut pairs = Vec::new();
        for source in sources {
            let name = TableName {
                bucket: bucket.full_name(),
                namespace: moved(&source.namespace),
                name: source.name.clone(),
            };
            pairs.push((source, self.resolver.authorized_name(caller, &name, Kind::Iceberg).await?.0));
        }
        let filled = self.fill_all(pairs).await?;

        let created = |name| Change::of_namespace(caller.author(), Verb::Create, &bucket, name);
        let changes =
            made.iter().map(created).chain(filled.iter().filter_map(|it| it.swap.change())).collect();
        let tables = filled.iter().map(|it| it.swap.new.full_name().to_string()).collect();
        let (report, principal, now) =
            (ClonedNamespace { tables, left_out }, caller.principal().to_owned(), self.clock.now());
        let apply = move |tx: &mut Tx, filled: &[Filled]| {
            for (name, properties) in &namespaces {
                let id = namespace::ensure(tx, &bucket, name, &principal, now)?.ok_or_else(|| taken(name))?;
                replace_properties(tx, id, properties)?;
            }
            filled.iter().try_for_each(|it| it.apply(tx)).map(|()| report.clone())
        };
        self.copier.publish(request.receipt(), changes, filled, apply).await
    }

    async fn check_free(&self, bucket: &Bucket, name: &Namespace) -> Result<()> {
        let (id, wanted) = (bucket.id, name.clone());
        match self.store.read(move |tx| namespace::get(tx, id, &wanted)).await {
            Err(Error::NoNamespace(_)) => Ok(()),
            found => Err(found.err().unwrap_or_else(|| taken(name))),
        }
    }

    /// The contents once each table is up to date, a permit for each that can be cloned, and the names of the others.
    async fn latest_contents(
        &self,
        caller: &Caller,
        bucket: &Bucket,
        top: &Namespace,
    ) -> Result<(Contents, Vec<Permit>, Vec<String>)> {
        let read = async || {
            let (id, top) = (bucket.id, top.clone());
            let contents = self.store.scan(move |tx| Contents::of(tx, id, &top)).await?;
            for (name, _) in &contents.namespaces {
                for action in [Action::GetNamespace, Action::ListTables] {
                    self.authorizer.authorize(caller, action, Resource::Namespace(bucket, name)).await?;
                }
            }
            let (mut sources, mut left_out) = (Vec::new(), Vec::new());
            for table in &contents.tables {
                match (table.kind, table.state) {
                    (Kind::Iceberg, State::Live) => {
                        sources.push(self.resolver.permit_to_read(caller, table.clone()).await?)
                    }
                    _ => left_out.push(table.full_name().to_string()),
                }
            }
            Ok::<_, Error>((contents, sources, left_out))
        };
        for table in read().await?.1 {
            self.latest.of(table).await?;
        }
        read().await
    }

    async fn fill_all(&self, pairs: Vec<(Permit, Permit)>) -> Result<Vec<Filled>> {
        let mut filled = Vec::new();
        for (source, new) in pairs {
            match self.copier.fill(source, None, new).await {
                Ok(one) => filled.push(one),
                Err(error) => {
                    for done in filled {
                        self.copier.abandon(done.swap.base).await;
                    }
                    return Err(error);
                }
            }
        }
        Ok(filled)
    }
}

impl Contents {
    fn of(tx: &mut Tx, bucket: Uuid, top: &Namespace) -> Result<Self> {
        let paging = Paging { limit: Some(MAX_MEMBERS as u32 + 1), ..Paging::default() };
        let (mut contents, mut pending) = (Self::default(), vec![namespace::get(tx, bucket, top)?]);
        while let Some(next) = pending.pop() {
            pending.extend(namespace::children(tx, bucket, &next.namespace, &paging)?.items);
            contents.tables.extend(table::list_all(tx, bucket, &next.namespace, &paging)?.items);
            contents.namespaces.push((next.namespace, attributes::all(tx, next.id, PROPERTIES)?));
            if contents.tables.len().max(contents.namespaces.len() + pending.len()) > MAX_MEMBERS {
                return Err(Error::TooLarge(format!(
                    "A namespace can be cloned with at most {MAX_MEMBERS} tables and as many namespaces"
                )));
            }
        }
        Ok(contents)
    }
}

fn taken(name: &Namespace) -> Error {
    Error::Exists(format!("Namespace already exists: {name}"))
}
