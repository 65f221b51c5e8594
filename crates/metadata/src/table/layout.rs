//! A table's schemas, partition specs and sort orders, and the updates that change them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{ensure, invalid};
use crate::json::Object;
use crate::list::{Item, List};
use crate::request::{check_unique_ids, next_id, resolve_id};
use crate::schema::Columns;
use crate::{PartitionSpec, Result, Schema, SortOrder, sources};

#[derive(Debug, Clone, Default)]
pub(super) struct Layout {
    pub schemas: List<Arc<Schema>>,
    pub current_schema_id: i32,
    pub last_column_id: i32,
    pub specs: List<Arc<PartitionSpec>>,
    pub default_spec_id: i32,
    pub last_partition_id: i32,
    pub sort_orders: List<Arc<SortOrder>>,
    pub default_sort_order_id: i32,
}

/// What new files are written with. That it exists shows that the layout has been checked.
#[derive(Debug, Clone)]
pub(super) struct Current {
    pub schema: Arc<Schema>,
    pub spec: Arc<PartitionSpec>,
    pub sort_order: Arc<SortOrder>,
}

#[derive(Debug, Clone)]
pub(super) enum LayoutUpdate {
    AddSchema(Schema),
    SetCurrentSchema(i32),
    RemoveSchemas(BTreeSet<i32>),
    AddSpec(PartitionSpec),
    SetDefaultSpec(i32),
    RemoveSpecs(BTreeSet<i32>),
    AddSortOrder(SortOrder),
    SetDefaultSortOrder(i32),
    /// No request has this: it gives the table the columns of an earlier schema.
    RestoreSchema(i32),
}

/// The ids that the updates so far were given, whether new or reused.
#[derive(Default)]
pub(super) struct LastAdded {
    schema: Option<i32>,
    spec: Option<i32>,
    sort_order: Option<i32>,
}

impl Layout {
    /// Reads the layout from a document's members. Format version 1 may have the older, single forms only.
    pub fn read(object: &mut Object, version: u8) -> Result<Self> {
        let mut layout = Self { last_column_id: object.required("last-column-id")?, ..Self::default() };
        let (single_schema, single_spec) = (object.take("schema")?, object.take("partition-spec")?);
        let missing = |name| invalid!("{name} must exist in format v{version}");
        let older = version == 1;

        let current_schema_id = object.nullable("current-schema-id")?;
        if let Some(schemas) = object.optional("schemas")? {
            layout.schemas = schemas;
            layout.current_schema_id = current_schema_id.ok_or_else(|| missing("current-schema-id"))?;
        } else {
            let schema: Arc<Schema> =
                single_schema.filter(|_| older).ok_or_else(|| missing("schemas"))?.read()?;
            layout.current_schema_id = schema.schema_id;
            layout.schemas.push(Item::new(schema)?);
        }

        let default_spec_id = object.nullable("default-spec-id")?;
        if let Some(specs) = object.optional("partition-specs")? {
            layout.specs = specs;
            layout.default_spec_id = default_spec_id.ok_or_else(|| missing("default-spec-id"))?;
        } else {
            let fields = single_spec.filter(|_| older).ok_or_else(|| missing("partition-specs"))?;
            layout.specs.push(Item::new(Arc::new(PartitionSpec::from_fields(fields)?))?);
        }
        let highest = layout.specs.values().map(|spec| spec.last_field_id()).max().filter(|_| older);
        let last_partition_id = object.nullable("last-partition-id")?.or(highest);
        layout.last_partition_id = last_partition_id.ok_or_else(|| missing("last-partition-id"))?;

        let default_order_id = object.nullable("default-sort-order-id")?;
        if let Some(orders) = object.optional("sort-orders")? {
            layout.sort_orders = orders;
            layout.default_sort_order_id =
                default_order_id.ok_or_else(|| missing("default-sort-order-id"))?;
        } else if older {
            layout.sort_orders.push(Item::new(Arc::default())?);
        } else {
            return Err(missing("sort-orders"));
        }

        check_unique_ids(layout.schemas.values().map(|schema| schema.schema_id), "schema")?;
        check_unique_ids(layout.specs.values().map(|spec| spec.spec_id), "partition spec")?;
        check_unique_ids(layout.sort_orders.values().map(|order| order.order_id), "sort order")?;
        Ok(layout)
    }

