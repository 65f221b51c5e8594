//! Iceberg views. A view is a record like a table's, whose only file is its document.

use std::collections::HashSet;
use std::sync::Arc;

use access::Permit;
use async_trait::async_trait;
use bytes::Bytes;
use metadata::{CommitContext, NewView, ViewChange, ViewMetadata};
use objects::index;
use store::{Store, Tx};

use crate::catalog::Services;
use crate::documents::{Documents, NewDocument, damaged, next_key, offload, pointer_swap};
use crate::format::{Document, FileProblem, FileProblems, Format};
use crate::loader::Loader;
use crate::swap::{Swap, TableWriter, until_fresh};
use crate::{
    Caller, Clock, Kind, Loaded, Memory, Request, Reservation, Resolver, Result, Settings, Table, TableName,
    Tables,
};

/// Creates, loads, replaces and registers views.
pub struct Views {
    clock: Clock,
    settings: Arc<Settings>,
    memory: Arc<Memory>,
    writer: Arc<TableWriter>,
    resolver: Arc<Resolver>,
    documents: Arc<Documents>,
    loader: Arc<Loader>,
    tables: Arc<Tables>,
}

impl Views {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        loader: &Arc<Loader>,
        tables: &Arc<Tables>,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            memory: services.memory.clone(),
            writer: services.writer.clone(),
            resolver: services.resolver.clone(),
            documents: documents.clone(),
            loader: loader.clone(),
            tables: tables.clone(),
        })
    }

    pub async fn create_view(&self, request: &Request, name: &TableName, new: &NewView) -> Result<Loaded> {
        let work = async {
            let view = self.resolver.new_table(&request.caller, name, Kind::View).await?;
            let location = view.location();
            let context =
                CommitContext { now_ms: self.clock.now(), location: &location, base_metadata_location: None };
            let metadata = ViewMetadata::create(new, view.id, &context)?;
            let swap = self
                .documents
                .stage_document(Swap::insert(view.clone()), new_document(&view, &metadata))
                .await?;
            self.swap_view(request, swap, &metadata).await
        };
        self.loader.once_loaded(&request.caller, request.receipt(), work).await
    }

    pub async fn load_view(&self, caller: &Caller, name: &TableName) -> Result<Loaded> {
        until_fresh(|| async {
            let view = self.resolver.table_to_read(caller, name, Kind::View).await?;
            let json = self.loader.admitted_json(&view).await?;
            self.loader.loaded(caller, view, json)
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
            let old = self.resolver.table_to_write(caller, name, Kind::View).await?;
            let json = self.loader.admitted_json(&old).await?;
            let before = ViewMetadata::parse(json).map_err(|cause| damaged(&old, &cause))?;
            let (location, now_ms) = (old.location(), self.clock.now());
            let context = CommitContext { now_ms, location: &location, base_metadata_location: None };
            let Some(after) = before.commit(change, &context)? else {
                return self.swap_view(request, Swap::unchanged(old), &before).await;
            };
            let (new, draft) = (old.successor(caller.principal(), now_ms), new_document(&old, &after));
            // A view has no log of its documents: each holds the earlier versions itself.
            let superseded = old.document.iter().cloned().collect();
            let superseded_until = Some(self.clock.after(self.settings.trash_retention));
            let swap = Swap {
                superseded,
                superseded_until,
                ..self.documents.stage_document(Swap::update(old, new), draft).await?
            };
            self.swap_view(request, swap, &after).await
        };
        self.loader.once_loaded(caller, request.receipt(), until_fresh(attempt)).await
    }

    /// Names the dropped view whose files hold the document at `location`, and makes that one current.
    pub async fn register_view(&self, request: &Request, name: &TableName, location: &str) -> Result<Loaded> {
        let attempt = || async {
            let (old, new) =
                self.tables.registration(&request.caller, name, Kind::View, location, false).await?;
            let written = self.documents.read_client_document(&old, location, &self.memory).await?;
            let metadata = ViewMetadata::parse(written.json.clone())?;
            metadata.check_placement(&old.location())?;
            let (swap, _reservation) = pointer_swap(old, new, written, metadata.uuid())?;
            self.swap_view(request, swap, &metadata).await
        };
        self.loader.once_loaded(&request.caller, request.receipt(), until_fresh(attempt)).await
    }

    async fn swap_view(&self, request: &Request, swap: Swap, metadata: &ViewMetadata) -> Result<Loaded> {
        let loaded = self.loader.loaded(&request.caller, swap.result(), metadata.json().clone())?;
        self.writer.swap(request.receipt(), swap).await.map(|_| loaded)
    }
}

fn new_document(view: &Table, metadata: &ViewMetadata) -> NewDocument {
    NewDocument {
        key: next_key(view, metadata.location(), metadata.properties()),
        json: metadata.json().clone(),
        uuid: metadata.uuid(),
        copied: Vec::new(),
    }
}

/// The [`Format`] of views.
pub(crate) struct ViewFormat {
    store: Store,
    documents: Arc<Documents>,
}

impl ViewFormat {
    pub(crate) fn new(services: &Services, documents: &Arc<Documents>) -> Arc<Self> {
        Arc::new(Self { store: services.store.clone(), documents: documents.clone() })
    }
}

#[async_trait]
impl Format for ViewFormat {
    async fn live_keys(&self, view: &Permit, mut keys: HashSet<String>) -> Result<HashSet<String>> {
        keys.retain(|key| view.document.as_ref() == Some(key));
        Ok(keys)
    }

    async fn find_problems(&self, view: &Permit) -> Result<FileProblems> {
        let (id, keys) = (view.id, Vec::from_iter(view.document.clone()));
        let find = move |tx: &mut Tx| {
            let missing = keys.iter().zip(index::held(tx, id, &keys)?).filter(|(_, object)| object.is_none());
            Ok(missing.map(|(key, _)| (key.clone(), FileProblem::Missing)).collect())
        };
        self.store.read(find).await
    }

    async fn read_json(&self, _: &Reservation, view: &Permit) -> Result<Bytes> {
        self.documents.document_json(view).await
    }

    async fn read_document(&self, reservation: &Reservation, view: &Permit) -> Result<Option<Document>> {
        let json = self.read_json(reservation, view).await?;
        let parsed = offload(view.document_size, move || Ok(ViewMetadata::parse(json))).await?;
        Ok(Some(Document::View(Box::new(parsed.map_err(|cause| damaged(view, &cause))?))))
    }
}
