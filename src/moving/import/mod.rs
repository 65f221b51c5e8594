//! `floeberg import`: one table, or all of a catalog.

mod all;
mod catalogs;
mod table;
mod view;

use anyhow::Result;
use rewrite::{Document, Prefix, Source};
use serde_json::json;

use self::table::{Brought, TableImport};
use crate::bucket::Within;
use crate::client::Client;
use crate::output::{Format, Output, printable};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    /// The table's current metadata.json or its folder, as a path or URL. With --all: the URL of a REST catalog, the
    /// database of a SQL catalog, or a warehouse folder
    metadata: String,
    #[arg(value_name = "NAMESPACE.TABLE", required_unless_present = "all", conflicts_with = "all")]
    table: Option<TableName>,
    #[command(flatten)]
    within: Within,
    /// Leave the data files where they are, which must be under a --source of the server
    #[arg(long)]
    link: bool,
    /// A prefix of the table's paths [default: its location]. Give it again for files that lie elsewhere. With --all,
    /// each one is for files outside their table's location
    #[arg(long, value_name = "PREFIX")]
    from: Vec<Prefix>,
    /// Where the files under that prefix can be read [default: around METADATA]
    #[arg(long, value_name = "URL", conflicts_with = "all")]
    read_from: Option<String>,
    /// Leave out the snapshots that need a file which is gone or damaged
    #[arg(long)]
    skip_broken_snapshots: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    all: all::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let client = Client::from_env()?;
    let Some(name) = &options.table else { return all::run(client, options).await };
    let brought = super::with_progress(|progress| {
        let (source, others, document) = options.open()?;
        TableImport { client: &client, options: &options, name, progress }
            .bring(&source, &others, &document, None)
    })?;
    let Brought { location, sent, linked, notes } = brought;
    let links = if options.link { format!(", {linked} linked") } else { String::new() };
    let mut lines = vec![format!("Imported {name} as {location}"), super::describe(sent) + &links];
    lines.extend(notes.iter().map(|note| printable(note)));
    lines.push(upkeep_hint(&name.argument(&options.within.bucket)));
    let json = json!({"metadata-location": location, "sent": sent, "linked": linked, "notes": notes});
    options.format.print(Output { text: lines.join("\n"), json })
}

fn upkeep_hint(table: &str) -> String {
    format!(
        "Upkeep is off, so that no history is lost unasked. To switch it on: floeberg table set {table} --enable compaction --enable expiry"
    )
}

impl Options {
    /// The files of the one table that is named, any others, and its document.
    fn open(&self) -> Result<(Source, Vec<Source>, Document)> {
        let Self { metadata, from, read_from, .. } = self;
        let aws = super::reach(read_from.as_ref().unwrap_or(metadata))?;
        let (source, document) = match from.first() {
            Some(from) => Source::open(from.clone(), read_from.as_deref(), metadata, &aws)?,
            None => Source::around(metadata, read_from.as_deref(), &aws)?,
        };
        Ok((source, sources_at(from.iter().skip(1), &aws)?, document))
    }
}

fn sources_at<'a>(
    prefixes: impl Iterator<Item = &'a Prefix>,
    aws: &rewrite::Variables,
) -> Result<Vec<Source>> {
    prefixes.map(|prefix| Ok(Source::at(prefix.clone(), aws)?)).collect()
}
