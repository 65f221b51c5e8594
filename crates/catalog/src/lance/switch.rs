//! Replacing never destroys first: stage under a fresh prefix, validate, switch, and only then clean up.

use std::time::Duration;

use access::Permit;
use metadata::Properties;
use objects::{Staged, index};
use records::table;
use store::Tx;
use uuid::Uuid;

use super::dataset::Dataset;
use super::leftovers::{self, BATCH, LeftoverState};
use super::{Datasets, fresh_prefix};
use crate::namespaces::replace_properties;
use crate::swap::Swap;
use crate::{Error, Request, Result, Table};

const RETRIES: u32 = 5;
/// The longest pause before the first retry. It doubles with each.
const BACKOFF_MS: u64 = 20;

/// The files of a new dataset, by their paths in it.
pub(super) type FirstFiles = Vec<(String, Staged)>;

/// What a table's dataset is replaced with.
pub(super) enum Replacement {
    /// A dataset of these files. The old one goes to the trash.
    Created(FirstFiles),
    /// A copy of this dataset, unless the table has it already. The old one is kept.
    Registered(Dataset),
}

impl Datasets {
    /// Gives `table` another dataset, and returns its record and that dataset's version. `records` reads
    /// and authorises the table anew for each try at the switch, and gives the record and its successor.
    pub(super) async fn replace_dataset<F>(
        &self,
        request: &Request,
        table: &Table,
        with: &Replacement,
        properties: Option<&Properties>,
        records: impl Fn() -> F,
    ) -> Result<(Permit, Option<u64>)>
    where
        F: Future<Output = Result<(Permit, Table)>>,
    {
        let in_place = matches!(with, Replacement::Registered(source) if *source == Dataset::of(table));
        let target =
            if in_place { Dataset::of(table) } else { Dataset { table: table.id, prefix: fresh_prefix() } };
        let replace = async {
            let version = self.stage_dataset(with, &target).await?;
            let _turn = self.queues.wait(table.id).await?;
            let attempt = || async {
                let (old, new) = records().await?;
                if old.id != table.id || (in_place && Dataset::of(&old) != target) {
                    return Err(Error::Conflict(Error::stale(table).to_string()));
                }
                let new = Table { document: Some(target.prefix.clone()), ..new };
                let trashes = matches!(with, Replacement::Created(_));
                let switch =
                    Switch { swap: Swap::update(old, new), trashes, properties: properties.cloned() };
                let new = switch.swap.result();
                self.log
                    .apply(request.receipt(), switch.swap.change(), move |tx| switch.apply(tx))
                    .await
                    .map(|_| new)
            };
            Ok((retrying(attempt).await?, Some(version)))
        };
        let outcome = replace.await;
        // After an unknown outcome both stay: the staged one's record, if it is there, leads reclaim to it.
        if !in_place
            && !matches!(outcome, Ok(_) | Err(Error::Unknown(_)))
            && let Err(error) = self.clear_leftover(&target, i64::MAX).await
        {
            tracing::warn!(table = %table.id, %error, "a staged dataset is left to reclaim");
        }
        outcome
    }

    /// Writes the dataset, and opens it as a client would find it.
    async fn stage_dataset(&self, with: &Replacement, target: &Dataset) -> Result<u64> {
        match with {
            Replacement::Created(files) => {
                let (staged, files) = (target.clone(), files.clone());
                self.staging(target, true, move |tx, now| put_first(tx, &staged, &files, now)).await?;
                self.validate(target, target).await
            }
            Replacement::Registered(source) => {
                let version = self.validate(source, source).await?;
                if source == target {
                    return Ok(version);
                }
                let mut next = Some(String::new());
                while let Some(after) = next {
                    let (from, to, first) = (source.clone(), target.clone(), after.is_empty());
                    next = self
                        .staging(target, first, move |tx, now| copy_some(tx, &from, &to, &after, now))
                        .await?;
                }
                self.validate(target, source).await
            }
        }
    }

    /// One write to a staged dataset, which must be safe to repeat. Nobody sees it, so a lost answer is
    /// only a reason to try again.
    async fn staging<T: Send + 'static>(
        &self,
        staged: &Dataset,
        first: bool,
        write: impl Fn(&mut Tx, i64) -> Result<T> + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        retrying(|| async {
            let (staged, write) = (staged.clone(), write.clone());
            let (now, due_at) = (self.clock.now(), self.clock.after(self.settings.reclaim_grace));
            let recorded = move |tx: &mut Tx| {
                table::lock_token(tx, staged.table)?
                    .ok_or_else(|| Error::NoTable(staged.table.to_string()))?;
                if first {
                    leftovers::note(tx, &staged, LeftoverState::Staged, due_at)?;
                }
                leftovers::extend(tx, &staged, due_at)?;
                write(tx, now)
            };
            self.store.write(recorded).await.map_err(|error| match error {
                Error::Unknown(cause) => Error::Unavailable(cause),
                other => other,
            })
        })
        .await
    }
}

/// The compare-and-swap. A dataset holds its own schema and version, so those switch with the location.
struct Switch {
    swap: Swap,
    /// Whether the old dataset goes to the trash.
    trashes: bool,
    properties: Option<Properties>,
}

impl Switch {
    fn apply(&self, tx: &mut Tx) -> Result<[Uuid; 1]> {
        let Swap { base: old, new, .. } = &self.swap;
        self.swap.apply(tx)?;
        if Dataset::of(new) != Dataset::of(old) {
            leftovers::adopt(tx, &Dataset::of(new))?;
        }
        if self.trashes {
            leftovers::note(tx, &Dataset::of(old), LeftoverState::Replaced, new.modified_at)?;
        }
        if let Some(properties) = &self.properties {
            replace_properties(tx, new.id, properties)?;
        }
        Ok([new.id])
    }
}

/// Makes `manifest` the first version of a dataset.
pub(super) fn put_first(tx: &mut Tx, dataset: &Dataset, files: &FirstFiles, now: i64) -> Result<()> {
    for (path, file) in files {
        index::create(tx, dataset.table, &dataset.key(path), file, now)?;
    }
    Ok(())
}

/// Copies by reference some files whose keys follow `after`, and gives the last key if more may follow.
fn copy_some(tx: &mut Tx, from: &Dataset, to: &Dataset, after: &str, now: i64) -> Result<Option<String>> {
    if leftovers::is_noted(tx, from)? {
        return Err(Error::Invalid(format!("{} was replaced, and is being removed", from.location())));
    }
    let (mut keys, lead) = (from.keys(tx, "", after, BATCH)?, from.key(""));
    for key in &keys {
        if let (Some(object), Some(path)) = (index::get(tx, from.table, key)?, key.strip_prefix(&lead)) {
            index::create(tx, to.table, &to.key(path), &object.copy(), now)?;
        }
    }
    Ok(if keys.len() == BATCH { keys.pop() } else { None })
}

/// Repeats `attempt`, after a random pause, while it loses to another writer or the store fails for now.
pub(super) async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for retry in 0..RETRIES {
        match attempt().await {
            Err(Error::Stale(_) | Error::Unavailable(_) | Error::Overloaded(_)) => {}
            result => return result,
        }
        let random = Uuid::new_v4().as_u64_pair().1;
        tokio::time::sleep(Duration::from_millis(random % (BACKOFF_MS << retry))).await;
    }
    attempt().await
}
