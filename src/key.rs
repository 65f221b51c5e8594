//! `floeberg key`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::Client;
use crate::output::{Output, cell};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a user's access keys
    #[command(after_help = "Example:\n  floeberg key list alice")]
    List { user: String },
    /// Make a key, and print it as shell exports. The secret is not shown again
    #[command(after_help = "Example:\n  floeberg key create alice > alice.env")]
    Create { user: String },
    /// End a key, and every token made from it
    #[command(after_help = "Example:\n  floeberg key delete alice KEY_ID")]
    Delete { user: String, id: String },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all(deserialize = "PascalCase", serialize = "kebab-case"))]
struct Key {
    access_key_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_access_key: Option<String>,
    status: String,
    create_date: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Created {
    access_key: Key,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    Ok(match command {
        Command::List { user } => {
            let keys = client.iam_list::<Key>("ListAccessKeys", &[("UserName", &user)]).await?;
            let keys = keys.iter().map(|key| json!(key)).collect();
            Output::list(keys, ["ID", "STATUS", "CREATED"], |it| {
                ["access-key-id", "status", "create-date"].map(|key| cell(&it[key]))
            })
        }
        Command::Create { user } => {
            let Created { access_key: key } = client.iam("CreateAccessKey", &[("UserName", &user)]).await?;
            let exports = exports(&key.access_key_id, key.secret_access_key.as_deref().unwrap_or_default());
            Output { text: format!("# A key of {user}\n{exports}"), json: json!(key) }
        }
        Command::Delete { user, id } => {
            client.iam_change("DeleteAccessKey", &[("UserName", &user), ("AccessKeyId", &id)]).await?;
            Output::done(format!("Deleted {id}"))
        }
    })
}

/// A key in the form of `floeberg env`, so that a shell can take it.
pub fn exports(id: &str, secret: &str) -> String {
    format!("export AWS_ACCESS_KEY_ID={id}\nexport AWS_SECRET_ACCESS_KEY={secret}")
}