    pub fn schema(&self, id: i32) -> Option<&Arc<Schema>> {
        self.schemas.values().rfind(|schema| schema.schema_id == id)
    }

    pub fn spec(&self, id: i32) -> Option<&Arc<PartitionSpec>> {
        self.specs.values().rfind(|spec| spec.spec_id == id)
    }

    fn current_schema(&self) -> Result<&Arc<Schema>> {
        let id = self.current_schema_id;
        self.schema(id).ok_or_else(|| invalid!("Cannot find schema with current-schema-id={id}"))
    }

    /// Checks that the parts fit each other.
    pub fn check(&self) -> Result<Current> {
        let (spec_id, order_id) = (self.default_spec_id, self.default_sort_order_id);
        let schema = self.current_schema()?;
        let spec = self.spec(spec_id);
        let spec =
            spec.ok_or_else(|| invalid!("Cannot find partition spec with default-spec-id={spec_id}"))?;
        let order = self.sort_orders.values().find(|order| order.order_id == order_id);
        let order =
            order.ok_or_else(|| invalid!("Cannot find sort order with default-sort-order-id={order_id}"))?;
        let columns = Columns::of(schema)?;
        self.specs.values().try_for_each(|spec| spec.check_readable(&columns))?;
        spec.check_writable(&columns)?;
        order.check_writable(&columns)?;
        Ok(Current { schema: schema.clone(), spec: spec.clone(), sort_order: order.clone() })
    }

    pub fn check_takes_snapshots(&self) -> Result<()> {
        let parts = [
            ("schema", self.schemas.0.is_empty()),
            ("partition spec", self.specs.0.is_empty()),
            ("sort order", self.sort_orders.0.is_empty()),
        ];
        let missing = parts.into_iter().find(|(_, missing)| *missing);
        missing.map_or(Ok(()), |(part, _)| {
            Err(invalid!("Attempting to add a snapshot before a {part} is added"))
        })
    }

    /// Returns whether the update counts as a change.
    pub fn apply(&mut self, update: &LayoutUpdate, version: u8, last: &mut LastAdded) -> Result<bool> {
        let set = |target: &mut i32, id| std::mem::replace(target, id) != id;
        let added = |last: &mut Option<i32>, (id, changed)| {
            *last = Some(id);
            changed
        };
        Ok(match update {
            LayoutUpdate::AddSchema(schema) => added(&mut last.schema, self.add_schema(schema, version)?),
            LayoutUpdate::AddSpec(spec) => added(&mut last.spec, self.add_spec(spec, version)?),
            LayoutUpdate::AddSortOrder(order) => {
                added(&mut last.sort_order, self.add_sort_order(order, version)?)
            }
            LayoutUpdate::SetCurrentSchema(id) => {
                self.set_current_schema(resolve_id(*id, last.schema, "schema")?)?
            }
            LayoutUpdate::SetDefaultSpec(id) => {
                set(&mut self.default_spec_id, resolve_id(*id, last.spec, "spec")?)
            }
            LayoutUpdate::SetDefaultSortOrder(id) => {
                set(&mut self.default_sort_order_id, resolve_id(*id, last.sort_order, "sort order")?)
            }
            LayoutUpdate::RestoreSchema(id) => self.restore_schema(*id, version)?,
            LayoutUpdate::RemoveSchemas(ids) => {
                ensure!(!ids.contains(&self.current_schema_id), "Cannot remove the current schema");
                self.schemas.retain(|schema| !ids.contains(&schema.schema_id));
                !ids.is_empty()
            }
            LayoutUpdate::RemoveSpecs(ids) => {
                ensure!(!ids.contains(&self.default_spec_id), "Cannot remove the default partition spec");
                self.specs.retain(|spec| !ids.contains(&spec.spec_id));
                !ids.is_empty()
            }
        })
    }

