//! Writes new rows to data files, by the table's partitioning and in its order.
//!
//! Rows are sorted by partition first, so one file is open at a time however many partitions they fall in.

use arrow_array::RecordBatch;
use manifest::DataFile;
use metadata::{TableMetadata, Transform};
use scan::Value;
use snapshot::{Partitioning, Tuple};

use crate::error::unfit;
use crate::plain::transformed;
use crate::sort::{SortKey, Sorter};
use crate::write::Writer;
use crate::{Layout, LiveFile, NewFiles, Result, Table};

/// Takes rows in any order. If it is dropped unfinished, its files are removed.
pub struct Inserter<'a> {
    sorter: Option<Sorter<'a>>,
    output: Output<'a>,
}

struct Output<'a> {
    layout: &'a Layout,
    partitioning: Partitioning<'a>,
    writer: Writer<'a>,
    /// The partition that is being written.
    tuple: Tuple,
    done: Vec<LiveFile>,
}

impl<'a> Inserter<'a> {
    pub fn new(
        table: &'a Table,
        new_files: &'a dyn NewFiles,
        layout: &'a Layout,
        sort_memory: usize,
    ) -> Result<Self> {
        let (metadata, spec) = (table.metadata, table.metadata.default_spec());
        let (partitioning, writer) =
            (Partitioning::new(metadata, spec.spec_id)?, Writer::new(metadata, new_files, layout));
        let output =
            Output { layout, partitioning, writer, tuple: vec![None; spec.fields.len()], done: Vec::new() };
        Ok(Self { sorter: Sorter::new(table, new_files, layout, &spec.fields, sort_memory)?, output })
    }

    /// Refuses rows that have no place in the table's partitions or order, before they are accepted.
    pub fn check(
        metadata: &TableMetadata,
        layout: &Layout,
        rows: impl FnOnce() -> Result<RecordBatch>,
    ) -> Result<()> {
        let key = SortKey::new(layout, &metadata.default_spec().fields)?;
        if !key.is_empty() {
            Partitioning::new(metadata, metadata.default_spec().spec_id)?;
            key.of(&rows()?)?;
        }
        Ok(())
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        match &mut self.sorter {
            _ if rows.num_rows() == 0 => Ok(()),
            Some(sorter) => sorter.add(rows),
            None => self.output.writer.write(rows),
        }
    }

    /// The new files. Their sequence numbers are still to be given.
    pub fn finish(self) -> Result<Vec<LiveFile>> {
        let Self { sorter, mut output } = self;
        sorter.map_or(Ok(()), |sorter| sorter.finish(|rows, _| output.write(&rows)))?;
        output.end_partition()?;
        output.writer.keep();
        Ok(output.done)
    }
}

impl Output<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let values =
            self.partitioning.spec.fields.iter().map(|field| match self.layout.plain_leaf(field.source_id) {
                Some(leaf) => transformed(&field.transform, &leaf.kind, &self.layout.values(rows, leaf)?),
                None if field.transform == Transform::Void => Ok(vec![None; rows.num_rows()]),
                None => Err(unfit!("The source of the partition field {} is no plain value", field.name)),
            });
        let (columns, mut first) = (values.collect::<Result<Vec<_>>>()?, 0);
        for row in 0..rows.num_rows() {
            if !columns.iter().zip(&self.tuple).all(|(column, value)| is_same(&column[row], value)) {
                self.writer.write(&rows.slice(first, row - first))?;
                self.end_partition()?;
                (first, self.tuple) = (row, columns.iter().map(|column| column[row].clone()).collect());
            }
        }
        self.writer.write(&rows.slice(first, rows.num_rows() - first))
    }

    fn end_partition(&mut self) -> Result<()> {
        let Self { partitioning, tuple, .. } = self;
        let listed = |file| LiveFile {
            file: DataFile { partition: partitioning.values(tuple), ..file },
            partition: (partitioning.spec.spec_id, partitioning.key(tuple)),
            tuple: Ok(tuple.clone()),
            sequence: 0,
            manifest: 0,
            unpartitioned: partitioning.is_single(),
        };
        self.done.extend(self.writer.finish()?.into_iter().map(listed));
        Ok(())
    }
}

/// NaN is one partition, and the two zeros are two.
fn is_same(a: &Option<Value>, b: &Option<Value>) -> bool {
    match (a, b) {
        (Some(Value::Float(a)), Some(Value::Float(b))) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}
