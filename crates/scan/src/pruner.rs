//! Decides which manifests and files may hold rows that pass a filter.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use manifest::{DataFile, ManifestContent, ManifestFile};
use metadata::{PrimitiveType, TableMetadata};

use crate::filter::{Filter, Scope, Term, bind};
use crate::partition::Partitioning;
use crate::stats::Stats;
use crate::{Error, Plan, Result};

pub(crate) struct Pruner {
    table: Arc<TableMetadata>,
    filter: Filter<Term>,
    /// The latest type of every primitive column that the table has had.
    types: HashMap<i32, PrimitiveType>,
    /// The spec used last. A projection is as large as the filter, so they are not all kept.
    partitioning: Option<(i32, Arc<Partitioning>)>,
}

impl Pruner {
    pub fn new(table: Arc<TableMetadata>, plan: &Plan) -> Result<Self> {
        let scope = Scope { schema: plan.source.schema(&table)?, case_sensitive: plan.query.case_sensitive };
        let filter =
            plan.query.filter.as_deref().map_or(Ok(Filter::constant(true)), |json| bind(json, scope))?;
        let mut types = HashMap::new();
        for field in table.schemas().chain([table.current_schema()]).flat_map(|schema| schema.all_fields()) {
            if let Some(kind) = field.field_type.as_primitive() {
                types.insert(field.id, kind.clone());
            }
        }
        Ok(Self { table, filter, types, partitioning: None })
    }

    /// The columns whose metrics the filter reads.
    pub fn columns(&self) -> BTreeSet<i32> {
        self.filter.columns()
    }

    pub fn partitioning(&mut self, spec_id: i32) -> Result<Arc<Partitioning>> {
        if let Some((_, partitioning)) = self.partitioning.as_ref().filter(|(id, _)| *id == spec_id) {
            return Ok(partitioning.clone());
        }
        let unknown = || Error::Damaged(format!("the table has no partition spec {spec_id}"));
        let spec = self.table.spec(spec_id).ok_or_else(unknown)?;
        let partitioning =
            Arc::new(Partitioning::new(spec, |column| self.type_of(column).clone(), &self.filter));
        self.partitioning = Some((spec_id, partitioning.clone()));
        Ok(partitioning)
    }

    /// Whether a manifest may list a live file in a matching partition.
    pub fn may_hold(&mut self, manifest: &ManifestFile) -> Result<bool> {
        let is_empty = manifest.added_files == Some(0) && manifest.existing_files == Some(0);
        Ok(!is_empty
            && (self.may_misfile(manifest)
                || self.partitioning(manifest.spec_id)?.may_hold(&manifest.partitions)))
    }

    /// Whether a manifest's partition values may not be its spec's. DuckDB 1.5 lists every position delete under
    /// the table's current spec, with the values of the data file's.
    pub fn may_misfile(&self, manifest: &ManifestFile) -> bool {
        manifest.content == ManifestContent::Deletes && self.table.specs().len() > 1
    }

    /// Whether a data file's metrics allow a matching row.
    pub fn may_match(&self, file: &DataFile) -> bool {
        self.filter.may_match(file)
    }

    /// Whether the metrics of the two files allow an equality delete to equal a row.
    pub fn may_delete_from(&self, delete: &DataFile, data: &DataFile) -> bool {
        delete.equality_ids.iter().flatten().all(|&column| {
            let stats = |file: &DataFile| Stats::of_column(self.type_of(column), column, &file.metrics);
            !self.types.contains_key(&column) || stats(delete).may_overlap(&stats(data))
        })
    }

    fn type_of(&self, column: i32) -> &PrimitiveType {
        self.types.get(&column).unwrap_or(&PrimitiveType::Unknown)
    }
}
