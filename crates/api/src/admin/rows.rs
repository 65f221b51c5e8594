//! Rows in and out, without an engine.

use axum::response::{IntoResponse, Response};
use catalog::aws::Subject;
use catalog::ingest::Part;
use catalog::{Error, TableName};
use formats::{Format, Style};
use http::StatusCode;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use jobs::Preview;
use serde_json::json;
use uuid::Uuid;

use super::parsed;
use crate::call::Call;
use crate::iceberg::{Failure, Result};
use crate::{App, reply};

const USUAL_ROWS: usize = 10;

const MEDIA_TYPES: [(&str, Format); 12] = [
    ("application/x-ndjson", Format::Json),
    ("application/json", Format::Json),
    ("application/jsonl", Format::Json),
    ("application/x-jsonlines", Format::Json),
    // What curl says of any body.
    ("application/x-www-form-urlencoded", Format::Json),
    ("text/csv", Format::Csv),
    ("text/tab-separated-values", Format::Csv),
    ("application/vnd.apache.parquet", Format::Parquet),
    ("application/x-parquet", Format::Parquet),
    ("application/vnd.apache.arrow.stream", Format::Arrow),
    ("application/avro", Format::Avro),
    ("avro/binary", Format::Avro),
];

/// `route` follows the table's name.
pub(super) async fn dispatch(app: &App, call: &Call, table: TableName, route: &[&str]) -> Result<Response> {
    let (ingest, caller) = (&app.catalog.ingest, &call.caller);
    let body = match (call.parts.method.as_str(), route) {
        ("GET", ["rows"]) => return preview(app, call, &table).await,
        ("POST", ["rows"]) => {
            let payload = format(call).and_then(|format| call.payload(format));
            json!({"accepted-rows": ingest.put_rows(call.request()?, Subject::Table(table), payload).await?})
        }
        ("GET", ["channel"]) => {
            let channel = ingest.channel(caller, &Subject::Table(table)).await?;
            json!({"waiting-rows": channel.waiting_rows, "failure": channel.failure})
        }
        ("DELETE", ["channel"]) => {
            json!({"discarded-rows": ingest.discard_waiting(caller, &Subject::Table(table)).await?})
        }
        ("PUT", ["loads", id, number]) => {
            let key =
                call.query_all("key").map(|id| parsed(&id, "the id of a field")).collect::<Result<_>>()?;
            let part =
                Part { load: parsed(id, "a UUID")?, number: parsed(number, "the number of a part")?, key };
            json!({"accepted-rows": ingest.put_part(caller, &table, part, call.payload(format(call)?)?).await?})
        }
        ("POST", ["loads", id]) => {
            json!(app.worker.commit_load(caller, &table, parsed(id, "a UUID")?, call.json().await?).await?)
        }
        ("DELETE", ["loads", id]) => {
            ingest.abort_load(caller, &table, parsed::<Uuid>(id, "a UUID")?).await.map(|()| json!({}))?
        }
        _ => return Err(Failure::no_route(&call.parts)),
    };
    Ok(reply::json(StatusCode::OK, &body))
}

fn format(call: &Call) -> catalog::Result<Format> {
    let Some(given) = call.header_items("content-type").next() else { return Ok(Format::Json) };
    let given = given.split(';').next().unwrap_or_default().trim();
    let found = MEDIA_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(given));
    found.map(|(_, format)| *format).ok_or_else(|| {
        Error::Invalid(format!(
            "The Content-Type {given:?} is none of application/x-ndjson, text/csv, application/vnd.apache.parquet, \
             application/vnd.apache.arrow.stream and application/avro"
        ))
    })
}

async fn preview(app: &App, call: &Call, table: &TableName) -> Result<Response> {
    let accepts_csv = call.header_items("accept").any(|it| it.starts_with("text/csv"));
    let (style, content_type) =
        match call.query("format").as_deref().unwrap_or(if accepts_csv { "csv" } else { "json" }) {
            "json" => (Style::Json, "application/x-ndjson"),
            "csv" => (Style::Csv, "text/csv; charset=utf-8"),
            "table" => (Style::Table, "text/plain; charset=utf-8"),
            other => {
                return Err(
                    Error::Invalid(format!("The format must be json, csv or table, not {other:?}")).into()
                );
            }
        };
    let lists: Vec<_> = call.query_all("columns").collect();
    let preview = Preview {
        limit: call.query("limit").map_or(Ok(USUAL_ROWS), |text| parsed(&text, "a number of rows"))?,
        filter: call.query("where").map(Into::into),
        columns: lists.iter().flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect(),
        at: call.query("at").map(Into::into),
        style,
    };
    let text = app.worker.preview(&call.caller, table, preview).await?;
    Ok(([(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response())
}
