//! Judges the files that no snapshot has. A writer may be about to commit one, so it stays if it can be shown to be clean.

use std::collections::BTreeSet;

use manifest::{Columns, DataFile, Manifest, PATH_COLUMNS, Walk, read_list};
use roaring::RoaringBitmap;

use super::positions::paths_in_footer;
use super::{Eraser, copy};
use crate::column::is_reserved;
use crate::project::NameMapping;
use crate::read::{ParquetFile, id_of};
use crate::{LiveFile, Packed, Result, Table, paths_in};

impl Eraser<'_> {
    /// The paths that a file names, if it is clean as long as those are. `None` if it may hold something of a match.
    pub fn clear(&self, table: &Table, path: &str) -> Result<Option<Vec<String>>> {
        let judge = || {
            let file = table.open(path)?;
            match &*file.read(0..file.size().min(4))? {
                b"PAR1" => self.clear_parquet(table, path),
                // Statistics are in such files too, and name none.
                b"PFA1" => {
                    Ok(Some(Vec::from_iter(paths_in_footer(table, path)?)).filter(|it| !it.is_empty()))
                }
                b"Obj\x01" => table.parse(path, named_in_avro).map(Some),
                // The part of a load.
                [0xff, 0xff, 0xff, 0xff] => table.parse(path, |bytes| {
                    let leaves = Packed::parse(bytes.to_vec().into())?.leaves(&self.condition.tested)?;
                    Ok(self.condition.matches(&leaves)?.is_empty().then(Vec::new))
                }),
                _ => Ok(None),
            }
        };
        judge().or_else(|error| error.into_fault().map(|_| None))
    }

    fn clear_parquet(&self, table: &Table, path: &str) -> Result<Option<Vec<String>>> {
        let record_count = ParquetFile::rows_in(table, path)?.into();
        let file =
            DataFile { path: path.into(), format: "parquet".into(), record_count, ..DataFile::default() };
        let names = NameMapping::of(table.metadata)?;
        let ids = copy::stored_ids(table, names.as_ref(), &file)?;
        if ids.contains(&PATH_COLUMNS[0]) {
            return Ok((ids.len() == 2).then_some(Vec::from_iter(paths_in(table, &file)?)));
        }
        let is_ours = |field: &arrow_schema::FieldRef| match id_of(field) {
            Some(id) => {
                let is_named =
                    |it: &metadata::Schema| it.field(id).is_some_and(|it| it.name == *field.name());
                is_reserved(id) || table.metadata.schemas().any(is_named)
            }
            None => names.as_ref().is_some_and(|names| names.id(None, field.name()).flatten().is_some()),
        };
        if !ParquetFile::open(table, &file)?.fields().iter().all(is_ours) {
            return Ok(None);
        }
        let file = LiveFile {
            file,
            partition: (-1, Vec::new()),
            tuple: Ok(Vec::new()),
            sequence: 0,
            manifest: 0,
            unpartitioned: true,
        };
        if self.condition.tested.ids.iter().any(|id| ids.contains(id)) {
            return Ok(self.condition.search(table, names.as_ref(), &file)?.is_empty().then(Vec::new));
        }
        let is_leaf = |id: &i32| {
            table
                .metadata
                .schemas()
                .any(|it| it.field(*id).is_some_and(|it| it.field_type.children().is_empty()))
        };
        let leaves: BTreeSet<i32> = ids.into_iter().filter(is_leaf).collect();
        let Some(erased) = self.keys.get(&Vec::from_iter(leaves)) else { return Ok(None) };
        Ok(erased.suspects((table, names.as_ref()), &file, &RoaringBitmap::new())?.is_empty().then(Vec::new))
    }
}

/// What a manifest list or a manifest names.
fn named_in_avro(bytes: &[u8]) -> Result<Vec<String>> {
    if let Ok(rows) = read_list(bytes) {
        return Ok(rows.into_iter().map(|row| row.path).collect());
    }
    Manifest::parse(bytes)?.entries(Columns::NONE).map(|entry| Ok(entry?.file.path)).collect()
}
