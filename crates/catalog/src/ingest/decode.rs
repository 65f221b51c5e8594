//! Brings a payload to a table's columns, off the I/O threads and within the memory budget.
//!
//! A few bytes can decode to very many, so each try has an allowance, and one that runs out is repeated with the next.

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use formats::{ErrorKind, Payload, Rows, Rules};
use metadata::{CommitContext, TableChange, TableMetadata};
use quick_cache::sync::Cache;
use rows::{Inserter, Layout, Packed};
use serde_json::json;
use uuid::Uuid;

use crate::{Error, Memory, Reservation, Result};

const MAX_ROWS: usize = 500_000;
/// The first is small enough to need neither a reservation nor a thread.
const ALLOWANCES: [usize; 4] = [128 << 10, 4 << 20, 24 << 20, 128 << 20];
/// The tables whose layout is kept.
const LAYOUTS: usize = 128;

pub(super) struct Decoder {
    memory: Arc<Memory>,
    /// By the table's id, with the token of its version.
    layouts: Cache<Uuid, (Uuid, Arc<Layout>)>,
}

pub(super) struct Decoded {
    pub packed: Bytes,
    pub rows: u64,
    pub reservation: Option<Reservation>,
}

pub(super) enum Outcome {
    Decoded(Decoded),
    /// A row has a value for a column that the table lacks. This says where.
    NewColumn(String),
}

impl Decoder {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self { memory, layouts: Cache::new(LAYOUTS) }
    }

    /// `key` has the ids of the key's fields if the rows are upserts.
    pub async fn decode(
        &self,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        key: Vec<i32>,
        payload: &Payload,
    ) -> Result<Outcome> {
        let layout = match self.layouts.get(&table.id).filter(|(token, _)| *token == table.token) {
            Some((_, layout)) => layout,
            None => {
                let layout = Arc::new(layout_of(metadata).map_err(refusal)?);
                self.layouts.insert(table.id, (table.token, layout.clone()));
                layout
            }
        };
        let metadata = metadata.clone();
        let work = move |payload: &Payload, allowance| pack(&metadata, &layout, &key, payload, allowance);
        match self.within_budget(table, payload, work).await? {
            Ok(((packed, rows), reservation)) => Ok(Outcome::Decoded(Decoded { packed, rows, reservation })),
            Err(error) if error.kind() == ErrorKind::NewColumn => {
                Ok(Outcome::NewColumn(refusal(error).to_string()))
            }
            Err(error) => Err(refusal(error)),
        }
    }

    /// The change that adds the columns which the table lacks, and the rows as they are after it.
    pub async fn decode_widened(
        &self,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        key: Vec<i32>,
        payload: &Payload,
    ) -> Result<(TableChange, Decoded)> {
        let metadata = metadata.clone();
        let work = move |payload: &Payload, allowance| {
            let (change, widened) = widen(&metadata, &payload.guess(allowance)?)?;
            let widened = widened.as_ref().unwrap_or(&metadata);
            Ok((change, pack(widened, &layout_of(widened)?, &key, payload, allowance)?))
        };
        let ((change, (packed, rows)), reservation) =
            self.within_budget(table, payload, work).await?.map_err(refusal)?;
        Ok((change, Decoded { packed, rows, reservation }))
    }

    async fn within_budget<T: Send + 'static>(
        &self,
        table: &Permit,
        payload: &Payload,
        work: impl Fn(&Payload, usize) -> formats::Result<T> + Send + Sync + 'static,
    ) -> Result<formats::Result<(T, Option<Reservation>)>> {
        let (work, [quick, .., most]) = (Arc::new(work), ALLOWANCES);
        let mut allowance = ALLOWANCES.into_iter().find(|it| *it >= 2 * payload.body.len()).unwrap_or(most);
        loop {
            let outcome = if allowance == quick {
                work(payload, allowance).map(|done| (done, None))
            } else {
                // The values, and their packed copy.
                let reservation = self.memory.reserve_plan(table, 2 * allowance as u64).await?;
                let (work, payload) = (work.clone(), payload.clone());
                tokio::task::spawn_blocking(move || Ok((work(&payload, allowance)?, Some(reservation))))
                    .await?
            };
            match (outcome, ALLOWANCES.into_iter().find(|next| *next > allowance)) {
                (Err(error), Some(next)) if error.kind() == ErrorKind::NoRoom => allowance = next,
                (outcome, _) => return Ok(outcome),
            }
        }
    }
}

/// The size of files plays no part in what a table takes.
fn layout_of(metadata: &TableMetadata) -> formats::Result<Layout> {
    Ok(Layout::for_new_rows(metadata, u64::MAX)?)
}

fn pack(
    metadata: &TableMetadata,
    layout: &Layout,
    key: &[i32],
    payload: &Payload,
    allowance: usize,
) -> formats::Result<(Bytes, u64)> {
    let rules =
        Rules { columns: &layout.columns, key, is_lenient: false, max_rows: MAX_ROWS, max_bytes: allowance };
    let mut rows = Rows::new(rules);
    payload.read(allowance, &mut rows)?;
    let packed = Bytes::from(rows.take()?.ok_or_else(|| invalid("the request has none"))?);
    Inserter::check(metadata, layout, || Packed::parse(packed.clone())?.rows(layout, |_| ()))?;
    Ok((packed, rows.count()))
}

fn widen(
    metadata: &TableMetadata,
    guess: &formats::Guess,
) -> formats::Result<(TableChange, Option<TableMetadata>)> {
    let (current, mut last_id) = (metadata.current_schema(), metadata.last_column_id());
    let mut schema = json!(current);
    guess.extend(&mut schema, &mut last_id)?;
    let change = json!({
        "requirements": [
            {"type": "assert-table-uuid", "uuid": metadata.uuid()},
            {"type": "assert-current-schema-id", "current-schema-id": current.schema_id},
            {"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id()},
        ],
        "updates": [{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}],
    });
    let change = serde_json::from_str(&change.to_string()).map_err(invalid)?;
    let context = CommitContext {
        now_ms: metadata.last_updated_ms(),
        location: metadata.location(),
        base_metadata_location: None,
    };
    let widened = TableMetadata::commit(Some(metadata), &change, &context).map_err(invalid)?;
    Ok((change, widened))
}

fn invalid(cause: impl std::fmt::Display) -> formats::Error {
    formats::Error::new(ErrorKind::Invalid, cause)
}

fn refusal(error: formats::Error) -> Error {
    let text = format!("No rows were stored: {error}");
    if matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::NoRoom) {
        Error::TooLarge(text)
    } else {
        Error::Invalid(text)
    }
}
