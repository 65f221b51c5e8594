//! Accounts, and the owners of tables.

use axum::response::Response;
use catalog::access::Account;
use catalog::{AccessKey, Catalog, TableName};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::iceberg::Result;
use crate::reply;

#[derive(Deserialize)]
struct NewAccount {
    name: String,
    id: Option<String>,
}

#[derive(Deserialize)]
struct NewOwner {
    owner: String,
}

pub(super) async fn create_account(catalog: &Catalog, call: &Call) -> Result<Response> {
    let NewAccount { name, id } = call.json().await?;
    Ok(with_key(catalog.accounts.create_account(&call.caller, &name, id.as_deref()).await?))
}

pub(super) async fn list_accounts(catalog: &Catalog, call: &Call) -> Result<Response> {
    let accounts: Vec<Value> =
        catalog.accounts.list_accounts(&call.caller).await?.iter().map(summary).collect();
    Ok(reply::json(StatusCode::OK, &json!({"accounts": accounts})))
}

pub(super) async fn reset_key(catalog: &Catalog, call: &Call, account: &str) -> Result<Response> {
    Ok(with_key(catalog.accounts.reset_account_key(&call.caller, account).await?))
}

pub(super) async fn delete_account(catalog: &Catalog, call: &Call, account: &str) -> Result<Response> {
    catalog.accounts.delete_account(&call.caller, account).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}

/// Reads a table's owner, or with `change`, sets it.
pub(super) async fn owner(
    catalog: &Catalog,
    call: &Call,
    table: TableName,
    change: bool,
) -> Result<Response> {
    let owner = if change {
        let NewOwner { owner } = call.json().await?;
        catalog.grants.set_table_owner(&call.caller, &table, &owner).await.map(|()| owner)?
    } else {
        catalog.grants.table_owner(&call.caller, &table).await?
    };
    Ok(reply::json(StatusCode::OK, &json!({"owner": owner})))
}

fn summary(account: &Account) -> Value {
    json!({"id": account.id, "name": account.name, "created-at-ms": account.created_at})
}

fn with_key((account, key): (Account, AccessKey)) -> Response {
    let body = json!({"account": summary(&account), "access-key-id": key.id, "secret-access-key": key.secret.expose()});
    reply::json(StatusCode::OK, &body)
}
