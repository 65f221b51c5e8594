//! What is set on a bucket or a table: policy, tags, encryption, storage class, metrics and maintenance.

use std::collections::BTreeMap;

use axum::response::Response;
use catalog::PolicyHolder;
use catalog::aws::{Encryption, Job, JobStatus, Maintenance, Options, StorageClass, Subject, Tags};
use catalog::{BucketName, Error, Result, TableName};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Scope, empty, no_content, ok};
use crate::call::Call;

/// The members that CreateTableBucket and CreateTable share.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewOptions {
    encryption_configuration: Option<EncryptionConfiguration>,
    storage_class_configuration: Option<StorageClassConfiguration>,
    tags: Option<Tags>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EncryptionConfiguration {
    sse_algorithm: Encryption,
    kms_key_arn: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageClassConfiguration {
    storage_class: StorageClass,
}

/// The options that a request names.
pub(super) async fn options(call: &Call) -> Result<Options> {
    let NewOptions { encryption_configuration, storage_class_configuration, tags } = call.json().await?;
    let encryption = match encryption_configuration {
        Some(EncryptionConfiguration { sse_algorithm: Encryption::Aes256, kms_key_arn: Some(_) }) => {
            return Err(Error::Invalid("kmsKeyArn does not go with AES256".into()));
        }
        other => other.map(|it| it.sse_algorithm),
    };
    let storage_class = storage_class_configuration.map(|it| it.storage_class);
    Ok(Options { encryption, storage_class, tags: tags.unwrap_or_default() })
}

/// A request that sets one of the options later names it as a create does.
async fn option<T>(scope: Scope<'_>, member: &str, pick: fn(Options) -> Option<T>) -> Result<T> {
    pick(options(scope.call).await?).ok_or_else(|| Error::Invalid(format!("The request has no {member}")))
}

pub(super) async fn policy(scope: Scope<'_>, holder: PolicyHolder<'_>) -> Result<Response> {
    Ok(ok(json!({"resourcePolicy": scope.catalog.grants.get_resource_policy(scope.caller, holder).await?})))
}

pub(super) async fn put_policy(scope: Scope<'_>, holder: PolicyHolder<'_>) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        resource_policy: String,
    }
    let Body { resource_policy } = scope.call.json().await?;
    scope.catalog.grants.put_resource_policy(scope.caller, holder, &resource_policy).await.map(empty)
}

pub(super) async fn delete_policy(scope: Scope<'_>, holder: PolicyHolder<'_>) -> Result<Response> {
    scope.catalog.grants.delete_resource_policy(scope.caller, holder).await.map(no_content)
}

pub(super) async fn tags(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    Ok(ok(json!({"tags": scope.catalog.configuration.tags(scope.caller, subject).await?})))
}

pub(super) async fn tag(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        tags: Tags,
    }
    let Body { tags } = scope.call.json().await?;
    scope.catalog.configuration.tag(scope.caller, subject, tags).await.map(empty)
}

pub(super) async fn untag(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    let keys = scope.call.query_all("tagKeys").map(Into::into).collect();
    scope.catalog.configuration.untag(scope.caller, subject, keys).await.map(no_content)
}

pub(super) async fn encryption(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    let algorithm = scope.catalog.configuration.encryption(scope.caller, subject).await?;
    Ok(ok(json!({"encryptionConfiguration": {"sseAlgorithm": algorithm}})))
}

pub(super) async fn put_encryption(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    let wish = option(scope, "encryptionConfiguration", |options| options.encryption).await?;
    scope.catalog.configuration.set_encryption(scope.caller, bucket, Some(wish)).await.map(empty)
}

pub(super) async fn delete_encryption(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    scope.catalog.configuration.set_encryption(scope.caller, bucket, None).await.map(no_content)
}

pub(super) async fn storage_class(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    let class = scope.catalog.configuration.storage_class(scope.caller, subject).await?;
    Ok(ok(json!({"storageClassConfiguration": {"storageClass": class}})))
}

pub(super) async fn put_storage_class(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    let class = option(scope, "storageClassConfiguration", |options| options.storage_class).await?;
    scope.catalog.configuration.set_storage_class(scope.caller, bucket, class).await.map(empty)
}

pub(super) async fn metrics(scope: Scope<'_>, bucket: &BucketName) -> Result<Response> {
    let (arn, id) = scope.catalog.configuration.metrics_configuration(scope.caller, bucket).await?;
    Ok(ok(json!({"tableBucketARN": arn, "id": id})))
}

pub(super) async fn set_metrics(scope: Scope<'_>, bucket: &BucketName, wanted: bool) -> Result<Response> {
    scope.catalog.configuration.set_metrics_configuration(scope.caller, bucket, wanted).await.map(no_content)
}

pub(super) async fn maintenance(scope: Scope<'_>, subject: &Subject) -> Result<Response> {
    let (arn, jobs) = scope.catalog.configuration.maintenance(scope.caller, subject).await?;
    let member = if matches!(subject, Subject::Bucket(_)) { "tableBucketARN" } else { "tableARN" };
    Ok(ok(json!({member: arn, "configuration": by_name(jobs, |configuration| json!(configuration))})))
}

pub(super) async fn put_maintenance(scope: Scope<'_>, subject: &Subject, job: &str) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        value: Maintenance,
    }
    let Body { value } = scope.call.json().await?;
    scope.catalog.configuration.set_maintenance(scope.caller, subject, job, value).await.map(no_content)
}

pub(super) async fn job_status(scope: Scope<'_>, name: &TableName) -> Result<Response> {
    let (arn, jobs) = scope.catalog.configuration.job_states(scope.caller, name).await?;
    let show = |JobStatus { state, last_run_at, message, .. }| {
        let at = last_run_at.map(super::time);
        json!({"status": state, "lastRunTimestamp": at, "failureMessage": message})
    };
    Ok(ok(json!({"tableARN": arn, "status": by_name(jobs, show)})))
}

fn by_name<T>(jobs: BTreeMap<Job, T>, show: fn(T) -> Value) -> Value {
    jobs.into_iter().map(|(job, value)| (job.name(), show(value))).collect()
}
