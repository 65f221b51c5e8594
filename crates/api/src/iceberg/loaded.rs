//! The reply that carries a table's or view's document.

use axum::response::{IntoResponse, Response};
use catalog::{Kind, Loaded};
use http::HeaderName;
use http::header::ETAG;
use serde_json::json;

use super::storage::{self, Delegation};
use super::{Result, Scope};
use crate::reply::Pieces;

/// Every such reply says how to reach the files, asked for or not: DuckDB never asks when it signs.
pub(super) async fn reply(scope: &Scope<'_>, loaded: Loaded) -> Result<Response> {
    let Loaded { table, json, credentials, .. } = &loaded;
    let head = match table.metadata_location() {
        Some(location) => format!(r#"{{"metadata-location":{},"metadata":"#, json!(location)),
        None => r#"{"metadata":"#.into(),
    };
    let tail = match Delegation::asked(&scope.call) {
        Delegation::Signing => format!(r#","config":{}}}"#, storage::signing_config(scope, table)),
        Delegation::Credentials => {
            let config = storage::vended_config(scope, table, credentials);
            match table.kind {
                Kind::View => format!(r#","config":{config}}}"#),
                _ => format!(r#","config":{config},{}}}"#, storage::credentials_field(table, &config)),
            }
        }
    };
    let response = Pieces::from([head.into(), json.clone(), tail.into()]).reply(&scope.call).await;
    Ok((etag(&loaded), response).into_response())
}

pub(super) fn etag(loaded: &Loaded) -> [(HeaderName, String); 1] {
    [(ETAG, format!("\"{}\"", loaded.tag))]
}
