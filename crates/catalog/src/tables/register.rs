//! Documents that clients wrote: they pass the validation and the swap of a commit.

use std::sync::Arc;

use access::{Action, Permit};
use metadata::TableMetadata;
use records::{sweep_mark, table};
use uuid::Uuid;

use super::commit::manifest_lists;
use crate::documents::{Brought, transform};
use crate::lookup::taken;
use crate::swap::{Pointer, Swap, until_fresh};
use crate::{Caller, Catalog, Error, Kind, Loaded, Request, Reservation, Result, State, Table, TableName};

/// A client's document, found fit to be a table's current one.
pub(crate) struct Adopted {
    /// Makes it current, if its file is still the one that was checked.
    pub swap: Swap,
    pub metadata: Arc<TableMetadata>,
    pub reservation: Reservation,
}

impl Catalog {
    /// Names the table whose files hold the document at `location`, and makes that document current.
    /// With `overwrite` the table may be the one that has the name, and the document an older one.
    pub async fn register_table(
        &self,
        request: &Request,
        name: &TableName,
        location: &str,
        overwrite: bool,
    ) -> Result<Loaded> {
        let caller = &request.caller;
        let attempt = || async {
            let (old, new) = self.registration(caller, name, Kind::Iceberg, location, overwrite).await?;
            let Adopted { swap, metadata, reservation } = self.adopt(old.clone(), new, location).await?;
            let swap = self.with_all_files(swap, &metadata).await?;
            let loaded = self.loaded(caller, swap.result(), reservation.attach(metadata.json().clone()))?;
            self.swap(request.receipt(), swap).await?;
            self.documents.put(&loaded.table, metadata);
            Ok(loaded)
        };
        self.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }

    /// The record that owns `location`, and its successor under `name`. A location has one owner for life.
    pub(crate) async fn registration(
        &self,
        caller: &Caller,
        name: &TableName,
        kind: Kind,
        location: &str,
        overwrite: bool,
    ) -> Result<(Permit, Table)> {
        if let (_, Some(holder)) = self.holder(caller, name).await? {
            if !overwrite || holder.kind != kind {
                self.authorized_name(caller, name, kind).await?;
                return Err(taken(&holder, kind));
            }
            let holder = self.table_to_write(caller, name, kind).await?;
            let new = holder.successor(caller.principal(), self.now());
            return Ok((holder, new));
        }
        self.new_table(caller, name, kind).await?;
        let owner = self.owner_of(location).await?.filter(|owner| owner.kind == kind).ok_or_else(|| {
            let noun = kind.noun().to_lowercase();
            Error::Invalid(format!(
                "Cannot register {location}: it is not in the storage of a {noun} of this server"
            ))
        })?;
        let owner = self.authorizer.permit(caller, Action::GetTableData, owner).await?;
        if owner.is_listed() {
            let holder = owner.full_name();
            return Err(Error::Exists(format!(
                "Cannot register {location}: it belongs to {holder}, which exists"
            )));
        }
        let new = self.revived(caller, &owner, name).await?;
        Ok((owner, new))
    }

    /// The table whose bucket holds `location`.
    pub(crate) async fn owner_of(&self, location: &str) -> Result<Option<Table>> {
        let bucket = location.split('/').nth(2).and_then(Table::id_of_s3_bucket);
        let Some(id) = bucket else { return Ok(None) };
        self.store.read(move |tx| table::by_id(tx, id)).await
    }

    /// Validates the document at `location` for `new`, the successor of `old`.
    pub(crate) async fn adopt(&self, old: Permit, new: Table, location: &str) -> Result<Adopted> {
        let brought = self.bring(&old, location).await?;
        let json = brought.json.clone();
        let parsed = transform(json.len() as u64, move || Ok(TableMetadata::parse(json))).await?;
        let metadata = parsed
            .map_err(|cause| Error::Invalid(format!("{location} is not valid table metadata: {cause}")))?;
        metadata.check_placement(&old.location())?;
        metadata.check_clock(self.now())?;
        let (mut swap, reservation) = pointing(old, new, brought, metadata.uuid())?;
        swap.needs.extend(manifest_lists(&swap.new, metadata.current_snapshot().into_iter())?);
        Ok(Adopted { swap, metadata: Arc::new(metadata), reservation })
    }

    /// Refuses a document that reaches a file which is gone for good, and makes `swap` stale if one may go
    /// before it applies.
    pub(crate) async fn with_all_files(&self, swap: Swap, metadata: &Arc<TableMetadata>) -> Result<Swap> {
        let id = swap.new.id;
        let mark = self.store.read(move |tx| sweep_mark::get(tx, id)).await?;
        match self.first_missing_file(&swap.result(), metadata.clone()).await? {
            Some(path) => Err(Error::Invalid(format!("The table needs the file {path}, which is gone"))),
            None => Ok(Swap { unswept_since: Some(mark), ..swap }),
        }
    }
}

/// The swap that points `new` at a client's document, which carries `uuid`.
pub(crate) fn pointing(old: Permit, new: Table, brought: Brought, uuid: Uuid) -> Result<(Swap, Reservation)> {
    if let Some(own) = old.uuid.filter(|own| *own != uuid) {
        return Err(Error::Invalid(format!(
            "The metadata has the UUID {uuid}, but {} has {own}",
            old.full_name()
        )));
    }
    let Brought { key, version, json, reservation } = brought;
    let (document, document_size) = (Some(key), json.len() as u64);
    let new = Table { state: State::Live, document, document_size, uuid: Some(uuid), ..new };
    Ok((Swap { pointer: Pointer::Found(version), ..Swap::update(old, new) }, reservation))
}
