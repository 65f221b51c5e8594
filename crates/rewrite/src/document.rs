//! A table's `metadata.json`. It is changed by splicing, so every byte that is not a path or a total stays.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::place::{WHOLE_BYTES, absolute};
use crate::{Error, Place, Prefix, Result, Variables};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const NEWEST_FORMAT: u8 = 3;

/// A metadata document of format v1 to v3.
pub struct Document {
    url: String,
    json: String,
    gzipped: bool,
    pub(crate) location: String,
    pub(crate) uuid: Option<String>,
    /// The paths of the earlier documents, oldest first.
    pub(crate) log: Vec<String>,
    pub(crate) lists: Vec<List>,
    /// The manifests that v1 snapshots name without a list.
    pub(crate) manifests: BTreeSet<String>,
    /// Paths and sizes.
    pub(crate) statistics: Vec<(String, u64)>,
}

/// A snapshot's manifest list, and what the snapshot says of it. A number that it leaves out is 0.
pub(crate) struct List {
    pub path: String,
    pub snapshot: i64,
    pub parent: Option<i64>,
    pub is_append: bool,
    pub added_data_files: u64,
    pub total_data_files: u64,
}

/// By how many bytes the files of a snapshot or manifest have grown.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Growth {
    pub live: i64,
    pub added: i64,
}

/// What to change in a document.
pub(crate) struct Edit<'a> {
    pub from: &'a Prefix,
    pub to: &'a Prefix,
    /// By snapshot id.
    pub growth: &'a HashMap<i64, Growth>,
    /// Whether this is to be the first document of a table at `to`, and so has no log.
    pub afresh: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline<'a> {
    format_version: u8,
    /// Tells a table from a view.
    #[serde(rename = "last-column-id")]
    _last_column_id: IgnoredAny,
    table_uuid: Option<String>,
    #[serde(borrow)]
    location: &'a RawValue,
    properties: Option<HashMap<String, &'a RawValue>>,
    snapshots: Option<Vec<Snapshot<'a>>>,
    metadata_log: Option<&'a RawValue>,
    statistics: Option<Vec<Statistics<'a>>>,
    partition_statistics: Option<Vec<Statistics<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot<'a> {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    #[serde(borrow)]
    manifest_list: Option<&'a RawValue>,
    manifests: Option<Vec<&'a RawValue>>,
    summary: Option<Summary<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Summary<'a> {
    #[serde(borrow)]
    operation: Option<&'a RawValue>,
    total_data_files: Option<&'a RawValue>,
    added_data_files: Option<&'a RawValue>,
    total_files_size: Option<&'a RawValue>,
    added_files_size: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Statistics<'a> {
    #[serde(borrow)]
    statistics_path: &'a RawValue,
    #[serde(default)]
    file_size_in_bytes: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry<'a> {
    #[serde(borrow)]
    metadata_file: &'a RawValue,
}

impl<'a> Outline<'a> {
    fn log(&self) -> Result<Vec<&'a RawValue>> {
        let entries: Vec<LogEntry<'a>> = serde_json::from_str(self.metadata_log.map_or("[]", RawValue::get))?;
        Ok(entries.into_iter().map(|entry| entry.metadata_file).collect())
    }

    fn snapshots(&self) -> &[Snapshot<'a>] {
        self.snapshots.as_deref().unwrap_or_default()
    }

    fn statistics(&self) -> impl Iterator<Item = &Statistics<'a>> {
        self.statistics.iter().chain(&self.partition_statistics).flatten()
    }

    /// Every path but the location and those of the log.
    fn paths(&self) -> Vec<&'a RawValue> {
        let property = |name: &&str| self.properties.as_ref()?.get(*name).copied();
        let mut paths: Vec<_> = metadata::PATH_PROPERTIES.iter().filter_map(property).collect();
        paths.extend(self.statistics().map(|file| file.statistics_path));
        for snapshot in self.snapshots() {
            paths.extend(snapshot.manifest_list);
            paths.extend(snapshot.manifests.iter().flatten().copied());
        }
        paths
    }
}

impl Snapshot<'_> {
    fn list(&self, path: String) -> List {
        let summary = self.summary.unwrap_or_default();
        List {
            path,
            snapshot: self.snapshot_id,
            parent: self.parent_snapshot_id,
            is_append: summary.operation.is_some_and(|it| it.get() == r#""append""#),
            added_data_files: summary.added_data_files.and_then(number).unwrap_or(0),
            total_data_files: summary.total_data_files.and_then(number).unwrap_or(0),
        }
    }
}

/// A summary's numbers are strings.
fn number(raw: &RawValue) -> Option<u64> {
    text(raw).ok()?.parse().ok()
}

fn text(raw: &RawValue) -> Result<String> {
    Ok(serde_json::from_str(raw.get())?)
}

