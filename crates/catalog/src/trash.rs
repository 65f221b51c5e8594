//! A table's deleted files, for as long as they can be brought back.

use std::sync::Arc;

use access::{Action, Permit};
use objects::index::{self, Trashed};
use records::log::{Change, ChangeLog, Verb};
use records::table;
use serde::{Deserialize, Serialize};
use store::{Store, Tx};
use uuid::Uuid;

use crate::catalog::Services;
use crate::files::MAX_ENTRIES;
use crate::{Caller, Clock, Error, Page, Resolver, Result, Settings, TableName};

/// A deleted or overwritten file. Times are milliseconds since the epoch.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TrashedFile {
    pub key: String,
    /// Tells it from the other files that the key has held.
    pub version: Uuid,
    pub size: u64,
    pub written_at_ms: i64,
    pub deleted_at_ms: i64,
    pub kept_until_ms: i64,
}

/// A file that is to come back.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    pub key: String,
    /// The one that was deleted last, if this is not given.
    pub version: Option<Uuid>,
}

/// What became of each key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    pub restored: Vec<String>,
    /// These hold a file now, which stays.
    pub occupied: Vec<String>,
    /// The trash has no such file.
    pub missing: Vec<String>,
}

/// Lists and restores deleted files.
pub struct Trash {
    store: Store,
    clock: Clock,
    settings: Arc<Settings>,
    log: Arc<ChangeLog>,
    resolver: Arc<Resolver>,
}

impl Trash {
    pub(crate) fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            settings: services.settings.clone(),
            log: services.log.clone(),
            resolver: services.resolver.clone(),
        })
    }

    /// A page of a table's trash, by key.
    pub async fn list(&self, caller: &Caller, name: &TableName, token: &str) -> Result<Page<TrashedFile>> {
        let id = self.resolver.table_of_any_kind(caller, name, Action::GetTableData).await?.id;
        let place = token.split_once(':').and_then(|(at, key)| Some((key.to_owned(), at.parse().ok()?)));
        let (key, at) = place
            .or(token.is_empty().then(|| (String::new(), i64::MIN)))
            .ok_or_else(|| Error::Invalid("The page token is not one of this listing's".into()))?;
        let page = self.store.scan(move |tx| index::list_trash(tx, id, (&key, at), MAX_ENTRIES)).await?;
        let next = page.get(MAX_ENTRIES - 1).map(|last| format!("{}:{}", last.trashed_at, last.key));
        let retention = i64::try_from(self.settings.trash_retention.as_millis()).unwrap_or(i64::MAX);
        let shown = |Trashed { key, trashed_at, deleted_at, object }| TrashedFile {
            key,
            version: object.version,
            size: object.size,
            written_at_ms: object.modified_at,
            deleted_at_ms: deleted_at,
            kept_until_ms: trashed_at.saturating_add(retention),
        };
        Ok(Page { items: page.into_iter().map(shown).collect(), next })
    }

    /// Puts files back under their keys. They count as written now, so orphan removal leaves them for its usual time.
    pub async fn restore(&self, caller: &Caller, name: &TableName, files: Vec<Wanted>) -> Result<Restored> {
        let table = self.resolver.table_of_any_kind(caller, name, Action::PutTableData).await?;
        if files.len() > MAX_ENTRIES {
            return Err(Error::Invalid(format!("One request can restore at most {MAX_ENTRIES} files")));
        }
        let now = self.clock.now();
        let restore = move |tx: &mut Tx| {
            let outcome = restore_all(tx, &table, &files, now)?;
            let change = Change::of_table(table.author(), Verb::RestoreFiles, &table);
            let count = outcome.restored.len();
            Ok((outcome, (count > 0).then(|| change.with("files", count))))
        };
        self.log.write(restore).await
    }
}

fn restore_all(tx: &mut Tx, table: &Permit, files: &[Wanted], now: i64) -> Result<Restored> {
    table::lock_listed(tx, table)?;
    let mut outcome = Restored::default();
    for wanted in files {
        let list = match find(tx, table.id, wanted)? {
            Some(file) if index::undelete(tx, table.id, &file, now)? => &mut outcome.restored,
            _ if index::get(tx, table.id, &wanted.key)?.is_some() => &mut outcome.occupied,
            _ => &mut outcome.missing,
        };
        list.push(wanted.key.clone());
    }
    Ok(outcome)
}

fn find(tx: &mut Tx, table: Uuid, Wanted { key, version }: &Wanted) -> Result<Option<Trashed>> {
    let (mut found, mut after) = (None, i64::MIN);
    while let Some(next) = index::list_trash(tx, table, (key, after), 1)?.pop().filter(|it| it.key == *key) {
        after = next.trashed_at;
        found = Some(next).filter(|it| version.is_none_or(|version| version == it.object.version)).or(found);
    }
    Ok(found)
}
