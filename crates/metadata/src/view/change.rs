//! The requests that create and change a view.

use std::borrow::Cow;

use uuid::Uuid;

use super::ViewVersion;
use crate::error::{ensure, invalid};
use crate::json::{Decode, Json, Object, deserialize_request};
use crate::properties::PropertyUpdate;
use crate::request::check_layout_update_count;
use crate::{Identifier, Properties, Result, Schema};

/// The body of a request to create a view (`CreateViewRequest`), without the location, which is ignored.
#[derive(Debug, Clone)]
pub struct NewView {
    pub name: String,
    pub schema: Schema,
    pub view_version: ViewVersion,
    pub properties: Properties,
}

impl Decode<'_> for NewView {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self {
            name: object.required("name")?,
            schema: object.required("schema")?,
            view_version: object.required("view-version")?,
            properties: object.or_default("properties")?,
        })
    }
}

/// The body of a commit to a view (`CommitViewRequest`).
#[derive(Debug, Clone)]
pub struct ViewChange {
    pub identifier: Option<Identifier>,
    pub(super) requirements: Vec<RequiredUuid>,
    pub(super) updates: Vec<Update>,
}

impl Decode<'_> for ViewChange {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let updates: Vec<Update> = object.or_default("updates")?;
        let of_layout = |update: &&Update| {
            matches!(update, Update::AddSchema(_) | Update::AddVersion(_) | Update::SetCurrentVersion(_))
        };
        check_layout_update_count(updates.iter().filter(of_layout).count())?;
        let requirements = object.or_default("requirements")?;
        Ok(Self { identifier: object.optional("identifier")?, requirements, updates })
    }
}

deserialize_request!(NewView, ViewChange);

/// The one requirement that views have.
#[derive(Debug, Clone)]
pub(super) struct RequiredUuid(pub String);

impl Decode<'_> for RequiredUuid {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let kind: Cow<str> = object.required("type")?;
        ensure!(kind.eq_ignore_ascii_case("assert-view-uuid"), "Unknown view requirement: {kind}");
        object.required("uuid").map(Self)
    }
}

#[derive(Debug, Clone)]
pub(super) enum Update {
    AssignUuid(Uuid),
    UpgradeFormatVersion(i32),
    SetLocation,
    Properties(PropertyUpdate),
    AddSchema(Schema),
    AddVersion(ViewVersion),
    SetCurrentVersion(i32),
}

impl Decode<'_> for Update {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(match object.required::<Cow<str>>("action")?.to_ascii_lowercase().as_str() {
            "add-schema" => Self::AddSchema(object.required("schema")?),
            "add-view-version" => Self::AddVersion(object.required("view-version")?),
            "assign-uuid" => Self::AssignUuid(object.required("uuid")?),
            "remove-properties" => Self::Properties(PropertyUpdate::read_remove(&mut object)?),
            "set-current-view-version" => Self::SetCurrentVersion(object.required("view-version-id")?),
            "set-location" => object.required::<Cow<str>>("location").map(|_| Self::SetLocation)?,
            "set-properties" => Self::Properties(PropertyUpdate::read_set(&mut object)?),
            "upgrade-format-version" => Self::UpgradeFormatVersion(object.required("format-version")?),
            other => return Err(invalid!("Unknown view update: {other}")),
        })
    }
}
