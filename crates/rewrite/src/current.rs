//! The rows that a table has now, as a table of one snapshot without deletes.
//!
//! A data file that a delete applies to, or that may hold a dropped column, is written anew by the row engine, with its
//! proof. The others are copied.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use manifest::{Columns, DataFile, Entry, ManifestContent, ManifestFile, Walk};
use metadata::{CommitContext, TableChange, TableMetadata};
use rows::proof::{Ledger, Opened};
use rows::{DeleteIndex, Layout, Listing, Order, Rewriter, Table, TargetCache};
use serde_json::json;
use snapshot::{ManifestWriter, NewSnapshot, Partitioning};

use crate::row_files::Overlay;
use crate::{Document, Error, Origin, Result, Rewritten, Sink, Transfer, parallel, repair};

/// What each thread may hold of footers, decompressed pages and deletes.
const READ_MEMORY: usize = 1 << 30;
const FILE_BYTES: u64 = 512 << 20;
const MANIFEST_BYTES: usize = 8 << 20;

/// By the path of a data file that has deleted rows, the files that take its place.
type Replacements = HashMap<String, Vec<DataFile>>;

pub(crate) fn rewrite(transfer: &Transfer, document: &Document) -> Result<Rewritten> {
    let old = TableMetadata::parse(document.json().to_owned().into())?;
    let empty =
        TableMetadata::parse(repair::emptied(document, transfer.target.url())?.json().to_owned().into())?;
    let Some(head) = old.current_snapshot() else {
        return Ok(Rewritten { json: empty.json().to_vec(), ..Rewritten::default() });
    };
    let (table, target) = (transfer.source.bucket(old.root()).clone(), transfer.target.clone());
    let files = Arc::new(Overlay { table, target, created: Default::default() });
    let table = Table::new(&old, files.clone(), READ_MEMORY);
    let listing = Listing::of(&table, head)?;
    let replacements = apply_deletes(transfer, &table, &listing, &files)?;
    let mut writer = SnapshotWriter {
        transfer,
        empty: &empty,
        id: snapshot::new_snapshot_id(),
        written: Vec::new(),
        files: 0,
        rows: 0,
        bytes: 0,
    };
    let mut by_spec = BTreeMap::<i32, Vec<&ManifestFile>>::new();
    for manifest in listing.manifests.iter().filter(|it| it.content == ManifestContent::Data) {
        by_spec.entry(manifest.spec_id).or_default().push(manifest);
    }
    for (spec_id, manifests) in by_spec {
        writer.write_manifests(&table, &Partitioning::new(&old, spec_id)?, &manifests, &replacements)?;
    }
    let json = writer.commit(head.timestamp_ms)?;
    Ok(Rewritten { json, files: transfer.take_unchanged(), ..Rewritten::default() })
}

fn apply_deletes(
    transfer: &Transfer,
    table: &Table,
    listing: &Listing,
    files: &Arc<Overlay>,
) -> Result<Replacements> {
    let (metadata, deletes) =
        (table.metadata, DeleteIndex::new(table, listing.deletes()?, &TargetCache::new(0))?);
    if let Some(fault) = deletes.unread.values().next() {
        return Err(Error::Invalid(fault.to_string()));
    }
    let current = metadata.current_schema();
    let has_dropped = current.all_fields().count() < usize::try_from(metadata.last_column_id()).unwrap_or(0);
    let mut inputs = Vec::new();
    listing.for_each_data_file(|data| {
        let applying = deletes.matching(&data);
        inputs.extend((has_dropped || !applying.is_empty()).then(|| deletes.input(data, &applying)));
        Ok(())
    })?;
    if inputs.is_empty() {
        return Ok(Replacements::new());
    }
    let ledger = &Ledger::new(table, &deletes.all, &Opened::default())?;
    let layout = &Layout::new(metadata, Order::Unsorted, FILE_BYTES)?;
    let replaced = parallel::map(transfer.progress, "Applying deletes", &inputs, |input| {
        let table = &Table::new(metadata, files.clone(), READ_MEMORY);
        let rewriter = Rewriter { table, new_files: &**files, layout, ledger, sort_memory: 0 };
        let outputs = rewriter.rewrite(std::slice::from_ref(input), || ())?.outputs.into_iter().flatten();
        let placed = |file: DataFile| {
            transfer.count(file.size.unsigned_abs());
            let path = transfer.target.url().join(&Overlay::key_of(&file.path));
            DataFile { path, partition: input.data.file.partition.clone(), ..file }
        };
        Ok((input.data.file.path.clone(), outputs.map(placed).collect()))
    })?;
    Ok(replaced.into_iter().collect())
}