    fn add_schema(&mut self, schema: &Schema, version: u8) -> Result<(i32, bool)> {
        schema.check_format(version)?;
        let highest = schema.highest_field_id();
        let has_new_columns = highest > self.last_column_id;
        self.last_column_id = self.last_column_id.max(highest);
        if let Some(same) = self.schemas.values().find(|known| known.same_columns(schema)) {
            return Ok((same.schema_id, has_new_columns));
        }
        let id = next_id(self.schemas.values().map(|known| known.schema_id), 0)?;
        self.schemas.push(Item::new(Arc::new(schema.with_id(id)))?);
        Ok((id, true))
    }

    fn set_current_schema(&mut self, id: i32) -> Result<bool> {
        if id == self.current_schema_id {
            return Ok(false);
        }
        let schema =
            self.schema(id).ok_or_else(|| invalid!("Cannot set current schema to unknown schema: {id}"))?;
        let columns = Columns::of(schema)?;
        self.specs.values().try_for_each(|spec| spec.check_names(&columns))?;
        self.current_schema_id = id;
        Ok(true)
    }

    /// The columns get a new schema id, since DuckDB takes the id after the current one to be free. A partitioning or
    /// an order that needs a later column gives way to the last one that does not.
    fn restore_schema(&mut self, id: i32, version: u8) -> Result<bool> {
        let schema = self.schema(id).cloned().ok_or_else(|| invalid!("Cannot find schema with id {id}"))?;
        if schema.same_columns(self.current_schema()?) {
            return Ok(false);
        }
        let id = next_id(self.schemas.values().map(|known| known.schema_id), 0)?;
        self.schemas.push(Item::new(Arc::new(schema.with_id(id)))?);
        self.set_current_schema(id)?;
        let columns = Columns::of(&schema)?;
        let fits = |spec: &&Arc<PartitionSpec>| spec.check_writable(&columns).is_ok();
        let spec = self.spec(self.default_spec_id).filter(fits).or_else(|| self.specs.values().rfind(fits));
        self.default_spec_id = spec.map_or(self.default_spec_id, |spec| spec.spec_id);
        let order = self.sort_orders.values().find(|order| order.order_id == self.default_sort_order_id);
        if order.is_some_and(|order| order.check_writable(&columns).is_err()) {
            self.default_sort_order_id = self.add_sort_order(&SortOrder::default(), version)?.0;
        }
        Ok(true)
    }

    fn add_spec(&mut self, spec: &PartitionSpec, version: u8) -> Result<(i32, bool)> {
        let columns = Columns::of(self.current_schema()?)?;
        spec.check_writable(&columns)?;
        spec.fields.iter().try_for_each(|field| sources::check(&field.source_ids, &columns, version))?;
        if let Some(same) = self.specs.values().find(|known| known.same_fields(spec)) {
            return Ok((same.spec_id, false));
        }
        ensure!(
            version > 1 || spec.has_sequential_ids(),
            "Spec does not use sequential IDs that are required in v1"
        );
        let id = next_id(self.specs.values().map(|known| known.spec_id), 0)?;
        self.last_partition_id = self.last_partition_id.max(spec.last_field_id());
        self.specs.push(Item::new(Arc::new(spec.with_id(id)))?);
        Ok((id, true))
    }

    fn add_sort_order(&mut self, order: &SortOrder, version: u8) -> Result<(i32, bool)> {
        let sorted = !order.fields.is_empty();
        if sorted {
            let columns = Columns::of(self.current_schema()?)?;
            order.check_writable(&columns)?;
            order.fields.iter().try_for_each(|field| sources::check(&field.source_ids, &columns, version))?;
        }
        if let Some(same) = self.sort_orders.values().find(|known| known.fields == order.fields) {
            return Ok((same.order_id, false));
        }
        let id = if sorted { next_id(self.sort_orders.values().map(|known| known.order_id), 1)? } else { 0 };
        self.sort_orders.push(Item::new(Arc::new(order.with_id(id)))?);
        Ok((id, true))
    }
}
