//! Copies a file without some of its rows, and proves the copy.

use std::collections::BTreeSet;

use arrow_schema::{DataType, FieldRef};
use manifest::DataFile;
use metadata::Schema;
use roaring::RoaringBitmap;

use super::Condition;
use crate::error::unfit;
use crate::file_scan::FileScan;
use crate::project::NameMapping;
use crate::proof::{prove_copy, unproven};
use crate::read::{ParquetFile, id_of};
use crate::write::Writer;
use crate::{Error, FaultKind, Layout, LiveFile, NewFiles, Result, Table};

/// The copy has the oldest schema that holds the whole file. Old snapshots read it too, so it must not lose a column that
/// was dropped since, nor widen one.
pub(super) fn data(
    table: &Table,
    new_files: &dyn NewFiles,
    condition: &Condition,
    data: &LiveFile,
    gone: &RoaringBitmap,
) -> Result<Vec<DataFile>> {
    if gone.len().cast_signed() == data.file.record_count {
        return Ok(Vec::new());
    }
    let (names, ids) = (NameMapping::of(table.metadata)?, |it: &Schema| {
        BTreeSet::from_iter(it.all_fields().map(|it| it.id))
    });
    let mut stored = stored_ids(table, names.as_ref(), &data.file)?;
    stored.retain(|id| table.metadata.schemas().any(|schema| schema.field(*id).is_some()));
    let mut outcome = Err(unfit!("No one schema of the table has all of the file's columns"));
    for schema in table.metadata.schemas().filter(|schema| stored.is_subset(&ids(schema))) {
        outcome = Layout::for_copy(table.metadata, schema, data.file.first_row_id.is_some())
            .and_then(|layout| without(table, new_files, &layout, data, gone));
        if !matches!(&outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::Unfit) {
            break;
        }
    }
    for output in outcome.iter().flatten() {
        if !condition.search(table, names.as_ref(), &data.beside(output.clone(), data.sequence))?.is_empty() {
            return Err(unproven("a copy still holds a match"));
        }
    }
    outcome
}

pub(super) fn without(
    table: &Table,
    new_files: &dyn NewFiles,
    layout: &Layout,
    file: &LiveFile,
    gone: &RoaringBitmap,
) -> Result<Vec<DataFile>> {
    let (scan, mut writer) =
        (FileScan::open(table, layout, file)?, Writer::new(table.metadata, new_files, layout));
    scan.file.read(&scan.projection.wanted(), |stored| writer.write(&scan.rows(&stored, gone)?))?;
    let outputs = writer.finish()?;
    prove_copy(table, layout, (file, gone), &outputs)?;
    writer.keep();
    Ok(outputs)
}

/// The ids of a file's fields, at every depth.
pub(super) fn stored_ids(
    table: &Table,
    names: Option<&NameMapping>,
    file: &DataFile,
) -> Result<BTreeSet<i32>> {
    let (opened, mut ids) = (ParquetFile::open(table, file)?, BTreeSet::new());
    let mut pending: Vec<(Option<i32>, &FieldRef)> =
        opened.fields().iter().map(|field| (None, field)).collect();
    while let Some((parent, field)) = pending.pop() {
        let Some(id) = id_of(field).or_else(|| names?.id(parent, field.name())?) else { continue };
        ids.insert(id);
        let children: &[FieldRef] = match field.data_type() {
            DataType::Struct(members) => members,
            DataType::List(element) => std::slice::from_ref(element),
            DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => parts,
            _ => &[],
        };
        pending.extend(children.iter().map(|child| (Some(id), child)));
    }
    Ok(ids)
}
