//! Rows that are sent without an engine. A request is checked, stored with the record of its resend, and answered.
//! The [`Backlog`] then has the stored batches committed.

mod backlog;
pub(crate) mod channel;
mod decode;
pub(crate) mod parts;

use std::sync::Arc;
use std::time::Duration;

use access::{Action, Permit};
use formats::Payload;
use futures_util::stream;
use metadata::TableMetadata;
use objects::{Objects, Staged};
use records::log::{Change, ChangeLog, Verb};
use records::{audit, table};
use serde_json::json;
use store::{Store, Tx};

pub use self::backlog::{Backlog, Flush};
pub use self::channel::{Batch, Channel, Taken};
use self::decode::{Decoded, Decoder, Outcome};
pub use self::parts::Part;
use crate::aws::Subject;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::properties::{self, ADD_COLUMNS, Defaults, INGEST_MODE, MAX_DELAY};
use crate::quotas::Charge;
use crate::swap::until_fresh;
use crate::{Caller, Clock, Commits, Error, Memory, Metrics, Quotas, Request, Resolver, Result, Table};

const USUAL_DELAY: Duration = Duration::from_secs(60);

/// Accepts rows for Iceberg tables.
pub struct Ingest {
    store: Store,
    objects: Objects,
    clock: Clock,
    metrics: Arc<Metrics>,
    memory: Arc<Memory>,
    quotas: Arc<Quotas>,
    log: Arc<ChangeLog>,
    resolver: Arc<Resolver>,
    backlog: Arc<Backlog>,
    documents: Arc<Documents>,
    commits: Arc<Commits>,
    decoder: Decoder,
}

/// What a table's properties say of the rows that are sent to it.
struct Terms {
    /// The ids of the key if rows are upserts, and else empty.
    key: Vec<i32>,
    adds_columns: bool,
    max_delay: Duration,
}

impl Terms {
    fn of(metadata: &TableMetadata, defaults: &Defaults) -> Result<Self> {
        let is = |name, word: &str| {
            Ok::<_, Error>(defaults.checked(metadata, name)?.is_some_and(|it| it.eq_ignore_ascii_case(word)))
        };
        let key = Vec::from_iter(metadata.current_schema().identifier_field_ids.iter().copied());
        Ok(Self {
            key: if is(INGEST_MODE, "upsert")? { checked_key(metadata, key)? } else { Vec::new() },
            adds_columns: is(ADD_COLUMNS, "true")?,
            max_delay: defaults
                .checked(metadata, MAX_DELAY)?
                .and_then(properties::delay)
                .unwrap_or(USUAL_DELAY),
        })
    }
}

fn checked_key(metadata: &TableMetadata, key: Vec<i32>) -> Result<Vec<i32>> {
    match key[..] {
        [] => Err(Error::Invalid(
            "Upserts need a key, and the table has none: see `floeberg table set --key`".into(),
        )),
        _ if metadata.format_version() == 1 => {
            Err(Error::Invalid("Upserts need a table of format v2 or later".into()))
        }
        _ => rows::LatestRows::new(metadata, &key)
            .map(|_| key.clone())
            .map_err(|cause| Error::Invalid(cause.to_string())),
    }
}

