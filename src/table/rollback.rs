//! `floeberg table rollback`.

use anyhow::Result;
use catalog::{Rollback, RolledBack};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::client::Client;
use crate::output::{Output, printable};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    name: TableName,
    /// A snapshot's id, a branch, a tag, a time such as 2026-03-02T09:30:00Z, or an age such as 2h
    #[arg(long, value_name = "WHEN", allow_negative_numbers = true)]
    to: String,
    /// Also give it the columns that the snapshot was written with, or with --schema=ID, those of that schema
    #[arg(long, value_name = "ID", require_equals = true)]
    schema: Option<Option<i32>>,
}

pub async fn run(client: &Client, bucket: &str, Options { name, to, schema }: Options) -> Result<Output> {
    let body = json!(Rollback { to, schema: schema.is_some(), schema_id: schema.flatten() });
    let json = client.call(Method::POST, &name.route(bucket, "rollback"), Some(&body)).await?;
    let RolledBack {
        snapshot_id,
        previous_snapshot_id,
        schema_id,
        previous_schema_id,
        restored_columns,
        removed_columns,
    } = RolledBack::deserialize(&json)?;
    let has_new_columns = schema_id != previous_schema_id;
    if previous_snapshot_id == Some(snapshot_id) && !has_new_columns {
        let hint = match schema {
            None => ". To bring back its columns, add --schema",
            Some(_) => {
                ", with its columns. For a column that was dropped before it, name an earlier snapshot"
            }
        };
        return Ok(Output {
            text: format!("Nothing was changed: {name} is at snapshot {snapshot_id}{hint}"),
            json,
        });
    }
    let mut text = format!("Rolled {name} back to snapshot {snapshot_id}");
    let mut undo = format!(
        "floeberg table rollback {} --to {}",
        name.argument(bucket),
        previous_snapshot_id.unwrap_or(snapshot_id)
    );
    if has_new_columns {
        text += ", with the columns that it had";
        undo += &format!(" --schema={previous_schema_id}");
    }
    if !restored_columns.is_empty() {
        text += &format!(
            ".\nBack, with the values in that snapshot's files: {}",
            printable(&restored_columns.join(", "))
        );
    }
    if !removed_columns.is_empty() {
        text += &format!(".\nRemoved: {}", printable(&removed_columns.join(", ")));
    }
    Ok(Output { text: format!("{text}. To undo this:\n  {undo}"), json })
}
