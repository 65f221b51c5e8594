//! Table buckets. Each is created and deleted in one transaction, and a foreign key refuses the delete of
//! one that holds anything, so a create that races with it either lands first or finds no bucket.

use std::sync::Arc;

use access::{Action, Authorizer, Resource, lock_account};
use records::log::{Change, ChangeLog, Verb};
use records::{attributes, aws_names, bucket, table};
use store::{Store, Tx};

use crate::aws::{Configuration, Options};
use crate::catalog::Services;
use crate::{
    Bucket, BucketName, BucketRecord, Caller, Clock, Error, Page, Paging, Request, Resolver, Result,
};

/// Creates, lists and deletes table buckets.
pub struct Buckets {
    store: Store,
    clock: Clock,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    configuration: Arc<Configuration>,
}

impl Buckets {
    pub(crate) fn new(services: &Services, configuration: &Arc<Configuration>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            configuration: configuration.clone(),
        })
    }

    /// Creates a table bucket in the caller's account and region, and gives its ARN.
    pub async fn create_bucket(&self, request: &Request, name: &str, options: &Options) -> Result<String> {
        let work = async {
            let caller = &request.caller;
            let new =
                Bucket::new(caller.account().into(), self.resolver.region_of(caller).into(), name.into());
            self.authorizer
                .authorize(caller, Action::CreateTableBucket, Resource::AbsentBucket(&new))
                .await?;
            self.configuration.admit_options(caller, options, Resource::AbsentBucket(&new)).await?;
            aws_names::check_bucket(&new.name)?;
            aws_names::check_region(&new.region)?;
            let (options, now) = (options.clone(), self.clock.now());
            let change = Change::of_bucket(caller.author(), Verb::Create, &new);
            let create = move |tx: &mut Tx| {
                lock_account(tx, &new.account)?;
                bucket::insert(tx, &new, now)?;
                options.store(tx, new.id).map(|()| new.arn())
            };
            self.log.apply(request.receipt(), [change], create).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// The record of a table bucket.
    pub async fn load_bucket(&self, caller: &Caller, name: &BucketName) -> Result<BucketRecord> {
        let found = self.resolver.authorized_bucket(caller, name, Action::GetTableBucket).await?;
        self.store.read(move |tx| bucket::get(tx, &found)).await
    }

    /// The table buckets of the caller's account and region.
    pub async fn list_buckets(&self, caller: &Caller, paging: Paging) -> Result<Page<BucketRecord>> {
        let any = self.resolver.any_bucket(caller).await?;
        self.store.scan(move |tx| bucket::list(tx, &any.account, &any.region, &paging)).await
    }

    /// Deletes a table bucket that has no namespace, and no table that was dropped without purge.
    ///
    /// Its staged tables, and those dropped with purge, end with it: no policy would guard their files.
    pub async fn delete_bucket(&self, request: &Request, name: &BucketName) -> Result<()> {
        let work = async {
            let found =
                self.resolver.authorized_bucket(&request.caller, name, Action::DeleteTableBucket).await?;
            let now = self.clock.now();
            let change = Change::of_bucket(request.caller.author(), Verb::Delete, &found);
            let delete = move |tx: &mut Tx| {
                bucket::delete(tx, &found)?;
                table::purge_unlisted(tx, found.id, now)?;
                attributes::clear(tx, found.id)
            };
            self.log.apply(request.receipt(), [change], delete).await
        };
        self.log.once(request.receipt(), work).await
    }

    /// Fails if the bucket is missing and the caller may know that. It needs no right, so that a grant on
    /// one table is enough for a client to connect.
    pub async fn probe_bucket(&self, caller: &Caller, name: &BucketName) -> Result<()> {
        caller.refuse_vended()?;
        match self.resolver.bucket(caller, name).await {
            Ok(_) | Err(Error::Denied(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
