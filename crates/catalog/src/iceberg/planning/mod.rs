//! Scan planning. No node remembers a plan: its id and tasks are [`token`]s, and each page is worked out anew.

mod token;

use std::sync::Arc;

use access::Permit;
use bytes::Bytes;
use metadata::{TableMetadata, key_in};
use scan::limits::PageSize;
use scan::{Plan, Planner, Position, Tasks};
use serde::Serialize;
use tokio::task::spawn_blocking;

use self::token::Tokens;
use crate::catalog::Services;
use crate::documents::Documents;
use crate::format::FileProblem;
use crate::iceberg::manifests::Manifests;
use crate::swap::until_fresh;
use crate::{Caller, Clock, Error, Kind, Memory, Reservation, Resolver, Result, TableName};

/// The REST protocol's `CompletedPlanningResult`, or without a status its `ScanTasks`.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_id: Option<String>,
    #[serde(flatten)]
    tasks: Tasks,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    plan_tasks: Vec<String>,
}

const COMPLETED: Option<&str> = Some("completed");

/// A table that the caller may read, and its document.
struct Readable {
    table: Permit,
    document: Arc<TableMetadata>,
}

/// Plans scans of Iceberg tables.
pub struct ScanPlans {
    clock: Clock,
    memory: Arc<Memory>,
    resolver: Arc<Resolver>,
    documents: Arc<Documents>,
    manifests: Arc<Manifests>,
    tokens: Tokens,
}

impl ScanPlans {
    pub(crate) fn new(
        services: &Services,
        documents: &Arc<Documents>,
        manifests: &Arc<Manifests>,
        master_key: &blob::MasterKey,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: services.clock.clone(),
            memory: services.memory.clone(),
            resolver: services.resolver.clone(),
            documents: documents.clone(),
            manifests: manifests.clone(),
            tokens: Tokens::new(&master_key.derive("floeberg plans v1")),
        })
    }

    /// Plans a scan. The JSON holds its first tasks, and a plan task for the rest if there are more.
    pub async fn plan_scan(
        &self,
        caller: &Caller,
        name: &TableName,
        request: scan::Request,
    ) -> Result<Bytes> {
        let Readable { table, document } = self.readable(caller, name).await?;
        let pinned = document.clone();
        let plan = spawn_blocking(move || request.pin(&pinned)).await?.map_err(invalid)?;
        let plan_id = Some(self.tokens.plan_id(&table, &plan, self.clock.now())?);
        let (reply, reservation) = self.plan_page(&table, document, plan, Position::default()).await?;
        self.encode_plan(Reply { status: COMPLETED, plan_id, ..reply }, reservation).await
    }

    /// The first tasks of a plan again, as JSON.
    pub async fn plan_result(&self, caller: &Caller, name: &TableName, plan_id: &str) -> Result<Bytes> {
        let (reply, reservation) = self.resume_plan(caller, name, plan_id).await?;
        self.encode_plan(Reply { status: COMPLETED, ..reply }, reservation).await
    }

    /// The tasks that a plan task stands for, as JSON, with another plan task if there are more.
    pub async fn plan_tasks(&self, caller: &Caller, name: &TableName, plan_task: &str) -> Result<Bytes> {
        let (reply, reservation) = self.resume_plan(caller, name, plan_task).await?;
        self.encode_plan(reply, reservation).await
    }

    /// Succeeds if the plan is one of this table's. It holds nothing, so there is nothing to release.
    pub async fn cancel_plan(&self, caller: &Caller, name: &TableName, plan_id: &str) -> Result<()> {
        let table = self.resolver.table_to_read(caller, name, Kind::Iceberg).await?;
        self.tokens.open(&table, plan_id, self.clock.now()).map(drop)
    }

    async fn readable(&self, caller: &Caller, name: &TableName) -> Result<Readable> {
        until_fresh(|| async {
            let table = self.resolver.table_to_read(caller, name, Kind::Iceberg).await?;
            let (document, _reservation) = self.documents.open(&table, &self.memory).await?;
            Ok(Readable { table, document })
        })
        .await
    }

    async fn resume_plan(
        &self,
        caller: &Caller,
        name: &TableName,
        token: &str,
    ) -> Result<(Reply, Reservation)> {
        let Readable { table, document } = self.readable(caller, name).await?;
        let (plan, start) = self.tokens.open(&table, token, self.clock.now())?;
        plan.source
            .check(&document)
            .map_err(|cause| Error::NotFound(format!("The plan is out of date: {cause}")))?;
        self.plan_page(&table, document, plan, start).await
    }

    async fn plan_page(
        &self,
        table: &Permit,
        document: Arc<TableMetadata>,
        plan: Plan,
        start: Position,
    ) -> Result<(Reply, Reservation)> {
        let size = PageSize::default();
        let reservation = self.memory.reserve_plan(table, 2 * size.bytes as u64).await?;
        let planned = plan.clone();
        let mut planner =
            spawn_blocking(move || Planner::new(document, planned, start, size)).await?.map_err(invalid)?;
        while let Some(path) = planner.needs().map(str::to_owned) {
            planner = self.feed_planner(&reservation, table, planner, &path).await?;
        }
        let (tasks, next) = spawn_blocking(move || planner.finish()).await?;
        let next =
            next.map(|next| self.tokens.plan_task(table, &plan, next, self.clock.now())).transpose()?;
        Ok((Reply { status: None, plan_id: None, tasks, plan_tasks: Vec::from_iter(next) }, reservation))
    }

    async fn feed_planner(
        &self,
        reservation: &Reservation,
        table: &Permit,
        mut planner: Planner,
        path: &str,
    ) -> Result<Planner> {
        let refusal =
            |why: &dyn std::fmt::Display| Error::Invalid(format!("Cannot plan the scan: {path} {why}"));
        let key = key_in(&table.location(), path).ok_or_else(|| refusal(&"lies outside the table"))?;
        let object =
            self.manifests.find_objects(table, vec![key.into()]).await?.pop().and_then(|(_, object)| object);
        match self
            .manifests
            .parse_file(reservation, object.as_ref(), move |bytes| planner.feed(bytes).map(|()| planner))
            .await?
        {
            Ok(Err(scan::Error::Damaged(cause))) => Err(refusal(&FileProblem::Unreadable(cause))),
            Ok(fed) => fed.map_err(invalid),
            Err(problem @ FileProblem::Damaged(_)) => Err(Error::Internal(refusal(&problem).to_string())),
            Err(problem) => Err(refusal(&problem)),
        }
    }

    /// Trades the page's reservation for one of the reply's own size, which lasts until it has been sent.
    async fn encode_plan(&self, reply: Reply, page: Reservation) -> Result<Bytes> {
        let json = spawn_blocking(move || serde_json::to_vec(&reply)).await?;
        let json = json.map_err(|error| Error::Internal(error.to_string()))?;
        Ok(self.memory.reserve(page.holder(), json.len() as u64).await?.shrink_around(json.into()))
    }
}

fn invalid(error: scan::Error) -> Error {
    Error::Invalid(error.to_string())
}
