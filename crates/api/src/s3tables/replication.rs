//! The replication of tables and table buckets.

use axum::response::Response;
use catalog::aws::Subject;
use catalog::copies::{MirrorStatus, ReplicationConfiguration};
use catalog::{BucketName, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Scope, empty, no_content, ok, time};

/// The bucket or the table that the query names, as the operation at `path` takes it.
fn subject(scope: Scope<'_>, path: &str) -> Result<Subject> {
    if path == "table-bucket-replication" {
        BucketName::from_arn(&required(scope, "tableBucketARN")?).map(Subject::Bucket)
    } else {
        table(scope)
    }
}

fn table(scope: Scope<'_>) -> Result<Subject> {
    match Subject::from_arn(&required(scope, "tableArn")?)? {
        Subject::Bucket(_) => Err(Error::Invalid("The ARN is that of a table bucket, not of a table".into())),
        table => Ok(table),
    }
}

fn required(scope: Scope<'_>, name: &str) -> Result<String> {
    scope.call.query(name).map(Into::into).ok_or_else(|| Error::Invalid(format!("The request has no {name}")))
}

fn token(scope: Scope<'_>) -> Option<String> {
    scope.call.query("versionToken").map(Into::into)
}

pub(super) async fn get(scope: Scope<'_>, path: &str) -> Result<Response> {
    let (token, configuration) = scope.catalog.replication.get(scope.caller, &subject(scope, path)?).await?;
    Ok(ok(json!({"versionToken": token, "configuration": configuration})))
}

pub(super) async fn put(scope: Scope<'_>, path: &str) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        configuration: ReplicationConfiguration,
    }
    let (Body { configuration }, request) = (scope.call.json().await?, scope.call.sdk_request()?);
    let token =
        scope.catalog.replication.put(&request, &subject(scope, path)?, token(scope), configuration).await?;
    Ok(ok(json!({"versionToken": token, "status": "Success"})))
}

pub(super) async fn delete(scope: Scope<'_>, path: &str) -> Result<Response> {
    let (request, subject) = (scope.call.sdk_request()?, subject(scope, path)?);
    scope.catalog.replication.delete(&request, &subject, token(scope)).await.map(no_content)
}

pub(super) async fn disassociate(scope: Scope<'_>) -> Result<Response> {
    scope.catalog.mirrors.detach(&scope.call.sdk_request()?, &table(scope)?).await.map(empty)
}

pub(super) async fn status(scope: Scope<'_>) -> Result<Response> {
    let (arn, replicas) = scope.catalog.replication.status(scope.caller, &table(scope)?).await?;
    let destination = |(bucket, MirrorStatus { standing, failure, arn, followed, .. })| {
        json!({
            "replicationStatus": standing,
            "destinationTableBucketArn": bucket,
            "destinationTableArn": arn,
            "lastSuccessfulReplicatedUpdate":
                followed.map(|(path, at)| json!({"metadataLocation": path, "timestamp": time(at)})),
            "failureMessage": failure,
        })
    };
    Ok(ok(
        json!({"sourceTableArn": arn, "destinations": replicas.into_iter().map(destination).collect::<Value>()}),
    ))
}
