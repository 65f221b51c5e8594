//! What a client gets for a table or view that it loads or changes: its document and credentials.

use std::sync::Arc;

use access::{Action, Permit, Sessions};
use auth::token::Credentials;
use bytes::Bytes;
use records::log::{Answer, ChangeLog, Receipt};

use uuid::Uuid;

use crate::catalog::Services;
use crate::format::Formats;
use crate::swap::until_fresh;
use crate::{Caller, Error, Memory, Resolver, Result, Settings, Table};

/// A table or view, with what a client needs to use it.
#[derive(Debug)]
pub struct Loaded {
    pub table: Table,
    /// The document. It counts against the memory budget until it is dropped.
    pub json: Bytes,
    pub credentials: Credentials,
    /// Stands for the document and, roughly, for when the credentials expire. So a client that keeps
    /// what it has for as long as the tag matches is never left with expired ones.
    pub tag: String,
}

/// Makes each [`Loaded`].
pub(crate) struct Loader {
    settings: Arc<Settings>,
    memory: Arc<Memory>,
    log: Arc<ChangeLog>,
    sessions: Arc<Sessions>,
    resolver: Arc<Resolver>,
    formats: Arc<Formats>,
}

impl Loader {
    pub(crate) fn new(services: &Services, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            settings: services.settings.clone(),
            memory: services.memory.clone(),
            log: services.log.clone(),
            sessions: services.sessions.clone(),
            resolver: services.resolver.clone(),
            formats: formats.clone(),
        })
    }

    pub(crate) fn loaded(&self, caller: &Caller, table: Permit, json: Bytes) -> Result<Loaded> {
        let credentials = self.sessions.vend(caller, &table)?;
        let period = i64::try_from(self.settings.credential_lifetime.as_millis() / 4).unwrap_or(i64::MAX);
        let tag = format!("{}-{:x}", table.token.simple(), credentials.expires_at_ms / period.max(1));
        Ok(Loaded { table: table.into_table(), json, credentials, tag })
    }

    /// The current document of a table or view, charged to the memory budget for as long as it lives.
    pub(crate) async fn admitted_json(&self, table: &Permit) -> Result<Bytes> {
        let reservation = self.memory.reserve(table, table.document_size).await?;
        let json = self.formats.of(table).read_json(&reservation, table).await?;
        Ok(reservation.shrink_around(json))
    }

    /// Runs a change to one table. A resend of it is shown that table as it is now.
    pub(crate) async fn once_loaded(
        &self,
        caller: &Caller,
        receipt: Receipt,
        work: impl Future<Output = Result<Loaded>>,
    ) -> Result<Loaded> {
        match self.log.answer::<_, [Uuid; 1]>(receipt, work).await? {
            Answer::New(loaded) => Ok(loaded),
            Answer::Replayed([id]) => self.reload(caller, id).await,
        }
    }

    /// The reply to a resend. The change has applied, so no failure here may read as a refusal.
    pub(crate) async fn reload(&self, caller: &Caller, id: Uuid) -> Result<Loaded> {
        let attempt = || async {
            let table = self.resolver.authorized_id(caller, id, Action::GetTableData).await?;
            let json = self.admitted_json(&table).await?;
            self.loaded(caller, table, json)
        };
        let applied = |cause| Error::Unknown(format!("the change was applied, but cannot be shown: {cause}"));
        until_fresh(attempt).await.map_err(applied)
    }
}
