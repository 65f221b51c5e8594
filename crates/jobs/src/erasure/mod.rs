//! Erases rows from every snapshot of a table and of its copies.
//!
//! The long work is done on one version while writers go on. What they committed meanwhile is caught up with in the
//! table's turn, and then one swap makes the new history current and destroys the old files.

mod document;
mod history;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

use catalog::erasure::{Erased, ErasureReceipt, Outcome};
use catalog::{Caller, TableName};
use metadata::TableMetadata;
use rows::Fault;
use rows::erase::{Eraser, Selector};
use serde::{Deserialize, Serialize};

use self::history::History;
use crate::requests::{on_thread, refusal};
use crate::task::Task;
use crate::{Result, Worker};

/// A request to erase.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Erase {
    #[serde(flatten)]
    pub rows: Selector,
    /// It has no default, so that a misspelt name erases nothing.
    pub dry_run: bool,
}

impl Worker {
    /// `backup` is how long the continuous backup keeps what is deleted. It runs to its end even if the caller stops waiting.
    pub async fn erase(
        &self,
        caller: &Caller,
        name: &TableName,
        request: Erase,
        backup: Option<Duration>,
    ) -> catalog::Result<ErasureReceipt> {
        let (mut erasure, this) =
            (self.catalog.erasures.begin(caller, name, request.dry_run).await?, self.clone());
        let work = async move {
            let (_slot, mut original) = (this.slots.erasures.acquire().await, None);
            while let Some(lease) = erasure.next().await? {
                let (request, named, task) =
                    (request.clone(), original.clone(), this.task_for(lease.clone()));
                match on_thread(task, move |task| run(task, &request, named)).await.map_err(refusal) {
                    Ok(outcome) => erasure.note(outcome),
                    Err(error) if original.is_some() => erasure.note_failure(&error),
                    Err(error) => return Err(error),
                }
                if original.is_none() {
                    original = Some(lease.head().await?.metadata);
                }
            }
            erasure.conclude(backup).await
        };
        tokio::spawn(work).await?
    }
}

/// `original` is the table that was named, if this is a copy.
fn run(
    task: &Task,
    &Erase { ref rows, dry_run }: &Erase,
    original: Option<Arc<TableMetadata>>,
) -> Result<Outcome> {
    let head = task.head()?;
    let eraser = Eraser::new(&head.metadata, rows, original.as_deref(), (!dry_run).then_some(task))?;
    let mut history = History::new(task, eraser, dry_run);
    history.catch_up(&head.metadata)?;
    let (mut erased, replaced) = if dry_run {
        (history.tally(&head.metadata), history.data_files(&head.metadata)?)
    } else {
        let uploads = task.call(|lease| async move { lease.end_uploads().await })?;
        task.in_turn(|head| {
            history.catch_up(&head.metadata)?;
            let (erased, replaced) = (history.tally(&head.metadata), history.data_files(&head.metadata)?);
            let (json, keys) = (
                document::rewritten(&head.metadata, |it| history.relisted(it))?,
                history.old_keys(&head.metadata),
            );
            let rows = erased.rows;
            task.call(|lease| async move { lease.rewrite_history(&head, json, keys, rows).await })?;
            Ok((Erased { other_files: uploads, ..erased }, replaced))
        })?
    };
    sweep::run(task, &history, &mut erased, dry_run)?;
    let unreadable = history.eraser.left.iter().map(without_folders).collect();
    Ok(Outcome { erased, replaced, unreadable, doubtful_rows: history.eraser.doubtful_rows })
}

/// The folders of a path may be named after partition values.
fn without_folders(fault: &Fault) -> String {
    let file = fault.file.as_deref().and_then(|path| path.rsplit('/').next()).map(Into::into);
    Fault { file, ..fault.clone() }.to_string()
}
