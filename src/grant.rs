//! `floeberg grant`. A grant is an inline policy of the user, named after what it is for, so that a second
//! grant on the same thing replaces the first.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use auth::sigv4::sha256_hex;
use catalog::Namespace;
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bucket;
use crate::client::{Client, unless};
use crate::output::{Output, cell};
use crate::table_name::{NamespaceName, TableName};

const NAME_PREFIX: &str = "grant-";
const READ: &[&str] =
    &["GetTable", "GetTableMetadataLocation", "GetTableData", "GetTableMaintenanceJobStatus"];
const WRITE: &[&str] = &["UpdateTableMetadataLocation", "PutTableData"];
const SEND: &[&str] = &["GetChannel"];
const READ_NAMESPACE: &[&str] = &["GetNamespace", "ListTables"];
const WRITE_NAMESPACE: &[&str] = &["CreateTable", "RenameTable", "DeleteTable"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a user read a table, or list and read the tables of a namespace
    #[command(after_help = "Example:\n  floeberg grant read alice --table sales.orders")]
    Read(Grant),
    /// Let a user read and write a table, or in a namespace also create, rename and drop tables
    #[command(after_help = "Example:\n  floeberg grant write alice --namespace sales")]
    Write(Grant),
    /// Let a user send new rows to a table, or to those of a namespace, and neither read nor change any
    #[command(after_help = "Example:\n  floeberg grant append shipper --table logs.events")]
    Append(Grant),
    /// Take a grant back
    #[command(after_help = "Example:\n  floeberg grant revoke alice --table sales.orders")]
    Revoke {
        #[command(flatten)]
        grant: Grant,
        /// The grant's name in `grant list`, for one on something that is gone
        #[arg(long, group = "on")]
        name: Option<String>,
    },
    /// List a user's grants
    #[command(after_help = "Example:\n  floeberg grant list alice")]
    List { user: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("on").required(true))]
pub struct Grant {
    user: String,
    /// This table, under whatever name it comes to have
    #[arg(long, value_name = "NAMESPACE.TABLE", group = "on")]
    table: Option<TableName>,
    /// Whatever tables this namespace holds, but not those of namespaces inside it
    #[arg(long, group = "on")]
    namespace: Option<NamespaceName>,
    /// Whatever table has the name of --table, so that the grant outlasts a rebuild, and not a rename
    #[arg(long, requires = "table", conflicts_with = "namespace")]
    by_name: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Append,
}

/// What a grant is on.
enum Scope {
    Table { arn: String },
    Namespace { bucket_arn: String, namespace: Namespace },
    Name { bucket_arn: String, namespace: Namespace, table: String },
}

pub async fn run(client: &Client, bucket: &str, command: Command) -> Result<Output> {
    Ok(match command {
        Command::Read(grant) => put(client, bucket, &grant, Access::Read).await?,
        Command::Write(grant) => put(client, bucket, &grant, Access::Write).await?,
        Command::Append(grant) => put(client, bucket, &grant, Access::Append).await?,
        Command::Revoke { grant, name } => {
            let name = match name {
                Some(name) => name,
                None => grant.scope(client, bucket).await?.0.policy_name(),
            };
            let deleted = client
                .iam_change("DeleteUserPolicy", &[("UserName", &grant.user), ("PolicyName", &name)])
                .await;
            deleted
                .with_context(|| format!("nothing was revoked (see floeberg grant list {})", grant.user))?;
            Output::done(format!("Revoked {name} from {}", grant.user))
        }
        Command::List { user } => list(client, &user).await?,
    })
}

async fn put(client: &Client, bucket: &str, grant: &Grant, access: Access) -> Result<Output> {
    let (scope, shown) = grant.scope(client, bucket).await?;
    let (name, policy) = (scope.policy_name(), scope.policy(access, &shown));
    let fields =
        [("UserName", grant.user.as_str()), ("PolicyName", &name), ("PolicyDocument", &policy.to_string())];
    client.iam_change("PutUserPolicy", &fields).await?;
    let verb = match access {
        Access::Read => "read",
        Access::Write => "read and write",
        Access::Append => "append rows to",
    };
    let text = format!("{} may now {verb} {shown}", grant.user);
    Ok(Output { text, json: entry(&name, policy) })
}

async fn list(client: &Client, user: &str) -> Result<Output> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Stored {
        policy_document: String,
    }
    let names = client.iam_list::<String>("ListUserPolicies", &[("UserName", user)]).await?;
    let mut grants = Vec::new();
    for name in names.iter().filter(|name| name.starts_with(NAME_PREFIX)) {
        let stored: Stored = client.iam("GetUserPolicy", &[("UserName", user), ("PolicyName", name)]).await?;
        grants.push(entry(
            name,
            serde_json::from_str(&percent_decode_str(&stored.policy_document).decode_utf8()?)?,
        ));
    }
    mark_dead(client, &mut grants).await?;
    Ok(Output::list(grants, ["ACCESS", "GRANTED ON", "NAME"], |it| {
        let mark = if it["dead"] == true { " (dead: that table is gone)" } else { "" };
        [cell(&it["access"]), cell(&it["granted-on"]) + mark, cell(&it["name"])]
    }))
}

