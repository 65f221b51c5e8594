//! One partition spec's part in a scan: its field types, and the filter projected onto it.

use manifest::{DataFile, FieldSummary, FileContent, PartitionValue};
use metadata::{PartitionField, PartitionSpec, PrimitiveType, Transform};
use serde_json::Value as Json;

use crate::filter::{Filter, Term, Test};
use crate::stats::Stats;
use crate::transform::{project, result_type};
use crate::value::{Value, to_json};
use crate::{Error, Result};

/// A test is carried onto at most this many fields of its column, since each copy may hold a large set.
const FIELDS_PER_TEST: usize = 8;

pub(crate) struct Partitioning {
    /// The id and type of each field.
    fields: Vec<(i32, PrimitiveType)>,
    /// Tests of the fields, by position.
    filter: Filter<usize>,
    /// Whether every row falls in one partition.
    pub is_single: bool,
}

impl Partitioning {
    pub fn new(spec: &PartitionSpec, type_of: impl Fn(i32) -> PrimitiveType, filter: &Filter<Term>) -> Self {
        let typed = |field: &PartitionField| {
            (field.field_id, result_type(&field.transform, &type_of(field.source_id)))
        };
        let filter = filter.map(&mut |term, test| {
            let on_column =
                spec.fields.iter().enumerate().filter(|(_, field)| field.source_id == term.column);
            let tests = on_column.filter_map(|(at, field)| Some(Filter::Test(at, onto(field, term, test)?)));
            Filter::All(tests.take(FIELDS_PER_TEST).collect())
        });
        let is_single = spec.fields.iter().all(|field| field.transform == Transform::Void);
        Self { fields: spec.fields.iter().map(typed).collect(), filter, is_single }
    }

    /// Whether a manifest with these summaries may list a matching file.
    pub fn may_hold(&self, summaries: &[FieldSummary]) -> bool {
        summaries.len() != self.fields.len() || self.may_pass(summaries.iter(), Stats::of_summary)
    }

    /// Whether a file's partition may hold a matching row.
    pub fn may_match(&self, file: &DataFile) -> bool {
        self.may_pass(self.values(file), |kind, value| {
            value.map_or_else(Stats::default, |value| Stats::of_partition(kind, value))
        })
    }

    fn may_pass<T>(
        &self,
        known: impl Iterator<Item = T>,
        stats: impl Fn(&PrimitiveType, T) -> Stats,
    ) -> bool {
        let stats: Vec<_> =
            self.fields.iter().zip(known).map(|((_, kind), known)| stats(kind, known)).collect();
        self.filter.holds(&|at, test| stats.get(*at).is_none_or(|stats| stats.may_pass(test)))
    }

    /// A file's partition tuple in Iceberg's JSON form, which is the same before and after a type's promotion.
    pub fn tuple(&self, file: &DataFile) -> Result<Json> {
        let fields = self.fields.iter().zip(self.values(file));
        let json = fields.map(|((id, kind), value)| match value {
            None | Some(PartitionValue::Null) => Ok(Json::Null),
            Some(value) if *kind == PrimitiveType::Unknown => Ok(untyped(value)),
            Some(value) => {
                let json = Value::from_partition(kind, value).and_then(|value| to_json(kind, &value));
                // A position delete that is listed under the wrong spec is still matched by its path.
                json.or((file.content == FileContent::PositionDeletes).then_some(Json::Null)).ok_or_else(
                    || {
                        Error::Damaged(format!(
                            "the value of partition field {id} of {} is not a {kind}",
                            file.path
                        ))
                    },
                )
            }
        });
        json.collect()
    }

    /// By field id, or by position if the writer declared none or others.
    fn values<'a>(&'a self, file: &'a DataFile) -> impl Iterator<Item = Option<&'a PartitionValue>> {
        self.fields.iter().enumerate().map(|(at, (id, _))| {
            let declared = file.partition.iter().find(|(declared, _)| *declared == Some(*id));
            declared.or(file.partition.get(at)).map(|(_, value)| value)
        })
    }
}

fn onto(field: &PartitionField, term: &Term, test: &Test) -> Option<Test> {
    if term.transform == field.transform {
        Some(test.clone())
    } else if term.transform == Transform::Identity {
        project(&field.transform, &term.source, test)
    } else {
        None
    }
}

/// The value of an unknown transform, or of a column that no schema has any more, as Avro stored it.
fn untyped(value: &PartitionValue) -> Json {
    match value {
        PartitionValue::Null => Json::Null,
        PartitionValue::Boolean(value) => (*value).into(),
        PartitionValue::Long(value) => (*value).into(),
        PartitionValue::Float(value) => (*value).into(),
        PartitionValue::Double(value) => (*value).into(),
        PartitionValue::Bytes(value) => hex::encode_upper(value).into(),
        PartitionValue::String(value) => value.as_str().into(),
    }
}
