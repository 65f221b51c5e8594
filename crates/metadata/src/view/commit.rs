//! Makes a view's next document from the last one and a list of updates.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::change::Update;
use super::version::VersionLogEntry;
use super::{FORMAT_VERSION, NewView, State, ViewChange, ViewMetadata, ViewVersion, check_version};
use crate::error::{ensure, invalid};
use crate::json::Unknown;
use crate::location::check_placement;
use crate::properties::{self, PropertyUpdate};
use crate::request::{LAST_ADDED, check_uuid, next_id, resolve_id};
use crate::{CommitContext, Result, Schema};

const DROP_DIALECT_ALLOWED: &str = "replace.drop-dialect.allowed";
const HISTORY_SIZE: &str = "version.history.num-entries";
const DEFAULT_HISTORY_SIZE: i32 = 10;
const FIRST_VERSION_ID: i32 = 1;

impl ViewMetadata {
    /// The first document of a view.
    pub fn create(request: &NewView, uuid: Uuid, context: &CommitContext) -> Result<Self> {
        let location = context.location.into();
        let mut draft = Draft::new(State {
            view_uuid: uuid,
            format_version: FORMAT_VERSION,
            location,
            ..State::default()
        });
        let updates = [
            Update::AddSchema(request.schema.clone()),
            Update::AddVersion(request.view_version.with_ids(FIRST_VERSION_ID, LAST_ADDED)),
            Update::SetCurrentVersion(LAST_ADDED),
            Update::Properties(PropertyUpdate::Set(request.properties.clone())),
        ];
        updates.iter().try_for_each(|update| draft.apply(update))?;
        draft.finish(context)
    }

    /// Checks the requirements of `change` and applies its updates. Returns `None` if they change nothing.
    pub fn commit(&self, change: &ViewChange, context: &CommitContext) -> Result<Option<Self>> {
        change
            .requirements
            .iter()
            .try_for_each(|required| check_uuid("view UUID", &required.0, self.uuid()))?;
        let mut draft = Draft::new(self.state.clone());
        change.updates.iter().try_for_each(|update| draft.apply(update))?;
        if !draft.changed {
            return Ok(None);
        }
        let next = draft.finish(context)?;
        if !properties::is_true(next.properties(), DROP_DIALECT_ALLOWED) {
            check_keeps_dialects(self.current_version(), next.current_version())?;
        }
        Ok(Some(next))
    }
}

fn check_keeps_dialects(previous: &ViewVersion, next: &ViewVersion) -> Result<()> {
    let (previous, next) = (previous.dialects(), next.dialects());
    let list = |dialects: &BTreeSet<String>| Vec::from_iter(dialects.iter().map(String::as_str)).join(", ");
    ensure!(
        next.is_superset(&previous),
        "Cannot replace view due to loss of view dialects ({DROP_DIALECT_ALLOWED}=false):\n\
         Previous dialects: [{}]\nNew dialects: [{}]",
        list(&previous),
        list(&next)
    );
    Ok(())
}

#[derive(Default)]
struct Draft {
    state: State,
    last_schema: Option<i32>,
    last_version: Option<i32>,
    added_versions: BTreeSet<i32>,
    moved: bool,
    changed: bool,
}

impl Draft {
    fn new(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    fn apply(&mut self, update: &Update) -> Result<()> {
        match update {
            Update::AssignUuid(uuid) => ensure!(*uuid == self.state.view_uuid, "Cannot reassign uuid"),
            Update::UpgradeFormatVersion(version) => check_version(*version)?,
            Update::SetLocation => {}
            Update::Properties(update) => self.changed |= update.apply(&mut self.state.properties)?,
            Update::AddSchema(schema) => self.last_schema = Some(self.add_schema(schema)?),
            Update::AddVersion(version) => self.last_version = Some(self.add_version(version)?),
            Update::SetCurrentVersion(id) => {
                let id = resolve_id(*id, self.last_version, "version")?;
                ensure!(
                    self.state.position(id).is_some(),
                    "Cannot set current version to unknown version: {id}"
                );
                self.moved |= std::mem::replace(&mut self.state.current_version_id, id) != id;
                self.changed |= self.moved;
            }
        }
        Ok(())
    }

    fn add_schema(&mut self, schema: &Schema) -> Result<i32> {
        let schemas = &mut self.state.schemas;
        if let Some(same) = schemas.iter().find(|known| known.same_columns(schema)) {
            return Ok(same.schema_id);
        }
        let id = next_id(schemas.iter().map(|known| known.schema_id), 0)?;
        schemas.push(schema.with_id(id));
        self.changed = true;
        Ok(id)
    }

    fn add_version(&mut self, version: &ViewVersion) -> Result<i32> {
        let State { versions, schemas, .. } = &mut self.state;
        let schema_id = resolve_id(version.schema_id, self.last_schema, "schema")?;
        let mut version = version.with_ids(version.version_id.max(FIRST_VERSION_ID), schema_id);
        if let Some(same) = versions.iter().find(|known| known.same_definition(&version)) {
            return Ok(same.version_id);
        }
        ensure!(
            schemas.iter().any(|schema| schema.schema_id == schema_id),
            "Cannot add version with unknown schema: {schema_id}"
        );
        version.check_one_query_per_dialect()?;
        let id = next_id(versions.iter().map(|known| known.version_id), version.version_id)?;
        version.version_id = id;
        versions.push(version);
        self.added_versions.insert(id);
        self.changed = true;
        Ok(id)
    }

    fn finish(mut self, context: &CommitContext) -> Result<ViewMetadata> {
        let state = &mut self.state;
        check_placement(context.location, &state.location, &state.properties)?;
        let version_id = state.current_version_id;
        if self.moved {
            let added = state.versions.iter().find(|version| version.version_id == version_id);
            let added = added.filter(|_| self.added_versions.contains(&version_id));
            let timestamp_ms = added.map_or(context.now_ms, |version| version.timestamp_ms);
            state.version_log.push(VersionLogEntry { timestamp_ms, version_id, unknown: Unknown::default() });
        }
        let size = properties::integer(&state.properties, HISTORY_SIZE)?.unwrap_or(DEFAULT_HISTORY_SIZE);
        let limit = usize::try_from(size).ok().filter(|limit| *limit > 0);
        let limit = limit.ok_or_else(|| invalid!("{HISTORY_SIZE} must be positive but was {size}"))?;
        self.added_versions.insert(version_id);
        expire_versions(state, limit.max(self.added_versions.len()));
        ViewMetadata::new(serde_json::to_vec(&self.state)?.into(), self.state)
    }
}

/// Keeps the current version and the newest others.
fn expire_versions(state: &mut State, count: usize) {
    if state.versions.len() <= count {
        return;
    }
    let current = state.current_version_id;
    state
        .versions
        .sort_by_key(|version| std::cmp::Reverse((version.version_id == current, version.version_id)));
    state.versions.truncate(count);
    let kept: BTreeSet<i32> = state.versions.iter().map(|version| version.version_id).collect();
    let gap = state.version_log.iter().rposition(|entry| !kept.contains(&entry.version_id));
    state.version_log.drain(..gap.map_or(0, |gap| gap + 1));
}
