//! One step of a mirror: from the version of its source that it has, to the current one.
//!
//! The swap of the mirror's record makes a step safe, so two nodes that both take it do no harm.

use std::time::Duration;

use access::{Action, Permit, ReplicationSource, Resource};
use records::log::{Author, Change, Receipt, Verb};
use records::namespace;
use store::Tx;
use uuid::Uuid;

use super::Mirrors;
use super::copier::Filled;
use super::link::{self, Link, LinkId};
use super::replication::Rule;
use crate::ingest::channel;
use crate::resolver::taken;
use crate::swap::until_fresh;
use crate::{BucketName, Caller, Error, Kind, Result, Table, TableName};

/// How long after a failure the next try comes.
const RETRY: Duration = Duration::from_secs(5);

impl Mirrors {
    /// Takes a step if the mirror is behind. A failure that will not pass by itself is noted, and is not returned.
    pub(super) async fn follow(&self, id: &LinkId) -> Result<()> {
        let read = async || {
            let id = id.clone();
            self.store.read(move |tx| Link::get(tx, &id)).await
        };
        let Some(first) = read().await? else { return Ok(()) };
        // The worker commits a restricted mirror's step, and takes the table's own turn for that.
        let queue = first.mirror_id.map(|id| if first.rule.is_some() { channel::holder(id) } else { id });
        let _turn = self.queues.wait(queue.unwrap_or_else(Uuid::new_v4)).await?;
        until_fresh(|| async {
            let Some(link) = read().await?.filter(Link::is_behind) else { return Ok(()) };
            let (cause, due_at) = match Box::pin(self.try_step(&link)).await {
                Ok(None) => return Ok(()),
                Ok(Some(obstacle)) => (obstacle.to_owned(), None),
                Err(error @ (Error::Stale(_) | Error::Overloaded(_) | Error::Unavailable(_) | Error::Unknown(_))) => {
                    return Err(error);
                }
                Err(error) => (error.to_string(), Some(self.clock.after(RETRY))),
            };
            if due_at.is_some() && link.failure.as_ref() != Some(&cause) {
                tracing::warn!(source = %link.id.0, mirror = link.id.1, ?cause, "a mirror cannot follow its source");
            }
            self.metrics.failed_mirror_steps.inc_by(due_at.is_some().into());
            let noted = self.store.write(move |tx| link::note_failure(tx, &link, &cause, due_at)).await;
            // A standby takes no writes, and shows its mirrors as they are.
            Error::unless_denied(noted).map(drop)
        })
        .await
    }