/// Writes the one snapshot of the new table.
struct SnapshotWriter<'a> {
    transfer: &'a Transfer<'a>,
    empty: &'a TableMetadata,
    id: i64,
    written: Vec<ManifestFile>,
    files: i64,
    rows: i64,
    bytes: i64,
}

impl SnapshotWriter<'_> {
    /// Entries keep their sequence numbers and row ids.
    fn write_manifests(
        &mut self,
        table: &Table,
        partitioning: &Partitioning,
        old: &[&ManifestFile],
        replacements: &Replacements,
    ) -> Result<()> {
        let start =
            || ManifestWriter::new(table.metadata.format_version(), partitioning, ManifestContent::Data);
        let (mut open, mut files_before) = (start()?, self.files);
        for manifest in old {
            let mut entries = Vec::new();
            table.for_each_live(manifest, Columns::All, |entry| {
                entries.push(entry);
                Ok(())
            })?;
            for Entry { file, sequence_number, .. } in entries {
                for file in
                    replacements.get(&file.path).map_or_else(|| self.copied(file), |new| Ok(new.clone()))?
                {
                    (self.files, self.rows, self.bytes) = (
                        self.files + 1,
                        self.rows.saturating_add(file.record_count),
                        self.bytes.saturating_add(file.size),
                    );
                    open.add(&Entry {
                        snapshot_id: Some(self.id),
                        sequence_number,
                        file,
                        ..Entry::default()
                    })?;
                }
            }
            if open.size() >= MANIFEST_BYTES {
                self.close(std::mem::replace(&mut open, start()?))?;
                files_before = self.files;
            }
        }
        if self.files > files_before { self.close(open) } else { Ok(()) }
    }

    fn copied(&self, file: DataFile) -> Result<Vec<DataFile>> {
        let key = self.transfer.source.key(&file.path)?;
        self.transfer.unchanged(&key, file.size.unsigned_abs())?;
        Ok(vec![DataFile { path: self.transfer.target.url().join(&key), ..file }])
    }

    fn close(&mut self, manifest: ManifestWriter) -> Result<()> {
        let key = format!("metadata/{}-m{}.avro", self.id, self.written.len());
        let (bytes, row) = manifest.finish(self.transfer.target.url().join(&key))?;
        self.written.push(row);
        self.transfer.rewritten(&key, &bytes)
    }

    /// Writes the manifest list, and gives the document.
    fn commit(self, timestamp_ms: i64) -> Result<Vec<u8>> {
        let Self { transfer, empty, id, written, files, rows, bytes } = self;
        let [files, rows, bytes] = [files, rows, bytes].map(|count| count.to_string());
        let summary = json!({
            "operation": "append",
            "added-data-files": files, "added-records": rows, "added-files-size": bytes,
            "total-data-files": files, "total-records": rows, "total-files-size": bytes,
            "total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
        });
        let key = format!("metadata/snap-{id}.avro");
        let list_path = &transfer.target.url().join(&key);
        let (list, updates) = snapshot::write_list(
            empty,
            &NewSnapshot { id, timestamp_ms, list_path, summary, written: &written, kept: &[] },
        )?;
        transfer.rewritten(&key, &list)?;
        let change: TableChange =
            serde_json::from_str(&json!({"requirements": [], "updates": updates}).to_string())?;
        let context = CommitContext {
            now_ms: empty.last_updated_ms(),
            location: empty.location(),
            base_metadata_location: None,
        };
        Ok(TableMetadata::commit(Some(empty), &change, &context)?.as_ref().unwrap_or(empty).json().to_vec())
    }
}
