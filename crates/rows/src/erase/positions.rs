//! Makes position deletes and vectors follow their rows into the copies.
//!
//! A path may hold partition values. So a delete file is also written again if it names a file that no snapshot has.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use manifest::{DataFile, Walk, puffin};
use roaring::RoaringBitmap;

use super::Eraser;
use crate::deletes::positions::{for_each_run, read_vector};
use crate::write::write_positions;
use crate::{Error, LiveFile, Result, Table, identity, paths_in};

impl Eraser<'_> {
    /// `deletes` are new, and in the order of their paths.
    pub(super) fn remap(&mut self, table: &Table, deletes: Vec<LiveFile>) -> Result<()> {
        for entries in deletes.chunk_by(|a, b| a.file.path == b.file.path) {
            if let Err(error) = self.remap_file(table, entries) {
                let fault = error.into_fault()?;
                entries.iter().for_each(|entry| drop(self.replaced.remove(&identity(&entry.file))));
                self.opaque.extend(entries.iter().map(|entry| (entry.clone(), fault.clone())));
            }
        }
        // Rows that such a file deletes would come back.
        let may_apply = |delete: &LiveFile| {
            !self.holders.is_empty()
                && delete.declared_target().is_none_or(|it| self.holders.contains_key(it))
        };
        let blocking = self.opaque.iter().find(|(delete, _)| may_apply(delete));
        blocking.map_or(Ok(()), |(_, fault)| Err(Error::Fault(fault.clone())))
    }

    /// `entries` are a position delete file, or vectors of one Puffin file.
    fn remap_file(&mut self, table: &Table, entries: &[LiveFile]) -> Result<()> {
        let Some(LiveFile { file, .. }) = entries.first() else { return Ok(()) };
        let stays =
            |path: &String| !self.holders.contains_key(path) && self.known.contains(&(path.clone(), None));
        if file.is_vector() {
            let mut own = entries.iter().map(|entry| &entry.file.referenced_data_file);
            if own.all(|it| it.as_ref().is_some_and(stays))
                && paths_in_footer(table, &file.path).is_ok_and(|all| all.iter().all(stays))
            {
                return Ok(());
            }
            for LiveFile { file, .. } in entries {
                let rows = read_vector(table, file)?;
                self.replace(table, file, file.referenced_data_file.clone().map(|target| (target, rows)))?;
            }
            return Ok(());
        }
        // One that names several files is split, since DuckDB 1.5 spoils its entry in a manifest that we have written.
        if let [target] = &Vec::from_iter(paths_in(table, file)?)[..]
            && stays(target)
        {
            self.targets.insert(file.path.clone(), target.clone());
            return Ok(());
        }
        let mut all = BTreeMap::<String, RoaringBitmap>::new();
        for_each_run(table, file, |path, rows| {
            all.entry(path.into())
                .or_default()
                .extend(rows.iter().filter_map(|row| u32::try_from(*row).ok()));
            Ok(())
        })?;
        self.replace(table, file, all)
    }

    fn replace(
        &mut self,
        table: &Table,
        delete: &DataFile,
        deleted: impl IntoIterator<Item = (String, RoaringBitmap)>,
    ) -> Result<()> {
        let mut outputs = Vec::new();
        for (target, rows) in deleted.into_iter().flat_map(|(target, rows)| self.moved(target, rows)) {
            if let Some(new_files) = self.new_files.filter(|_| !rows.is_empty()) {
                outputs.push(write_positions(
                    table.metadata,
                    new_files,
                    (&target, &rows),
                    delete.is_vector(),
                )?);
            }
        }
        self.replaced.insert(identity(delete), outputs);
        Ok(())
    }

    /// Where these rows of a data file are now.
    fn moved(&self, path: String, rows: RoaringBitmap) -> Vec<(String, RoaringBitmap)> {
        let old = (path, None);
        let (Some(holder), Some(outputs)) = (self.holders.get(&old.0), self.replaced.get(&old)) else {
            return Vec::from_iter(self.known.contains(&old).then(|| (old.0.clone(), rows)));
        };
        let (kept, mut end) = (rows - &holder.gone, 0);
        let in_output = |output: &DataFile| {
            let first = end;
            end += output.record_count.unsigned_abs();
            let numbers = kept.iter().map(|row| u64::from(row) - holder.gone.rank(row));
            let within = numbers.filter(|number| (first..end).contains(number));
            (output.path.clone(), within.map(|number| (number - first) as u32).collect())
        };
        outputs.iter().map(in_output).collect()
    }
}

/// The data files that the vectors of a Puffin file are for.
pub(super) fn paths_in_footer(table: &Table, path: &str) -> Result<HashSet<String>> {
    let paths = RefCell::new(HashSet::new());
    let note = |target: &str| {
        paths.borrow_mut().insert(target.to_owned());
        Ok(String::new())
    };
    table.parse(path, |bytes| puffin::relocate::<Error>(bytes, note))?;
    Ok(paths.into_inner())
}
