//! Restricted mirrors. Here are their rules and rights, and a worker moves their rows.

use std::sync::Arc;

use access::{Action, Permit, Resource};
use aws_lc_rs::hmac;
use metadata::{CommitContext, Schema, TableMetadata};
use objects::{UNREAD, index};
use records::log::Receipt;
use records::sweep_mark;
use rows::restrict::{Amendment, Rule};
use store::Tx;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::link::{self, Link};
use super::{Mirrors, hash_key, lineage};
use crate::iceberg::create::new_document;
use crate::maintenance::queue;
use crate::properties::MAX_SNAPSHOTS;
use crate::swap::{Swap, until_fresh};
use crate::{Caller, Error, Result, Table};

/// The cap on a restricted mirror's history, since it may take a step each second.
const SNAPSHOTS: &str = "1000";
/// The bytes of a hash that are kept.
const HASH_BYTES: usize = 16;

/// What brings a restricted mirror up to one version of its source.
#[derive(Debug)]
pub struct Step {
    link: Link,
    pub(crate) source: Permit,
    pub(crate) mirror: Permit,
    key: Option<hmac::Key>,
    /// The source's document.
    pub document: Arc<TableMetadata>,
    pub rule: Rule,
    /// The columns that the mirror is to have. It has them all, though perhaps under other names.
    pub schema: Schema,
    /// When the step was asked for.
    pub asked_at: i64,
}

/// A wish that a step be taken.
pub struct StepWish {
    pub step: Arc<Step>,
    pub done: oneshot::Sender<Result<()>>,
}

impl Step {
    /// The snapshot of the source that the mirror shows now.
    pub fn followed(&self) -> Option<i64> {
        self.link.followed_snapshot
    }

    /// The keyed hash of a value.
    pub fn hash(&self, value: &[u8]) -> String {
        self.key
            .as_ref()
            .map(|key| hex::encode(&hmac::sign(key, value).as_ref()[..HASH_BYTES]))
            .unwrap_or_default()
    }

    /// Notes that it was taken, in the transaction that commits its rows. Fails if another came first.
    pub(crate) fn note(&self, tx: &mut Tx, now: i64) -> Result<()> {
        if !link::note_snapshot(tx, &self.link, self.document.current_snapshot().map(|it| it.id))? {
            return Err(Error::Conflict("The mirror has changed meanwhile".into()));
        }
        link::note_step(tx, &self.link.id, &self.source, self.mirror.id, now)
    }
}

impl Link {
    pub(super) fn parsed_rule(&self) -> Result<Option<Rule>> {
        let unusable = |cause| Error::Internal(format!("The rule of a mirror is unusable: {cause}"));
        self.rule.as_deref().map(serde_json::from_str).transpose().map_err(unusable)
    }
}

