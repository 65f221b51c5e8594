//! What an erasure reports. It holds counts and names, and never a value of a row.

use serde::{Deserialize, Serialize};

/// How an erasure ended or, of a dry run, what it would touch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ErasureReceipt {
    pub dry_run: bool,
    /// The table itself, and then its copies.
    pub tables: Vec<Erased>,
    /// The restricted mirrors that are built anew.
    pub rebuilt: Vec<Subject>,
    pub left: Vec<Left>,
    /// When the continuous backup has forgotten, if there is one.
    pub backup_forgets_at_ms: Option<i64>,
    /// Whether the records are in PostgreSQL, whose own files and backups are beyond reach.
    pub has_postgres: bool,
}

/// A table, with its name if the caller may know that.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Subject {
    pub arn: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// What went from one table.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Erased {
    pub table: Subject,
    /// The matches in the current snapshot.
    pub rows: u64,
    /// Those in all files, with deleted and earlier versions.
    pub stored_rows: u64,
    /// The keys that no row has, and the place of the first among those that were given, from 1.
    pub unmatched_keys: u64,
    pub first_unmatched_key: Option<u32>,
    pub snapshots: u64,
    pub data_files: u64,
    pub delete_files: u64,
    pub statistics_files: u64,
    /// Old metadata, uploads that did not complete, and other files that no snapshot has.
    pub other_files: u64,
    pub trashed_files: u64,
}

/// Something that may still hold what was to be erased.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Left {
    pub kind: LeftKind,
    pub table: Subject,
    /// In words, with what to do. The change log does not get it, since it may quote a file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftKind {
    UnreadableFiles,
    RenamedColumn,
    LinkedFiles,
    SharedFiles,
    WaitingRows,
    Copy,
    DroppedTable,
    Keys,
}

impl ErasureReceipt {
    /// For the change log, which all readers of the table see.
    pub(super) fn without_names(mut self) -> Self {
        let tables = self.tables.iter_mut().map(|it| &mut it.table).chain(&mut self.rebuilt);
        tables.chain(self.left.iter_mut().map(|it| &mut it.table)).for_each(|table| table.name = None);
        self.left.iter_mut().for_each(|left| left.reason.clear());
        self
    }
}
