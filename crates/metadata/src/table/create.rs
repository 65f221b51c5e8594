//! A table's first document.

use std::collections::HashMap;

use uuid::Uuid;

use super::change::Update;
use super::commit::Draft;
use super::layout::LayoutUpdate;
use super::{DEFAULT_FORMAT_VERSION, MAX_FORMAT_VERSION, TableMetadata};
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, deserialize_request};
use crate::partition::FIRST_FIELD_ID;
use crate::properties::{self, PropertyUpdate};
use crate::request::LAST_ADDED;
use crate::schema::Columns;
use crate::{CommitContext, PartitionSpec, Properties, Result, Schema, SortOrder};

/// Names under which engines show a table's other members. They are not stored.
const RESERVED_PROPERTIES: [&str; 9] = [
    "format-version",
    "uuid",
    "snapshot-count",
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "current-schema",
    "default-partition-spec",
    "default-sort-order",
];
const RETRY_PROPERTIES: [&str; 4] = [
    "commit.retry.num-retries",
    "commit.retry.min-wait-ms",
    "commit.retry.max-wait-ms",
    "commit.retry.total-timeout-ms",
];
const ENCRYPTION_PROPERTIES: [&str; 2] = ["encryption.key-id", "encryption.data-key-length"];
const COLUMN_METRICS_PREFIX: &str = "write.metadata.metrics.column.";
const PARQUET_CODEC: &str = "write.parquet.compression-codec";

/// The body of a request to create a table (`CreateTableRequest`), without the location, which is ignored.
#[derive(Debug, Clone)]
pub struct NewTable {
    pub name: String,
    /// Whether the table is only prepared, and is to be created by a commit.
    pub stage_create: bool,
    pub schema: Schema,
    pub partition_spec: PartitionSpec,
    pub write_order: SortOrder,
    /// `format-version` among them chooses the version.
    pub properties: Properties,
}

impl Decode<'_> for NewTable {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self {
            name: object.required("name")?,
            stage_create: object.or_default("stage-create")?,
            schema: object.required("schema")?,
            partition_spec: object.or_default("partition-spec")?,
            write_order: object.or_default("write-order")?,
            properties: object.or_default("properties")?,
        })
    }
}

deserialize_request!(NewTable);

impl TableMetadata {
    /// The first document of a table. Columns are numbered anew from 1, and partition fields from 1000.
    pub fn create(request: &NewTable, uuid: Uuid, context: &CommitContext) -> Result<Self> {
        let version = properties::integer(&request.properties, "format-version")?;
        let (schema, ids) = request.schema.renumbered();
        let mut spec = request.partition_spec.clone();
        for (field, field_id) in spec.fields.iter_mut().zip(FIRST_FIELD_ID..) {
            (field.source_id, field.field_id) = (new_id(&ids, field.source_id, "partition")?, field_id);
            field.source_ids = new_ids(&ids, &field.source_ids, "partition")?;
        }
        let mut order = request.write_order.clone();
        for field in &mut order.fields {
            field.source_id = new_id(&ids, field.source_id, "sort")?;
            field.source_ids = new_ids(&ids, &field.source_ids, "sort")?;
        }
        let properties = request.stored_properties(version.unwrap_or(DEFAULT_FORMAT_VERSION.into()))?;
        Self::first((schema, spec, order), properties, version, uuid, context)
    }

    /// The first document of a table that has no partitions and no order, and keeps the field ids of `schema`. Its format
    /// is the usual one, unless a type needs a later one.
    pub fn with_columns(
        schema: &Schema,
        mut properties: Properties,
        uuid: Uuid,
        context: &CommitContext,
    ) -> Result<Self> {
        let version = schema.check_format(DEFAULT_FORMAT_VERSION).err().map(|_| MAX_FORMAT_VERSION.into());
        properties.insert(PARQUET_CODEC.into(), "zstd".into());
        Self::first(
            (schema.with_id(0), Default::default(), Default::default()),
            properties,
            version,
            uuid,
            context,
        )
    }

    fn first(
        (schema, spec, order): (Schema, PartitionSpec, SortOrder),
        properties: Properties,
        version: Option<i32>,
        uuid: Uuid,
        context: &CommitContext,
    ) -> Result<Self> {
        let updates = [
            Update::Layout(LayoutUpdate::AddSchema(schema)),
            Update::Layout(LayoutUpdate::AddSpec(spec)),
            Update::Layout(LayoutUpdate::AddSortOrder(order)),
            Update::Layout(LayoutUpdate::SetDefaultSortOrder(LAST_ADDED)),
            Update::Properties(PropertyUpdate::Set(properties)),
        ];
        let mut draft = Draft::empty(uuid, version, context)?;
        updates.iter().try_for_each(|update| draft.apply(update))?;
        draft.finish(context)?.ok_or_else(|| invalid!("Cannot create a table from nothing"))
    }
}

fn new_id(ids: &HashMap<i32, i32>, old: i32, what: &str) -> Result<i32> {
    ids.get(&old).copied().ok_or_else(|| invalid!("Cannot find source column for {what} field: {old}"))
}

fn new_ids(ids: &HashMap<i32, i32>, old: &[i32], what: &str) -> Result<Vec<i32>> {
    old.iter().map(|id| new_id(ids, *id, what)).collect()
}

impl NewTable {
    fn stored_properties(&self, version: i32) -> Result<Properties> {
        let mut stored = self.properties.clone();
        stored.retain(|name, _| !RESERVED_PROPERTIES.contains(&name.as_str()));
        stored.entry(PARQUET_CODEC.into()).or_insert_with(|| "zstd".into());
        for name in RETRY_PROPERTIES {
            let value = properties::integer(&stored, name)?.unwrap_or(0);
            ensure!(value >= 0, "Table property {name} must have non negative integer value");
        }
        for name in ENCRYPTION_PROPERTIES {
            ensure!(
                version >= 3 || !stored.contains_key(name),
                "Invalid properties for v{version}: [{name}]"
            );
        }
        let columns = Columns::of(&self.schema)?;
        for (name, column) in
            stored.keys().filter_map(|name| Some((name, name.strip_prefix(COLUMN_METRICS_PREFIX)?)))
        {
            ensure!(
                columns.id_of(column).is_some(),
                "Invalid metrics config, could not find column {column} from table prop {name}"
            );
        }
        Ok(stored)
    }
}
