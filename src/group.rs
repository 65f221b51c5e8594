//! `floeberg group`.

use anyhow::{Result, bail};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::{Client, encoded};
use crate::output::{Output, cell};
use crate::user;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the groups of your account
    #[command(after_help = "Example:\n  floeberg group list")]
    List,
    /// Make a group, with no members and no rights
    #[command(after_help = "Example:\n  floeberg group create analysts")]
    Create { name: String },
    /// List the members of a group
    #[command(after_help = "Example:\n  floeberg group members analysts")]
    Members { name: String },
    /// Add a user to a group
    #[command(after_help = "Example:\n  floeberg group add analysts alice")]
    Add { name: String, user: String },
    /// Take a user out of a group
    #[command(after_help = "Example:\n  floeberg group remove analysts alice")]
    Remove { name: String, user: String },
    /// Delete a group with its grants. Its members stay, as users
    #[command(after_help = "Example:\n  floeberg group delete analysts --yes")]
    Delete {
        name: String,
        /// Confirm that this cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all(deserialize = "PascalCase", serialize = "kebab-case"))]
struct Group {
    group_name: String,
    arn: String,
    create_date: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Created {
    group: Group,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    Ok(match command {
        Command::List => {
            let groups =
                client.iam_list::<Group>("ListGroups", &[]).await?.iter().map(|it| json!(it)).collect();
            Output::list(groups, ["NAME", "ARN", "CREATED"], |it| {
                ["group-name", "arn", "create-date"].map(|key| cell(&it[key]))
            })
        }
        Command::Create { name } => {
            let Created { group } = client.iam("CreateGroup", &[("GroupName", &name)]).await?;
            Output {
                text: format!("Created {}. Next: floeberg group add {name} USER", group.arn),
                json: json!(group),
            }
        }
        Command::Members { name } => {
            user::listing(&client.iam_list("GetGroup", &[("GroupName", &name)]).await?)
        }
        Command::Add { name, user } => {
            client.iam_change("AddUserToGroup", &[("GroupName", &name), ("UserName", &user)]).await?;
            Output::done(format!("{user} is in {name}"))
        }
        Command::Remove { name, user } => {
            client.iam_change("RemoveUserFromGroup", &[("GroupName", &name), ("UserName", &user)]).await?;
            Output::done(format!("{user} is no longer in {name}"))
        }
        Command::Delete { name, yes: false } => {
            bail!("deleting {name} cannot be undone: add --yes to go ahead")
        }
        Command::Delete { name, yes: true } => {
            client.call(Method::DELETE, &format!("groups/{}", encoded(&name)), None).await?;
            Output::done(format!("Deleted {name}"))
        }
    })
}
