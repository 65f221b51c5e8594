//! Plan ids and plan tasks: all that it takes to work out a page, signed, so that any node can serve it.
//!
//! A token is a sealed part, a dot, and the query, whose digest the sealed part holds. The query stands
//! outside because it may be far longer than a sealed token can be. A token grants nothing: whoever brings
//! one is authorised like anyone else.

use auth::token::{Purpose, TokenKey};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use scan::{Plan, Position, Query, Source};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Error, Result, Table};

const LIFETIME_MS: i64 = 24 * 3600 * 1000;

/// A plan id travels in a URL, which proxies limit to about 8 KB.
const MAX_ID_CHARS: usize = 6000;

pub(super) struct Tokens(TokenKey);

#[derive(Serialize, Deserialize)]
struct Claims {
    table: Uuid,
    source: Source,
    start: Position,
    query: String,
}

impl Tokens {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(TokenKey::new(key))
    }

    /// If the query is too long for an id, the id stands for the whole scan, and leaves filtering to the client.
    pub fn plan_id(&self, table: &Table, plan: &Plan, now: i64) -> Result<String> {
        let id = self.plan_task(table, plan, Position::default(), now)?;
        if id.len() <= MAX_ID_CHARS {
            return Ok(id);
        }
        self.plan_task(
            table,
            &Plan { source: plan.source, query: Query::left_to_client() },
            Position::default(),
            now,
        )
    }

    pub fn plan_task(&self, table: &Table, plan: &Plan, start: Position, now: i64) -> Result<String> {
        let failed =
            |cause: &dyn std::error::Error| Error::Internal(format!("Cannot write a plan's token: {cause}"));
        let query = BASE64.encode(serde_json::to_vec(&plan.query).map_err(|error| failed(&error))?);
        let claims = Claims { table: table.id, source: plan.source, start, query: digest_of(&query) };
        let sealed = self.0.seal(Purpose::Plan, &claims, now.saturating_add(LIFETIME_MS), 0);
        Ok(format!("{}.{query}", sealed.map_err(|error| failed(&error))?.expose()))
    }

    /// The plan and where its page starts. A token that is of no use is [`Error::NotFound`].
    pub fn open(&self, table: &Table, token: &str, now: i64) -> Result<(Plan, Position)> {
        let (sealed, query) = token.split_once('.').unwrap_or((token, ""));
        let opened = self.0.open::<Claims>(Purpose::Plan, sealed, now);
        let claims =
            opened.map_err(|cause| Error::NotFound(format!("There is no such plan: {cause}")))?.claims;
        let genuine = claims.table == table.id && claims.query == digest_of(query);
        let json = BASE64.decode(query).ok().filter(|_| genuine);
        let query = json.and_then(|json| serde_json::from_slice(&json).ok());
        let query = query
            .ok_or_else(|| Error::NotFound(format!("There is no such plan of {}", table.full_name())))?;
        Ok((Plan { source: claims.source, query }, claims.start))
    }
}

fn digest_of(query: &str) -> String {
    BASE64.encode(digest(&SHA256, query.as_bytes()))
}
