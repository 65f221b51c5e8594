//! `floeberg table`.

use std::io::{Write, stdout};

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::client::{Client, encoded};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    /// The table bucket, by name or ARN
    #[arg(long, global = true, default_value = catalog::DEFAULT_BUCKET)]
    bucket: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tables and views
    List {
        /// List the dropped ones instead
        #[arg(long)]
        dropped: bool,
    },
    /// Bring a dropped table back, with the files that were deleted since the drop
    Undrop {
        #[command(flatten)]
        table: Dropped,
        /// Another name for it: TABLE or NAMESPACE.TABLE
        #[arg(long = "as", value_name = "NEW")]
        new_name: Option<String>,
    },
    /// Destroy a dropped table and its files, for good
    Purge {
        #[command(flatten)]
        table: Dropped,
        /// Confirm that this cannot be undone
        #[arg(long)]
        yes: bool,
    },
    /// Print how many of a table's files are links to a --source
    Links {
        #[arg(value_name = "NAMESPACE.TABLE")]
        name: TableName,
    },
    /// Print a table's owner, or hand the table to another
    Owner {
        #[arg(value_name = "NAMESPACE.TABLE")]
        name: TableName,
        /// The ARN of the root, user or role that is to own it
        #[arg(long, value_name = "ARN")]
        set: Option<String>,
    },
}

#[derive(clap::Args)]
struct Dropped {
    #[arg(value_name = "NAMESPACE.TABLE")]
    name: TableName,
    /// Which of several dropped tables of this name [default: the one dropped last]
    #[arg(long)]
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    tables: Vec<Entry>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    #[serde(flatten)]
    name: TableName,
    id: String,
    kind: String,
    modified_at_ms: i64,
    kept_until_ms: Option<i64>,
}

pub async fn run(options: Options) -> Result<()> {
    let (client, route) = (Client::from_env()?, format!("{}/tables", encoded(&options.bucket)));
    match options.command {
        Command::List { dropped } => print(&list(&client, &route, dropped).await?, dropped),
        Command::Undrop { table: Dropped { name, id }, new_name } => {
            let to = new_name
                .map_or(Ok(name.clone()), |text| name.sibling(&text))
                .map_err(|cause| anyhow!(cause))?;
            let body = json!({"table": name, "id": id, "to": to});
            client.call(Method::POST, &format!("{route}/undrop"), Some(&body)).await?;
            Ok(writeln!(stdout(), "Restored {to}")?)
        }
        Command::Purge { table: Dropped { name, .. }, yes: false } => {
            bail!("purging {name} cannot be undone: add --yes to go ahead")
        }
        Command::Purge { table: Dropped { name, id }, yes: true } => {
            client
                .call(Method::POST, &format!("{route}/purge"), Some(&json!({"table": name, "id": id})))
                .await?;
            Ok(writeln!(stdout(), "Purged {name}; reclaim will free its space")?)
        }
        Command::Links { name } => {
            let reply = client.call(Method::GET, &name.route(&options.bucket, "links"), None).await?;
            Ok(writeln!(stdout(), "{}", reply["links"])?)
        }
        Command::Owner { name, set } => {
            let route = name.route(&options.bucket, "owner");
            let method = if set.is_some() { Method::PUT } else { Method::GET };
            let reply =
                client.call(method, &route, set.map(|owner| json!({"owner": owner})).as_ref()).await?;
            Ok(writeln!(stdout(), "{}", reply["owner"].as_str().unwrap_or_default())?)
        }
    }
}

async fn list(client: &Client, route: &str, dropped: bool) -> Result<Vec<Entry>> {
    let (mut entries, mut next) = (Vec::new(), Some(String::new()));
    while let Some(token) = next {
        let route = format!("{route}?dropped={dropped}&pageToken={}", encoded(&token));
        let page: Page = serde_json::from_value(client.call(Method::GET, &route, None).await?)?;
        entries.extend(page.tables);
        next = page.next_page_token;
    }
    entries.sort_by(|a, b| (&a.name, b.modified_at_ms).cmp(&(&b.name, a.modified_at_ms)));
    Ok(entries)
}

fn print(entries: &[Entry], dropped: bool) -> Result<()> {
    let width = entries.iter().map(|entry| entry.name.to_string().chars().count()).max().unwrap_or(0).max(4);
    let mut out = stdout().lock();
    let mut row = |[name, kind, id, changed, kept]: [&str; 5]| {
        let line =
            format!("{name:width$}  {kind:7}  {id:36}  {changed:20}  {}", if dropped { kept } else { "" });
        writeln!(out, "{}", line.trim_end())
    };
    row(["NAME", "KIND", "ID", if dropped { "DROPPED" } else { "MODIFIED" }, "KEPT UNTIL"])?;
    for Entry { name, id, kind, modified_at_ms, kept_until_ms } in entries {
        let kept = kept_until_ms.map_or_else(|| "purged".into(), time);
        row([&name.to_string(), kind, id, &time(*modified_at_ms), &kept])?;
    }
    Ok(())
}

fn time(millis: i64) -> String {
    jiff::Timestamp::from_second(millis / 1000).map(|time| time.to_string()).unwrap_or_default()
}
