//! A table's metadata document.

mod abridged;
mod append;
mod attachment;
mod change;
mod commit;
mod create;
mod follow;
mod history;
mod history_edit;
mod index;
mod layout;
mod log;
mod requirement;
mod rollback;
mod snapshot;
mod state;
mod succession;
mod total_size;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

pub use self::append::{
    COMPACTED_AT, COMPACTION_MARK, Chain, LoneAppend, ROW_EXPIRY_MARK, Rebase, UNDO_MARK,
};
pub use self::change::TableChange;
pub use self::create::NewTable;
use self::index::SnapshotIndex;
use self::layout::Current;
pub use self::log::SnapshotLogEntry;
use self::snapshot::SnapshotJson;
pub use self::snapshot::{MAIN_BRANCH, Operation, RefKind, Snapshot, SnapshotRef};
use self::state::State;
use crate::json::Json;
use crate::{PartitionSpec, Properties, Result, Schema, SortOrder, location};

/// The latest format version that is read and written.
pub const MAX_FORMAT_VERSION: u8 = 3;
const DEFAULT_FORMAT_VERSION: u8 = 2;

/// One version of a table's `metadata.json`: its text, and what is known of it. Java can read every one.
pub struct TableMetadata {
    json: Bytes,
    state: State,
    current: Current,
    index: SnapshotIndex,
    copied: Vec<(Range<usize>, usize)>,
}

impl TableMetadata {
    fn new(json: Bytes, state: State, current: Current) -> Self {
        Self { json, state, current, index: SnapshotIndex::default(), copied: Vec::new() }
    }

    /// Reads and checks a document that is not compressed.
    pub fn parse(json: Bytes) -> Result<Self> {
        let state: State = Json::document(&json)?.read()?;
        let current = state.layout.check()?;
        Ok(Self::new(json, state, current))
    }

    /// Checks that the document belongs at `location` and sends no writer elsewhere.
    pub fn check_placement(&self, location: &str) -> Result<()> {
        location::check_placement(location, &self.state.location, &self.state.properties)
    }

    /// The document's text.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    /// The parts of the text that a commit took unchanged from its base's, each with where it starts there.
    pub fn copied(&self) -> &[(Range<usize>, usize)] {
        &self.copied
    }

    /// An estimate of the memory that this holds, the text included.
    pub fn heap_size(&self) -> usize {
        self.json.len() + self.state.heap_size(self.json.len())
    }

    /// The UUID by which clients tell this table from another of the same name.
    pub fn uuid(&self) -> Uuid {
        self.state.uuid
    }

    /// The location under which the table's files lie.
    pub fn location(&self) -> &str {
        &self.state.location
    }

    /// What the keys of its files are relative to: its location, without any [`FOLDER`](crate::FOLDER).
    pub fn root(&self) -> &str {
        location::root_of(&self.state.location)
    }

    /// From 1 to [`MAX_FORMAT_VERSION`].
    pub fn format_version(&self) -> u8 {
        self.state.format_version
    }

    /// When the document was made, in milliseconds since 1970.
    pub fn last_updated_ms(&self) -> i64 {
        self.state.last_updated_ms
    }

    /// The highest sequence number given out; 0 in format version 1.
    pub fn last_sequence_number(&self) -> i64 {
        self.state.history.last_sequence_number
    }

    /// The lowest row id not given out; 0 before format version 3.
    pub fn next_row_id(&self) -> i64 {
        self.state.history.next_row_id
    }

    /// The highest field id that was given out.
    pub fn last_column_id(&self) -> i32 {
        self.state.layout.last_column_id
    }

    /// The value of one property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.state.properties.get(name).map(String::as_str)
    }

    /// All properties.
    pub fn properties(&self) -> &Properties {
        &self.state.properties
    }

    /// The paths of the earlier documents that are still logged, oldest first.
    pub fn metadata_log(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.state.metadata_log.values().map(|entry| entry.metadata_file.as_str())
    }

    /// The paths of the statistics files, those of partitions included.
    pub fn statistics_paths(&self) -> impl Iterator<Item = &str> {
        let history = &self.state.history;
        let files = history.statistics.values().map(|statistics| &statistics.file);
        files
            .chain(history.partition_statistics.values().map(Arc::as_ref))
            .map(|file| file.statistics_path.as_str())
    }

    /// The entry of `statistics` for the snapshot with this id.
    pub fn statistics(&self, id: i64) -> Option<serde_json::Value> {
        let entry = self.state.history.statistics.values().find(|entry| entry.file.snapshot_id == id)?;
        serde_json::to_value(&**entry).ok()
    }

    /// All snapshots, in the order in which they were added.
    pub fn snapshots(&self) -> impl DoubleEndedIterator<Item = &Snapshot> + ExactSizeIterator {
        self.state.history.snapshots.values().map(Arc::as_ref)
    }

    /// The snapshot with this id.
    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.index.find(&self.state.history.snapshots, id).map(|item| &*item.value)
    }

    /// The snapshot that readers see by default.
    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.state.history.current_snapshot_id?)
    }

    /// The snapshot with this id, then its parent, and so on while they are retained.
    ///
    /// Ends even if a writer has made the parents form a circle.
    pub fn ancestors(&self, id: i64) -> impl Iterator<Item = &Snapshot> {
        let chain = std::iter::successors(self.snapshot(id), |snapshot| self.snapshot(snapshot.parent_id?));
        chain.take(self.snapshots().len())
    }

    /// The summary of the snapshot with this id, read from the text.
    pub fn summary(&self, id: i64) -> Option<Properties> {
        let text = self.index.find(&self.state.history.snapshots, id)?.text(&self.json);
        let snapshot: SnapshotJson = Json::checked(text).and_then(Json::read).ok()?;
        Some(snapshot.summary.0.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// When `main` moved, oldest first.
    pub fn snapshot_log(&self) -> impl DoubleEndedIterator<Item = &SnapshotLogEntry> + ExactSizeIterator {
        self.state.history.log.values()
    }

    /// Branches and tags by name.
    pub fn refs(&self) -> &BTreeMap<String, SnapshotRef> {
        &self.state.history.refs
    }

    /// All schemas.
    pub fn schemas(&self) -> impl DoubleEndedIterator<Item = &Schema> + ExactSizeIterator {
        self.state.layout.schemas.values().map(Arc::as_ref)
    }

    /// The schema with this id.
    pub fn schema(&self, id: i32) -> Option<&Schema> {
        self.state.layout.schema(id).map(Arc::as_ref)
    }

    /// The schema that new files are written with.
    pub fn current_schema(&self) -> &Schema {
        &self.current.schema
    }

    /// All partition specs.
    pub fn specs(&self) -> impl DoubleEndedIterator<Item = &PartitionSpec> + ExactSizeIterator {
        self.state.layout.specs.values().map(Arc::as_ref)
    }

    /// The partition spec with this id.
    pub fn spec(&self, id: i32) -> Option<&PartitionSpec> {
        self.state.layout.spec(id).map(Arc::as_ref)
    }

    /// The partition spec that new files are written with.
    pub fn default_spec(&self) -> &PartitionSpec {
        &self.current.spec
    }

    /// The order in which new files are written.
    pub fn default_sort_order(&self) -> &SortOrder {
        &self.current.sort_order
    }
}

/// Leaves out the contents, which are large and may hold secrets.
impl fmt::Debug for TableMetadata {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "TableMetadata({}, {} bytes)", self.uuid(), self.json.len())
    }
}
