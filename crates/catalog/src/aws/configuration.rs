//! Encryption, storage class and request metrics. They are kept so that scripts read back what they set.

use access::{Action, Resource};
use records::log::{Change, Verb};
use records::{attributes, bucket};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::Tx;
use uuid::Uuid;

use super::{Configuration, Subject, Tags, tags};
use crate::{BucketName, Caller, Error, Result};

const FAMILY: &str = "configuration";
const STORAGE_CLASS: &str = "storageClass";
const METRICS: &str = "metrics";

/// A way to encrypt files, under AWS's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encryption {
    /// With the server's own keys. Every file is stored so.
    #[serde(rename = "AES256")]
    Aes256,
    #[serde(rename = "aws:kms")]
    Kms,
}

/// A label only: all files are stored alike.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum StorageClass {
    #[default]
    Standard,
    IntelligentTiering,
}

/// What may be set as a table bucket or table is created.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub encryption: Option<Encryption>,
    pub storage_class: Option<StorageClass>,
    pub tags: Tags,
}

impl Encryption {
    fn check(self) -> Result<()> {
        match self {
            Self::Aes256 => Ok(()),
            Self::Kms => Err(Error::Unsupported(
                "aws:kms is not supported: all files are encrypted with AES256 under the server's master key"
                    .into(),
            )),
        }
    }
}

impl Options {
    pub(crate) fn store(&self, tx: &mut Tx, resource: Uuid) -> Result<()> {
        self.storage_class.map_or(Ok(()), |class| write(tx, resource, STORAGE_CLASS, &class))?;
        tags::store(tx, resource, &self.tags)
    }
}

impl Configuration {
    /// Checks the options of the bucket or table `new`. As on AWS, each needs a right of its own.
    pub(crate) async fn admit_options(
        &self,
        caller: &Caller,
        options: &Options,
        new: Resource<'_>,
    ) -> Result<()> {
        let (encrypt, classify) = match new {
            Resource::Table(_) => (Action::PutTableEncryption, Action::PutTableStorageClass),
            _ => (Action::PutTableBucketEncryption, Action::PutTableBucketStorageClass),
        };
        let tag = (!options.tags.is_empty()).then_some(Action::TagResource);
        let needed = [options.encryption.map(|_| encrypt), options.storage_class.map(|_| classify), tag];
        for action in needed.into_iter().flatten() {
            self.authorizer.authorize(caller, action, new).await?;
        }
        options.encryption.map_or(Ok(()), Encryption::check)?;
        tags::check(&options.tags)
    }

    /// How the files of a table bucket or table are encrypted.
    pub async fn encryption(&self, caller: &Caller, subject: &Subject) -> Result<Encryption> {
        let action = subject.action(Action::GetTableBucketEncryption, Action::GetTableEncryption);
        subject.resolve(&self.resolver, caller, action).await.map(|_| Encryption::Aes256)
    }

    /// Sets a bucket's encryption, or returns it to the default. Only the default can be chosen.
    pub async fn set_encryption(
        &self,
        caller: &Caller,
        name: &BucketName,
        value: Option<Encryption>,
    ) -> Result<()> {
        let action = value.map_or(Action::DeleteTableBucketEncryption, |_| Action::PutTableBucketEncryption);
        self.resolver.authorized_bucket(caller, name, action).await?;
        value.map_or(Ok(()), Encryption::check)
    }

    /// The storage class of a table, or the one that a bucket gives to new tables.
    pub async fn storage_class(&self, caller: &Caller, subject: &Subject) -> Result<StorageClass> {
        let action = subject.action(Action::GetTableBucketStorageClass, Action::GetTableStorageClass);
        let found = subject.resolve(&self.resolver, caller, action).await?;
        let own_or_inherited = move |tx: &mut Tx| {
            let own = read(tx, found.id(), STORAGE_CLASS)?;
            Ok(own.or(read(tx, found.bucket().id, STORAGE_CLASS)?).unwrap_or_default())
        };
        self.store.read(own_or_inherited).await
    }

    /// Sets the storage class of a bucket's new tables. Those that it has keep theirs.
    pub async fn set_storage_class(
        &self,
        caller: &Caller,
        name: &BucketName,
        class: StorageClass,
    ) -> Result<()> {
        let found = self.resolver.authorized_bucket(caller, name, Action::PutTableBucketStorageClass).await?;
        let change = Change::of_bucket(caller.author(), Verb::Configure, &found).with(STORAGE_CLASS, class);
        let set = move |tx: &mut Tx| {
            bucket::lock(tx, &found)?;
            let before: StorageClass = read(tx, found.id, STORAGE_CLASS)?.unwrap_or_default();
            if before != class {
                attributes::fill_tables(tx, found.id, FAMILY, STORAGE_CLASS, &encode(&before)?)?;
            }
            write(tx, found.id, STORAGE_CLASS, &class)
        };
        self.log.write_one(change, set).await
    }

    /// The ARN of a bucket, and the id of its metrics configuration.
    pub async fn metrics_configuration(
        &self,
        caller: &Caller,
        name: &BucketName,
    ) -> Result<(String, String)> {
        let found =
            self.resolver.authorized_bucket(caller, name, Action::GetTableBucketMetricsConfiguration).await?;
        let absent = || Error::NotFound(format!("Table bucket {} has no metrics configuration", name.name));
        Ok((found.arn(), self.store.read(move |tx| read(tx, found.id, METRICS)).await?.ok_or_else(absent)?))
    }

    /// Gives a bucket a metrics configuration, or takes it away.
    pub async fn set_metrics_configuration(
        &self,
        caller: &Caller,
        name: &BucketName,
        wanted: bool,
    ) -> Result<()> {
        let action = if wanted {
            Action::PutTableBucketMetricsConfiguration
        } else {
            Action::DeleteTableBucketMetricsConfiguration
        };
        let found = self.resolver.authorized_bucket(caller, name, action).await?;
        let change = Change::of_bucket(caller.author(), Verb::Configure, &found).with(METRICS, wanted);
        let set = move |tx: &mut Tx| {
            bucket::lock(tx, &found)?;
            if wanted {
                write(tx, found.id, METRICS, &found.id.to_string())
            } else {
                attributes::remove(tx, found.id, FAMILY, METRICS).map(drop)
            }
        };
        self.log.write_one(change, set).await
    }
}

pub(super) fn read<T: DeserializeOwned>(tx: &mut Tx, resource: Uuid, name: &str) -> Result<Option<T>> {
    let text = attributes::get(tx, resource, FAMILY, name)?;
    text.map(|text| serde_json::from_str(&text)).transpose().map_err(unusable)
}

pub(super) fn write(tx: &mut Tx, resource: Uuid, name: &str, value: &impl Serialize) -> Result<()> {
    attributes::set(tx, resource, FAMILY, name, &encode(value)?)
}

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(unusable)
}

fn unusable(error: serde_json::Error) -> Error {
    Error::Internal(format!("A stored configuration is unusable: {error}"))
}
