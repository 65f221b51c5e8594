//! `floeberg user`.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::Client;
use crate::output::{Output, cell};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the users of your account
    #[command(after_help = "Example:\n  floeberg user list")]
    List,
    /// Make a user, with no key and no rights
    #[command(after_help = "Example:\n  floeberg user create alice")]
    Create { name: String },
    /// Delete a user, with its keys, grants and memberships
    #[command(after_help = "Example:\n  floeberg user delete alice --yes")]
    Delete {
        name: String,
        /// Confirm that this cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all(deserialize = "PascalCase", serialize = "kebab-case"))]
struct User {
    user_name: String,
    arn: String,
    create_date: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Created {
    user: User,
}

/// A user's key, group or attached policy.
#[derive(Deserialize)]
struct Possession {
    #[serde(alias = "AccessKeyId", alias = "GroupName", alias = "PolicyArn")]
    name: String,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    Ok(match command {
        Command::List => {
            let users =
                client.iam_list::<User>("ListUsers", &[]).await?.iter().map(|user| json!(user)).collect();
            Output::list(users, ["NAME", "ARN", "CREATED"], |it| {
                ["user-name", "arn", "create-date"].map(|key| cell(&it[key]))
            })
        }
        Command::Create { name } => {
            let Created { user } = client.iam("CreateUser", &[("UserName", &name)]).await?;
            Output {
                text: format!("Created {}. Next: floeberg key create {name}", user.arn),
                json: json!(user),
            }
        }
        Command::Delete { name, yes: false } => {
            bail!("deleting {name} cannot be undone: add --yes to go ahead")
        }
        Command::Delete { name, yes: true } => {
            delete(client, &name).await?;
            Output::done(format!("Deleted {name}"))
        }
    })
}

/// The keys go first: a user that loses a Deny on the way must not be able to use that.
async fn delete(client: &Client, name: &str) -> Result<()> {
    let user = ("UserName", name);
    for (list, remove, field) in [
        ("ListAccessKeys", "DeleteAccessKey", "AccessKeyId"),
        ("ListGroupsForUser", "RemoveUserFromGroup", "GroupName"),
        ("ListAttachedUserPolicies", "DetachUserPolicy", "PolicyArn"),
    ] {
        for Possession { name } in client.iam_list(list, &[user]).await? {
            client.iam_change(remove, &[user, (field, &name)]).await?;
        }
    }
    for policy in client.iam_list::<String>("ListUserPolicies", &[user]).await? {
        client.iam_change("DeleteUserPolicy", &[user, ("PolicyName", &policy)]).await?;
    }
    client.iam_change("DeleteUser", &[user]).await
}
