//! The `metadata` of a CreateTable, which is nearly Iceberg's own request to create a table.

use std::collections::HashSet;

use catalog::{Error, Result};
use metadata::{NewTable, PartitionSpec, Properties, Schema, SortOrder};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub(super) struct Layout {
    iceberg: Iceberg,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Iceberg {
    schema: Option<FlatSchema>,
    schema_v2: Option<Schema>,
    partition_spec: Option<PartitionSpec>,
    write_order: Option<SortOrder>,
    properties: Option<Properties>,
}

/// Columns of primitive types, whose ids may be left out.
#[derive(Deserialize)]
struct FlatSchema {
    fields: Vec<Column>,
}

#[derive(Deserialize, Serialize)]
struct Column {
    id: Option<i32>,
    name: String,
    r#type: String,
    #[serde(default)]
    required: bool,
}

impl Layout {
    pub(super) fn decode(self, name: &str) -> Result<NewTable> {
        let Iceberg { schema, schema_v2, partition_spec, write_order, properties } = self.iceberg;
        let schema = match (schema, schema_v2) {
            (Some(flat), None) => flat.numbered()?,
            (None, Some(schema)) => schema,
            _ => return Err(Error::Invalid("The metadata needs either schema or schemaV2".into())),
        };
        Ok(NewTable {
            name: name.into(),
            stage_create: false,
            schema,
            partition_spec: partition_spec.unwrap_or_default(),
            write_order: write_order.unwrap_or_default(),
            properties: properties.unwrap_or_default(),
        })
    }
}

impl FlatSchema {
    /// Columns without ids get the lowest that are free, in order.
    fn numbered(mut self) -> Result<Schema> {
        let given: HashSet<i32> = self.fields.iter().filter_map(|column| column.id).collect();
        let mut free = (1..).filter(|id| !given.contains(id));
        for column in &mut self.fields {
            column.id = column.id.or_else(|| free.next());
        }
        // Not by way of a `Value`, which takes some 25 times the memory of its text.
        serde_json::to_string(&self.fields)
            .and_then(|fields| serde_json::from_str(&format!(r#"{{"type":"struct","fields":{fields}}}"#)))
            .map_err(|error| Error::Invalid(format!("Invalid schema: {error}")))
    }
}
