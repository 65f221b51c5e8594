//! Rewrites data files of one partition, and proves that the new files hold the same rows.

use arrow_array::RecordBatch;
use manifest::DataFile;

use crate::deletes::Deleted;
use crate::file_scan::FileScan;
use crate::proof::{GroupProof, Ledger, Receipt};
use crate::row_map::OrderFile;
use crate::sort::Sorter;
use crate::write::Writer;
use crate::{Fault, Input, Layout, NewFiles, Result, Table};

/// Rewrites groups of a table's data files, on one thread.
pub struct Rewriter<'a> {
    pub table: &'a Table<'a>,
    pub new_files: &'a dyn NewFiles,
    pub layout: &'a Layout,
    /// The deletes of the snapshot that is read, as the proof found them.
    pub ledger: &'a Ledger,
    /// The bytes of rows that a sort holds before it spills.
    pub sort_memory: usize,
}

/// Work on a group that has passed its proof.
pub struct Rewritten {
    /// The new data files, without their partition, which is the group's. `None` if the group's own files stay.
    pub outputs: Option<Vec<DataFile>>,
    pub receipt: Receipt,
}

impl Rewriter<'_> {
    /// Calls `file_done` after each input. After an error, no new file is left.
    pub fn rewrite(&self, inputs: &[Input], file_done: impl FnMut()) -> Result<Rewritten> {
        self.rewrite_through(inputs, file_done, |batch| batch)
    }

    /// `step` stands for whatever happens to rows between their reading and their writing.
    pub(crate) fn rewrite_through(
        &self,
        inputs: &[Input],
        mut file_done: impl FnMut(),
        mut step: impl FnMut(RecordBatch) -> RecordBatch,
    ) -> Result<Rewritten> {
        let Self { table, new_files, layout, ledger, sort_memory } = *self;
        let deleted = Deleted::load(table, layout.names.as_ref(), inputs)?;
        let mut proof = GroupProof::new(table, layout, ledger, inputs)?;
        let mut writer = Writer::new(table.metadata, new_files, layout);
        let mut sorter = Sorter::new(table, new_files, layout, &[], sort_memory)?;
        for (at, (input, deleted)) in inputs.iter().zip(&deleted.positions).enumerate() {
            let scan = FileScan::open(table, layout, &input.data)?;
            let (mut tally, mut wanted) = (proof.input(at, scan.file.fields()), scan.projection.wanted());
            // The proof decides for itself which columns count.
            wanted.columns = None;
            scan.file.read(&wanted, |stored| {
                let batch = step(scan.rows(&stored, deleted)?);
                tally(&stored)?;
                table.files.checkpoint()?;
                sorter.as_mut().map_or_else(|| writer.write(&batch), |sorter| sorter.add(&batch))
            })?;
            file_done();
        }
        drop(deleted);
        let sorted = |sorter: Sorter| {
            let mut order = OrderFile::new(new_files)?;
            sorter.finish(|batch, numbers| {
                table.files.checkpoint()?;
                order.write(numbers).and_then(|()| writer.write(&batch))
            })?;
            order.finish()
        };
        let (order, outputs) = (sorter.map(sorted).transpose()?, writer.finish()?);
        let receipt = proof.conclude_rewrite(&outputs, order)?;
        writer.keep();
        Ok(Rewritten { outputs: Some(outputs), receipt })
    }

    /// Works out which rows of `inputs` are deleted, so that one position delete file or vector for each can take the
    /// place of all its deletes. It writes nothing.
    pub fn resolve_deletes(&self, inputs: &[Input]) -> Result<Rewritten> {
        let deleted = Deleted::load(self.table, self.layout.names.as_ref(), inputs)?;
        let deleted = deleted.into_positions(inputs.iter().map(|input| &input.data));
        let receipt =
            GroupProof::new(self.table, self.layout, self.ledger, inputs)?.conclude_deletes(&deleted)?;
        Ok(Rewritten { outputs: None, receipt })
    }

    /// Reads every input and writes nothing, to find all that cannot be rewritten at once. It stops at the first
    /// fault in a delete.
    pub fn faults(&self, inputs: &[Input]) -> Result<Vec<Fault>> {
        let deleted = match Deleted::load(self.table, self.layout.names.as_ref(), inputs) {
            Ok(deleted) => deleted,
            Err(error) => return Ok(vec![error.into_fault()?]),
        };
        let read = |(input, deleted): (&Input, _)| {
            let scan = FileScan::open(self.table, self.layout, &input.data)?;
            let wanted = crate::read::Wanted { columns: None, ..scan.projection.wanted() };
            scan.file.read(&wanted, |stored| scan.rows(&stored, deleted).map(drop))
        };
        inputs
            .iter()
            .zip(&deleted.positions)
            .filter_map(|it| read(it).err())
            .map(crate::Error::into_fault)
            .collect()
    }
}