/// A grant by ARN is dead once its table is dropped. That stays unknown in a bucket that the caller may not list.
async fn mark_dead(client: &Client, grants: &mut [Value]) -> Result<()> {
    let mut listed = HashMap::new();
    for grant in grants {
        let arn = grant["policy"]["Statement"][0]["Resource"].as_str().unwrap_or_default();
        let Some((bucket, _)) = arn.rsplit_once("/table/") else {
            grant["dead"] = false.into();
            continue;
        };
        if !listed.contains_key(bucket) {
            let tables = unless(StatusCode::NOT_FOUND, crate::table::all(client, bucket, false).await);
            listed.insert(
                bucket.to_owned(),
                unless(StatusCode::FORBIDDEN, tables)?.map(Option::unwrap_or_default),
            );
        }
        grant["dead"] = listed[bucket].as_ref().map(|tables| tables.iter().all(|it| it["arn"] != arn)).into();
    }
    Ok(())
}

fn entry(name: &str, policy: Value) -> Value {
    json!({"access": policy["Statement"][0]["Sid"], "granted-on": policy["Id"], "name": name, "policy": policy})
}

impl Grant {
    /// Finds the table or namespace, and words it. A mistyped name grants nothing.
    async fn scope(&self, client: &Client, bucket: &str) -> Result<(Scope, String)> {
        match (&self.table, &self.namespace) {
            (Some(name), _) if self.by_name => {
                client.call(Method::GET, &name.route(bucket, ""), None).await?;
                let (bucket_arn, namespace) =
                    (bucket::arn(client, bucket).await?, Namespace(name.namespace.clone()));
                let scope = Scope::Name { bucket_arn, namespace, table: name.name.clone() };
                Ok((scope, format!("any table named {name} in {bucket}")))
            }
            (Some(name), _) => {
                let table = client.call(Method::GET, &name.route(bucket, ""), None).await?;
                Ok((Scope::Table { arn: cell(&table["arn"]) }, format!("table {name} in {bucket}")))
            }
            (None, Some(name)) => {
                let bucket_arn = bucket::arn(client, bucket).await?;
                client
                    .call_at(
                        Method::GET,
                        &format!("{}/{}", bucket::namespaces(&bucket_arn), name.segment()),
                        None,
                    )
                    .await?;
                Ok((
                    Scope::Namespace { bucket_arn, namespace: Namespace(name.0.clone()) },
                    format!("namespace {name} in {bucket}"),
                ))
            }
            (None, None) => bail!("give --table or --namespace"),
        }
    }
}

impl Scope {
    fn policy_name(&self) -> String {
        let identity = match self {
            Self::Table { arn } => arn.clone(),
            Self::Namespace { bucket_arn, namespace } => format!("{bucket_arn} {namespace}"),
            Self::Name { bucket_arn, namespace, table } => json!([bucket_arn, namespace, table]).to_string(),
        };
        format!("{NAME_PREFIX}{:.20}", sha256_hex(identity.as_bytes()))
    }

    fn policy(&self, access: Access, description: &str) -> Value {
        let (mut statement, reading, writing) = match self {
            Self::Table { arn } => (json!({"Resource": arn}), &[][..], &[][..]),
            Self::Namespace { bucket_arn, namespace } => {
                let resources = [bucket_arn.clone(), format!("{bucket_arn}/table/*")];
                (
                    json!({"Resource": resources, "Condition": within(namespace)}),
                    READ_NAMESPACE,
                    WRITE_NAMESPACE,
                )
            }
            Self::Name { bucket_arn, namespace, table } => {
                let mut condition = within(namespace);
                condition["StringEquals"]["s3tables:tableName"] = table.as_str().into();
                (
                    json!({"Resource": [format!("{bucket_arn}/table/*")], "Condition": condition}),
                    &[][..],
                    &[][..],
                )
            }
        };
        let (name, actions) = match access {
            Access::Read => ("read", [READ, reading].concat()),
            Access::Write => ("write", [READ, reading, WRITE, SEND, writing].concat()),
            Access::Append => ("append", [&["GetTable"], SEND].concat()),
        };
        let own = (access == Access::Append).then(|| "floeberg:AppendRows".to_owned());
        statement["Sid"] = name.into();
        statement["Effect"] = "Allow".into();
        statement["Action"] = actions.iter().map(|action| format!("s3tables:{action}")).chain(own).collect();
        // This version of the language has no variables, so `${` in a name is only text.
        json!({"Version": "2008-10-17", "Id": description, "Statement": [statement]})
    }
}

/// The condition that a table is in `namespace`.
fn within(namespace: &Namespace) -> Value {
    let name = namespace.to_string();
    let mut condition = json!({"StringEquals": {"s3tables:namespace": name}});
    // With dots alone, the namespace "a.b" cannot be told from `b` inside `a`.
    if name.contains('.') {
        condition["StringEquals"]["floeberg:namespacePath"] = namespace.path().into();
    }
    condition
}
