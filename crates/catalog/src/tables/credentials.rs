//! The two ways to a table's files for a client that has no storage key: credentials, and signatures.

use access::{Action, Permit, Resource};
use auth::sigv4::{Signer, UNSIGNED_PAYLOAD};
use auth::token::Credentials;
use http::{HeaderMap, Method, Uri};
use uuid::Uuid;

use crate::{Caller, Error, Kind, Result, Table, TableName, Tables};

/// A table whose files a client is using.
#[derive(Debug, Clone)]
pub enum TableRef {
    /// The table that has the name, or else the caller's staged one.
    Name(TableName),
    /// Outlasts a rename or a drop, as a running job does.
    Id(Uuid),
}

impl Tables {
    /// Fresh credentials for a table's files.
    pub async fn table_credentials(&self, caller: &Caller, table: &TableRef) -> Result<(Table, Credentials)> {
        // Vended credentials could otherwise renew themselves: they do have the right to the files.
        caller.refuse_vended()?;
        let table = match table {
            TableRef::Id(id) => self.resolver.authorized_id(caller, *id, Action::GetTableData).await?,
            TableRef::Name(name) => self.named_or_staged(caller, name).await?,
        };
        let credentials = self.sessions.vend(caller, &table)?;
        Ok((table.into_table(), credentials))
    }

    /// Signs an S3 request by adding to `headers`. The signature is that of the table's vended credentials,
    /// so whatever the request says, S3 allows it no more than it would allow them.
    pub async fn sign(
        &self,
        caller: &Caller,
        table: &TableRef,
        (method, uri): (&Method, &Uri),
        headers: &mut HeaderMap,
    ) -> Result<()> {
        let (table, credentials) = self.table_credentials(caller, table).await?;
        if uri.path().split('/').all(|segment| segment != table.s3_bucket()) {
            return Err(Error::Denied(format!("The request is not for the files of {}", table.full_name())));
        }
        if !method.is_safe() {
            self.authorizer.authorize(caller, Action::PutTableData, Resource::Table(&table)).await?;
        }
        let Credentials { access_key_id, secret_access_key, session_token, .. } = credentials;
        let (region, service, session_token) = (table.bucket.region, "s3".into(), Some(session_token));
        let signer = Signer { access_key_id, secret_access_key, session_token, region, service };
        let declared = headers.get("x-amz-content-sha256").and_then(|value| value.to_str().ok());
        let payload = declared.unwrap_or(UNSIGNED_PAYLOAD).to_owned();
        signer
            .sign(method, uri, headers, &payload, self.clock.now())
            .map_err(|error| Error::Invalid(error.to_string()))
    }

    async fn named_or_staged(&self, caller: &Caller, name: &TableName) -> Result<Permit> {
        match self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::GetTableData).await {
            Err(refusal @ (Error::NoTable(_) | Error::Denied(_))) => {
                let bucket = self.resolver.bucket(caller, &name.bucket).await?;
                self.resolver.staged(caller, &bucket, name, None).await?.ok_or(refusal)
            }
            found => found,
        }
    }
}
