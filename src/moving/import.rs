//! `floeberg import`: stages a table, fills its bucket as any client would, and then registers it.

use anyhow::{Context, Result};
use catalog::{Import, LinkedFile, MAX_LINKS_IN_A_CALL};
use http::Method;
use metadata::TableMetadata;
use rewrite::{Document, Place, Prefix, Progress, Source, Step, Transfer, Unchanged};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::bucket::Within;
use crate::client::Client;
use crate::output::{Format, Output};
use crate::table_name::TableName;

#[derive(clap::Args)]
pub struct Options {
    /// The table's current metadata.json, as a path or URL
    metadata: String,
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    #[command(flatten)]
    within: Within,
    /// Leave the data files where they are, which must be under a --source of the server
    #[arg(long)]
    link: bool,
    /// A prefix of all the table's paths [default: its location]
    #[arg(long, value_name = "PREFIX")]
    from: Option<Prefix>,
    /// Where the files under that prefix can be read [default: around METADATA]
    #[arg(long, value_name = "URL")]
    read_from: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options) -> Result<()> {
    let importer = Importer { client: Client::from_env()?, options };
    options.format.print(super::with_progress(|progress| importer.import(progress))?)
}

struct Importer<'a> {
    client: Client,
    options: &'a Options,
}

impl Importer<'_> {
    fn import(&self, progress: Progress<'_>) -> Result<Output> {
        let Options { table, within: Within { bucket }, link, .. } = self.options;
        let (source, document) = self.open()?;
        // What the server would refuse at the end is refused before anything is copied.
        let parsed = TableMetadata::parse(document.json().to_owned().into());
        let uuid = parsed.with_context(|| format!("{} is not valid table metadata", document.url()))?.uuid();
        let origin = format!("{uuid} {}", source.prefix);
        let import = Import { origin, link: link.then(|| source.place.url().to_string()), files: Vec::new() };
        let staged = self.stage(&import)?;
        let field =
            |name: &str| staged[name].as_str().with_context(|| format!("the server's reply has no {name}"));

        let target = Place::open(field("location")?, &self.client.variables())?;
        let transfer = Transfer::begin(&source, &target, progress)?;
        let (json, files) = transfer.rewrite(&document)?;
        let (copied, linked) = files.split_at(if *link { 0 } else { files.len() });
        transfer.copy(copied)?;
        self.link(import, linked, progress)?;
        let key = format!("metadata/00000-{}.metadata.json", field("id")?);
        transfer.write(&key, &json)?;
        let (location, sent, linked) = (target.url().join(&key), transfer.sent(), linked.len());
        let register = json!({"name": table.name, "metadata-location": location});
        self.post(&format!("{}/register", table.namespace_route(bucket)), &register)?;

        let links = if *link { format!(", {linked} linked") } else { String::new() };
        Ok(Output {
            text: format!("Imported {table} as {location}\n{}{links}", super::describe(sent)),
            json: json!({"metadata-location": location, "sent": sent, "linked": linked}),
        })
    }

    fn open(&self) -> Result<(Source, Document)> {
        let Options { metadata, from, read_from, .. } = self.options;
        super::check_reachable(read_from.as_ref().unwrap_or(metadata))?;
        let aws = super::remote_variables(&[read_from.as_ref().unwrap_or(metadata)])?;
        Ok(match from {
            Some(from) => Source::open(from.clone(), read_from.as_deref(), metadata, &aws)?,
            None => Source::around(metadata, read_from.as_deref(), &aws)?,
        })
    }

    fn link(&self, mut import: Import, files: &[Unchanged], progress: Progress<'_>) -> Result<()> {
        let mut done = 0;
        for batch in files.chunks(MAX_LINKS_IN_A_CALL) {
            import.files =
                batch.iter().map(|file| LinkedFile { key: file.key.to_string(), size: file.size }).collect();
            self.stage(&import)?;
            done += batch.len();
            progress(Step { what: "Linking files", done, total: files.len() });
        }
        Ok(())
    }

    fn stage(&self, import: &Import) -> Result<Value> {
        let Options { table, within: Within { bucket }, .. } = self.options;
        self.post(&format!("/floeberg/v1/{}", table.route(bucket, "import")), &json!(import))
    }

    fn post(&self, target: &str, body: &Value) -> Result<Value> {
        Handle::current().block_on(self.client.call_at(Method::POST, target, Some(body)))
    }
}
