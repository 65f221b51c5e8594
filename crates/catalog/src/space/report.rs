//! Stored bytes by bucket, namespace and table. Programs read this as JSON, so the fields must keep their names.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Namespace, Table};

/// Stored bytes, by why they are kept.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Bytes {
    /// What a reader of the current state needs.
    pub current_bytes: u64,
    /// Other snapshots and documents, and files that nothing names yet or any more.
    pub history_bytes: u64,
    pub trash_bytes: u64,
    pub dropped_bytes: u64,
    /// The sum of those four.
    pub total_bytes: u64,
    /// What is used too, but counts for another table.
    pub shared_bytes: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub bytes: Bytes,
    pub buckets: Vec<BucketUsage>,
    /// Only the operator is shown this.
    pub server: Option<ServerUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BucketUsage {
    pub name: String,
    pub arn: String,
    #[serde(flatten)]
    pub bytes: Bytes,
    pub namespaces: Vec<NamespaceUsage>,
}

/// A namespace, without those inside it.
#[derive(Debug, Serialize, Deserialize)]
pub struct NamespaceUsage {
    pub namespace: Namespace,
    #[serde(flatten)]
    pub bytes: Bytes,
    pub tables: Vec<TableUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableUsage {
    pub name: String,
    pub id: Uuid,
    pub state: String,
    #[serde(flatten)]
    pub bytes: Bytes,
}

/// What the server stores besides its tables.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ServerUsage {
    /// What nothing needs any more, until reclaim has freed it.
    pub unreclaimed_bytes: u64,
    /// The database, without the small files that it holds.
    pub catalog_bytes: u64,
    /// Those two and all tables.
    pub total_bytes: u64,
}

impl Usage {
    pub(super) fn of(mut tables: Vec<(Table, Bytes)>) -> Self {
        tables.sort_by_cached_key(|(it, _)| {
            (it.bucket.arn(), it.namespace.path(), it.name.clone(), it.created_at)
        });
        let in_bucket = |same: &[(Table, Bytes)]| {
            let namespaces =
                same.chunk_by(|a, b| a.0.namespace == b.0.namespace).filter_map(NamespaceUsage::of);
            let bucket = &same.first()?.0.bucket;
            Some(BucketUsage {
                name: bucket.name.clone(),
                arn: bucket.arn(),
                bytes: sum(same),
                namespaces: namespaces.collect(),
            })
        };
        let buckets = tables.chunk_by(|a, b| a.0.bucket == b.0.bucket).filter_map(in_bucket).collect();
        Self { bytes: sum(&tables), buckets, server: None }
    }
}

impl NamespaceUsage {
    fn of(tables: &[(Table, Bytes)]) -> Option<Self> {
        let row = |(table, bytes): &(Table, Bytes)| TableUsage {
            name: table.name.clone(),
            id: table.id,
            state: table.state.as_str().into(),
            bytes: *bytes,
        };
        let namespace = tables.first()?.0.namespace.clone();
        Some(Self { namespace, bytes: sum(tables), tables: tables.iter().map(row).collect() })
    }
}

fn sum(tables: &[(Table, Bytes)]) -> Bytes {
    let of = |part: fn(&Bytes) -> u64| tables.iter().map(|(_, bytes)| part(bytes)).sum();
    Bytes {
        current_bytes: of(|it| it.current_bytes),
        history_bytes: of(|it| it.history_bytes),
        trash_bytes: of(|it| it.trash_bytes),
        dropped_bytes: of(|it| it.dropped_bytes),
        total_bytes: of(|it| it.total_bytes),
        shared_bytes: of(|it| it.shared_bytes),
    }
}
