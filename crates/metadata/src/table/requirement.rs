//! What a commit expects of the table that it changes.

use std::borrow::Cow;

use super::snapshot::existing;
use super::{RefKind, State};
use crate::Result;
use crate::error::invalid;
use crate::json::{Decode, Json, Object};
use crate::request::{check_uuid, failed};

#[derive(Debug, Clone)]
pub(super) enum Requirement {
    Create,
    Uuid(String),
    /// Without an id, the ref must not exist.
    Ref {
        name: String,
        snapshot_id: Option<i64>,
    },
    LastFieldId(i32),
    CurrentSchemaId(i32),
    LastPartitionId(i32),
    DefaultSpecId(i32),
    DefaultSortOrderId(i32),
}

impl Decode<'_> for Requirement {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(match object.required::<Cow<str>>("type")?.to_ascii_lowercase().as_str() {
            "assert-create" => Self::Create,
            "assert-table-uuid" => Self::Uuid(object.required("uuid")?),
            "assert-ref-snapshot-id" => Self::Ref {
                name: object.required("ref")?,
                snapshot_id: existing(object.nullable("snapshot-id")?),
            },
            "assert-last-assigned-field-id" => Self::LastFieldId(object.required("last-assigned-field-id")?),
            "assert-current-schema-id" => Self::CurrentSchemaId(object.required("current-schema-id")?),
            "assert-last-assigned-partition-id" => {
                Self::LastPartitionId(object.required("last-assigned-partition-id")?)
            }
            "assert-default-spec-id" => Self::DefaultSpecId(object.required("default-spec-id")?),
            "assert-default-sort-order-id" => {
                Self::DefaultSortOrderId(object.required("default-sort-order-id")?)
            }
            other => return Err(invalid!("Unknown table requirement: {other}")),
        })
    }
}

impl Requirement {
    pub fn check(&self, base: &State) -> Result<()> {
        let layout = &base.layout;
        let (what, expected, found) = match self {
            Self::Create => return Err(failed!("table already exists")),
            Self::Uuid(uuid) => return check_uuid("UUID", uuid, base.uuid),
            Self::Ref { name, snapshot_id } => return check_ref(base, name, *snapshot_id),
            Self::LastFieldId(id) => ("last assigned field id", id, layout.last_column_id),
            Self::CurrentSchemaId(id) => ("current schema", id, layout.current_schema_id),
            Self::LastPartitionId(id) => ("last assigned partition id", id, layout.last_partition_id),
            Self::DefaultSpecId(id) => ("default partition spec", id, layout.default_spec_id),
            Self::DefaultSortOrderId(id) => ("default sort order", id, layout.default_sort_order_id),
        };
        if *expected == found {
            Ok(())
        } else {
            Err(failed!("{what} changed: expected id {expected} != {found}"))
        }
    }
}

fn check_ref(base: &State, name: &str, expected: Option<i64>) -> Result<()> {
    let found = base.history.refs.get(name).map(|reference| match reference.kind {
        RefKind::Branch => ("branch", reference.snapshot_id),
        RefKind::Tag => ("tag", reference.snapshot_id),
    });
    match (found, expected) {
        (Some((kind, _)), None) => Err(failed!("{kind} {name} was created concurrently")),
        (Some((kind, found)), Some(expected)) if found != expected => {
            Err(failed!("{kind} {name} has changed: expected id {expected} != {found}"))
        }
        (None, Some(expected)) => Err(failed!("branch or tag {name} is missing, expected {expected}")),
        _ => Ok(()),
    }
}
