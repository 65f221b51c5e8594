//! `floeberg bucket`.

use anyhow::Result;
use catalog::BucketName;
use http::Method;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::client::{Client, encoded};
use crate::output::{Output, cell};
use crate::settings::any_size;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the table buckets of your account
    #[command(after_help = "Example:\n  floeberg bucket list --json")]
    List,
    /// Make a table bucket
    #[command(after_help = "Example:\n  floeberg bucket create analytics")]
    Create { name: String },
    /// Delete a table bucket that has no namespaces
    #[command(after_help = "Example:\n  floeberg bucket delete analytics")]
    Delete {
        /// Its name or ARN
        name: String,
    },
    /// Show or set how much a table bucket may store, with its history and trash
    #[command(after_help = "Example:\n  floeberg bucket quota analytics 500GiB")]
    Quota {
        /// Its name or ARN
        name: String,
        /// A size such as 500GiB, or `none` [default: only show]
        #[arg(value_parser = limit)]
        size: Option<Limit>,
    },
}

/// A quota in bytes, or none.
#[derive(Clone)]
pub struct Limit(Option<u64>);

fn limit(text: &str) -> Result<Limit, String> {
    if text.trim().eq_ignore_ascii_case("none") {
        Ok(Limit(None))
    } else {
        let has_unit = text.trim().ends_with(char::is_alphabetic);
        any_size(if has_unit { text } else { "" }).map(Some).map(Limit)
    }
}

/// The table bucket that another command works in.
#[derive(clap::Args)]
pub struct Within {
    /// The table bucket, by name or ARN
    #[arg(long, global = true, default_value = catalog::DEFAULT_BUCKET)]
    pub bucket: String,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    Ok(match command {
        Command::List => Output::list(list(client).await?, ["NAME", "ARN", "CREATED"], |it| {
            ["name", "arn", "createdAt"].map(|key| cell(&it[key]))
        }),
        Command::Create { name } => {
            let json = client.call_at(Method::PUT, "/buckets", Some(&json!({"name": name}))).await?;
            Output { text: format!("Created {}", cell(&json["arn"])), json }
        }
        Command::Delete { name } => {
            let arn = arn(client, &name).await?;
            client.call_at(Method::DELETE, &format!("/buckets/{}", encoded(&arn)), None).await?;
            Output::done(format!("Deleted {arn}"))
        }
        Command::Quota { name, size } => quota(client, &name, size).await?,
    })
}

async fn quota(client: &Client, name: &str, size: Option<Limit>) -> Result<Output> {
    let (method, body) = match size {
        None => (Method::GET, None),
        Some(Limit(None)) => (Method::DELETE, None),
        Some(Limit(Some(bytes))) => (Method::PUT, Some(json!({"quota-bytes": bytes}))),
    };
    let route = format!("/floeberg/v1/{}/quota", encoded(&arn(client, name).await?));
    let json = client.call_at(method, &route, body.as_ref()).await?;
    let [limit, stored, trash] = ["quota-bytes", "stored-bytes", "trash-bytes"].map(|key| json[key].as_u64());
    let shown = |bytes: Option<u64>| HumanBytes(bytes.unwrap_or(0));
    let quota = limit.map_or("no quota".into(), |_| format!("a quota of {}", shown(limit)));
    let mut text = format!(
        "{name} has {quota}, and stores {}, of which {} is in the trash",
        shown(stored),
        shown(trash)
    );
    if limit.is_some() && stored >= limit {
        text += "\nIt takes no writes until it stores less.";
    }
    Ok(Output { text, json })
}

/// The table buckets of the caller's account.
pub async fn list(client: &Client) -> Result<Vec<Value>> {
    client.list("/buckets?", "tableBuckets", ["continuationToken"; 2]).await
}

/// The whole ARN of the table bucket that `text` names.
pub async fn arn(client: &Client, text: &str) -> Result<String> {
    let BucketName { account, region, name } = BucketName::parse(text);
    let account = match account {
        Some(account) => account,
        None => client.account().await?,
    };
    Ok(bucket_arn(region.as_deref().unwrap_or(client.region()), &account, &name))
}

/// The path of a table bucket's namespaces in the Iceberg API. A plain name could be taken for a route there.
pub fn namespaces(text: &str) -> String {
    let BucketName { account, region, name } = BucketName::parse(text);
    let arn = bucket_arn(&region.unwrap_or_default(), &account.unwrap_or_default(), &name);
    format!("/iceberg/v1/{}/namespaces", encoded(&arn))
}

fn bucket_arn(region: &str, account: &str, name: &str) -> String {
    format!("arn:aws:s3tables:{region}:{account}:bucket/{name}")
}
