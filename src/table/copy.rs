//! `floeberg table clone` and `floeberg table mirror`.

use anyhow::{Result, anyhow};
use http::Method;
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

pub async fn mirror(client: &Client, bucket: &str, pair: Pair) -> Result<Output> {
    let (to, json) = pair.send(client, bucket, "mirror", json!({})).await?;
    Ok(Output {
        text: format!("{to} is a read-only mirror of {}, and follows it with your rights", pair.source),
        json,
    })
}
