//! Registering a table by one of its documents, and the reverse.

use access::{Action, Resource};

use super::commit::Adopted;
use super::import::{ImportUpdate, check_unwritten};
use crate::swap::until_fresh;
use crate::{IcebergTables, Kind, Loaded, Request, Result, TableName};

impl IcebergTables {
    /// Names the table whose files hold the document at `location`, and makes that document current.
    /// With `overwrite` the table may be the one that has the name, and the document an older one.
    pub async fn register_table(
        &self,
        request: &Request,
        name: &TableName,
        location: &str,
        overwrite: bool,
    ) -> Result<Loaded> {
        self.register(request, name, location, overwrite, None).await
    }

    /// Makes the document that an import has written current, unless the table was written since that import began.
    pub async fn update_imported(
        &self,
        request: &Request,
        name: &TableName,
        update: &ImportUpdate,
    ) -> Result<Loaded> {
        self.register(request, name, &update.metadata_location, true, Some(&update.replaces)).await
    }

    async fn register(
        &self,
        request: &Request,
        name: &TableName,
        location: &str,
        overwrite: bool,
        replaces: Option<&str>,
    ) -> Result<Loaded> {
        let caller = &request.caller;
        let attempt = || async {
            let (old, new) =
                self.tables.registration(caller, name, Kind::Iceberg, location, overwrite).await?;
            replaces.map_or(Ok(()), |replaces| check_unwritten(&old, replaces))?;
            let Adopted { swap, metadata, reservation } =
                self.commits.adopt(old.clone(), new, location).await?;
            let swap = self.verifier.with_all_files(&reservation, swap, &metadata).await?;
            let loaded = self.loader.loaded(
                caller,
                swap.result(),
                reservation.shrink_around(metadata.json().clone()),
            )?;
            self.writer.swap(request.receipt(), swap).await?;
            self.documents.cache.put(&loaded.table, metadata);
            Ok(loaded)
        };
        self.loader.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }

    /// Drops a table without purge, and gives its last document.
    pub async fn unregister_table(&self, request: &Request, name: &TableName) -> Result<Loaded> {
        let caller = &request.caller;
        let attempt = || async {
            let old =
                self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::DeleteTable).await?;
            self.authorizer.authorize(caller, Action::GetTableData, Resource::Table(&old)).await?;
            let loaded = self.loader.loaded(caller, old.clone(), self.loader.admitted_json(&old).await?)?;
            self.writer
                .swap(request.receipt(), self.tables.drop_swap(caller, old, false))
                .await
                .map(|_| loaded)
        };
        self.loader.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }
}
