//! `floeberg load`. The command reads the files and sends their rows in parts, which the server commits together.

pub mod fetch;
pub mod input;
mod target;

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use formats::csv::Dialect;
use formats::file::{FileKind, Reading, delimiter};
use formats::{Rows, Rules};
use http::{Method, StatusCode};
use jobs::{Load, Loaded};
use metadata::Type;
use rows::Column;
use serde_json::json;
use tokio::sync::mpsc;
use uuid::Uuid;

use self::input::Input;
use self::target::Target;
use crate::bucket::Within;
use crate::client::{Client, is_refusal, unless};
use crate::output::{Format, Output, counted, spinner};
use crate::table_name::TableName;

/// The rows of one part, and the most that it may take, which is below the server's limit on a body.
const PART_ROWS: usize = 400_000;
const PART_BYTES: usize = 48 << 20;
const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";
/// How often a part is sent to a server that is too busy for it.
const TRIES: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "NAMESPACE.TABLE")]
    table: TableName,
    /// Files, gzipped or not, folders of them, http, https or s3 URLs, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
    #[command(flatten)]
    within: Within,
    /// What becomes of the table's rows [default: upsert with --key, else its floeberg.ingest.mode, or append]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// A column of the key by which an upsert finds a row, if the table has no key yet
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    key: Vec<String>,
    /// For a new table: a column, or day(COLUMN), hour, month, year, bucket(N,COLUMN) or truncate(N,COLUMN)
    #[arg(long, value_name = "FIELD")]
    partition: Vec<String>,
    /// For a new table: a column's type, in place of the one that its values suggest
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = target::typed)]
    types: Vec<(String, Type)>,
    /// Read and check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The format of the files [default: by their first bytes]
    #[arg(long = "format", value_enum, value_name = "FORMAT")]
    kind: Option<Kind>,
    /// The encoding of text, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "NAME", value_parser = formats::file::encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// For CSV: the character between fields, or `tab` [default: by the first lines]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// For CSV: how many lines with text come before the header [default: those that look like a title]
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,
    /// For CSV without a header: the names of its columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    header: Vec<String>,
    /// For CSV: the decimal mark, where the numbers do not show it
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
    /// For CSV: how dates are written, such as %d/%m/%Y, where they do not show it
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// For CSV: a value that is null, also in a column of text
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Mode {
    /// They stay
    Append,
    /// They all go
    Replace,
    /// Those with the key of a new row go
    Upsert,
}

impl Options {
    fn mode(&self, table_upserts: bool) -> Mode {
        self.mode.unwrap_or(if table_upserts || !self.key.is_empty() { Mode::Upsert } else { Mode::Append })
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "jsonl")]
    Json,
    Parquet,
}

impl From<Kind> for FileKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Csv => Self::Csv,
            Kind::Json => Self::Json,
            Kind::Parquet => Self::Parquet,
        }
    }
}

pub async fn run(options: Options) -> Result<()> {
    let client = Client::from_env()?;
    let existing = Target::find(&client, &options).await?;
    let dialect = Dialect {
        delimiter: options.delimiter,
        skip: options.skip_lines,
        names: options.header.clone(),
        decimal: options.decimal.as_ref().and_then(|mark| mark.chars().next()),
        date_format: options.date_format.clone(),
        nulls: options.nulls.clone(),
    };
    let (reading, files) = (
        Reading { kind: options.kind.map(Kind::into), encoding: options.encoding, dialect },
        fetch::all(&options.files).await?,
    );
    let open = |file: fetch::LocalFile| {
        let refusal = format!("nothing was loaded: {}", file.name);
        Input::open(file, &reading).context(refusal)
    };
    let inputs = files.into_iter().map(open).collect::<Result<Vec<_>>>()?;
    let target = match existing {
        Some(target) => target,
        None => Target::guess(&options, &inputs)?,
    };
    if !options.format.json {
        options.format.print(Output::done(target.describe(&options.table)))?;
    }
    let mut sending = Sending {
        client: &client,
        options: &options,
        id: Uuid::new_v4(),
        target: &target,
        made: None,
        parts: 0,
    };
    let outcome = sending.run(inputs).await;
    if outcome.is_err() {
        sending.undo().await;
    }
    let (rows, loaded) = outcome?;
    let (name, count) = (&options.table, counted(rows, "row"));
    let text = match (loaded, target.mode) {
        (None, _) => format!("Read {count}. Nothing was changed: this was a dry run."),
        (Some(_), Mode::Append) => format!("Loaded {count} into {name}"),
        (Some(_), Mode::Replace) => format!("Replaced the rows of {name} with {count}"),
        (Some(it), Mode::Upsert) => {
            format!(
                "Upserted {count} into {name}: {} written, {} replaced or deleted",
                it.added_rows, it.removed_rows
            )
        }
    };
    let snapshot = loaded.and_then(|it| it.snapshot_id);
    let json = json!({"rows": rows, "snapshot-id": snapshot, "created": target.is_new() && loaded.is_some(), "schema": target.schema});
    options.format.print(Output { text, json })
}

