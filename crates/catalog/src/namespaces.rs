//! Namespaces and their properties.

use std::sync::Arc;

use access::{Action, Authorizer, Resource};
use metadata::Properties;
use records::log::{Change, ChangeLog, Verb};
use records::{attributes, namespace};
use serde::{Deserialize, Serialize};
use store::{Store, Tx};
use uuid::Uuid;

use crate::catalog::Services;
use crate::{
    Bucket, BucketName, Caller, Clock, Error, Namespace, NamespaceRecord, Page, Paging, Request, Resolver,
    Result,
};

pub(crate) const PROPERTIES: &str = "properties";
const MAX_PROPERTIES: usize = 1000;
const MAX_PROPERTY_NAME_BYTES: usize = 1024;
const MAX_PROPERTIES_BYTES: usize = 1 << 20;

/// A namespace with all that is known of it.
#[derive(Debug, Clone)]
pub struct LoadedNamespace {
    pub bucket: Bucket,
    pub record: NamespaceRecord,
    pub properties: Properties,
}

/// The names of the properties that an update touched.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PropertyChanges {
    pub updated: Vec<String>,
    pub removed: Vec<String>,
    /// Asked to be removed, but absent.
    pub missing: Vec<String>,
}

/// Creates, lists, updates and drops namespaces.
pub struct Namespaces {
    store: Store,
    clock: Clock,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
}