    /// Gives the reason if the mirror is not to follow any more.
    async fn try_step(&self, link: &Link) -> Result<Option<&'static str>> {
        let (None, Some(source)) = (link.obstacle(), &link.source) else { return Ok(link.obstacle()) };
        let Some(caller) = self.acting_for(link, source).await? else {
            return Ok(Some("The source is no longer replicated to this table bucket"));
        };
        let source = self.resolver.permit_to_read(&caller, source.clone()).await?;
        match (&link.mirror, link.parsed_rule()?) {
            (Some(mirror), Some(rule)) => {
                self.advance_restricted(link, rule, &caller, (source, mirror)).await?
            }
            (Some(mirror), None) => self.advance(&link.id, &caller, source, mirror).await?,
            (None, _) => self.make_replica(&link.id, &caller, source).await?,
        }
        Ok(None)
    }

    /// The mirror's maker, or the role of the configuration that asks for the replica.
    async fn acting_for(&self, link: &Link, source: &Table) -> Result<Option<Caller>> {
        if let Some(maker) = &link.maker {
            return self.sessions.act_as(maker).await.map(Some);
        }
        let table = source.clone();
        let rule = self.store.read(move |tx| Rule::in_force(tx, &table)).await?;
        let Some(rule) = rule.filter(|rule| rule.places().any(|place| place == link.id.1)) else {
            return Ok(None);
        };
        let of = ReplicationSource { account: &source.bucket.account, arn: &rule.subject };
        self.sessions.act_for_replication(&rule.configuration.role, &rule.role_id, of).await.map(Some)
    }

    async fn advance(&self, id: &LinkId, caller: &Caller, source: Permit, mirror: &Table) -> Result<()> {
        let mirror = self.resolver.authorize_server_writes(caller, mirror).await?;
        let (copied, id, now) = (self.copier.advance(&source, &mirror).await?, id.clone(), self.clock.now());
        let Some((swap, metadata)) = copied else {
            let note = move |tx: &mut Tx| {
                crate::files::guard::lock_version(tx, &mirror)?;
                link::note_step(tx, &id, &source, mirror.id, now)
            };
            return self.store.write(note).await;
        };
        let (new, change) = (swap.new.clone(), swap.change().map(by_mirroring));
        let apply = move |tx: &mut Tx| {
            swap.apply(tx).and_then(|()| link::note_step(tx, &id, &source, mirror.id, now))
        };
        self.log.apply(Receipt::default(), change, apply).await?;
        self.documents.cache.put(&new, metadata);
        self.metrics.mirror_steps.inc();
        Ok(())
    }

    /// A replica has the name of its source, and gets its namespace made.
    async fn make_replica(&self, id: &LinkId, caller: &Caller, source: Permit) -> Result<()> {
        let name = TableName { bucket: BucketName::from_arn(&id.1)?, ..source.full_name() };
        let (new, holder) = self.resolver.authorized_name(caller, &name, Kind::Iceberg).await?;
        if let Some(holder) = holder {
            return Err(match holder.mirror_of {
                Some(_) => Error::Exists(format!("{name} is a copy of another table: drop or rename it")),
                None => taken(&holder, Kind::Iceberg),
            });
        }
        let new = new.at(Table { mirror_of: Some(source.arn()), ..Table::clone(&new) });
        self.resolver.authorize_server_writes(caller, &new).await?;
        self.ensure_namespace(caller, &new).await?;
        let filled = self.copier.fill(source, None, new).await?;
        let wanted = id.clone();
        let check_wanted = move |tx: &mut Tx, source: &Table| {
            let is_open = Link::get(tx, &wanted)?.is_some_and(|link| link.mirror_id.is_none());
            let rule =
                Rule::in_force(tx, source)?.filter(|rule| rule.places().any(|place| place == wanted.1));
            (is_open && rule.is_some()).then_some(()).ok_or_else(|| Error::stale(source))
        };
        self.publish(Receipt::default(), id.clone(), filled, check_wanted).await.map(drop)
    }

    async fn ensure_namespace(&self, caller: &Caller, table: &Table) -> Result<()> {
        for depth in 1..=table.namespace.0.len() {
            let (bucket, name) =
                (table.bucket.clone(), crate::Namespace(table.namespace.0[..depth].to_vec()));
            let (id, wanted) = (bucket.id, name.clone());
            match self.store.read(move |tx| namespace::get(tx, id, &wanted)).await {
                Err(Error::NoNamespace(_)) => {}
                found => {
                    found?;
                    continue;
                }
            }
            self.authorizer
                .authorize(caller, Action::CreateNamespace, Resource::Namespace(&bucket, &name))
                .await?;
            let change = by_mirroring(Change::of_namespace(caller.author(), Verb::Create, &bucket, &name));
            let (principal, now) = (caller.principal().to_owned(), self.clock.now());
            let create = move |tx: &mut Tx| {
                Ok(((), namespace::ensure(tx, &bucket, &name, &principal, now)?.map(|_| change.clone())))
            };
            self.log.write(create).await?;
        }
        Ok(())
    }

    /// Gives a new mirror its name, after `prepare`, which is given the source, and returns its id.
    pub(super) async fn publish(
        &self,
        receipt: Receipt,
        id: LinkId,
        filled: Filled,
        mut prepare: impl FnMut(&mut Tx, &Table) -> Result<()> + Send + 'static,
    ) -> Result<Uuid> {
        let (changes, mirror, now) =
            (Vec::from_iter(filled.swap.change()), filled.swap.new.id, self.clock.now());
        let apply = move |tx: &mut Tx, all: &[Filled]| {
            for filled in all {
                prepare(tx, &filled.source)?;
                filled.apply(tx)?;
                link::note_step(tx, &id, &filled.source, mirror, now)?;
            }
            Ok(mirror)
        };
        self.copier.publish(receipt, changes, vec![filled], apply).await
    }
}

fn by_mirroring(change: Change) -> Change {
    Change { author: Author { job: Some("mirror".into()), ..change.author }, ..change }
}
