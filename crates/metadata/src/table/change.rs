//! A commit request: requirements, and updates to apply if they hold.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::attachment::{EncryptionKey, PartitionStatistics, Statistics};
use super::layout::LayoutUpdate;
use super::requirement::Requirement;
use super::snapshot::SnapshotJson;
use super::{Snapshot, SnapshotRef};
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, deserialize_request};
use crate::limits::MAX_NAME_BYTES;
use crate::list::Item;
use crate::properties::PropertyUpdate;
use crate::request::check_layout_update_count;
use crate::{Identifier, Result};

/// The body of a commit to one table (`CommitTableRequest`).
#[derive(Debug, Clone)]
pub struct TableChange {
    /// Given within a transaction, and optional elsewhere.
    pub identifier: Option<Identifier>,
    pub(super) requirements: Vec<Requirement>,
    pub(super) updates: Vec<Update>,
    pub(super) is_upkeep: bool,
}

impl TableChange {
    /// Marks it as the server's own upkeep, which leaves `last-updated-ms` as it is, as far as it can. If that time is
    /// later than the start of its transaction, DuckDB reads the document before, for which it may have no credentials.
    pub fn into_upkeep(self) -> Self {
        Self { is_upkeep: true, ..self }
    }

    /// Whether this commit creates the table, as the end of a staged create does.
    pub fn is_create(&self) -> bool {
        self.requirements.iter().any(|requirement| matches!(requirement, Requirement::Create))
    }

    /// The UUID that the commit gives the table.
    pub fn assigned_uuid(&self) -> Option<Uuid> {
        self.updates.iter().find_map(|update| match update {
            Update::AssignUuid(uuid) => Some(*uuid),
            _ => None,
        })
    }

    /// The snapshots that the commit adds.
    pub fn added_snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.updates.iter().filter_map(|update| match update {
            Update::History(HistoryUpdate::AddSnapshot(item)) => Some(&*item.value),
            _ => None,
        })
    }

    /// The paths of the statistics files that it adds, those of partitions included.
    pub fn added_statistics(&self) -> impl Iterator<Item = &str> {
        self.updates.iter().filter_map(|update| match update {
            Update::History(HistoryUpdate::SetStatistics(item)) => Some(&*item.value.file.statistics_path),
            Update::History(HistoryUpdate::SetPartitionStatistics(item)) => {
                Some(&*item.value.statistics_path)
            }
            _ => None,
        })
    }
}

impl Decode<'_> for TableChange {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let change = Self {
            identifier: object.optional("identifier")?,
            requirements: object.or_default("requirements")?,
            updates: object.or_default("updates")?,
            is_upkeep: false,
        };
        check_layout_update_count(
            change.updates.iter().filter(|update| matches!(update, Update::Layout(_))).count(),
        )?;
        Ok(change)
    }
}

deserialize_request!(TableChange);

#[derive(Debug, Clone)]
pub(super) enum Update {
    AssignUuid(Uuid),
    UpgradeFormatVersion(i32),
    SetLocation(String),
    Properties(PropertyUpdate),
    Layout(LayoutUpdate),
    History(HistoryUpdate),
    AddEncryptionKey(Item<Arc<EncryptionKey>>),
    RemoveEncryptionKey(String),
}

#[derive(Debug, Clone)]
pub(super) enum HistoryUpdate {
    AddSnapshot(Item<Arc<Snapshot>>),
    RemoveSnapshots(BTreeSet<i64>),
    SetRef(String, SnapshotRef),
    RemoveRef(String),
    SetStatistics(Item<Arc<Statistics>>),
    RemoveStatistics(i64),
    SetPartitionStatistics(Item<Arc<PartitionStatistics>>),
    RemovePartitionStatistics(i64),
}

impl Decode<'_> for Update {
    fn decode(json: Json<'_>) -> Result<Self> {
        use {HistoryUpdate as H, LayoutUpdate as L};
        let mut object: Object = json.read()?;
        Ok(match object.required::<Cow<str>>("action")?.to_ascii_lowercase().as_str() {
            "assign-uuid" => Self::AssignUuid(object.required("uuid")?),
            "upgrade-format-version" => Self::UpgradeFormatVersion(object.required("format-version")?),
            "set-location" => Self::SetLocation(object.required("location")?),
            "set-properties" => Self::Properties(PropertyUpdate::read_set(&mut object)?),
            "remove-properties" => Self::Properties(PropertyUpdate::read_remove(&mut object)?),
            "add-schema" => Self::Layout(L::AddSchema(object.required("schema")?)),
            "set-current-schema" => Self::Layout(L::SetCurrentSchema(object.required("schema-id")?)),
            "remove-schemas" => Self::Layout(L::RemoveSchemas(object.required("schema-ids")?)),
            "add-spec" => Self::Layout(L::AddSpec(object.required("spec")?)),
            "set-default-spec" => Self::Layout(L::SetDefaultSpec(object.required("spec-id")?)),
            "remove-partition-specs" => Self::Layout(L::RemoveSpecs(object.required("spec-ids")?)),
            "add-sort-order" => Self::Layout(L::AddSortOrder(object.required("sort-order")?)),
            "set-default-sort-order" => {
                Self::Layout(L::SetDefaultSortOrder(object.required("sort-order-id")?))
            }
            "add-snapshot" => {
                Self::History(H::AddSnapshot(object.required::<SnapshotJson>("snapshot")?.to_item()?))
            }
            "remove-snapshots" => Self::History(H::RemoveSnapshots(object.required("snapshot-ids")?)),
            "set-snapshot-ref" => {
                Self::History(H::SetRef(ref_name(&mut object)?, SnapshotRef::from_members(object)?))
            }
            "remove-snapshot-ref" => Self::History(H::RemoveRef(object.required("ref-name")?)),
            "set-statistics" => Self::History(H::SetStatistics(Item::new(object.required("statistics")?)?)),
            "remove-statistics" => Self::History(H::RemoveStatistics(object.required("snapshot-id")?)),
            "set-partition-statistics" => {
                Self::History(H::SetPartitionStatistics(Item::new(object.required("partition-statistics")?)?))
            }
            "remove-partition-statistics" => {
                Self::History(H::RemovePartitionStatistics(object.required("snapshot-id")?))
            }
            "add-encryption-key" => Self::AddEncryptionKey(Item::new(object.required("encryption-key")?)?),
            "remove-encryption-key" => Self::RemoveEncryptionKey(object.required("key-id")?),
            other => return Err(invalid!("Unknown table update: {other}")),
        })
    }
}

/// A string in the request, but the name of a member in the document, and those have a lower limit.
fn ref_name(object: &mut Object) -> Result<String> {
    let name: Json = object.required("ref-name")?;
    ensure!(name.text().len() <= MAX_NAME_BYTES, "ref-name exceeds {MAX_NAME_BYTES} bytes");
    name.read()
}