impl Namespaces {
    pub(crate) fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
        })
    }

    /// Creates a namespace, and any of those around it that are missing.
    pub async fn create_namespace(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &Namespace,
        properties: &Properties,
    ) -> Result<()> {
        let work = async {
            let bucket = self
                .resolver
                .namespace_bucket(&request.caller, bucket, name, Action::CreateNamespace)
                .await?;
            name.check()?;
            let parents = self.authorize_missing_parents(&request.caller, &bucket, name).await?;
            let created = |it| Change::of_namespace(request.caller.author(), Verb::Create, &bucket, it);
            let changes: Vec<Change> = parents.iter().rev().chain([name]).map(created).collect();
            check_properties(properties)?;
            let (name, properties, now) = (name.clone(), properties.clone(), self.clock.now());
            let principal = request.caller.principal().to_owned();
            let create = move |tx: &mut Tx| match namespace::ensure(tx, &bucket, &name, &principal, now)? {
                Some(id) => set_properties(tx, id, &properties),
                None => Err(Error::Exists(format!("Namespace already exists: {name}"))),
            };
            self.log.apply(request.receipt(), changes, create).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// The namespaces around `name` that do not exist, innermost first, if the caller may create them.
    pub(crate) async fn authorize_missing_parents(
        &self,
        caller: &Caller,
        bucket: &Bucket,
        name: &Namespace,
    ) -> Result<Vec<Namespace>> {
        let mut missing = Vec::new();
        for parent in std::iter::successors(name.parent(), Namespace::parent) {
            let (id, path) = (bucket.id, parent.clone());
            match self.store.read(move |tx| namespace::get(tx, id, &path)).await {
                Err(Error::NoNamespace(_)) => {}
                found => return found.map(|_| missing),
            }
            self.authorizer
                .authorize(caller, Action::CreateNamespace, Resource::Namespace(bucket, &parent))
                .await?;
            missing.push(parent);
        }
        Ok(missing)
    }

    pub async fn load_namespace(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        name: &Namespace,
    ) -> Result<LoadedNamespace> {
        let bucket = self.resolver.namespace_bucket(caller, bucket, name, Action::GetNamespace).await?;
        let name = name.clone();
        let load = move |tx: &mut Tx| {
            let record = namespace::get(tx, bucket.id, &name)?;
            let properties = attributes::all(tx, record.id, PROPERTIES)?;
            Ok(LoadedNamespace { bucket: bucket.clone(), record, properties })
        };
        self.store.read(load).await
    }

    /// The namespaces directly inside `parent`, or at the top if that has no levels.
    pub async fn list_namespaces(
        &self,
        caller: &Caller,
        bucket: &BucketName,
        parent: &Namespace,
        paging: Paging,
    ) -> Result<(Bucket, Page<NamespaceRecord>)> {
        let bucket = self.resolver.bucket(caller, bucket).await?;
        self.authorizer.authorize(caller, Action::ListNamespaces, Resource::Bucket(&bucket)).await?;
        let (id, parent) = (bucket.id, parent.clone());
        Ok((bucket, self.store.scan(move |tx| namespace::children(tx, id, &parent, &paging)).await?))
    }

    /// Removes some properties, then sets others.
    pub async fn update_namespace(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &Namespace,
        removals: &[String],
        updates: &Properties,
    ) -> Result<PropertyChanges> {
        self.change_properties(request, (bucket, name), Some(removals), updates).await
    }

    /// Gives a namespace these properties in place of all that it has.
    pub async fn replace_namespace_properties(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &Namespace,
        properties: &Properties,
    ) -> Result<()> {
        self.change_properties(request, (bucket, name), None, properties).await.map(drop)
    }

    /// Without `removals`, all go that the namespace has once it is locked.
    async fn change_properties(
        &self,
        request: &Request,
        (bucket, name): (&BucketName, &Namespace),
        removals: Option<&[String]>,
        updates: &Properties,
    ) -> Result<PropertyChanges> {
        let work = async {
            let bucket = self
                .resolver
                .namespace_bucket(&request.caller, bucket, name, Action::UpdateNamespace)
                .await?;
            check_properties(updates)?;
            if removals.is_some_and(|removals| removals.len() > MAX_PROPERTIES) {
                return Err(Error::Invalid(format!("At most {MAX_PROPERTIES} properties can be removed")));
            }
            let change = Change::of_namespace(request.caller.author(), Verb::Update, &bucket, name)
                .with_names("updated-properties", updates.keys())
                .with_names("removed-properties", removals.unwrap_or_default());
            let (name, removals, updates) = (name.clone(), removals.map(<[_]>::to_vec), updates.clone());
            let update = move |tx: &mut Tx| {
                let id = namespace::lock(tx, bucket.id, &name)?.id;
                let removals = match &removals {
                    Some(named) => named.clone(),
                    None => attributes::all(tx, id, PROPERTIES)?.into_keys().collect(),
                };
                let mut changes = PropertyChanges::default();
                for key in &removals {
                    let found = attributes::remove(tx, id, PROPERTIES, key)?;
                    if found { &mut changes.removed } else { &mut changes.missing }.push(key.clone());
                }
                set_properties(tx, id, &updates)?;
                check_properties(&attributes::all(tx, id, PROPERTIES)?)?;
                Ok(PropertyChanges { updated: updates.keys().cloned().collect(), ..changes })
            };
            self.log.apply(request.receipt(), [change], update).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// Removes an empty namespace. Dropped tables do not count: an undrop makes their namespace again.
    pub async fn drop_namespace(
        &self,
        request: &Request,
        bucket: &BucketName,
        name: &Namespace,
    ) -> Result<()> {
        let work = async {
            let bucket = self
                .resolver
                .namespace_bucket(&request.caller, bucket, name, Action::DeleteNamespace)
                .await?;
            let change = Change::of_namespace(request.caller.author(), Verb::Drop, &bucket, name);
            let name = name.clone();
            self.log
                .apply(request.receipt(), [change], move |tx| namespace::delete(tx, bucket.id, &name))
                .await
        };
        self.log.once(request.receipt(), work).await
    }
}

fn set_properties(tx: &mut Tx, id: Uuid, properties: &Properties) -> Result<()> {
    properties.iter().try_for_each(|(key, value)| attributes::set(tx, id, PROPERTIES, key, value))
}

/// Makes `properties` the only ones of a namespace or a Lance table.
pub(crate) fn replace_properties(tx: &mut Tx, id: Uuid, properties: &Properties) -> Result<()> {
    for key in attributes::all(tx, id, PROPERTIES)?.keys() {
        attributes::remove(tx, id, PROPERTIES, key)?;
    }
    set_properties(tx, id, properties)
}

pub(crate) fn check_properties(properties: &Properties) -> Result<()> {
    let bytes: usize = properties.iter().map(|(key, value)| key.len() + value.len()).sum();
    if properties.len() > MAX_PROPERTIES
        || bytes > MAX_PROPERTIES_BYTES
        || properties.keys().any(|key| key.len() > MAX_PROPERTY_NAME_BYTES)
    {
        return Err(Error::Invalid(format!(
            "There can be at most {MAX_PROPERTIES} properties, of {MAX_PROPERTIES_BYTES} bytes in all, \
             with names of up to {MAX_PROPERTY_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}
