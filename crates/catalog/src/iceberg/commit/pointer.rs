//! A commit by a client that writes the next document itself, and then asks for the pointer to move.

use std::sync::Arc;

use access::{Action, Permit};
use records::audit;
use records::log::Receipt;
use serde::{Deserialize, Serialize};
use store::Tx;

use super::{Adopted, manifest_lists};
use crate::swap::until_fresh;
use crate::{Caller, Commits, Error, Kind, Request, Result, Table, TableName};

const SUFFIXES: [&str; 2] = [".metadata.json", ".metadata.json.gz"];

/// The state of the table that a client worked from.
#[derive(Debug, Clone)]
pub enum Expected {
    Token(String),
    /// Its metadata location, or none for an empty table.
    Location(Option<String>),
}

/// A table as a change left it. A resend is given this again, so the fields must keep their names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub arn: String,
    pub token: String,
}

impl Version {
    pub(crate) fn of(table: &Table) -> Self {
        Self { arn: table.arn(), token: table.version_token() }
    }
}

impl Commits {
    /// The record of a table, for a caller that may know where its metadata is.
    pub async fn pointer(&self, caller: &Caller, name: &TableName) -> Result<Table> {
        let table =
            self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::GetTableMetadataLocation);
        self.latest.of(table.await?).await.map(Permit::into_table)
    }

    /// Makes the document at `location` current, if it is fit to follow the one that was `expected`.
    /// It runs to its end even if the caller stops waiting.
    pub async fn move_pointer(
        self: &Arc<Self>,
        request: Request,
        name: TableName,
        expected: Expected,
        location: String,
    ) -> Result<Version> {
        // A token never comes back, but a location may: so only a token makes the request unique.
        let receipt = match expected {
            Expected::Token(_) => request.unique_receipt(),
            Expected::Location(_) => request.receipt(),
        };
        let this = self.clone();
        let task = async move {
            let attempt = || this.try_move(&request.caller, receipt, &name, &expected, &location);
            this.log.once(receipt, until_fresh(attempt)).await
        };
        audit::detach(task).await.inspect_err(|error| self.metrics.commit_failed(error))
    }

    async fn try_move(
        &self,
        caller: &Caller,
        receipt: Receipt,
        name: &TableName,
        expected: &Expected,
        location: &str,
    ) -> Result<Version> {
        let find = || {
            self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::UpdateTableMetadataLocation)
        };
        let old = find().await?;
        let turn = self.queues.wait(old.id).await?;
        let old = if turn.waited() { find().await? } else { old };
        match expected {
            Expected::Token(token) => old.check_token(Some(token))?,
            Expected::Location(_) if old.points_at(location) => {
                return self.log.settle().await.map(|()| Version::of(&old));
            }
            Expected::Location(Some(previous)) if old.points_at(previous) => {}
            Expected::Location(None) if old.document.is_none() => {}
            Expected::Location(_) => {
                return Err(Error::Conflict(format!(
                    "The previous metadata location of {name} is out of date"
                )));
            }
        }
        let Adopted { swap, metadata, reservation: _reservation } =
            self.validate_successor(caller, old, location).await?;
        let (new, change) = (swap.new.clone(), swap.change());
        let apply = move |tx: &mut Tx| swap.apply(tx).map(|()| Version::of(&swap.new));
        let version = self.log.apply(receipt, change, apply).await?;
        self.metrics.metadata_adoptions.inc();
        self.documents.cache.put(&new, metadata);
        Ok(version)
    }

    /// Validates the document at `location` as a commit on `old` would have been.
    async fn validate_successor(&self, caller: &Caller, old: Permit, location: &str) -> Result<Adopted> {
        if !SUFFIXES.iter().any(|suffix| location.ends_with(suffix)) {
            return Err(Error::Invalid(format!("A metadata location ends in {}", SUFFIXES.join(" or "))));
        }
        let new = old.successor(caller.principal(), self.clock.now());
        let Adopted { mut swap, metadata, reservation } = self.adopt(old.clone(), new, location).await?;
        let before = if old.document.is_some() {
            Some(self.documents.document(&reservation, &old).await?)
        } else {
            None
        };
        if let Some(before) = before.as_ref().filter(|_| self.was_erased_lately(&old)) {
            let new = metadata.snapshots().filter(|it| before.snapshot(it.id) != Some(it)).collect();
            let statistics = metadata.statistics_paths().map(Into::into).collect();
            swap.unswept_since =
                Some(self.refuse_erased(&reservation, (&old, before), new, statistics).await?);
        }
        let before = before.as_deref();
        before.map_or(Ok(()), |before| metadata.check_succeeds(before))?;
        let added =
            metadata.snapshots().filter(|it| before.is_none_or(|before| before.snapshot(it.id).is_none()));
        let added = Vec::from_iter(added);
        swap.details = super::summary::summarize(before, &metadata, &added);
        swap.needs.extend(manifest_lists(&old, added.into_iter())?);
        Ok(Adopted { swap: self.documents.with_superseded(swap, before, &metadata), metadata, reservation })
    }
}
