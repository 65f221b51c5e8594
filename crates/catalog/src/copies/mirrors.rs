//! Mirrors: how one stands, setting one free, and deciding when each takes its next [step](super::step).

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use access::{Action, Authorizer, Permit, Resource, Sessions};
use parking_lot::Mutex;
use records::log::ChangeLog;
use records::{Queues, table};
use rows::restrict::Amendment;
use serde::Serialize;
use store::{Store, Tx};
use tokio::sync::{Notify, mpsc};
use uuid::Uuid;

use super::link::{self, Link, LinkId};
use super::{Copier, StepWish};
use crate::aws::Subject;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::ingest::{Backlog, channel};
use crate::swap::{Swap, TableWriter, until_fresh};
use crate::{Caller, Clock, Error, Memory, Metrics, Request, Resolver, Result, Table, TableName};

/// How often the background looks for mirrors that are behind, and how many it works on at once.
const POLL: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 4;
/// How long the other nodes leave a mirror to the one that has begun its step.
const CLAIM: Duration = Duration::from_secs(30);

const ASK_A_READER: &str = "Someone who may read its source can see why";

/// AWS's words for how a mirror stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Pending,
    Completed,
    Failed,
}

/// How a mirror, or a replica that was asked for, stands.
#[derive(Debug, Clone)]
pub struct MirrorStatus {
    pub standing: Standing,
    pub failure: Option<String>,
    /// The mirror's ARN, once it exists.
    pub arn: Option<String>,
    /// The source's document that it last reached, and when.
    pub followed: Option<(String, i64)>,
    /// A restricted mirror's rule, for a caller that may read its source.
    pub rule: Option<Amendment>,
    pub is_restricted: bool,
}

impl MirrorStatus {
    pub(super) fn of(link: Option<Link>) -> Self {
        let failure = link.as_ref().map_or(Some(link::DROPPED), |it| it.obstacle().or(it.failure.as_deref()));
        let standing = match (&link, failure) {
            (Some(link), None) if link.mirror.is_some() && !link.is_behind() => Standing::Completed,
            (_, None) => Standing::Pending,
            (_, Some(_)) => Standing::Failed,
        };
        let (failure, arn) =
            (failure.map(Into::into), link.as_ref().and_then(|it| it.mirror.as_ref()).map(Table::arn));
        let is_restricted = link.as_ref().is_some_and(|it| it.rule.is_some());
        let followed = link.and_then(|it| it.followed_path.zip(it.followed_at));
        Self { standing, failure, arn, followed, rule: None, is_restricted }
    }
}

/// Keeps read-only tables in step with their sources.
pub struct Mirrors {
    pub(super) store: Store,
    pub(super) clock: Clock,
    pub(super) metrics: Arc<Metrics>,
    pub(super) queues: Queues,
    pub(super) log: Arc<ChangeLog>,
    pub(super) authorizer: Arc<Authorizer>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) resolver: Arc<Resolver>,
    pub(super) documents: Arc<Documents>,
    pub(super) copier: Arc<Copier>,
    pub(super) memory: Arc<Memory>,
    pub(super) backlog: Arc<Backlog>,
    pub(super) worker: Mutex<Option<mpsc::UnboundedSender<StepWish>>>,
    writer: Arc<TableWriter>,
    /// The links that the background is working on.
    busy: Mutex<HashSet<LinkId>>,
    has_room: Notify,
}

