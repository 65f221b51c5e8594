//! Makes the next document from the last one and a list of updates.

use std::sync::Arc;

use uuid::Uuid;

use super::attachment::EncryptionKey;
use super::change::{HistoryUpdate, Update};
use super::history_edit::HistoryEdit;
use super::layout::LastAdded;
use super::log::{MetadataLogEntry, log_document, metadata_log_limit};
use super::requirement::Requirement;
use super::state::{State, supported_version};
use super::{DEFAULT_FORMAT_VERSION, TableChange, TableMetadata};
use crate::error::ensure;
use crate::list::{Edits, Output};
use crate::location::{FOLDER, check_placement, key_in};
use crate::{CommitContext, Result};

impl TableMetadata {
    /// Checks the requirements of `change` and applies its updates. Returns `None` if they change nothing.
    ///
    /// `base` is absent for a table that the change creates. Field ids are then kept, since files use them.
    pub fn commit(
        base: Option<&Self>,
        change: &TableChange,
        context: &CommitContext,
    ) -> Result<Option<Self>> {
        ensure!(
            !change.is_create()
                || change.requirements.iter().all(|other| matches!(other, Requirement::Create)),
            "Invalid create requirements: assert-create must stand alone"
        );
        let mut draft = match base {
            Some(base) => {
                change.requirements.iter().try_for_each(|requirement| requirement.check(&base.state))?;
                Draft::new(Some(base), base.state.clone(), change.requirements.is_empty())
            }
            None => {
                ensure!(
                    change.is_create(),
                    "The table has no metadata yet, so the commit needs assert-create"
                );
                let version = change.updates.iter().find_map(|update| match update {
                    Update::UpgradeFormatVersion(version) => Some(*version),
                    _ => None,
                });
                Draft::empty(change.assigned_uuid().unwrap_or_else(Uuid::new_v4), version, context)?
            }
        };
        draft.is_upkeep = change.is_upkeep;
        change.updates.iter().try_for_each(|update| draft.apply(update))?;
        draft.finish(context)
    }
}

pub(super) struct Draft<'a> {
    base: Option<&'a TableMetadata>,
    state: State,
    last_added: LastAdded,
    history: HistoryEdit<'a>,
    encryption_keys: Edits<String, Arc<EncryptionKey>>,
    changed: bool,
    layout_changed: bool,
    is_upkeep: bool,
}

impl<'a> Draft<'a> {
    fn new(base: Option<&'a TableMetadata>, state: State, blind: bool) -> Self {
        Self {
            base,
            state,
            last_added: LastAdded::default(),
            history: HistoryEdit::new(base, blind),
            encryption_keys: Edits::default(),
            changed: base.is_none(),
            layout_changed: false,
            is_upkeep: false,
        }
    }

    pub fn empty(uuid: Uuid, version: Option<i32>, context: &CommitContext) -> Result<Self> {
        let format_version = version.map_or(Ok(DEFAULT_FORMAT_VERSION), supported_version)?;
        let state = State { format_version, uuid, location: context.location.into(), ..State::default() };
        Ok(Self::new(None, state, false))
    }

    pub fn apply(&mut self, update: &'a Update) -> Result<()> {
        let state = &mut self.state;
        let version = state.format_version;
        match update {
            Update::AssignUuid(uuid) => ensure!(*uuid == state.uuid, "Cannot reassign uuid"),
            Update::UpgradeFormatVersion(to) => {
                ensure!(*to >= version.into(), "Cannot downgrade v{version} table to v{to}");
                state.format_version = supported_version(*to)?;
                if version < 3 && *to >= 3 {
                    // 0, unless a writer claimed row ids before the format had them.
                    state.history.next_row_id = state.history.row_ids_taken();
                }
                self.changed |= state.format_version != version;
            }
            // A staged create was given its location, which may have a path. Any other is ignored.
            Update::SetLocation(given) => {
                if self.base.is_none() && key_in(&state.location, given) == Some(FOLDER) {
                    state.location = format!("{}/{FOLDER}", state.location);
                }
            }
            Update::Properties(update) => self.changed |= update.apply(&mut state.properties)?,
            Update::Layout(update) => {
                self.layout_changed |= state.layout.apply(update, version, &mut self.last_added)?;
            }
            Update::History(update) => {
                if matches!(update, HistoryUpdate::AddSnapshot(_)) {
                    state.layout.check_takes_snapshots()?;
                }
                self.history.apply(&mut state.history, update, version)?;
            }
            Update::AddEncryptionKey(key) => {
                self.encryption_keys.put_if_absent(key.value.key_id.clone(), key.clone())
            }
            Update::RemoveEncryptionKey(id) => self.encryption_keys.remove(id.clone()),
        }
        Ok(())
    }

    pub fn finish(self, context: &CommitContext) -> Result<Option<TableMetadata>> {
        let Self { base, mut state, .. } = self;
        // A clock that steps back, the server's too, must not put the logs out of order.
        let now_ms = context.now_ms.max(state.last_updated_ms);
        let history_changed = self.history.finish(&mut state.history, now_ms)?;
        let keys_changed = self.encryption_keys.apply(&mut state.encryption_keys, |key| &key.key_id);
        if !(self.changed || self.layout_changed || history_changed || keys_changed) {
            return Ok(None);
        }

        let current = match base {
            Some(base) if !self.layout_changed => base.current.clone(),
            _ => state.layout.check()?,
        };
        let number = state.history.last_sequence_number;
        ensure!(state.format_version > 1 || number == 0, "Sequence number must be 0 in v1: {number}");
        check_placement(context.location, &state.location, &state.properties)?;

        let limit = metadata_log_limit(&state.properties)?;
        if let Some(path) = base.and(context.base_metadata_location) {
            let entry = MetadataLogEntry { timestamp_ms: state.last_updated_ms, metadata_file: path.into() };
            log_document(&mut state.metadata_log, entry, limit)?;
        }
        let logged_at = state.history.log.values().next_back().map_or(i64::MIN, |entry| entry.timestamp_ms);
        // See `TableMetadata::upkeep_timestamp_ms`.
        state.last_updated_ms = match self.is_upkeep {
            true => state.last_updated_ms.max(logged_at),
            false => now_ms,
        };
        let Output { bytes, copied, .. } = state.write(&current, base.map_or(&[], |base| &base.json))?;
        Ok(Some(TableMetadata { copied, ..TableMetadata::new(bytes.into(), state, current) }))
    }
}
