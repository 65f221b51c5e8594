//! One definition of a view.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::error::ensure;
use crate::json::{Decode, Json, Object, Unknown};
use crate::{Properties, Result};

/// A view's query, in one or more dialects, and the schema of its result.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ViewVersion {
    pub version_id: i32,
    pub timestamp_ms: i64,
    pub schema_id: i32,
    pub summary: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_catalog: Option<String>,
    pub default_namespace: Vec<String>,
    representations: Vec<Representation>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// SQL is the only kind that the format defines, and the only one that Java can write back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename = "sql")]
struct Representation {
    sql: String,
    dialect: String,
    #[serde(flatten)]
    unknown: Unknown,
}

impl ViewVersion {
    /// Each dialect, and the query in it.
    pub fn queries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.representations.iter().map(|query| (query.dialect.as_str(), query.sql.as_str()))
    }

    pub(super) fn with_ids(&self, version_id: i32, schema_id: i32) -> Self {
        Self { version_id, schema_id, ..self.clone() }
    }

    /// Whether the two differ in nothing but their id and time.
    pub(super) fn same_definition(&self, other: &Self) -> bool {
        self.schema_id == other.schema_id
            && self.representations == other.representations
            && self.summary == other.summary
            && self.default_catalog == other.default_catalog
            && self.default_namespace == other.default_namespace
    }

    pub(super) fn dialects(&self) -> BTreeSet<String> {
        self.queries().map(|(dialect, _)| dialect.to_lowercase()).collect()
    }

    pub(super) fn check_one_query_per_dialect(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for dialect in self.queries().map(|(dialect, _)| dialect.to_lowercase()) {
            ensure!(
                !seen.contains(&dialect),
                "Invalid view version: Cannot add multiple queries for dialect {dialect}"
            );
            seen.insert(dialect);
        }
        Ok(())
    }
}

impl Decode<'_> for ViewVersion {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let version = Self {
            version_id: object.assigned_id("version-id")?,
            timestamp_ms: object.required("timestamp-ms")?,
            schema_id: object.required("schema-id")?,
            summary: object.required("summary")?,
            default_catalog: object.nullable("default-catalog")?,
            default_namespace: object.required("default-namespace")?,
            representations: object.required("representations")?,
            unknown: object.unknown(),
        };
        ensure!(
            version.default_namespace.iter().all(|level| !level.contains('\0')),
            "Cannot create a namespace with the null-byte character"
        );
        Ok(version)
    }
}

impl Decode<'_> for Representation {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let kind: String = object.required("type")?;
        ensure!(kind.eq_ignore_ascii_case("sql"), "Found unsupported view representations: [{kind}]");
        Ok(Self {
            sql: object.required("sql")?,
            dialect: object.required("dialect")?,
            unknown: object.unknown(),
        })
    }
}

/// When a version became the current one.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct VersionLogEntry {
    pub timestamp_ms: i64,
    pub version_id: i32,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Decode<'_> for VersionLogEntry {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let (timestamp_ms, version_id) = (object.required("timestamp-ms")?, object.required("version-id")?);
        Ok(Self { timestamp_ms, version_id, unknown: object.unknown() })
    }
}
