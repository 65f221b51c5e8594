//! `floeberg user`.

use anyhow::{Result, bail};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::{Client, encoded};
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
pub struct User {
    user_name: String,
    arn: String,
    create_date: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Created {
    user: User,
}

pub async fn run(client: &Client, command: Command) -> Result<Output> {
    Ok(match command {
        Command::List => listing(&client.iam_list("ListUsers", &[]).await?),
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
            client.call(Method::DELETE, &format!("users/{}", encoded(&name)), None).await?;
            Output::done(format!("Deleted {name}"))
        }
    })
}

pub fn listing(users: &[User]) -> Output {
    Output::list(users.iter().map(|user| json!(user)).collect(), ["NAME", "ARN", "CREATED"], |it| {
        ["user-name", "arn", "create-date"].map(|key| cell(&it[key]))
    })
}