impl Mirrors {
    /// Makes the caller the worker that takes steps, for as long as it keeps the receiver. A server without one, such as a
    /// standby, shows restricted mirrors as they are.
    pub fn attach(&self) -> mpsc::UnboundedReceiver<StepWish> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.worker.lock() = Some(sender);
        receiver
    }

    /// The rule that `amendment` makes of `old`, if the caller may have it.
    pub(super) async fn amended(
        &self,
        caller: &Caller,
        source: &Permit,
        old: Option<&Rule>,
        amendment: &Amendment,
    ) -> Result<(Rule, Schema)> {
        let (document, _reservation) = self.documents.open(source, &self.memory).await?;
        let rule = Rule::amended(old, amendment, document.current_schema()).map_err(invalid)?;
        self.authorize_rule(caller, source, &rule).await?;
        let schema = rule.schema_for(document.current_schema()).map_err(invalid)?;
        rows::Column::all(&schema).map_err(invalid)?;
        Ok((rule, schema))
    }

    /// Whoever can have values of its own hashed can test a guess.
    async fn authorize_rule(&self, caller: &Caller, source: &Table, rule: &Rule) -> Result<()> {
        match rule.hashes() {
            true => self.authorizer.authorize(caller, Action::HashValues, Resource::Table(source)).await,
            false => Ok(()),
        }
    }

    /// Stores `mirror` as an empty table with this rule. All that it had is destroyed, in the same transaction.
    pub(super) async fn start_afresh(
        &self,
        receipt: Receipt,
        (source, mirror): (&Table, &Permit),
        (rule, schema): (&Rule, &Schema),
        maker: Option<String>,
    ) -> Result<Uuid> {
        let (id, location, is_new) = (mirror.id, mirror.location(), mirror.document.is_none());
        // DuckDB would look for an earlier document, if this one were younger than its statement.
        let context =
            CommitContext { now_ms: mirror.created_at, location: &location, base_metadata_location: None };
        let properties = [(MAX_SNAPSHOTS.into(), SNAPSHOTS.into())].into();
        let document = TableMetadata::with_columns(schema, properties, id, &context)?;
        let swap = match is_new {
            true => {
                self.documents
                    .stage_document(Swap::insert(mirror.clone()), new_document(mirror, &document))
                    .await?
            }
            false => self.documents.stage_fresh_start(mirror, &document).await?,
        };
        let change = swap.change().map(|it| {
            it.with("source", source.arn())
                .with("mirror", true)
                .with("restricted", true)
                .with("emptied", !is_new)
        });
        let (source, rule) = (source.clone(), encode(rule)?);
        let apply = move |tx: &mut Tx| {
            if !is_new {
                tx.exclude(id)?;
                while index::purge(tx, id, 1000, UNREAD)? > 0 {}
            }
            swap.apply(tx)?;
            maker.iter().try_for_each(|maker| link::set_maker(tx, &(source.id, id.to_string()), maker))?;
            link::restart(tx, &source, id, &rule)?;
            lineage::note(tx, [source.id, id], true)?;
            queue::forget_reports(tx, id)?;
            sweep_mark::renew(tx, id).map(|()| id)
        };
        self.log.apply(receipt, change, apply).await?;
        self.copier.objects.reclaim_unread(self.clock.now()).await?;
        Ok(id)
    }

    /// Has the worker take a step, once the mirror is fit for that.
    pub(super) async fn advance_restricted(
        &self,
        link: &Link,
        rule: Rule,
        caller: &Caller,
        (source, mirror): (Permit, &Table),
    ) -> Result<()> {
        let Some(worker) = self.worker.lock().clone().filter(|it| !it.is_closed()) else { return Ok(()) };
        let (mirror, asked_at) =
            (self.resolver.authorize_server_writes(caller, mirror).await?, self.clock.now());
        self.authorize_rule(caller, &source, &rule).await?;
        let reservation = self.memory.reserve(&mirror, source.document_size + mirror.document_size).await?;
        let document = self.documents.document(&reservation, &source).await?;
        let own = self.documents.document(&reservation, &mirror).await?;
        drop(reservation);
        let schema = rule.schema_for(document.current_schema()).map_err(invalid)?;
        let has = |field: &metadata::Field| {
            own.current_schema()
                .field(field.id)
                .is_some_and(|it| it.field_type.as_primitive() == field.field_type.as_primitive())
        };
        if link.emptied_after != source.erased_at || !schema.all_fields().all(has) {
            self.start_afresh(Receipt::default(), (&source, &mirror), (&rule, &schema), None).await?;
            return Err(Error::stale(&mirror));
        }
        let key = match rule.hashes() {
            true => Some(
                hash_key::of_account(&self.store, &self.copier.objects, &source.bucket.account, asked_at)
                    .await?,
            ),
            false => None,
        };
        let (stale, (done, outcome)) = (Error::stale(&mirror), oneshot::channel());
        let step = Step { link: link.clone(), source, mirror, key, document, rule, schema, asked_at };
        let _ = worker.send(StepWish { step: step.into(), done });
        let Err(error) =
            outcome.await.unwrap_or_else(|_| Err(Error::Unavailable("The server is stopping".into())))
        else {
            self.metrics.mirror_steps.inc();
            return Ok(());
        };
        let id = link.id.clone();
        let erased_at = |it: &Link| it.source.as_ref().map(|source| source.erased_at);
        let now = self.store.read(move |tx| Link::get(tx, &id)).await?;
        Err(if now.is_some_and(|now| now.stands_as(link) && erased_at(&now) == erased_at(link)) {
            error
        } else {
            stale
        })
    }

    /// Empties a restricted mirror whose source has had an erasure, whether or not it can follow. Says whether its source's
    /// last was at `since` or later. False for a table that is no such mirror.
    pub(crate) async fn empty_after_erasure(&self, mirror: Uuid, since: i64) -> Result<bool> {
        until_fresh(|| async {
            let Some(link) = self.store.read(move |tx| Link::of_mirror(tx, mirror)).await? else {
                return Ok(false);
            };
            let (Some(rule), Some(source), Some(mirror)) = (link.parsed_rule()?, &link.source, &link.mirror)
            else {
                return Ok(false);
            };
            if mirror.mirror_of.is_none() || !mirror.is_listed() || source.erased_at < Some(since) {
                return Ok(false);
            }
            if link.emptied_after != source.erased_at {
                let mirror = Permit::for_server(mirror.clone());
                let (own, _reservation) = self.documents.open(&mirror, &self.memory).await?;
                self.start_afresh(Receipt::default(), (source, &mirror), (&rule, own.current_schema()), None)
                    .await?;
            }
            Ok(true)
        })
        .await
    }
}

pub(super) fn encode(rule: &Rule) -> Result<String> {
    serde_json::to_string(rule).map_err(|cause| Error::Internal(format!("A rule cannot be stored: {cause}")))
}

fn invalid(cause: rows::Error) -> Error {
    Error::Invalid(cause.to_string())
}
