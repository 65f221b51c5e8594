//! Sort orders.

use serde::Serialize;

use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Source, Unknown, deserialize_request};
use crate::schema::Columns;
use crate::{Result, Transform, sources};

/// The order of rows within a file. The order without fields has id 0.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortOrder {
    pub order_id: i32,
    pub fields: Vec<SortField>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// One key of a sort order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    pub transform: Transform,
    /// The source column, or the first of several.
    pub source_id: i32,
    /// Empty unless the transform takes several columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_ids: Vec<i32>,
    pub direction: SortDirection,
    pub null_order: NullOrder,
    #[serde(flatten)]
    unknown: Unknown,
}

/// Whether low or high values come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SortDirection {
    Asc,
    Desc,
}

/// Where nulls go, whatever the direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NullOrder {
    NullsFirst,
    NullsLast,
}

impl SortOrder {
    pub(crate) fn with_id(&self, order_id: i32) -> Self {
        Self { order_id, ..self.clone() }
    }

    /// What must hold for an order that new files are written in.
    pub(crate) fn check_writable(&self, columns: &Columns) -> Result<()> {
        for SortField { transform, source_id, .. } in &self.fields {
            let source = columns.get(*source_id).ok_or_else(|| {
                invalid!("Cannot find source column for sort field: {transform}({source_id})")
            })?;
            let source_type = &source.field.field_type;
            ensure!(
                source_type.as_primitive().is_some(),
                "Cannot sort by non-primitive source field: {source_type}"
            );
            transform.check_source(source_type)?;
        }
        Ok(())
    }
}

impl Decode<'_> for SortOrder {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let (order_id, fields): (_, Vec<_>) = (object.assigned_id("order-id")?, object.required("fields")?);
        ensure!(
            json.source == Source::Request || fields.is_empty() == (order_id == 0),
            "Sort order ID 0 is reserved for the unsorted order, which can have no other"
        );
        Ok(Self { order_id, fields, unknown: object.unknown() })
    }
}

impl Decode<'_> for SortField {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let direction = match object.required::<String>("direction")?.to_ascii_lowercase().as_str() {
            "asc" => SortDirection::Asc,
            "desc" => SortDirection::Desc,
            other => return Err(invalid!("Invalid sort direction: {other}")),
        };
        let null_order = match object.required::<String>("null-order")?.to_ascii_lowercase().as_str() {
            "nulls-first" => NullOrder::NullsFirst,
            "nulls-last" => NullOrder::NullsLast,
            other => return Err(invalid!("Unexpected null order: {other}")),
        };
        let transform = object.required("transform")?;
        let (source_id, source_ids) = sources::read(&mut object, &transform)?;
        Ok(Self { transform, source_id, source_ids, direction, null_order, unknown: object.unknown() })
    }
}

deserialize_request!(SortOrder);
