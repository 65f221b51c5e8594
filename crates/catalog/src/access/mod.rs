//! Who is calling, and what they may do.

use crate::{Bucket, Catalog, Error, FIRST_ACCOUNT, Namespace, Result, Table};

/// Why a request's credentials were not accepted.
#[derive(Debug, Clone, thiserror::Error)]
pub enum AuthFailure {
    #[error("The request has no credentials")]
    Missing,
}

/// An authenticated caller. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Caller {
    account: String,
    principal: String,
}

impl Caller {
    /// The root user of the first account, for tests and the server's own work.
    pub fn root() -> Self {
        Self { account: FIRST_ACCOUNT.into(), principal: format!("arn:aws:iam::{FIRST_ACCOUNT}:root") }
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    /// Names the user or role, the same in every session.
    pub fn principal(&self) -> &str {
        &self.principal
    }
}

/// The `s3tables:` actions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    GetTableBucket,
    CreateNamespace,
    GetNamespace,
    ListNamespaces,
    UpdateNamespace,
    DeleteNamespace,
    CreateTable,
    GetTable,
    ListTables,
    GetTableMetadataLocation,
    UpdateTableMetadataLocation,
    RenameTable,
    DeleteTable,
    GetTableData,
    PutTableData,
}

/// What an action is done to.
#[derive(Debug, Clone, Copy)]
pub enum Resource<'a> {
    Bucket(&'a Bucket),
    Namespace(&'a Bucket, &'a Namespace),
    /// A table's name that is about to be taken, by a create or a rename.
    NewTable(&'a Bucket, &'a Namespace, &'a str),
    /// A name that holds no table. Allowing the action only lets the caller learn that.
    MissingTable(&'a Bucket, &'a Namespace, &'a str),
    Table(&'a Table),
}

impl Catalog {
    /// The one decision point.
    pub(crate) async fn authorize(
        &self,
        caller: &Caller,
        action: Action,
        resource: Resource<'_>,
    ) -> Result<()> {
        if caller.account == FIRST_ACCOUNT {
            Ok(())
        } else {
            Err(Error::Denied(format!("{action:?} is not allowed on {resource:?}")))
        }
    }
}
