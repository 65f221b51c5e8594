//! `PutRows`, its channel, and record expiration.

use axum::response::Response;
use catalog::aws::{JobState, RowExpiry, RowExpiryStatus, Subject};
use catalog::files::Algorithm;
use catalog::{Error, Result};
use formats::{Format, Payload};
use serde::Deserialize;
use serde_json::json;

use super::{Scope, no_content, ok, time};
use crate::call::Call;
use crate::s3::checksum_header;

const CHANNEL: &str = "default";

fn table(call: &Call) -> Result<Subject> {
    if let Some(other) = call.query("channelId").filter(|id| id != CHANNEL) {
        return Err(Error::Invalid(format!("The only channel is {CHANNEL}, not {other:?}")));
    }
    Subject::from_arn(
        &call.query("tableArn").ok_or_else(|| Error::Invalid("The request has no tableArn".into()))?,
    )
}

pub(super) async fn put(Scope { catalog, call, .. }: Scope<'_>) -> Result<Response> {
    let accepted = catalog.ingest.put_rows(call.sdk_request()?, table(call)?, payload(call)).await?;
    Ok(ok(json!({"acceptedRows": accepted})))
}

fn payload(call: &Call) -> Result<Payload> {
    let payload = call.payload(match call.header_items("x-amz-payload-format").next() {
        Some("JSON") => Format::Json,
        Some("AVRO") => Format::Avro,
        _ => return Err(Error::Invalid("The payload format must be JSON or AVRO".into())),
    })?;
    let given =
        Algorithm::ALL.into_iter().find_map(|it| Some((it, call.header_items(checksum_header(it)).next()?)));
    match given {
        Some((algorithm, text)) if algorithm.checksum(&payload.body).to_string() == text => Ok(payload),
        Some((algorithm, _)) => {
            Err(Error::Invalid(format!("The {} checksum does not match the payload", algorithm.name())))
        }
        None => Err(Error::Invalid(
            "The request needs a checksum of its payload, such as x-amz-checksum-crc32".into(),
        )),
    }
}

pub(super) async fn channel(Scope { catalog, caller, call }: Scope<'_>) -> Result<Response> {
    let channel = catalog.ingest.channel(caller, &table(call)?).await?;
    let state = if channel.failure.is_some() { "failing" } else { "active" };
    Ok(ok(
        json!({"state": state, "approximateNumberOfBufferedRows": channel.waiting_rows, "errorMessage": channel.failure}),
    ))
}

pub(super) async fn expiry(Scope { catalog, caller, call }: Scope<'_>) -> Result<Response> {
    Ok(ok(json!({"configuration": catalog.configuration.row_expiry(caller, &table(call)?).await?})))
}

pub(super) async fn put_expiry(Scope { catalog, caller, call }: Scope<'_>) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        value: RowExpiry,
    }
    let Body { value } = call.json().await?;
    catalog.configuration.set_row_expiry(caller, &table(call)?, value).await.map(no_content)
}

pub(super) async fn expiry_status(Scope { catalog, caller, call }: Scope<'_>) -> Result<Response> {
    let RowExpiryStatus { job, rows, files } =
        catalog.configuration.row_expiry_status(caller, &table(call)?).await?;
    let metrics = rows.zip(files).map(|(rows, files)| {
        json!({"deletedRecords": rows, "deletedDataFiles": files.count, "removedFilesSize": files.bytes})
    });
    // Only here is it spelt without underscores.
    let status = if job.state == JobState::NotYetRun { json!("NotYetRun") } else { json!(job.state) };
    let (at, message) = (job.last_run_at.map(time), job.message);
    Ok(ok(json!({"status": status, "lastRunTimestamp": at, "failureMessage": message, "metrics": metrics})))
}
