//! Partition specs.

use std::collections::HashSet;

use serde::Serialize;

use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Unknown, deserialize_request};
use crate::schema::Columns;
use crate::{Result, Transform, sources};

/// The id of a table's first partition field.
pub(crate) const FIRST_FIELD_ID: i32 = 1000;

/// How a table's rows are divided among files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// One value of a partition tuple.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub name: String,
    pub transform: Transform,
    /// The source column, or the first of several.
    pub source_id: i32,
    /// Empty unless the transform takes several columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_ids: Vec<i32>,
    pub field_id: i32,
    #[serde(flatten)]
    unknown: Unknown,
}

impl PartitionSpec {
    /// Reads the bare list of fields that format version 1 has in place of a spec.
    pub(crate) fn from_fields(json: Json) -> Result<Self> {
        let (mut fields, mut with_id) = (Vec::new(), 0);
        let mut ids = FIRST_FIELD_ID..;
        json.for_each(|json| {
            let mut object: Object = json.read()?;
            let (given, by_position) = (object.optional("field-id")?, ids.next());
            with_id += usize::from(given.is_some());
            let (name, transform) = (object.required("name")?, object.required("transform")?);
            let (source_id, source_ids) = sources::read(&mut object, &transform)?;
            fields.push(PartitionField {
                name,
                transform,
                source_id,
                source_ids,
                field_id: given.or(by_position).unwrap_or_default(),
                unknown: object.unknown(),
            });
            Ok(())
        })?;
        let (count, missing) = (fields.len(), fields.len() - with_id);
        ensure!(
            with_id == 0 || missing == 0,
            "Cannot parse spec with missing field IDs: {missing} missing of {count} fields."
        );
        Ok(Self { fields, ..Self::default() })
    }

    pub(crate) fn with_id(&self, spec_id: i32) -> Self {
        Self { spec_id, ..self.clone() }
    }

    pub(crate) fn last_field_id(&self) -> i32 {
        self.fields.iter().map(|field| field.field_id).fold(FIRST_FIELD_ID - 1, i32::max)
    }

    /// Whether the two differ in nothing but ids.
    pub(crate) fn same_fields(&self, other: &Self) -> bool {
        fn key(field: &PartitionField) -> (i32, &[i32], &Transform, &str) {
            (field.source_id, &field.source_ids, &field.transform, &field.name)
        }
        self.fields.iter().map(key).eq(other.fields.iter().map(key))
    }

    pub(crate) fn has_sequential_ids(&self) -> bool {
        self.fields.iter().zip(FIRST_FIELD_ID..).all(|(field, id)| field.field_id == id)
    }

    /// What must hold for every spec of a table, including old ones whose source columns are gone.
    pub(crate) fn check_readable(&self, columns: &Columns) -> Result<()> {
        self.check_names(columns)?;
        self.fields.iter().try_for_each(|field| {
            let source = columns.get(field.source_id);
            source.map_or(Ok(()), |source| field.transform.check_source(&source.field.field_type))
        })
    }

    pub(crate) fn check_names(&self, columns: &Columns) -> Result<()> {
        let mut names = HashSet::new();
        for PartitionField { name, source_id, .. } in &self.fields {
            ensure!(!name.is_empty(), "Cannot use empty partition name");
            ensure!(names.insert(name), "Cannot use partition name more than once: {name}");
            ensure!(
                columns.get(*source_id).is_none() || columns.id_of(name).is_none_or(|id| id == *source_id),
                "Cannot create identity partition sourced from different field in schema: {name}"
            );
        }
        Ok(())
    }

    /// What must hold for a spec that new files are written with.
    pub(crate) fn check_writable(&self, columns: &Columns) -> Result<()> {
        self.check_readable(columns)?;
        for field in self.fields.iter().filter(|field| field.transform != Transform::Void) {
            let PartitionField { name, transform, source_id, field_id, .. } = field;
            let source = columns.get(*source_id).ok_or_else(|| {
                invalid!("Cannot find source column for partition field: {field_id}: {name}: {transform}({source_id})")
            })?;
            let source_type = &source.field.field_type;
            ensure!(
                source_type.as_primitive().is_some(),
                "Cannot partition by non-primitive source field: {source_type}"
            );
            ensure!(!source.in_collection, "Invalid partition field parent: {name} lies in a list or map");
        }
        Ok(())
    }
}

impl Decode<'_> for PartitionSpec {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let fields = Self::from_fields(object.required("fields")?)?.fields;
        Ok(Self { spec_id: object.assigned_id("spec-id")?, fields, unknown: object.unknown() })
    }
}

deserialize_request!(PartitionSpec);
