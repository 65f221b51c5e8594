//! The members of a table's document: reading them, and writing them back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use uuid::Uuid;

use super::attachment::EncryptionKey;
use super::history::History;
use super::layout::{Current, Layout};
use super::log::{MetadataLogEntry, check_order, metadata_log_limit};
use super::snapshot::NO_SNAPSHOT;
use super::{MAX_FORMAT_VERSION, SnapshotRef};
use crate::error::invalid;
use crate::json::{Decode, Json, Object, Unknown};
use crate::list::{List, Output};
use crate::{PartitionField, Properties, Result, Schema};

#[derive(Debug, Clone, Default)]
pub(super) struct State {
    pub format_version: u8,
    pub uuid: Uuid,
    pub location: String,
    pub last_updated_ms: i64,
    pub properties: Properties,
    pub layout: Layout,
    pub history: History,
    pub metadata_log: List<Arc<MetadataLogEntry>>,
    pub encryption_keys: List<Arc<EncryptionKey>>,
    pub unknown: Unknown,
}

pub(super) fn supported_version(version: i32) -> Result<u8> {
    let supported = u8::try_from(version).ok().filter(|version| (1..=MAX_FORMAT_VERSION).contains(version));
    supported
        .ok_or_else(|| invalid!("Unsupported format version: v{version} (supported: v{MAX_FORMAT_VERSION})"))
}

impl Decode<'_> for State {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let format_version = supported_version(object.required("format-version")?)?;
        let state = Self {
            format_version,
            uuid: object.required("table-uuid")?,
            location: object.required("location")?,
            last_updated_ms: object.required("last-updated-ms")?,
            properties: object.or_default("properties")?,
            layout: Layout::read(&mut object, format_version)?,
            history: History::read(&mut object, format_version)?,
            metadata_log: object.or_default("metadata-log")?,
            encryption_keys: object.or_default("encryption-keys")?,
            unknown: object.unknown(),
        };
        // Every commit needs the limit.
        metadata_log_limit(&state.properties)?;
        let updated = state.last_updated_ms;
        check_order("snapshot log", state.history.log.values().map(|entry| entry.timestamp_ms), updated)?;
        check_order("metadata log", state.metadata_log.values().map(|entry| entry.timestamp_ms), updated)?;
        Ok(state)
    }
}

/// The members that are serialised for each document. The lists follow, and are copied.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Head<'a> {
    format_version: u8,
    table_uuid: Uuid,
    location: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_sequence_number: Option<i64>,
    last_updated_ms: i64,
    last_column_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<&'a Schema>,
    current_schema_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_spec: Option<&'a [PartitionField]>,
    default_spec_id: i32,
    last_partition_id: i32,
    default_sort_order_id: i32,
    properties: &'a Properties,
    current_snapshot_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_row_id: Option<i64>,
    refs: &'a BTreeMap<String, SnapshotRef>,
    #[serde(flatten)]
    unknown: &'a Unknown,
}

/// Room for the names of the lists.
const NAMES_LEN: usize = 256;
const SAMPLED_SNAPSHOTS: usize = 16;

impl State {
    fn head<'a>(&'a self, current: &'a Current) -> Head<'a> {
        let Self { format_version: version, layout, history, .. } = self;
        Head {
            format_version: *version,
            table_uuid: self.uuid,
            location: &self.location,
            last_sequence_number: (*version > 1).then_some(history.last_sequence_number),
            last_updated_ms: self.last_updated_ms,
            last_column_id: layout.last_column_id,
            schema: (*version == 1).then_some(&current.schema),
            current_schema_id: layout.current_schema_id,
            partition_spec: (*version == 1).then_some(&current.spec.fields),
            default_spec_id: layout.default_spec_id,
            last_partition_id: layout.last_partition_id,
            default_sort_order_id: layout.default_sort_order_id,
            properties: &self.properties,
            // Readers from before version 3 cannot do without a number.
            current_snapshot_id: history.current_snapshot_id.or((*version < 3).then_some(NO_SNAPSHOT)),
            next_row_id: (*version >= 3).then_some(history.next_row_id),
            refs: &history.refs,
            unknown: &self.unknown,
        }
    }

    /// A copy that does not depend on `document`, the one that this was read from.
    pub fn detached(&self, document: &[u8]) -> Self {
        let mut copy = self.clone();
        let Self { layout, history, metadata_log, encryption_keys, .. } = &mut copy;
        layout.schemas.detach(document);
        layout.specs.detach(document);
        layout.sort_orders.detach(document);
        history.snapshots.detach(document);
        history.statistics.detach(document);
        history.partition_statistics.detach(document);
        history.log.detach(document);
        metadata_log.detach(document);
        encryption_keys.detach(document);
        copy
    }

    /// The length of the lists that are held parsed in full, besides their text.
    fn parsed_lists_len(&self) -> usize {
        let Self { layout, history, .. } = self;
        layout.schemas.text_len()
            + layout.specs.text_len()
            + layout.sort_orders.text_len()
            + history.statistics.text_len()
            + history.partition_statistics.text_len()
            + self.metadata_log.text_len()
            + self.encryption_keys.text_len()
    }

    /// Serialises the document. `source` is the one that this state was read from, and is not needed afterwards.
    pub fn write<'a>(&mut self, current: &Current, source: &'a [u8]) -> Result<Output<'a>> {
        let mut bytes = serde_json::to_vec(&self.head(current))?;
        // Reopens the object.
        bytes.pop();
        let lists_len =
            self.parsed_lists_len() + self.history.snapshots.text_len() + self.history.log.text_len();
        bytes.reserve_exact(lists_len + NAMES_LEN);
        let mut out = Output { source, bytes, copied: Vec::new() };

        let Self { layout, history, .. } = self;
        layout.schemas.write("schemas", &mut out);
        layout.specs.write("partition-specs", &mut out);
        layout.sort_orders.write("sort-orders", &mut out);
        if !self.encryption_keys.0.is_empty() {
            self.encryption_keys.write("encryption-keys", &mut out);
        }
        history.snapshots.write("snapshots", &mut out);
        history.statistics.write("statistics", &mut out);
        history.partition_statistics.write("partition-statistics", &mut out);
        history.log.write("snapshot-log", &mut out);
        self.metadata_log.write("metadata-log", &mut out);
        out.bytes.push(b'}');
        Ok(out)
    }

    /// An estimate of the memory held, apart from the text, which is `document_len` long.
    pub fn heap_size(&self, document_len: usize) -> usize {
        let History { snapshots, log, .. } = &self.history;
        let held_in_full = document_len.saturating_sub(snapshots.text_len() + log.text_len());
        // Every commit asks, so a sample stands for them all.
        let stride = snapshots.0.len() / SAMPLED_SNAPSHOTS + 1;
        let sample = snapshots.0.iter().step_by(stride).map(|item| item.value.heap_size());
        let parsed_snapshots = stride * sample.sum::<usize>();
        held_in_full * crate::json::PARSED_SIZE_FACTOR
            + parsed_snapshots
            + snapshots.heap_size()
            + log.heap_size()
    }
}
