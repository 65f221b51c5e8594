//! Names damage in a user's terms: by table and file.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use store::{Store, Tx, params};
use uuid::Uuid;

use crate::Result;

/// What is wrong with each of some blobs, as a phrase such as "is missing".
pub type Problems = BTreeMap<Uuid, String>;

/// A file that is missing or damaged.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    /// The account, table bucket and name of its table. `None` for a file of the backup itself.
    pub table: Option<String>,
    pub location: String,
    /// A phrase such as "is missing".
    pub problem: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.table.as_ref().map(|table| format!("{table}: ")).unwrap_or_default();
        write!(f, "{table}{} {}", self.location, self.problem)
    }
}

/// The files that these blobs belong to. A blob that nothing names is no loss, and is left out.
pub(crate) fn name(tx: &mut Tx, problems: &Problems) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for holder in objects::backup::holders(tx, &problems.keys().copied().collect())? {
        let sql = "SELECT account, bucket_name, namespace, name FROM tables WHERE id = ?1";
        let table = tx.one(sql, params![holder.table], |row| {
            let [account, bucket, namespace, name]: [String; 4] =
                [row.take()?, row.take()?, row.take()?, row.take()?];
            Ok(format!("{account}/{bucket}/{}.{name}", namespace.replace('\u{1f}', ".")))
        })?;
        faults.push(Fault {
            table: Some(table.unwrap_or_else(|| holder.table.to_string())),
            location: format!("s3://{}--table-s3/{}{}", holder.table, holder.key, holder.note),
            problem: problems.get(&holder.blob).cloned().unwrap_or_default(),
        });
    }
    Ok(faults)
}

/// Logs an error for each file that these blobs belong to.
pub(crate) async fn log(store: &Store, problems: Problems, message: &str) {
    let count = problems.len();
    match store.scan(move |tx| name(tx, &problems)).await {
        Ok(faults) => {
            faults.iter().for_each(|fault| tracing::error!(fault = ?fault.to_string(), "{message}"))
        }
        Err(error) => tracing::error!(count, %error, "{message}, and cannot be named"),
    }
}
