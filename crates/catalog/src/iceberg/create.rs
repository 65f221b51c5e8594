//! Creating a table, at once or in two steps.

use std::sync::Arc;
use std::time::Duration;

use access::Permit;
use metadata::{CommitContext, FOLDER, NewTable, Properties, TableMetadata};
use records::log::Answer;
use uuid::Uuid;

use crate::documents::{NewDocument, next_key};
use crate::properties::{Defaults, LOCATION_PATH};
use crate::swap::Swap;
use crate::{Clock, IcebergTables, Kind, Loaded, Request, Result, State, Table, TableName};

/// How long a staged table lasts after its last write.
pub(crate) const STAGED_LIFETIME: Duration = Duration::from_secs(3 * 24 * 3600);

impl IcebergTables {
    /// Creates an Iceberg table. A staged one only reserves a location, until a commit gives it its name.
    pub async fn create_table(&self, request: &Request, name: &TableName, new: &NewTable) -> Result<Loaded> {
        if new.stage_create {
            return self.stage_table(request, name, new).await;
        }
        let work = async {
            let table = self.resolver.new_table(&request.caller, name, Kind::Iceberg).await?;
            let location = self.location_for(&table, &new.properties).await?;
            let metadata = Arc::new(first_document(&table, &location, new)?);
            let swap = self
                .documents
                .stage_document(Swap::insert(table.clone()), new_document(&table, &metadata))
                .await?;
            let loaded = self.loader.loaded(&request.caller, swap.result(), metadata.json().clone())?;
            self.writer.swap(request.receipt(), swap).await?;
            self.documents.cache.put(&loaded.table, metadata);
            Ok(loaded)
        };
        self.loader.once_loaded(&request.caller, request.receipt(), work).await
    }

    async fn stage_table(&self, request: &Request, name: &TableName, new: &NewTable) -> Result<Loaded> {
        let work = async {
            let table = self.resolver.new_table(&request.caller, name, Kind::Iceberg).await?;
            first_document(&table, &table.location(), new)?;
            self.writer.swap(request.receipt(), staging_swap(table, &self.clock)).await
        };
        let table = match self.log.answer::<_, [Uuid; 1]>(request.receipt(), work).await? {
            Answer::New(table) => table,
            Answer::Replayed([id]) => {
                self.resolver.authorized_id(&request.caller, id, access::Action::GetTableData).await?
            }
        };
        // The document is not stored: the request and the record give the same one every time.
        let json =
            first_document(&table, &self.location_for(&table, &new.properties).await?, new)?.json().clone();
        self.loader.loaded(&request.caller, table.at(Table { document: None, ..Table::clone(&table) }), json)
    }

    /// The location of a new table: its bucket, with a path if its own `properties` or its namespaces ask for one.
    pub(super) async fn location_for(&self, table: &Table, properties: &Properties) -> Result<String> {
        let record = table.clone();
        let defaults = self.store.read(move |tx| Defaults::of(tx, &record)).await?.into_properties();
        let wish = properties.get(LOCATION_PATH).or(defaults.get(LOCATION_PATH));
        Ok(match wish.is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            true => format!("{}/{FOLDER}", table.location()),
            false => table.location(),
        })
    }
}

/// Its UUID is the table's id, which is how the commit of a staged table finds it again.
pub(crate) fn first_document(table: &Table, location: &str, new: &NewTable) -> Result<TableMetadata> {
    let context = CommitContext { now_ms: table.created_at, location, base_metadata_location: None };
    Ok(TableMetadata::create(new, table.id, &context)?)
}

/// `metadata` as the document after the current one of `table`.
pub(crate) fn new_document(table: &Table, metadata: &TableMetadata) -> NewDocument {
    NewDocument {
        key: next_key(table, metadata.location(), metadata.properties()),
        json: metadata.json().clone(),
        uuid: metadata.uuid(),
        copied: metadata.copied().to_vec(),
    }
}

/// The swap that stores a new table as staged.
pub(crate) fn staging_swap(table: Permit, clock: &Clock) -> Swap {
    let swap = Swap::insert(table);
    let lapses_at = Some(clock.after(STAGED_LIFETIME));
    Swap { new: Table { state: State::Staged, lapses_at, ..swap.new }, ..swap }
}
