//! The proof that a table was authorised.

use std::ops::Deref;

use records::log::Author;
use records::{Result, Table};

use crate::authorize::is_staging;
use crate::{Action, Authorizer, Caller, Resource};

/// A table's record, after a check that the caller may act on it.
///
/// The catalog reads a table's documents and manifests, vends its credentials, and changes its record or its
/// files only through functions that take a permit. A record from the store is not one, so code that skips
/// the check does not compile.
#[derive(Debug, Clone)]
pub struct Permit {
    table: Table,
    /// `None` for the server.
    caller: Option<Caller>,
}

impl Authorizer {
    /// A permit for `table`, if the caller may do `action` to it.
    pub async fn permit(&self, caller: &Caller, action: Action, table: Table) -> Result<Permit> {
        self.authorize(caller, action, Resource::Table(&table)).await?;
        Ok(Permit { table, caller: Some(caller.clone()) })
    }

    /// A permit for a table that is not stored yet, if the caller may create one of that name.
    pub async fn permit_new(&self, caller: &Caller, table: Table) -> Result<Permit> {
        let name = Resource::NewTable(&table.bucket, &table.namespace, &table.name);
        self.authorize(caller, Action::CreateTable, name).await?;
        Ok(Permit { table, caller: Some(caller.clone()) })
    }
}

impl Permit {
    /// A permit for a table that the caller has staged. Such a table has no policy yet.
    pub fn for_creator(caller: &Caller, table: Table) -> Option<Self> {
        is_staging(caller, &table).then(|| Self { table, caller: Some(caller.clone()) })
    }

    /// A permit for the server's own work, which no policy governs: maintenance, reclaim and checks.
    pub fn for_server(table: Table) -> Self {
        Self { table, caller: None }
    }

    /// The permit for another version of the same table.
    pub fn at(&self, version: Table) -> Self {
        Self { table: Table { id: self.table.id, ..version }, caller: self.caller.clone() }
    }

    /// Whom it was given to, unless that is the server.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// The author of a change under this permit. The server's only changes to a table are those of maintenance.
    pub fn author(&self) -> Author {
        self.caller().map_or_else(|| Author::job("maintenance"), Caller::author)
    }

    /// The record alone.
    pub fn into_table(self) -> Table {
        self.table
    }
}

impl Deref for Permit {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}
