//! `floeberg account`.

use anyhow::Result;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Client, encoded};
use crate::key::exports;
use crate::output::{Output, columns};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an account, and print the key of its root. The secret is not shown again
    #[command(after_help = "Example:\n  floeberg account create research")]
    Create {
        name: String,
        /// Twelve digits, such as the id of the account on AWS [default: random]
        #[arg(long)]
        id: Option<String>,
    },
    /// List the accounts
    #[command(after_help = "Example:\n  floeberg account list")]
    List,
    /// Revoke every key of an account's root, and print a new one
    #[command(after_help = "Example:\n  floeberg account reset-key research")]
    ResetKey {
        /// Its id or name
        account: String,
    },
    /// Delete an account that has no table buckets, users, groups, roles or policies
    #[command(after_help = "Example:\n  floeberg account delete research")]
    Delete {
        /// Its id or name
        account: String,
    },
}

#[derive(Deserialize)]
struct Account {
    id: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct RootKey {
    account: Account,
    access_key_id: String,
    secret_access_key: String,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    let (method, route, body) = match &command {
        Command::Create { name, id } => (Method::POST, String::new(), Some(json!({"name": name, "id": id}))),
        Command::List => (Method::GET, String::new(), None),
        Command::ResetKey { account } => (Method::POST, format!("/{}/key", encoded(account)), None),
        Command::Delete { account } => (Method::DELETE, format!("/{}", encoded(account)), None),
    };
    let reply = client.call(method, &format!("accounts{route}"), body.as_ref()).await?;
    Ok(Output { text: describe(&command, reply.clone())?, json: reply })
}

fn describe(command: &Command, mut reply: Value) -> Result<String> {
    Ok(match command {
        Command::Create { .. } | Command::ResetKey { .. } => {
            let RootKey { account: Account { id, name }, access_key_id, secret_access_key } =
                serde_json::from_value(reply)?;
            format!(
                "# The root key of account {id} ({name})\n{}",
                exports(&access_key_id, &secret_access_key)
            )
        }
        Command::List => {
            let accounts: Vec<Account> = serde_json::from_value(reply["accounts"].take())?;
            columns(["ID", "NAME"].map(Into::into), accounts.into_iter().map(|it| [it.id, it.name]))
        }
        Command::Delete { account } => format!("Deleted account {account}"),
    })
}
