//! What tags and configuration belong to.

use access::{Action, Permit};
use records::log::{Change, Verb};
use records::{bucket, table};
use store::Tx;
use uuid::Uuid;

use crate::{Bucket, BucketName, Caller, Error, Kind, Resolver, Result, TableName};

/// A table bucket or an Iceberg table, as a caller names it.
#[derive(Debug, Clone)]
pub enum Subject {
    Bucket(BucketName),
    Table(TableName),
    /// A table by the id that its ARN ends in.
    TableId(BucketName, String),
}

impl Subject {
    /// Reads the ARN of a table bucket or of a table.
    pub fn from_arn(arn: &str) -> Result<Self> {
        Ok(match arn.rsplit_once("/table/").filter(|(bucket, _)| bucket.contains('/')) {
            Some((bucket, id)) => Self::TableId(BucketName::from_arn(bucket)?, id.into()),
            None => Self::Bucket(BucketName::from_arn(arn)?),
        })
    }

    /// The table's record, if this is a table and the caller may do `action` to it.
    pub(crate) async fn table(&self, resolver: &Resolver, caller: &Caller, action: Action) -> Result<Permit> {
        match self.resolve(resolver, caller, action).await? {
            Found::Table(table) => Ok(*table),
            Found::Bucket(_) => {
                Err(Error::Invalid("The ARN is that of a table bucket, not of a table".into()))
            }
        }
    }

    /// Whichever of two actions concerns this kind of subject.
    pub(crate) fn action(&self, on_bucket: Action, on_table: Action) -> Action {
        if matches!(self, Self::Bucket(_)) { on_bucket } else { on_table }
    }

    /// The subject's record, if the caller may do `action` to it.
    pub(crate) async fn resolve(
        &self,
        resolver: &Resolver,
        caller: &Caller,
        action: Action,
    ) -> Result<Found> {
        let table = match self {
            Self::Bucket(name) => {
                return resolver.authorized_bucket(caller, name, action).await.map(Found::Bucket);
            }
            Self::Table(name) => resolver.authorized_table(caller, name, Kind::Iceberg, action).await?,
            Self::TableId(bucket, id) => resolver.table_with_id(caller, bucket, id, action).await?,
        };
        Ok(Found::Table(table.into()))
    }
}

/// The record of a [`Subject`].
pub(crate) enum Found {
    Bucket(Bucket),
    Table(Box<Permit>),
}

impl Found {
    pub(crate) fn id(&self) -> Uuid {
        match self {
            Self::Bucket(bucket) => bucket.id,
            Self::Table(table) => table.id,
        }
    }

    pub(crate) fn bucket(&self) -> &Bucket {
        match self {
            Self::Bucket(bucket) => bucket,
            Self::Table(table) => &table.bucket,
        }
    }

    pub(crate) fn arn(&self) -> String {
        match self {
            Self::Bucket(bucket) => bucket.arn(),
            Self::Table(table) => table.arn(),
        }
    }

    /// The record of a change that `caller` makes to it.
    pub(crate) fn change(&self, caller: &Caller, verb: Verb) -> Change {
        match self {
            Self::Bucket(bucket) => Change::of_bucket(caller.author(), verb, bucket),
            Self::Table(table) => Change::of_table(caller.author(), verb, table),
        }
    }

    /// Its id, for a transaction that writes its attributes: it cannot be deleted until that ends.
    pub(crate) fn lock(&self, tx: &mut Tx) -> Result<Uuid> {
        match self {
            Self::Bucket(found) => drop(bucket::lock(tx, found)?),
            Self::Table(found) => table::lock_listed(tx, found)?,
        }
        Ok(self.id())
    }
}
