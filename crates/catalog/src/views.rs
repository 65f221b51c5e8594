//! Iceberg views. A view is a record like a table's, whose only file is its document.

use metadata::{CommitContext, NewView, ViewChange, ViewMetadata};

use crate::documents::{Draft, damaged, next_key};
use crate::swap::{Swap, until_fresh};
use crate::tables::pointing;
use crate::{Caller, Catalog, Kind, Loaded, Request, Result, Table, TableName};

impl Catalog {
    pub async fn create_view(&self, request: &Request, name: &TableName, new: &NewView) -> Result<Loaded> {
        let work = async {
            let view = self.new_table(&request.caller, name, Kind::View).await?;
            let location = view.location();
            let context =
                CommitContext { now_ms: self.now(), location: &location, base_metadata_location: None };
            let metadata = ViewMetadata::create(new, view.id, &context)?;
            let swap = self.stage_draft(Swap::insert(view.clone()), draft(&view, &metadata)).await?;
            self.swap_view(request, swap, &metadata).await
        };
        self.once_loaded(&request.caller, request.receipt(), work).await
    }

    pub async fn load_view(&self, caller: &Caller, name: &TableName) -> Result<Loaded> {
        until_fresh(|| async {
            let view = self.table_to_read(caller, name, Kind::View).await?;
            let json = self.admitted_json(&view, false).await?;
            self.loaded(caller, view, json)
        })
        .await
    }

    /// Replaces a view's definition or properties.
    pub async fn commit_view(
        &self,
        request: &Request,
        name: &TableName,
        change: &ViewChange,
    ) -> Result<Loaded> {
        let caller = &request.caller;
        let attempt = || async {
            let old = self.table_to_write(caller, name, Kind::View).await?;
            let json = self.admitted_json(&old, false).await?;
            let before = ViewMetadata::parse(json).map_err(|cause| damaged(&old, &cause))?;
            let (location, now_ms) = (old.location(), self.now());
            let context = CommitContext { now_ms, location: &location, base_metadata_location: None };
            let Some(after) = before.commit(change, &context)? else {
                return self.swap_view(request, Swap::unchanged(old), &before).await;
            };
            let (new, draft) = (old.successor(caller.principal(), now_ms), draft(&old, &after));
            // A view has no log of its documents: each holds the earlier versions itself.
            let superseded = old.document.iter().cloned().collect();
            let superseded_until = Some(self.clock.after(self.settings.trash_retention));
            let swap = Swap {
                superseded,
                superseded_until,
                ..self.stage_draft(Swap::update(old, new), draft).await?
            };
            self.swap_view(request, swap, &after).await
        };
        self.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }

    /// Names the dropped view whose files hold the document at `location`, and makes that one current.
    pub async fn register_view(&self, request: &Request, name: &TableName, location: &str) -> Result<Loaded> {
        let attempt = || async {
            let (old, new) = self.registration(&request.caller, name, Kind::View, location, false).await?;
            let brought = self.bring(&old, location).await?;
            let metadata = ViewMetadata::parse(brought.json.clone())?;
            metadata.check_placement(&old.location())?;
            let (swap, _reservation) = pointing(old, new, brought, metadata.uuid())?;
            self.swap_view(request, swap, &metadata).await
        };
        self.once_loaded(&request.caller, request.receipt(), until_fresh(attempt)).await
    }

    async fn swap_view(&self, request: &Request, swap: Swap, metadata: &ViewMetadata) -> Result<Loaded> {
        let loaded = self.loaded(&request.caller, swap.result(), metadata.json().clone())?;
        self.swap(request.receipt(), swap).await.map(|_| loaded)
    }
}

fn draft(view: &Table, metadata: &ViewMetadata) -> Draft {
    Draft {
        key: next_key(view, metadata.properties()),
        json: metadata.json().clone(),
        uuid: metadata.uuid(),
        copied: Vec::new(),
    }
}
