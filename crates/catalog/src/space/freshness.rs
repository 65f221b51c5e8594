//! Metrics of each table, for Prometheus. They hold tables' names, so a caller gets those that it may read.

use access::Permit;
use metadata::{Operation, TableMetadata};
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::Space;
use crate::{Caller, Error, Kind, Result, State, Table};

/// The most tables in one answer.
const MAX_TABLES: usize = 100_000;

const GAUGES: [(&str, &str); 6] = [
    ("last_write_timestamp_seconds", "When a writer last changed the table's rows"),
    ("size_bytes", "The data and delete files of the current snapshot"),
    ("data_files", "Data files in the current snapshot"),
    ("delete_files", "Delete files and vectors in the current snapshot"),
    ("snapshots", "Snapshots that are kept"),
    ("metadata_bytes", "The size of the metadata document"),
];

/// A value for each of [`GAUGES`], if the table has one.
type Figures = [Option<i64>; GAUGES.len()];

/// By version token.
pub(super) struct FreshnessCache(Cache<Uuid, Figures>);

impl Default for FreshnessCache {
    fn default() -> Self {
        Self(Cache::new(MAX_TABLES))
    }
}

impl Space {
    /// The metrics of the Iceberg tables that the caller may read, as OpenMetrics text.
    pub async fn table_metrics(&self, caller: &Caller) -> Result<String> {
        let mut tables = self.tables_for(caller, None).await?;
        if !self.settings.table_metrics {
            return Err(Error::NotFound(
                "The metrics of tables are off: start the server with --table-metrics".into(),
            ));
        }
        tables.retain(|table| table.kind == Kind::Iceberg && table.state == State::Live);
        if tables.len() > MAX_TABLES {
            return Err(Error::TooLarge(format!(
                "Metrics are given for at most {MAX_TABLES} tables: use a narrower key"
            )));
        }
        let families = GAUGES.map(|_| Family::<[(&str, String); 5], Gauge>::default());
        for table in tables {
            let Table { bucket, namespace, name, .. } = &table;
            let labels = [
                ("account", bucket.account.clone()),
                ("region", bucket.region.clone()),
                ("bucket", bucket.name.clone()),
                ("namespace", namespace.to_string()),
                ("table", name.clone()),
            ];
            for (family, figure) in families.iter().zip(self.figures(table).await?) {
                figure.into_iter().for_each(|figure| _ = family.get_or_create(&labels).set(figure));
            }
        }
        let (mut registry, mut text) = (Registry::with_prefix("floeberg_table"), String::new());
        GAUGES
            .iter()
            .zip(families)
            .for_each(|((name, help), family)| registry.register(*name, *help, family));
        text::encode(&mut text, &registry).map_err(|error| Error::Internal(error.to_string()))?;
        Ok(text)
    }

    /// A table that is damaged or has just gone has none, so that the others still do.
    async fn figures(&self, table: Table) -> Result<Figures> {
        if let Some(known) = self.freshness.0.get(&table.token) {
            return Ok(known);
        }
        let table = Permit::for_server(table);
        match self.documents.open(&table, &self.memory).await {
            Ok((metadata, _reservation)) => {
                let figures = figures(&metadata);
                self.freshness.0.insert(table.token, figures);
                Ok(figures)
            }
            Err(Error::Internal(_) | Error::Stale(_)) => Ok(Figures::default()),
            Err(error) => Err(error),
        }
    }
}

fn figures(metadata: &TableMetadata) -> Figures {
    let head = metadata.current_snapshot();
    let summary = head.map(|head| metadata.summary(head.id).unwrap_or_default());
    let total = |name: &str| summary.as_ref().map_or(Some(0), |summary| summary.get(name)?.parse().ok());
    let is_write = |id| {
        metadata
            .snapshot(id)
            .is_some_and(|it| it.operation != Some(Operation::Replace) && !metadata.is_own_upkeep(it))
    };
    // Our own upkeep keeps the time of the change before it, which stands in once that has expired.
    let written =
        metadata.snapshot_log().rfind(|entry| is_write(entry.snapshot_id)).or(metadata.snapshot_log().next());
    [
        written.map(|entry| entry.timestamp_ms).or(head.map(|it| it.timestamp_ms)).map(|ms| ms / 1000),
        total("total-files-size"),
        total("total-data-files"),
        total("total-delete-files"),
        metadata.snapshots().len().try_into().ok(),
        metadata.json().len().try_into().ok(),
    ]
}
