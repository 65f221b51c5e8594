//! Makes a table of a file that a person has uploaded, in the way of `floeberg load`.

use std::sync::Arc;

use bytes::Bytes;
use catalog::ingest::Part;
use catalog::{Caller, Error, Kind, Request, Result, TableName};
use formats::file::{GZIP, Reading, RowFile};
use formats::new_table::format_version;
use formats::{ErrorKind, Format, Guess, MAX_PAYLOAD_BYTES, Payload, Rows, Rules, Style};
use metadata::{NewTable, PartitionSpec, Schema, SortOrder, Type};
use rows::{Column, Packed};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::Load;
use crate::Worker;

const PART_ROWS: usize = 200_000;
const PART_BYTES: usize = 16 << 20;
const SAMPLE_ROWS: usize = 10;

/// A file that waits, and what the person has said of it.
#[derive(Debug, Clone)]
pub struct Upload {
    pub id: Uuid,
    pub file_name: String,
    pub reading: Reading,
    pub types: Vec<(String, Type)>,
}

/// The table that a file would make.
pub struct Proposal {
    pub schema: Schema,
    /// The line of the header, if text above it is passed over.
    pub header_line: Option<u64>,
    /// The number of rows, and the first as JSON lines. Or else why some row does not fit the schema.
    pub rows: Result<(u64, String)>,
}

impl Worker {
    /// Keeps a file, inflated, for a caller who may make the table `name`.
    pub async fn keep_upload(&self, caller: &Caller, name: &TableName, body: Bytes) -> Result<Uuid> {
        let _slot = self.slots.uploads.acquire().await;
        let payload = Payload { format: Format::Csv, is_gzipped: body.starts_with(&GZIP), body };
        let file = spawn_blocking(move || payload.inflated(MAX_PAYLOAD_BYTES)).await?.map_err(refusal)?;
        if file.starts_with(&GZIP) {
            return Err(Error::Invalid("The file cannot be used: it is gzipped twice".into()));
        }
        self.catalog.uploads.keep(caller, name, file).await
    }

    /// Reads all of the file, and changes nothing.
    pub async fn examine_upload(&self, caller: &Caller, upload: Upload) -> Result<Proposal> {
        let (this, caller) = (self.clone(), caller.clone());
        catalog::detach(async move {
            let _slot = this.slots.uploads.acquire().await;
            let (file, schema) = this.open_upload(&caller, upload).await?;
            let examine = move || {
                let mut sample = None;
                let count = read(&file, &schema, |columns, part| {
                    if sample.is_none() {
                        let arrays = Packed::parse(part)?.arrays(columns)?;
                        let first = arrays.iter().map(|array| array.slice(0, array.len().min(SAMPLE_ROWS)));
                        sample = Some(formats::show(columns, &[first.collect()], Style::Json)?);
                    }
                    Ok(())
                });
                let rows = count.map(|count| (count, sample.unwrap_or_default()));
                Proposal { header_line: file.header_line(), schema, rows }
            };
            Ok(spawn_blocking(examine).await?)
        })
        .await
    }

    /// Makes the table, and its namespace if that is missing, and counts its rows. If they cannot be loaded, the table goes.
    pub async fn load_upload(&self, caller: &Caller, upload: Upload, name: &TableName) -> Result<u64> {
        let _slot = self.slots.uploads.acquire().await;
        let (catalog, id, request) = (&self.catalog, upload.id, Request::new(caller.clone(), None, &[])?);
        let (file, schema) = self.open_upload(caller, upload).await?;
        let check = move || read(&file, &schema, |_, _| Ok(())).map(|_| (file, schema));
        let (file, schema) = spawn_blocking(check).await??;
        let new = NewTable {
            name: name.name.clone(),
            stage_create: false,
            properties: [("format-version".into(), format_version(&schema).into())].into(),
            schema: schema.clone(),
            partition_spec: PartitionSpec::default(),
            write_order: SortOrder::default(),
        };
        let created = match catalog.iceberg.create_table(&request, name, &new).await {
            Err(Error::NoNamespace(_)) => {
                catalog
                    .namespaces
                    .create_namespace(&request, &name.bucket, &name.namespace, &[].into())
                    .await?;
                catalog.iceberg.create_table(&request, name, &new).await?
            }
            created => created?,
        };
        let (table, token) = (created.table.id, created.table.version_token());
        drop(created);
        let loaded = self.fill(caller, name, file, schema).await;
        let tidied = match &loaded {
            Ok(_) => catalog.uploads.discard(caller, id).await,
            // With its first token, it has none of anyone's rows.
            Err(_) => {
                match catalog.tables.drop_table(&request, name, Kind::Iceberg, true, Some(&token)).await {
                    Ok(()) => catalog.tables.purge(&request, name, Some(table)).await,
                    failed => failed,
                }
            }
        };
        tidied.inspect_err(|error| tracing::warn!(%error, "what an upload left could not be removed")).ok();
        loaded
    }

    async fn fill(&self, caller: &Caller, name: &TableName, file: RowFile, schema: Schema) -> Result<u64> {
        let (load, (sender, mut parts), mut number) = (Uuid::new_v4(), mpsc::channel(1), 0);
        let unheard = |cause| formats::Error::new(ErrorKind::Invalid, cause);
        let reader = spawn_blocking(move || {
            read(&file, &schema, |_, part| sender.blocking_send(part).map_err(unheard))
        });
        while let Some(body) = parts.recv().await {
            let payload = Payload { format: Format::Arrow, body, is_gzipped: false };
            self.catalog
                .ingest
                .put_part(caller, name, Part { load, number, key: Vec::new() }, payload)
                .await?;
            number += 1;
        }
        let count = reader.await??;
        self.commit_load(caller, name, load, Load { parts: number, replace: false }).await.map(|_| count)
    }

    async fn open_upload(&self, caller: &Caller, upload: Upload) -> Result<(RowFile, Schema)> {
        let bytes = self.catalog.uploads.read(caller, upload.id).await?;
        let open = move || {
            let file = RowFile::open(&upload.file_name, Arc::new(bytes), &upload.reading)?;
            // Other options may have given the file other columns since the types were chosen.
            let (guess, mut types) = (file.guess()?, upload.types);
            types.retain(|(column, _)| matches!(&guess, Guess::Struct(all) if all.iter().any(|(name, _)| name == column)));
            let schema = guess.into_schema(&types)?;
            Ok((file, schema))
        };
        spawn_blocking(open).await?.map_err(refusal)
    }
}

/// Gives the rows to `take` in parts, and counts them.
fn read(
    file: &RowFile,
    schema: &Schema,
    mut take: impl FnMut(&[Column], Bytes) -> formats::Result<()>,
) -> Result<u64> {
    let mut work = || {
        let columns = Column::all(schema)?;
        let rules = Rules {
            columns: &columns,
            key: &[],
            is_lenient: true,
            max_rows: PART_ROWS,
            max_bytes: PART_BYTES,
        };
        let mut rows = Rows::new(rules).in_parts(|part| take(&columns, part.into()));
        file.read(&mut rows)?;
        let (last, count) = (rows.take()?, rows.count());
        drop(rows);
        last.map_or(Ok(()), |part| take(&columns, part.into())).map(|()| count)
    };
    work().map_err(refusal)
}

fn refusal(error: formats::Error) -> Error {
    match error.kind() {
        ErrorKind::TooLarge | ErrorKind::NoRoom => Error::TooLarge(format!(
            "The file is too large for the console, and `floeberg load` takes it: {error}"
        )),
        _ => Error::Invalid(format!("The file cannot be used: {error}")),
    }
}
