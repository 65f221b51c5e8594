//! The reply that carries a table's or view's document.

use axum::response::{IntoResponse, Response};
use catalog::{Kind, Loaded};
use http::HeaderName;
use http::header::ETAG;

use super::storage::{self, Delegation};
use super::{Result, Scope};
use crate::reply::{Pieces, push_string, quoted};

/// Room for what comes before the document.
const HEAD_BYTES: usize = 256;

/// Every such reply says how to reach the files, asked for or not: DuckDB never asks when it signs.
pub(super) async fn reply(scope: &Scope<'_>, loaded: Loaded) -> Result<Response> {
    let Loaded { table, json, credentials, .. } = &loaded;
    let mut head = String::with_capacity(HEAD_BYTES) + "{";
    if let Some(location) = table.metadata_location() {
        head += r#""metadata-location":"#;
        push_string(&mut head, &location);
        head += ",";
    }
    head += r#""metadata":"#;
    let (config, has_keys) = match Delegation::asked(&scope.call) {
        Delegation::Signing => (storage::signing_config(scope, table), false),
        Delegation::Credentials => (storage::vended_config(scope, table, credentials), true),
    };
    let tail = if has_keys && table.kind != Kind::View {
        [r#","config":"#, &config, ",", &storage::credentials_field(table, &config), "}"].concat()
    } else {
        [r#","config":"#, &config, "}"].concat()
    };
    let response = Pieces::from([head.into(), json.clone(), tail.into()]).reply(&scope.call).await;
    Ok((etag(&loaded), response).into_response())
}

pub(super) fn etag(loaded: &Loaded) -> [(HeaderName, String); 1] {
    [(ETAG, quoted(&loaded.tag))]
}
