//! Snapshots, and the branches and tags that name them.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::Rebase;
use crate::Result;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Unknown};
use crate::list::Item;

/// The branch that holds a table's current snapshot.
pub const MAIN_BRANCH: &str = "main";

const OPERATION: &str = "operation";

/// What older writers put in place of a snapshot id to say that there is none.
pub(super) const NO_SNAPSHOT: i64 = -1;

pub(super) fn existing(id: Option<i64>) -> Option<i64> {
    id.filter(|id| *id != NO_SNAPSHOT)
}

/// The state of a table at one time. [`crate::TableMetadata::summary`] reads its summary.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    pub id: i64,
    pub parent_id: Option<i64>,
    /// 0 if the snapshot was made in format version 1.
    pub sequence_number: i64,
    /// By the writer's clock, which may be wrong.
    pub timestamp_ms: i64,
    /// Absent only if the snapshot names its `manifests` itself, as format version 1 allows.
    pub manifest_list: Option<String>,
    pub manifests: Vec<String>,
    /// Absent without a summary, and for operations that this version does not know.
    pub operation: Option<Operation>,
    pub schema_id: Option<i32>,
    pub first_row_id: Option<i64>,
    /// How many row ids the snapshot took, from `first_row_id` on.
    pub added_rows: Option<i64>,
}

/// The kind of change that made a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Append,
    Replace,
    Overwrite,
    Delete,
}

impl Operation {
    const ALL: [Self; 4] = [Self::Append, Self::Replace, Self::Overwrite, Self::Delete];

    /// As a summary has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Replace => "replace",
            Self::Overwrite => "overwrite",
            Self::Delete => "delete",
        }
    }
}

/// All of a snapshot, as it is written.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SnapshotJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<i64>,
    snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_snapshot_id: Option<i64>,
    timestamp_ms: i64,
    #[serde(skip_serializing_if = "Summary::is_empty")]
    pub summary: Summary<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifests: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    added_rows: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default)]
pub(super) struct Summary<'a>(pub Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Summary<'_> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn operation(&self) -> Option<Operation> {
        let (_, given) = self.0.iter().rfind(|(name, _)| name == OPERATION)?;
        Operation::ALL.into_iter().find(|operation| operation.name() == given)
    }
}

impl<'a> Decode<'a> for Summary<'a> {
    fn decode(json: Json<'a>) -> Result<Self> {
        json.read::<Object>()?.entries().collect::<Result<_>>().map(Self)
    }
}

impl Serialize for Summary<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'a> Decode<'a> for SnapshotJson<'a> {
    fn decode(json: Json<'a>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let manifest_list: Option<String> = object.optional("manifest-list")?;
        let snapshot = Self {
            sequence_number: object.optional("sequence-number")?,
            snapshot_id: object.required("snapshot-id")?,
            parent_snapshot_id: existing(object.optional("parent-snapshot-id")?),
            timestamp_ms: object.required("timestamp-ms")?,
            summary: object.or_default("summary")?,
            manifests: object.nullable("manifests")?.filter(|_| manifest_list.is_none()),
            manifest_list,
            schema_id: object.nullable("schema-id")?,
            first_row_id: object.nullable("first-row-id")?,
            added_rows: object.nullable("added-rows")?,
            key_id: object.nullable("key-id")?,
            unknown: object.unknown(),
        };
        ensure!(
            snapshot.manifest_list.is_some() || snapshot.manifests.is_some(),
            "Missing field: manifest-list"
        );
        ensure!(
            snapshot.snapshot_id != NO_SNAPSHOT,
            "Invalid snapshot-id: {NO_SNAPSHOT} stands for no snapshot"
        );
        snapshot.check_counters()?;
        Ok(snapshot)
    }
}

impl<'a> SnapshotJson<'a> {
    /// An item of a request holds its own text, so it needs no document.
    pub fn of_request(item: &'a Item<Arc<Snapshot>>) -> Result<Self> {
        Json::checked(item.text(&[]))?.read()
    }

    /// What is known of `snapshot` without its text. `None` if its operation or its manifest list is not.
    pub fn brief(snapshot: &Snapshot) -> Option<Self> {
        Some(Self {
            sequence_number: Some(snapshot.sequence_number),
            snapshot_id: snapshot.id,
            parent_snapshot_id: snapshot.parent_id,
            timestamp_ms: snapshot.timestamp_ms,
            summary: Summary(vec![(OPERATION.into(), snapshot.operation?.name().into())]),
            manifest_list: Some(snapshot.manifest_list.clone()?),
            manifests: None,
            schema_id: snapshot.schema_id,
            first_row_id: snapshot.first_row_id,
            added_rows: snapshot.added_rows,
            key_id: None,
            unknown: Unknown::default(),
        })
    }