/// One load on its way to the server.
struct Sending<'a> {
    client: &'a Client,
    options: &'a Options,
    id: Uuid,
    target: &'a Target,
    /// Set once the table is there.
    made: Option<target::Made>,
    parts: u32,
}

impl Sending<'_> {
    /// Gives the number of rows that were read and, unless it is a dry run, what was committed.
    async fn run(&mut self, inputs: Vec<Input>) -> Result<(u64, Option<Loaded>)> {
        let (progress, (sender, mut parts)) = (Arc::new(spinner("Reading")), mpsc::channel(2));
        let (columns, key, shown) =
            (Column::all(&self.target.schema)?, self.target.key.clone(), progress.clone());
        let reader = tokio::task::spawn_blocking(move || {
            let rules = Rules {
                columns: &columns,
                key: &key,
                is_lenient: true,
                max_rows: PART_ROWS,
                max_bytes: PART_BYTES,
            };
            read(&inputs, rules, &sender, |done, total| {
                shown.set_message(format!("Reading: {}%", 100 * done / total.max(1)))
            })
        });
        while let Some(part) = parts.recv().await {
            if !self.options.dry_run {
                self.send(part).await?;
            }
        }
        let rows = reader.await??;
        if self.options.dry_run {
            return Ok((rows, None));
        }
        progress.set_message("Committing");
        self.make_table().await?;
        let load = Load { parts: self.parts, replace: self.target.mode == Mode::Replace };
        let committed = self.client.call(Method::POST, &self.route(""), Some(&json!(load))).await;
        // Unless it was refused, the commit may yet apply, and nothing is to be undone.
        self.made.take_if(|_| !committed.as_ref().is_err_and(is_refusal));
        Ok((rows, Some(serde_json::from_value(committed?)?)))
    }

    /// A new table is made only once its first rows have been read.
    async fn make_table(&mut self) -> Result<&[i32]> {
        if self.made.is_none() {
            self.made = Some(self.target.make(self.client, self.options).await?);
        }
        Ok(self.made.as_ref().map_or(&[], |made| &made.key))
    }

    async fn send(&mut self, part: Bytes) -> Result<()> {
        let key = Vec::from_iter(self.make_table().await?.iter().map(|id| format!("key={id}"))).join("&");
        let route = self.route(&format!("/{}?{key}", self.parts));
        self.parts += 1;
        let send = || self.client.upload(&route, ARROW_STREAM, part.clone());
        for _ in 1..TRIES {
            if unless(StatusCode::TOO_MANY_REQUESTS, send().await)?.is_some() {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        send().await
    }

    fn route(&self, rest: &str) -> String {
        self.options.table.route(&self.options.within.bucket, &format!("loads/{}{rest}", self.id))
    }

    /// Takes back the parts that were sent, and the table and namespaces that were made for them.
    async fn undo(&self) {
        let Some(made) = &self.made else { return };
        let undone = async {
            // A caller that may not write has sent nothing.
            unless(StatusCode::FORBIDDEN, self.client.call(Method::DELETE, &self.route(""), None).await)?;
            made.undo(self.client, self.options).await
        };
        if let Err(error) = undone.await {
            eprintln!("warning: what the load had begun could not be removed: {error:#}");
        }
    }
}

/// Sends the rows of all `inputs` to `parts`, and counts them. `progress` gets the bytes that are done, and all.
fn read(
    inputs: &[Input],
    rules: Rules,
    parts: &mpsc::Sender<Bytes>,
    progress: impl Fn(u64, u64),
) -> Result<u64> {
    let give = |part: Vec<u8>| {
        progress(inputs.iter().map(Input::position).sum(), inputs.iter().map(Input::size).sum());
        parts
            .blocking_send(part.into())
            .map_err(|cause| formats::Error::new(formats::ErrorKind::Invalid, cause))
    };
    let mut rows = Rows::new(rules).in_parts(give);
    for input in inputs {
        input.read(&mut rows).with_context(|| format!("nothing was loaded: {}", input.name()))?;
    }
    rows.take()?.map_or(Ok(()), give)?;
    Ok(rows.count())
}
