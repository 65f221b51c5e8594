//! A view's metadata document.

mod change;
mod commit;
mod version;

use bytes::Bytes;
use serde::Serialize;
use uuid::Uuid;

pub use self::change::{NewView, ViewChange};
use self::version::VersionLogEntry;
pub use self::version::ViewVersion;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, Unknown};
use crate::request::check_unique_ids;
use crate::{Properties, Result, Schema, location};

/// The only version of the view format.
const FORMAT_VERSION: i32 = 1;

/// One version of a view's `metadata.json`: its text, and what is known of it. Java can read every one.
#[derive(Debug)]
pub struct ViewMetadata {
    json: Bytes,
    state: State,
    /// Positions in the state's lists.
    current_version: usize,
    current_schema: usize,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct State {
    view_uuid: Uuid,
    format_version: i32,
    location: String,
    properties: Properties,
    schemas: Vec<Schema>,
    current_version_id: i32,
    versions: Vec<ViewVersion>,
    version_log: Vec<VersionLogEntry>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl State {
    fn position(&self, version_id: i32) -> Option<usize> {
        self.versions.iter().position(|version| version.version_id == version_id)
    }
}

fn check_version(version: i32) -> Result<()> {
    ensure!(version == FORMAT_VERSION, "Unsupported format version: {version}");
    Ok(())
}

impl Decode<'_> for State {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let state = Self {
            view_uuid: object.required("view-uuid")?,
            format_version: object.required("format-version")?,
            location: object.required("location")?,
            properties: object.or_default("properties")?,
            schemas: object.required("schemas")?,
            current_version_id: object.required("current-version-id")?,
            versions: object.required("versions")?,
            version_log: object.required("version-log")?,
            unknown: object.unknown(),
        };
        check_version(state.format_version)?;
        check_unique_ids(state.schemas.iter().map(|schema| schema.schema_id), "schema")?;
        check_unique_ids(state.versions.iter().map(|version| version.version_id), "view version")?;
        Ok(state)
    }
}

impl ViewMetadata {
    fn new(json: Bytes, state: State) -> Result<Self> {
        let id = state.current_version_id;
        let current_version =
            state.position(id).ok_or_else(|| invalid!("Cannot find current version {id}"))?;
        let id = state.versions[current_version].schema_id;
        let current_schema = state.schemas.iter().position(|schema| schema.schema_id == id);
        let current_schema =
            current_schema.ok_or_else(|| invalid!("Cannot find current schema with id {id}"))?;
        Ok(Self { json, state, current_version, current_schema })
    }

    /// Reads and checks a document that is not compressed.
    pub fn parse(json: Bytes) -> Result<Self> {
        let state = Json::document(&json)?.read()?;
        Self::new(json, state)
    }

    /// Checks that the document belongs at `location` and sends no writer elsewhere.
    pub fn check_placement(&self, location: &str) -> Result<()> {
        location::check_placement(location, self.location(), self.properties())
    }

    /// The document's text.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    /// The UUID by which clients tell this view from another of the same name.
    pub fn uuid(&self) -> Uuid {
        self.state.view_uuid
    }

    /// The location under which the view's documents lie.
    pub fn location(&self) -> &str {
        &self.state.location
    }

    /// The value of one property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties().get(name).map(String::as_str)
    }

    /// All properties.
    pub fn properties(&self) -> &Properties {
        &self.state.properties
    }

    /// The definition that readers see.
    pub fn current_version(&self) -> &ViewVersion {
        &self.state.versions[self.current_version]
    }

    /// The schema of the current definition.
    pub fn current_schema(&self) -> &Schema {
        &self.state.schemas[self.current_schema]
    }
}
