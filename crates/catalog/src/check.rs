//! Proves that every retained snapshot's files exist, and that every object's bytes are whole.
//!
//! A check changes nothing and keeps no state. It goes on for a moment in each call, table by table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use access::{Permit, authorize_operator};
use objects::{Object, Objects, index};
use records::table;
use serde::{Deserialize, Serialize};
use store::Store;
use uuid::Uuid;

use crate::catalog::Services;
use crate::format::{FileProblem, FileProblems, Formats};
use crate::{Caller, Error, Result, State, Table};

/// A call begins no new step after this long.
const STRIDE: Duration = Duration::from_secs(1);
/// Objects in one step.
const STEP_OBJECTS: usize = 100;
/// Walks of one table's snapshots. A walk that a commit overtook may have missed files that were expired.
const WALKS: usize = 3;

/// How far a check has come. The default is its start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CheckCursor {
    /// The least id of a table that is not done.
    table: Uuid,
    stage: Stage,
}

/// What comes next for a table. A key is the last one that was done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    #[default]
    Snapshots,
    Objects(String),
    Trash(String),
}

/// What one call of a check found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CheckReport {
    /// Tables and views, in every state.
    pub tables: u64,
    /// Objects, those in the trash included.
    pub objects: u64,
    /// The size of those objects.
    pub bytes: u64,
    /// A damaged manifest is found twice: as a snapshot's file, and as an object.
    pub faults: Vec<Fault>,
    /// Where to go on, unless the check is done.
    pub next: Option<CheckCursor>,
}

/// A file that is missing or damaged.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    /// The account, table bucket and name of its table, and the table's state unless it is live.
    pub table: String,
    pub location: String,
    /// A phrase such as "is missing".
    pub problem: String,
}

impl CheckReport {
    fn add(&mut self, table: &Table, key: &str, problem: &FileProblem) {
        let Table { bucket, state, .. } = table;
        let state = if *state == State::Live { String::new() } else { format!(" ({})", state.as_str()) };
        self.faults.push(Fault {
            table: format!("{}/{}/{}{state}", bucket.account, bucket.name, table.full_name()),
            location: format!("{}/{key}", table.location()),
            problem: problem.to_string(),
        });
    }
}

/// Looks for missing and damaged files.
pub struct Checker {
    store: Store,
    objects: Objects,
    formats: Arc<Formats>,
}

impl Checker {
    pub(crate) fn new(services: &Services, formats: &Arc<Formats>) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            formats: formats.clone(),
        })
    }

    /// Goes on with a check of every account's tables. `deep` also reads and authenticates every byte.
    pub async fn check(&self, caller: &Caller, deep: bool, from: CheckCursor) -> Result<CheckReport> {
        authorize_operator(caller)?;
        let (began, mut report) =
            (Instant::now(), CheckReport { next: Some(from), ..CheckReport::default() });
        while let Some(CheckCursor { table: id, stage }) = report.next.take_if(|_| began.elapsed() < STRIDE) {
            let Some(table) = self.store.read(move |tx| table::first_from(tx, id)).await? else { break };
            let stage = if table.id == id { stage } else { Stage::Snapshots };
            report.next = match self.check_step(&table, stage, deep, &mut report).await? {
                Some(stage) => Some(CheckCursor { table: table.id, stage }),
                None => table
                    .id
                    .as_u128()
                    .checked_add(1)
                    .map(|next| CheckCursor { table: Uuid::from_u128(next), stage: Stage::Snapshots }),
            };
        }
        Ok(report)
    }

    /// Does one step, and returns the table's next.
    async fn check_step(
        &self,
        table: &Table,
        stage: Stage,
        deep: bool,
        report: &mut CheckReport,
    ) -> Result<Option<Stage>> {
        let id = table.id;
        match stage {
            Stage::Snapshots => {
                report.tables += 1;
                for (key, problem) in self.settled_problems(table.clone()).await? {
                    report.add(table, &key, &problem);
                }
                Ok(Some(Stage::Objects(String::new())))
            }
            Stage::Objects(after) => {
                let page = self.store.scan(move |tx| index::page(tx, id, &after, STEP_OBJECTS)).await?;
                let last = self.check_objects(table, page, deep, report).await?;
                Ok(Some(last.map_or(Stage::Trash(String::new()), Stage::Objects)))
            }
            Stage::Trash(after) => {
                let page = self.store.scan(move |tx| index::trash_page(tx, id, &after, STEP_OBJECTS)).await?;
                Ok(self.check_objects(table, page, deep, report).await?.map(Stage::Trash))
            }
        }
    }

    /// Only a live table has to have its files: engines purge a dropped one by deleting them.
    async fn settled_problems(&self, mut table: Table) -> Result<FileProblems> {
        let (id, mut walks) = (table.id, 1);
        while table.state == State::Live {
            let found = self.formats.of(&table).find_problems(&Permit::for_server(table.clone())).await;
            let doubtful = found
                .as_ref()
                .map_or_else(|error| matches!(error, Error::Stale(_)), |problems| !problems.is_empty());
            if !doubtful || walks == WALKS {
                return found;
            }
            match self.store.read(move |tx| table::by_id(tx, id)).await? {
                Some(now) if now.token == table.token => return found,
                Some(now) => (table, walks) = (now, walks + 1),
                None => break,
            }
        }
        Ok(FileProblems::new())
    }

    /// Checks objects for one stride, and returns the key of the last.
    async fn check_objects(
        &self,
        table: &Table,
        objects: Vec<(String, Object)>,
        deep: bool,
        report: &mut CheckReport,
    ) -> Result<Option<String>> {
        let (began, mut last) = (Instant::now(), None);
        for (key, object) in objects {
            report.objects += 1;
            report.bytes += object.size;
            // An object that was reclaimed since it was listed has every right to be gone.
            if let Err(error) = self.objects.verify(&object, deep).await
                && self.still_holds(table, &key, &object).await?
            {
                let problem = match error {
                    objects::Error::Blob(cause @ blob::Error::Io { .. }) => {
                        FileProblem::Unreadable(cause.to_string())
                    }
                    other => FileProblem::of(other)?,
                };
                report.add(table, &key, &problem);
            }
            last = Some(key);
            if began.elapsed() >= STRIDE {
                break;
            }
        }
        Ok(last)
    }

    async fn still_holds(&self, table: &Table, key: &str, object: &Object) -> Result<bool> {
        let (id, key, version) = (table.id, key.to_owned(), object.version);
        let holds = move |tx: &mut store::Tx| {
            let both = [index::get(tx, id, &key)?, index::trashed(tx, id, &key)?];
            Ok(both.iter().flatten().any(|object| object.version == version))
        };
        self.store.read(holds).await
    }
}