impl Document {
    /// Reads the document at a path or URL.
    pub fn open(url: &str, aws: &Variables) -> Result<Self> {
        let url = absolute(url)?;
        let (folder, name) = url.rsplit_once('/').ok_or_else(|| Error::Missing(url.clone()))?;
        Self::read(&Place::open(&format!("{folder}/"), aws)?, name)
    }

    pub(crate) fn read(place: &Place, key: &str) -> Result<Self> {
        let (url, file) = (place.url().join(key), place.read(key)?);
        Self::parse(url.clone(), file.into()).map_err(|cause| Error::within(url, cause))
    }

    pub(crate) fn parse(url: String, file: Vec<u8>) -> Result<Self> {
        let gzipped = file.starts_with(&GZIP_MAGIC);
        // PyIceberg compresses a file twice if its name ends in `.gz`.
        let json = inflate(file)
            .and_then(inflate)
            .and_then(|json| String::from_utf8(json).map_err(io::Error::other));
        let json = json.map_err(|cause| Error::Damaged(format!("not a table's metadata: {cause}")))?;
        let outline: Outline<'_> = serde_json::from_str(&json)?;
        if outline.format_version > NEWEST_FORMAT {
            return Err(Error::Damaged(format!(
                "format version {} is not supported",
                outline.format_version
            )));
        }
        let (mut lists, mut manifests) = (Vec::new(), Vec::new());
        for snapshot in outline.snapshots() {
            match snapshot.manifest_list {
                Some(list) => lists.push(snapshot.list(text(list)?)),
                None => manifests.extend(snapshot.manifests.iter().flatten().copied()),
            }
        }
        let sized = |file: &Statistics<'_>| Ok((text(file.statistics_path)?, file.file_size_in_bytes));
        Ok(Self {
            location: text(outline.location)?,
            log: outline.log()?.into_iter().map(text).collect::<Result<_>>()?,
            manifests: manifests.into_iter().map(text).collect::<Result<_>>()?,
            statistics: outline.statistics().map(sized).collect::<Result<_>>()?,
            uuid: outline.table_uuid,
            lists,
            url,
            gzipped,
            json,
        })
    }

    /// Where the document was read.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its text.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The changed document. Unless it starts afresh, under a new name, it is compressed as it was.
    pub(crate) fn rewrite(&self, edit: &Edit<'_>) -> Result<Vec<u8>> {
        let json = self.splice(edit).map_err(|cause| Error::within(&self.url, cause))?;
        if edit.afresh || !self.gzipped {
            return Ok(json.into());
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        let packed = encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish());
        packed.map_err(|cause| Error::within(&self.url, cause))
    }

    fn splice(&self, edit: &Edit<'_>) -> Result<String> {
        let outline: Outline<'_> = serde_json::from_str(&self.json)?;
        let (mut paths, mut changes) = (Vec::new(), Vec::new());
        if edit.afresh {
            changes.push((outline.location, serde_json::to_string(&edit.to.to_string())?));
            changes.extend(outline.metadata_log.map(|log| (log, "[]".into())));
        } else {
            paths.push(outline.location);
            paths.extend(outline.log()?);
        }
        for path in paths.into_iter().chain(outline.paths()) {
            changes.push((path, serde_json::to_string(&edit.from.replace(&text(path)?, edit.to)?)?));
        }
        for snapshot in outline.snapshots() {
            if let (Some(summary), Some(growth)) = (&snapshot.summary, edit.growth.get(&snapshot.snapshot_id))
            {
                changes.extend(grown(summary.total_files_size, growth.live));
                changes.extend(grown(summary.added_files_size, growth.added));
            }
        }
        // Each raw value is a slice of the document, so its address says where it is.
        changes.sort_by_key(|(old, _)| old.get().as_ptr());
        let (mut out, mut copied) = (String::with_capacity(self.json.len()), 0);
        for (old, new) in changes {
            let start = old.get().as_ptr().addr() - self.json.as_ptr().addr();
            out.extend([&self.json[copied..start], &new]);
            copied = start + old.get().len();
        }
        Ok(out + &self.json[copied..])
    }
}

/// A summary's total with `growth` added.
fn grown(total: Option<&RawValue>, growth: i64) -> Option<(&RawValue, String)> {
    let total = total.filter(|_| growth != 0)?;
    let sum = number(total)?.checked_add_signed(growth)?;
    Some((total, format!("\"{sum}\"")))
}

fn inflate(file: Vec<u8>) -> io::Result<Vec<u8>> {
    if !file.starts_with(&GZIP_MAGIC) {
        return Ok(file);
    }
    let mut json = Vec::new();
    if MultiGzDecoder::new(&file[..]).take(WHOLE_BYTES + 1).read_to_end(&mut json)? as u64 > WHOLE_BYTES {
        return Err(io::Error::other(format!("it inflates to more than {WHOLE_BYTES} bytes")));
    }
    Ok(json)
}
