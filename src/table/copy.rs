//! `floeberg table clone` and `floeberg table mirror`.

use anyhow::{Result, anyhow, ensure};
use http::Method;
use rows::restrict::{Amendment, Mask};
use serde_json::{Value, json};

use crate::client::Client;
use crate::output::{Output, spinner};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Pair {
    #[arg(value_name = "SRC")]
    source: TableName,
    /// The new table: TABLE or NAMESPACE.TABLE
    #[arg(value_name = "DEST")]
    destination: String,
    /// The new table's bucket, by name or ARN [default: the source's]
    #[arg(long, value_name = "BUCKET")]
    to_bucket: Option<String>,
}

impl Pair {
    /// Makes the call `what`, with the further fields of `body`, and gives the new table's name with the answer.
    async fn send(
        &self,
        client: &Client,
        bucket: &str,
        what: &str,
        mut body: Value,
    ) -> Result<(TableName, Value)> {
        let to = self.source.sibling(&self.destination).map_err(|cause| anyhow!(cause))?;
        body["to"] = json!({"bucket": self.to_bucket, "namespace": to.namespace, "name": to.name});
        let _spinner = spinner("Copying the table's metadata");
        Ok((to, client.call(Method::POST, &self.source.route(bucket, what), Some(&body)).await?))
    }
}

pub async fn clone(client: &Client, bucket: &str, pair: Pair, at: Option<String>) -> Result<Output> {
    let (to, json) = pair.send(client, bucket, "clone", json!({"at": at})).await?;
    Ok(Output { text: format!("Cloned {} to {to}", pair.source), json })
}

#[derive(clap::Args)]
pub struct Mirror {
    #[command(flatten)]
    pair: Pair,
    /// Only the rows that pass this condition, in SQL
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Leave out this column, or this field of a struct
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    hide: Vec<String>,
    /// Put nulls or keyed hashes in place of its values
    #[arg(long, value_name = "COLUMN=null|hash", value_delimiter = ',', value_parser = mask)]
    mask: Vec<(String, Mask)>,
    /// Give a restricted mirror a column that is new, hidden or masked
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    show: Vec<String>,
}

fn mask(text: &str) -> Result<(String, Mask), &'static str> {
    match text.rsplit_once('=').map(|(column, mask)| (column, mask.trim().to_lowercase())) {
        Some((column, mask)) if mask == "null" => Ok((column.into(), Mask::Null)),
        Some((column, mask)) if mask == "hash" => Ok((column.into(), Mask::Hash)),
        _ => Err("expected COLUMN=null or COLUMN=hash"),
    }
}

pub async fn mirror(
    client: &Client,
    bucket: &str,
    Mirror { pair, filter, hide, mask, show }: Mirror,
) -> Result<Output> {
    let (count, rule) = (mask.len(), Amendment { filter, hide, mask: mask.into_iter().collect(), show });
    ensure!(rule.mask.len() == count, "--mask names a column twice");
    let (to, json) = pair.send(client, bucket, "mirror", json!({"rule": rule})).await?;
    let kind = if rule == Amendment::default() { "read-only" } else { "restricted" };
    Ok(Output {
        text: format!("{to} is a {kind} mirror of {}, and follows it with your rights", pair.source),
        json,
    })
}
