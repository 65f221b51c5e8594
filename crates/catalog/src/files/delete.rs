use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use access::{Action, Permit};
use objects::{Object, Refusal, index};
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
        let (id, keys) = (table.id, Vec::from_iter(deletions.iter().map(|it| it.key.clone())));
        let find = move |tx: &mut Tx| {
            let found = keys.iter().zip(index::get_many(tx, id, &keys)?);
            Ok::<_, Error>(Vec::from_iter(found.filter_map(|(key, object)| object.map(|_| key.clone()))))
        };
        let present = self.store.scan(find).await?;
        let live = self.guard.protected(&table, &present).await?;
        let verdicts = Verdicts { present: present.into_iter().collect(), live };
        // An undrop restores what was trashed after the drop, whose node may have had a faster clock.
        let now = self.clock.now().max(table.dropped_at.map_or(0, |at| at.saturating_add(1)));
        let apply = move |tx: &mut Tx| {
            guard::lock_version(tx, &table)?;
            verdicts.apply(tx, &table, &deletions, now)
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
    fn apply(
        &self,
        tx: &mut Tx,
        table: &Permit,
        deletions: &[Deletion],
        now: i64,
    ) -> Result<Vec<Result<()>>> {
        let conditional = deletions.iter().filter(|it| it.if_match.is_some()).map(|it| it.key.as_str());
        let locked: HashMap<_, _> =
            conditional.clone().zip(index::lock_all(tx, table.id, conditional)?).collect();
        let judge = |it: &Deletion| self.judge(it, locked.get(it.key.as_str()).and_then(Option::as_ref));
        let outcomes = Vec::from_iter(deletions.iter().map(judge));
        let allowed = deletions.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        let keys = allowed.map(|(it, _)| it.key.as_str()).filter(|key| self.present.contains(*key));
        index::trash_all(tx, table.id, keys, now, now)?;
        Ok(outcomes)
    }

    /// `current` is needed only for a condition.
    fn judge(&self, Deletion { key, if_match }: &Deletion, current: Option<&Object>) -> Result<()> {
        match if_match {
            _ if self.live.contains(key) => Err(guard::refuse_live(key, "deleted")),
            None => Ok(()),
            Some(_) if !self.present.contains(key) => Err(Refusal::NoSuchKey(key.clone()).into()),
            Some(_) => Ok(Conditions { if_match: if_match.clone(), ..Conditions::default() }
                .check_write(key, current)?),
        }
    }
}
