//! `floeberg namespace`.

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::bucket;
use crate::client::Client;
use crate::output::{Output, cell, items};
use crate::table_name::NamespaceName;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the namespaces at the top, or those inside one
    #[command(after_help = "Example:\n  floeberg namespace list sales")]
    List { parent: Option<NamespaceName> },
    /// Make a namespace, and any around it that are missing
    #[command(after_help = "Example:\n  floeberg namespace create sales.europe")]
    Create { name: NamespaceName },
    /// Remove a namespace that holds nothing
    #[command(after_help = "Example:\n  floeberg namespace drop sales.europe")]
    Drop { name: NamespaceName },
}

pub async fn run(client: &Client, bucket: &str, command: Command) -> Result<Output> {
    let route = bucket::namespaces(bucket);
    Ok(match command {
        Command::List { parent } => {
            let parent = parent.map(|name| format!("parent={}&", name.segment())).unwrap_or_default();
            let all = client
                .list(&format!("{route}?{parent}"), "namespaces", ["pageToken", "next-page-token"])
                .await?;
            Output::list(
                all,
                ["NAME"],
                |it| [NamespaceName(items(it).iter().map(cell).collect()).to_string()],
            )
        }
        Command::Create { name } => {
            let json = client.call_at(Method::POST, &route, Some(&json!({"namespace": name.0}))).await?;
            Output { text: format!("Created {name}"), json }
        }
        Command::Drop { name } => {
            client.call_at(Method::DELETE, &format!("{route}/{}", name.segment()), None).await?;
            Output::done(format!("Dropped {name}"))
        }
    })
}
