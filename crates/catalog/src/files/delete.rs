use std::collections::HashSet;
use std::sync::Arc;

use access::{Action, Permit};
use objects::{Refusal, index};
use records::audit;
use store::Tx;

use super::guard::{self, Retries};
use super::{Conditions, Files, MAX_ENTRIES};
use crate::{Caller, Error, Result};

/// A request to delete a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deletion {
    pub key: String,
    pub if_match: Option<String>,
}

impl Files {
    /// Moves files to the trash, all in one transaction, and gives the outcome for each. Deleting a key
    /// that holds nothing succeeds. An outer error means that none was deleted, unless it is `Unknown`.
    pub async fn delete_files(
        &self,
        caller: &Caller,
        bucket: &str,
        deletions: Arc<[Deletion]>,
    ) -> Result<Vec<Result<()>>> {
        if deletions.len() > MAX_ENTRIES {
            return Err(Error::Invalid(format!("One request can delete at most {MAX_ENTRIES} keys")));
        }
        let (table, ()) = self.open_bucket(caller, bucket, Action::PutTableData, |_, _| Ok(())).await?;
        let mut retries = Retries::new(table);
        loop {
            let tried = self.try_delete(retries.table.clone(), deletions.clone()).await;
            if let Some(outcomes) = retries.settle(&self.guard, tried).await? {
                self.note_deletions(&deletions, &outcomes);
                return Ok(outcomes);
            }
        }
    }

    fn note_deletions(&self, deletions: &[Deletion], outcomes: &[Result<()>]) {
        for (Deletion { key, .. }, outcome) in deletions.iter().zip(outcomes) {
            match outcome {
                Ok(()) => audit::note(|notes| notes.deleted.push(key.clone())),
                Err(Error::Denied(_)) => {
                    self.metrics.live_refusals.inc();
                    audit::note(|notes| notes.kept.push(key.clone()));
                }
                Err(_) => {}
            }
        }
    }

    async fn try_delete(&self, table: Permit, deletions: Arc<[Deletion]>) -> Result<Vec<Result<()>>> {
        let (id, wanted) = (table.id, deletions.clone());
        let find = move |tx: &mut Tx| {
            let mut present = Vec::new();
            for Deletion { key, .. } in wanted.iter() {
                present.extend(index::get(tx, id, key)?.map(|_| key.clone()));
            }
            Ok::<_, Error>(present)
        };
        let present = self.store.scan(find).await?;
        let live = self.guard.protected(&table, &present).await?;
        let verdicts = Verdicts { present: present.into_iter().collect(), live };
        // An undrop restores what was trashed after the drop, whose node may have had a faster clock.
        let now = self.clock.now().max(table.dropped_at.map_or(0, |at| at.saturating_add(1)));
        let apply = move |tx: &mut Tx| {
            guard::lock_version(tx, &table)?;
            deletions.iter().map(|deletion| verdicts.apply(tx, &table, deletion, now)).collect()
        };
        self.store.write(apply).await
    }
}

/// What was found out about the keys of one request.
struct Verdicts {
    /// The keys that were judged. One that has been written since is left alone.
    present: HashSet<String>,
    live: HashSet<String>,
}

impl Verdicts {
    fn apply(&self, tx: &mut Tx, table: &Permit, deletion: &Deletion, now: i64) -> Result<Result<()>> {
        let Deletion { key, if_match } = deletion;
        if self.live.contains(key) {
            return Ok(Err(guard::refuse_live(key, "deleted")));
        }
        if !self.present.contains(key) {
            return Ok(if if_match.is_some() { Err(Refusal::NoSuchKey(key.clone()).into()) } else { Ok(()) });
        }
        if if_match.is_some() {
            let conditions = Conditions { if_match: if_match.clone(), ..Conditions::default() };
            if let Err(refusal) = conditions.check_write(key, index::lock(tx, table.id, key)?.as_ref()) {
                return Ok(Err(refusal.into()));
            }
        }
        index::trash(tx, table.id, key, now)?;
        Ok(Ok(()))
    }
}
