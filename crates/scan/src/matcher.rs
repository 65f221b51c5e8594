//! Which deletes apply to a data file. Scan planning and compaction both decide it here.
//!
//! Each indexes one side by [`Bucket`] and streams the other past it. A shared bucket only makes a pair worth
//! asking about: [`Reach::applies`] gives the answer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use manifest::{DataFile, FileContent, PATH_COLUMNS};

/// A live file, as its manifest lists it.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    /// The file. A position delete file needs its bounds of the [`PATH_COLUMNS`].
    pub file: &'a DataFile,
    /// Its data sequence number.
    pub sequence: i64,
    /// Its spec's id, and bytes that are equal for equal partitions of that spec.
    pub partition: (i32, &'a [u8]),
}

/// A digest of a path, of a partition, or of the whole table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket(u64);

impl Bucket {
    const TABLE: Self = Self(0);

    fn of(what: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(what))
    }

    /// The bucket of a data file's path.
    pub fn of_path(path: &str) -> Self {
        Self::of(path)
    }

    /// The buckets in which a data file's deletes are.
    pub fn of_data(data: Listed) -> [Self; 3] {
        [Self::of_path(&data.file.path), Self::of(data.partition), Self::TABLE]
    }
}

/// The data files from which a delete file or vector can take rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reach {
    /// The one with this path, in whatever partition: writers file deletes under the wrong one.
    File(Arc<str>),
    /// Those whose paths were found in it, in sorted order.
    Files(Arc<[Bucket]>),
    /// Those of its own partition that its bounds leave room for.
    Partition,
    /// All of them.
    Table,
    /// It could not be opened, so its bounds cannot be checked, nor its partition against that of another spec.
    Unknown,
}

impl Reach {
    /// What a delete's manifest says of it, which is enough to plan a scan but not to destroy anything. `None`
    /// for a vector that names no data file. `unpartitioned` describes its spec.
    pub fn declared(delete: &DataFile, unpartitioned: bool) -> Option<Self> {
        match (delete.content, sole_target(delete)) {
            (FileContent::EqualityDeletes, _) if unpartitioned => Some(Self::Table),
            (FileContent::EqualityDeletes, _) => Some(Self::Partition),
            (_, Some(path)) => Some(Self::File(path.into())),
            (_, None) => (!delete.is_vector()).then_some(Self::Partition),
        }
    }

    /// The buckets in which the data files of `delete` are.
    pub fn buckets(&self, delete: Listed) -> Vec<Bucket> {
        match self {
            Self::File(path) => vec![Bucket::of_path(path)],
            Self::Files(paths) => paths.to_vec(),
            Self::Partition => vec![Bucket::of(delete.partition)],
            Self::Table | Self::Unknown => vec![Bucket::TABLE],
        }
    }

    /// Whether `delete`, which has this reach, applies to `data` unless a vector [replaces](is_replaced) it.
    pub fn applies(&self, delete: Listed, data: Listed) -> bool {
        let (path, beside) = (data.file.path.as_str(), delete.partition == data.partition);
        let by_equality = delete.file.content == FileContent::EqualityDeletes;
        let is_older = data.sequence < delete.sequence || (data.sequence == delete.sequence && !by_equality);
        is_older
            && match self {
                Self::File(target) => **target == *path,
                Self::Files(paths) => paths.binary_search(&Bucket::of_path(path)).is_ok(),
                Self::Partition => beside && (by_equality || may_name(delete.file, path)),
                Self::Table => true,
                Self::Unknown => {
                    beside || delete.partition.0 != data.partition.0 || sole_target(delete.file) == Some(path)
                }
            }
    }
}

/// Whether a data file's vector takes the place of `delete`. A vector holds all of its file's position deletes.
pub fn is_replaced(delete: &DataFile) -> bool {
    delete.content == FileContent::PositionDeletes && !delete.is_vector()
}

/// The least and greatest path that a position delete file names, where its writer recorded them.
fn path_bounds(delete: &DataFile) -> [Option<&[u8]>; 2] {
    [&delete.metrics.lower_bounds, &delete.metrics.upper_bounds]
        .map(|bounds| PATH_COLUMNS.iter().find_map(|&id| bounds.get(id)).map(Vec::as_slice))
}

/// The one data file that all of a file's position deletes are said to name.
pub fn sole_target(delete: &DataFile) -> Option<&str> {
    delete.referenced_data_file.as_deref().or_else(|| match path_bounds(delete) {
        [Some(lower), Some(upper)] if lower == upper => std::str::from_utf8(lower).ok(),
        _ => None,
    })
}

/// Whether a position delete file's bounds leave room for `path`.
fn may_name(delete: &DataFile, path: &str) -> bool {
    let ([lower, upper], path) = (path_bounds(delete), path.as_bytes());
    lower.is_none_or(|lower| lower <= path) && upper.is_none_or(|upper| path <= upper)
}
