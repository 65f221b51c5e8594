//! The change log, as users and webhooks read it.

mod search;
mod subscription;
mod visibility;

use std::sync::Arc;
use std::time::Duration;

use access::{Action, Authorizer, Iam, Resource};
use records::log::{About, Batch, ChangeLog};
use store::Store;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::search::Filter;
pub use self::subscription::Subscription;
use self::visibility::Viewer;
pub(crate) use self::visibility::is_open_to_readers;
use crate::catalog::Services;
use crate::{Caller, Clock, Error, Metrics, Resolver, Result, TableName};

/// The most records in a page, and the longest wait for the first.
pub const MAX_LIMIT: u32 = 1000;
pub const MAX_WAIT: Duration = Duration::from_secs(50);
/// The least time between two looks of a reader that waits, so that followers cost writers little.
const PACE: Duration = Duration::from_millis(50);

/// Where a reader starts.
#[derive(Debug, Clone, Copy, Default)]
pub enum Start {
    #[default]
    Oldest,
    After(i64),
    Now,
}

/// Which records a caller wants.
#[derive(Debug, Clone)]
pub struct Query {
    pub start: Start,
    pub limit: u32,
    /// Only those of the table that has this name, and of any that had it then.
    pub table: Option<TableName>,
    /// How long to wait if there are none.
    pub wait: Duration,
}

/// Gives each caller the records that it may see.
pub struct Feed {
    store: Store,
    clock: Clock,
    metrics: Arc<Metrics>,
    log: Arc<ChangeLog>,
    authorizer: Arc<Authorizer>,
    resolver: Arc<Resolver>,
    iam: Arc<Iam>,
    is_closing: watch::Sender<bool>,
}

impl Feed {
    pub(crate) fn new(services: &Services, iam: &Arc<Iam>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            metrics: services.metrics.clone(),
            log: services.log.clone(),
            authorizer: services.authorizer.clone(),
            resolver: services.resolver.clone(),
            iam: iam.clone(),
            is_closing: watch::Sender::new(false),
        })
    }

    /// The next records. A page may be empty and yet move the cursor on, past those that the caller may not see.
    pub async fn changes(
        &self,
        caller: &Caller,
        Query { start, limit, table, wait }: Query,
    ) -> Result<Batch> {
        caller.refuse_vended()?;
        if !(1..=MAX_LIMIT).contains(&limit) || wait > MAX_WAIT {
            return Err(Error::Invalid(format!(
                "A page has 1 to {MAX_LIMIT} changes, and is waited for up to {MAX_WAIT:?}"
            )));
        }
        let (deadline, mut is_closing) = (Instant::now() + wait, self.is_closing.subscribe());
        let mut after = match start {
            Start::Oldest => None,
            Start::After(cursor) => Some(cursor),
            Start::Now => Some(self.log.end().await?),
        };
        loop {
            let grown = self.log.grown();
            let batch = self.read(caller, after, limit, table.as_ref()).await?;
            if !batch.records.is_empty() || batch.more || wait.is_zero() {
                return Ok(batch);
            }
            after = Some(batch.cursor);
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return Ok(batch),
                _ = is_closing.wait_for(|closing| *closing) => return Ok(batch),
                () = grown => {}
            }
            sleep(PACE).await;
        }
    }

    /// Answers the readers that wait, and lets no other wait: the server is stopping.
    pub fn close(&self) {
        self.is_closing.send_replace(true);
    }

    async fn read(
        &self,
        caller: &Caller,
        after: Option<i64>,
        limit: u32,
        name: Option<&TableName>,
    ) -> Result<Batch> {
        let (mut within, mut about) = (String::new(), None);
        if let Some(name) = name {
            let (bucket, holder) = self.resolver.find_by_name(caller, name).await?;
            let mut arn = String::new();
            // Its records under another name would give away that it has this one now.
            if let Some(holder) = holder
                && self
                    .authorizer
                    .may(caller, Action::GetTableMetadataLocation, Resource::Table(&holder))
                    .await?
            {
                arn = holder.arn();
            }
            (within, about) =
                (format!("{}/table/", bucket.arn()), Some(About { arn, name: name.to_string() }));
        }
        let batch = self.log.read(after, limit, about).await?;
        let (mut viewer, mut records) = (Viewer::new(self, caller), Vec::new());
        for record in batch.records.into_iter().filter(|it| it.change.subject.starts_with(&within)) {
            if viewer.may_see(&record).await? {
                records.push(record);
            }
        }
        Ok(Batch { records, ..batch })
    }
}