    pub fn rebased(mut self, rebase: &Rebase) -> Self {
        for (name, value) in &rebase.summary {
            self.summary.0.retain(|(other, _)| other != name);
            self.summary.0.extend(value.map(|value| (Cow::from(*name), value.to_string().into())));
        }
        Self {
            parent_snapshot_id: Some(rebase.parent_id),
            sequence_number: rebase.sequence_number,
            timestamp_ms: rebase.timestamp_ms,
            manifest_list: Some(rebase.manifest_list.clone()),
            first_row_id: rebase.row_ids.map(|(first, _)| first),
            added_rows: rebase.row_ids.map(|(_, count)| count),
            ..self
        }
    }

    fn check_counters(&self) -> Result<()> {
        let counters = [
            ("sequence-number", self.sequence_number),
            ("first-row-id", self.first_row_id),
            ("added-rows", self.added_rows),
        ];
        for (name, value) in counters {
            let value = value.unwrap_or(0);
            ensure!(value >= 0, "Invalid {name} (cannot be negative): {value}");
        }
        let Some(first) = self.first_row_id else { return Ok(()) };
        let added = self.added_rows;
        let added =
            added.ok_or_else(|| invalid!("Invalid added-rows (required when first-row-id is set): null"))?;
        ensure!(first.checked_add(added).is_some(), "Row ids overflow 64 bits: {first} + {added}");
        Ok(())
    }

    fn to_snapshot(&self) -> Snapshot {
        Snapshot {
            id: self.snapshot_id,
            parent_id: self.parent_snapshot_id,
            sequence_number: self.sequence_number.unwrap_or(0),
            timestamp_ms: self.timestamp_ms,
            manifest_list: self.manifest_list.clone(),
            manifests: self.manifests.clone().unwrap_or_default(),
            operation: self.summary.operation(),
            schema_id: self.schema_id,
            first_row_id: self.first_row_id,
            added_rows: self.added_rows,
        }
    }

    pub fn to_item(&self) -> Result<Item<Arc<Snapshot>>> {
        Item::summarised(Arc::new(self.to_snapshot()), self)
    }
}

impl Decode<'_> for Snapshot {
    fn decode(json: Json<'_>) -> Result<Self> {
        json.read().map(|whole: SnapshotJson| whole.to_snapshot())
    }
}

impl Snapshot {
    /// The first row id that the snapshot leaves free.
    pub(super) fn row_id_end(&self) -> Option<i64> {
        self.first_row_id?.checked_add(self.added_rows?)
    }

    pub(super) fn heap_size(&self) -> usize {
        let paths = self.manifest_list.iter().chain(&self.manifests);
        size_of::<Self>() + paths.map(|path| size_of::<String>() + path.len()).sum::<usize>()
    }
}

/// A branch or a tag, and how long its snapshots are to be kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: RefKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// Whether a ref keeps its snapshot's ancestors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RefKind {
    Branch,
    Tag,
}

impl SnapshotRef {
    pub(super) fn branch(snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            kind: RefKind::Branch,
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
            unknown: Unknown::default(),
        }
    }

    pub(super) fn from_members(mut object: Object) -> Result<Self> {
        let kind = match object.required::<String>("type")?.to_ascii_lowercase().as_str() {
            "branch" => RefKind::Branch,
            "tag" => RefKind::Tag,
            other => return Err(invalid!("Invalid snapshot ref type: {other}")),
        };
        Ok(Self {
            snapshot_id: object.required("snapshot-id")?,
            kind,
            min_snapshots_to_keep: object.nullable("min-snapshots-to-keep")?,
            max_snapshot_age_ms: object.nullable("max-snapshot-age-ms")?,
            max_ref_age_ms: object.nullable("max-ref-age-ms")?,
            unknown: object.unknown(),
        })
    }

    pub(super) fn check_retention(&self) -> Result<()> {
        let Self { kind, min_snapshots_to_keep: count, max_snapshot_age_ms: age, max_ref_age_ms, .. } = *self;
        ensure!(kind == RefKind::Branch || count.is_none(), "Tags do not support setting minSnapshotsToKeep");
        ensure!(kind == RefKind::Branch || age.is_none(), "Tags do not support setting maxSnapshotAgeMs");
        ensure!(count.is_none_or(|count| count > 0), "Min snapshots to keep must be greater than 0");
        ensure!(age.is_none_or(|age| age > 0), "Max snapshot age must be greater than 0 ms");
        ensure!(max_ref_age_ms.is_none_or(|age| age > 0), "Max reference age must be greater than 0");
        Ok(())
    }
}

impl Decode<'_> for SnapshotRef {
    fn decode(json: Json<'_>) -> Result<Self> {
        let reference = Self::from_members(json.read()?)?;
        reference.check_retention()?;
        Ok(reference)
    }
}
