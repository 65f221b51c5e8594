//! Table buckets. Each is created and deleted in one transaction, and a foreign key refuses the delete of
//! one that holds anything, so a create that races with it either lands first or finds no bucket.

use access::{Action, Resource, lock_account};
use records::{attributes, aws_names, bucket, table};
use store::Tx;

use crate::aws::Options;
use crate::{Bucket, BucketName, BucketRecord, Caller, Catalog, Page, Paging, Request, Result};

impl Catalog {
    /// Creates a table bucket in the caller's account and region, and gives its ARN.
    pub async fn create_bucket(&self, request: &Request, name: &str, options: &Options) -> Result<String> {
        let work = async {
            let caller = &request.caller;
            let new = Bucket::new(caller.account().into(), self.region_of(caller).into(), name.into());
            self.authorizer
                .authorize(caller, Action::CreateTableBucket, Resource::AbsentBucket(&new))
                .await?;
            self.admit_options(caller, options, Resource::AbsentBucket(&new)).await?;
            aws_names::check_bucket(&new.name)?;
            aws_names::check_region(&new.region)?;
            let (options, now) = (options.clone(), self.now());
            let create = move |tx: &mut Tx| {
                lock_account(tx, &new.account)?;
                bucket::insert(tx, &new, now)?;
                options.store(tx, new.id).map(|()| new.arn())
            };
            self.apply(request.receipt(), create).await
        };
        self.once(request.receipt(), work).await
    }

    /// The record of a table bucket.
    pub async fn load_bucket(&self, caller: &Caller, name: &BucketName) -> Result<BucketRecord> {
        let found = self.authorized_bucket(caller, name, Action::GetTableBucket).await?;
        self.store.read(move |tx| bucket::get(tx, &found)).await
    }

    /// The table buckets of the caller's account and region.
    pub async fn list_buckets(&self, caller: &Caller, paging: Paging) -> Result<Page<BucketRecord>> {
        let any = self.any_bucket(caller).await?;
        self.store.scan(move |tx| bucket::list(tx, &any.account, &any.region, &paging)).await
    }

    /// Deletes a table bucket that has no namespace, and no table that was dropped without purge.
    ///
    /// Its staged tables, and those dropped with purge, end with it: no policy would guard their files.
    pub async fn delete_bucket(&self, request: &Request, name: &BucketName) -> Result<()> {
        let work = async {
            let found = self.authorized_bucket(&request.caller, name, Action::DeleteTableBucket).await?;
            let now = self.now();
            let delete = move |tx: &mut Tx| {
                bucket::delete(tx, &found)?;
                table::purge_unlisted(tx, found.id, now)?;
                attributes::clear(tx, found.id)
            };
            self.apply(request.receipt(), delete).await
        };
        self.once(request.receipt(), work).await
    }

    /// The region that the request was signed for, as it would pick the endpoint on AWS.
    pub fn region_of<'a>(&'a self, caller: &'a Caller) -> &'a str {
        caller.signed_region().unwrap_or(self.region())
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
}