impl Mirrors {
    pub(crate) fn new(services: &Services, documents: &Arc<Documents>, copier: &Arc<Copier>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            metrics: services.metrics.clone(),
            queues: services.queues.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            sessions: services.sessions.clone(),
            resolver: services.resolver.clone(),
            documents: documents.clone(),
            copier: copier.clone(),
            memory: services.memory.clone(),
            worker: Mutex::default(),
            writer: services.writer.clone(),
            backlog: services.backlog.clone(),
            busy: Mutex::default(),
            has_room: Notify::new(),
        })
    }

    /// Makes a mirror or a replica an ordinary table, for good, with all that its source has now.
    pub async fn detach(self: &Arc<Self>, request: &Request, subject: &Subject) -> Result<()> {
        let (caller, receipt) = (&request.caller, request.receipt());
        let attempt = || async {
            let old = subject.table(&self.resolver, caller, Action::DisassociateTableReplication).await?;
            if old.mirror_of.is_none() {
                return Err(Error::Invalid(format!("{} is not a mirror or a replica", old.full_name())));
            }
            let old = self.caught_up(old).await?;
            let _turn = self.queues.wait(old.id).await?;
            let new = Table { mirror_of: None, ..old.successor(caller.principal(), self.clock.now()) };
            self.writer.swap_all(receipt, vec![Swap::update(old, new)]).await
        };
        self.log.once::<Vec<Uuid>>(receipt, until_fresh(attempt)).await.map(drop)
    }

    /// Those of a table's mirrors that the caller may find.
    pub async fn of_source(&self, caller: &Caller, source: &Table) -> Result<Vec<Table>> {
        let id = source.id;
        let read = move |tx: &mut Tx| {
            link::of_source(tx, id)?.iter().map(|it| Link::get(tx, it)).collect::<Result<Vec<_>>>()
        };
        let all = self.store.read(read).await?.into_iter().filter_map(|link| link?.mirror);
        let following = all.filter(|it| it.is_listed() && it.mirror_of.is_some()).collect();
        self.resolver.shown(caller, crate::Shown::Usable, following).await
    }

    /// How a table stands, if it is a mirror, and the name of its source if the caller may know that.
    pub async fn status_of(
        &self,
        caller: &Caller,
        table: &Table,
    ) -> Result<Option<(MirrorStatus, Option<TableName>)>> {
        let Some(id) = table.mirror_of.as_ref().map(|_| table.id) else { return Ok(None) };
        let (link, mut name) = (self.store.read(move |tx| Link::of_mirror(tx, id)).await?, None);
        if let Some(source) = link.as_ref().and_then(|link| link.source.as_ref())
            && self.authorizer.may(caller, Action::GetTable, Resource::Table(source)).await?
        {
            name = Some(source.full_name());
        }
        let (mut status, rule) =
            (MirrorStatus::of(link.clone()), link.as_ref().map(Link::parsed_rule).transpose()?);
        if let (Some(rule), Some(link)) = (rule.flatten(), link) {
            let may_read =
                |source| self.authorizer.may(caller, Action::GetTableData, Resource::Table(source));
            // A rule and a failure name what is hidden.
            match &link.source {
                Some(source) if may_read(source).await? => status.rule = Some(rule.describe()),
                _ => status.failure = status.failure.map(|_| link.obstacle().unwrap_or(ASK_A_READER).into()),
            }
        }
        Ok(Some((status, name)))
    }

    /// The mirror's record once it has all that its source has now. One that cannot follow stays readable as it is.
    pub(crate) async fn caught_up(self: &Arc<Self>, mirror: Permit) -> Result<Permit> {
        let id = mirror.id;
        let look = move |tx: &mut Tx| {
            let Some(link) = Link::of_mirror(tx, id)? else { return Ok(None) };
            Ok::<_, Error>(Some((channel::last_waiting(tx, link.id.0)?, link)))
        };
        let Some((waiting, link)) = self.store.read(look).await? else { return Ok(mirror) };
        let rests = link.failure.is_some() && link.due_at.is_none_or(|at| at > self.clock.now());
        let mut now = link.mirror.clone();
        if !rests && link.obstacle().is_none() && (waiting.is_some() || link.is_behind()) {
            if let Some(last) = waiting {
                self.backlog.flush_through(link.id.0, last).await?;
            }
            // In a task of its own, it outlasts a reader that hangs up, and its checks are not noted as the reader's.
            let this = self.clone();
            tokio::spawn(async move { this.follow(&link.id).await }).await??;
            now = self.store.read(move |tx| table::by_id(tx, id)).await?;
        }
        let now =
            now.filter(Table::is_listed).ok_or_else(|| Error::NoTable(mirror.full_name().to_string()))?;
        Ok(mirror.at(now))
    }

    /// Gives the mirrors of a table that is about to be dropped all that it has, and says whether it has any.
    pub(crate) async fn take_leave(self: &Arc<Self>, source: &Permit) -> Result<bool> {
        let (id, this) = (source.id, self.clone());
        let links = self.store.read(move |tx| link::of_source(tx, id)).await?;
        if links.is_empty() {
            return Ok(false);
        }
        self.backlog.flushed(source.clone()).await?;
        tokio::spawn(async move {
            for id in &links {
                this.follow(id).await?;
            }
            Ok(true)
        })
        .await?
    }

    /// Has each mirror that is behind take a step, and says whether there was one.
    pub async fn follow_all(&self) -> Result<bool> {
        let now = self.clock.now();
        let due = self.store.scan(move |tx| link::due(tx, now, usize::MAX)).await?;
        for id in &due {
            self.follow(id).await?;
        }
        Ok(!due.is_empty())
    }

    /// Keeps mirrors in step, for as long as it is polled. Each takes a step in about a second, unless it is read.
    pub async fn watch(self: &Arc<Self>) {
        loop {
            let rested_since = self.clock.before(POLL);
            let due = self.store.scan(move |tx| link::due(tx, rested_since, 2 * AT_ONCE)).await;
            for id in due
                .inspect_err(|error| tracing::debug!(%error, "could not look for mirrors"))
                .unwrap_or_default()
            {
                let mut busy = self.busy.lock();
                if busy.len() < AT_ONCE && busy.insert(id.clone()) {
                    tokio::spawn(self.clone().follow_in_background(id));
                }
            }
            let _ = tokio::time::timeout(POLL, self.has_room.notified()).await;
        }
    }

    async fn follow_in_background(self: Arc<Self>, id: LinkId) {
        let (claimed, term) = (id.clone(), [self.clock.before(POLL), self.clock.after(CLAIM)]);
        let step = async {
            let is_ours = !self.store.is_shared()
                || self.store.write(move |tx| link::claim(tx, &claimed, term)).await?;
            if is_ours { self.follow(&id).await } else { Ok(()) }
        };
        if let Err(error) = step.await {
            tracing::debug!(source = %id.0, %error, "a mirror is left to the next round");
            tokio::time::sleep(POLL).await;
        }
        self.busy.lock().remove(&id);
        self.has_room.notify_one();
    }
}
