//! From a method and a path to an operation.

use axum::response::Response;
use catalog::PolicyHolder;
use catalog::aws::Subject;
use catalog::{BucketName, Error, Namespace, Result, TableName};

use super::{Scope, buckets, configuration, namespaces, replication, rows, tables};
use crate::iceberg::fits;

/// The operations of AWS that Floeberg lacks, by method and path. `*` stands for any one segment.
const UNSUPPORTED: [(&str, &str, &str); 12] = [
    ("GET", "buckets/*/logging", "GetTableBucketLogging"),
    ("PUT", "buckets/*/logging", "PutTableBucketLogging"),
    ("POST", "start-table-migration", "StartTableMigration"),
    ("POST", "sync-table-migration", "SyncTableMigration"),
    ("POST", "update-table-migration", "UpdateTableMigration"),
    ("POST", "complete-table-migration", "CompleteTableMigration"),
    ("GET", "get-table-migration", "GetTableMigration"),
    ("GET", "list-table-migrations", "ListTableMigrations"),
    ("GET", "storagelens", "ListStorageLensConfigurations"),
    ("GET", "storagelens/*", "GetStorageLensConfiguration"),
    ("PUT", "storagelens/*", "PutStorageLensConfiguration"),
    ("DELETE", "storagelens/*", "DeleteStorageLensConfiguration"),
];

const REPLICATION: [&str; 2] = ["table-bucket-replication", "table-replication"];

pub(super) async fn dispatch(scope: Scope<'_>, route: &[&str]) -> Result<Response> {
    let method = scope.call.parts.method.as_str();
    if let Some(operation) = unsupported(method, route) {
        return Err(Error::Unsupported(format!("The operation {operation} is not supported by Floeberg")));
    }
    let bucket = BucketName::from_arn;
    match (method, route) {
        ("PUT", ["buckets"]) => buckets::create(scope).await,
        ("GET", ["buckets"]) => buckets::list(scope).await,
        (_, ["buckets", arn, rest @ ..]) => of_bucket(scope, bucket(arn)?, (method, rest)).await,

        ("PUT", ["namespaces", arn]) => namespaces::create(scope, arn).await,
        ("GET", ["namespaces", arn]) => namespaces::list(scope, &bucket(arn)?).await,
        ("GET", ["namespaces", arn, name]) => namespaces::get(scope, &bucket(arn)?, name).await,
        ("DELETE", ["namespaces", arn, name]) => namespaces::delete(scope, &bucket(arn)?, name).await,

        ("POST", ["tables", "rows"]) => rows::put(scope).await,
        ("GET", ["tables", "channel"]) => rows::channel(scope).await,
        ("GET", ["table-record-expiration"]) => rows::expiry(scope).await,
        ("PUT", ["table-record-expiration"]) => rows::put_expiry(scope).await,
        ("GET", ["table-record-expiration-job-status"]) => rows::expiry_status(scope).await,

        ("GET", [path]) if REPLICATION.contains(path) => replication::get(scope, path).await,
        ("PUT", [path]) if REPLICATION.contains(path) => replication::put(scope, path).await,
        ("DELETE", [path]) if REPLICATION.contains(path) => replication::delete(scope, path).await,
        ("PUT", ["table-replication", "disassociate"]) => replication::disassociate(scope).await,
        ("GET", ["replication-status"]) => replication::status(scope).await,

        ("GET", ["tables", arn]) => tables::list(scope, &bucket(arn)?).await,
        ("PUT", ["tables", arn, namespace]) => tables::create(scope, arn, namespace).await,
        ("GET", ["get-table"]) => tables::get(scope, &tables::queried(scope)?).await,
        (_, ["tables", arn, namespace, name, rest @ ..]) => {
            of_table(scope, table_name(arn, namespace, name)?, (method, rest)).await
        }

        ("GET", ["tag", arn]) => configuration::tags(scope, &Subject::from_arn(arn)?).await,
        ("POST", ["tag", arn]) => configuration::tag(scope, &Subject::from_arn(arn)?).await,
        ("DELETE", ["tag", arn]) => configuration::untag(scope, &Subject::from_arn(arn)?).await,
        _ => Err(unknown(scope)),
    }
}

async fn of_bucket(scope: Scope<'_>, name: BucketName, route: (&str, &[&str])) -> Result<Response> {
    match route {
        ("GET", []) => buckets::get(scope, &name).await,
        ("DELETE", []) => buckets::delete(scope, &name).await,
        ("PUT", ["encryption"]) => configuration::put_encryption(scope, &name).await,
        ("DELETE", ["encryption"]) => configuration::delete_encryption(scope, &name).await,
        ("PUT", ["storage-class"]) => configuration::put_storage_class(scope, &name).await,
        ("GET", ["metrics"]) => configuration::metrics(scope, &name).await,
        ("PUT", ["metrics"]) => configuration::set_metrics(scope, &name, true).await,
        ("DELETE", ["metrics"]) => configuration::set_metrics(scope, &name, false).await,
        _ => of_either(scope, &Subject::Bucket(name.clone()), PolicyHolder::Bucket(&name), route).await,
    }
}

async fn of_table(scope: Scope<'_>, name: TableName, route: (&str, &[&str])) -> Result<Response> {
    match route {
        // Where GetTable was before it could take an ARN. Older SDKs still ask here.
        ("GET", []) => tables::get(scope, &Subject::Table(name)).await,
        ("DELETE", []) => tables::delete(scope, &name).await,
        ("PUT", ["rename"]) => tables::rename(scope, &name).await,
        ("GET", ["metadata-location"]) => tables::pointer(scope, &name).await,
        ("PUT", ["metadata-location"]) => tables::move_pointer(scope, name).await,
        ("GET", ["maintenance-job-status"]) => configuration::job_status(scope, &name).await,
        _ => of_either(scope, &Subject::Table(name.clone()), PolicyHolder::Table(&name), route).await,
    }
}

/// The routes that buckets and tables have in common.
async fn of_either(
    scope: Scope<'_>,
    subject: &Subject,
    holder: PolicyHolder<'_>,
    route: (&str, &[&str]),
) -> Result<Response> {
    match route {
        ("GET", ["policy"]) => configuration::policy(scope, holder).await,
        ("PUT", ["policy"]) => configuration::put_policy(scope, holder).await,
        ("DELETE", ["policy"]) => configuration::delete_policy(scope, holder).await,
        ("GET", ["encryption"]) => configuration::encryption(scope, subject).await,
        ("GET", ["storage-class"]) => configuration::storage_class(scope, subject).await,
        ("GET", ["maintenance"]) => configuration::maintenance(scope, subject).await,
        ("PUT", ["maintenance", job]) => configuration::put_maintenance(scope, subject, job).await,
        _ => Err(unknown(scope)),
    }
}

pub(super) fn table_name(arn: &str, namespace: &str, name: &str) -> Result<TableName> {
    Ok(TableName {
        bucket: BucketName::from_arn(arn)?,
        namespace: Namespace::top_level(namespace)?,
        name: name.into(),
    })
}

fn unsupported(method: &str, route: &[&str]) -> Option<&'static str> {
    UNSUPPORTED
        .iter()
        .find(|(verb, pattern, _)| *verb == method && fits(pattern, route))
        .map(|(.., name)| *name)
}

fn unknown(scope: Scope<'_>) -> Error {
    let parts = &scope.call.parts;
    Error::Unsupported(format!(
        "The operation at {} {} is not supported by Floeberg",
        parts.method,
        parts.uri.path()
    ))
}