impl Ingest {
    pub(crate) fn new(services: &Services, documents: &Arc<Documents>, commits: &Arc<Commits>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            metrics: services.metrics.clone(),
            memory: services.memory.clone(),
            quotas: services.quotas.clone(),
            log: services.log.clone(),
            resolver: services.resolver.clone(),
            backlog: services.backlog.clone(),
            documents: documents.clone(),
            commits: commits.clone(),
            decoder: Decoder::new(services.memory.clone()),
        })
    }

    /// Stores all rows of a payload or none, and counts them. It runs to its end even if the caller stops waiting.
    pub async fn put_rows(
        self: &Arc<Self>,
        request: Request,
        subject: Subject,
        payload: Result<Payload>,
    ) -> Result<u64> {
        let this = self.clone();
        let put = async move {
            let work = async {
                let payload = payload?;
                until_fresh(|| this.try_put(&request, &subject, &payload)).await
            };
            this.log.once(request.receipt(), Box::pin(work)).await
        };
        audit::detach(put).await
    }

    async fn try_put(&self, request: &Request, subject: &Subject, payload: &Payload) -> Result<u64> {
        let (table, may_only_append) = self.resolver.table_for_rows(&request.caller, subject).await?;
        let (metadata, defaults) = (self.metadata(&table).await?, self.defaults(&table).await?);
        let Terms { key, adds_columns, max_delay } = Terms::of(&metadata, &defaults)?;
        if may_only_append && !key.is_empty() {
            return Err(Error::Denied("The table takes upserts, and you may only append rows".into()));
        }
        let decoded = match self.decoder.decode(&table, &metadata, key.clone(), payload).await? {
            Outcome::Decoded(decoded) => decoded,
            Outcome::NewColumn(cause) if may_only_append => {
                return Err(Error::Invalid(format!("{cause}, and you may not add one")));
            }
            Outcome::NewColumn(cause) if !adds_columns => {
                return Err(Error::Invalid(format!("{cause}; with {ADD_COLUMNS}=true it would be added")));
            }
            Outcome::NewColumn(_) => Box::pin(self.add_columns(&table, &metadata, key, payload)).await?,
        };
        let (rows, (staged, _charge)) = (decoded.rows, self.stage(&table, decoded).await?);
        // A fifth of the delay is left for the commit.
        let (id, now, delay_ms) = (table.id, self.clock.now(), (max_delay * 4 / 5).as_millis() as i64);
        let add = move |tx: &mut Tx| {
            table::keep(tx, id)?;
            channel::add(tx, id, (&staged, rows), now, delay_ms).map(|()| rows)
        };
        self.log.apply(request.receipt(), None, add).await?;
        self.metrics.accepted_rows.inc_by(rows);
        self.backlog.expect_within(delay_ms);
        Ok(rows)
    }

    /// Gives the table the columns that a payload has beyond it, if all its rows then fit.
    async fn add_columns(
        &self,
        table: &Permit,
        metadata: &Arc<TableMetadata>,
        key: Vec<i32>,
        payload: &Payload,
    ) -> Result<Decoded> {
        let (change, decoded) = self.decoder.decode_widened(table, metadata, key, payload).await?;
        let caller = table.caller().cloned().ok_or_else(|| Error::Internal("Rows have no sender".into()))?;
        match self.commits.commit_table(Request::new(caller, None, &[])?, table.full_name(), change).await {
            Err(Error::Conflict(_)) => Err(Error::stale(table)),
            committed => committed.map(|_| decoded),
        }
    }

    async fn metadata(&self, table: &Permit) -> Result<Arc<TableMetadata>> {
        Ok(self.documents.open(table, &self.memory).await?.0)
    }

    /// What the namespaces above a table set for it.
    pub async fn defaults(&self, table: &Table) -> Result<Defaults> {
        let table = table.clone();
        self.store.read(move |tx| Defaults::of(tx, &table)).await
    }

    /// The charge is to be kept until the bytes have a name.
    async fn stage(
        &self,
        table: &Permit,
        Decoded { packed, reservation: _held, .. }: Decoded,
    ) -> Result<(Staged, Charge)> {
        self.objects.check_room_for_file(packed.len() as u64)?;
        let charge = self.quotas.charge(table, packed.len() as u64).await?;
        Ok((self.objects.stage_paced(stream::iter([Ok(packed)])).await?, charge))
    }

    /// How the rows that were sent to a table stand, if any ever were.
    pub async fn channel_of(&self, table: &Table) -> Result<Option<Channel>> {
        let id = table.id;
        self.store.read(move |tx| channel::get(tx, id)).await
    }

    /// The same, for a caller who names the table.
    pub async fn channel(&self, caller: &Caller, subject: &Subject) -> Result<Channel> {
        let table = subject.table(&self.resolver, caller, Action::GetChannel).await?;
        let none = || Error::NotFound("The table has no channel, since no rows were sent to it yet".into());
        self.channel_of(&table).await?.ok_or_else(none)
    }

    /// Drops the rows that wait for a table whose channel is failing, and counts them.
    pub async fn discard_waiting(&self, caller: &Caller, subject: &Subject) -> Result<i64> {
        let (table, now) =
            (subject.table(&self.resolver, caller, Action::DeleteTable).await?, self.clock.now());
        let change = Change::of_table(caller.author(), Verb::Update, &table);
        let discard = move |tx: &mut Tx| {
            if channel::get(tx, table.id)?.is_none_or(|it| it.failure.is_none()) {
                return Err(Error::Conflict(
                    "Waiting rows are only discarded while they cannot be committed".into(),
                ));
            }
            let rows = channel::discard(tx, table.id, now)?;
            Ok((rows, Some(change.clone().with("discarded-rows", json!(rows)))))
        };
        self.log.write(discard).await
    }
}
