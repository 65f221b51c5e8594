//! Reading the log. Nothing here authorises.

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::json;
use store::{Row, Tx, params};
use uuid::Uuid;

use super::order::{MAX_PAGE, last_ordinal};
use super::{Author, Change, ChangeLog};
use crate::{BucketName, Error, Namespace, Result};

/// The most records that one read looks at, for those about one table.
const WINDOW: i64 = 50_000;
/// How soon a reader that waits learns of another node's change.
const POLL: Duration = Duration::from_millis(250);

/// A query of whole records, for [`record`]. The argument is what follows `WHERE`.
macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT ordinal, id, changed_at, kind, principal, job, account, subject, name, namespace, details \
             FROM changes WHERE ",
            $rest
        )
    };
}

/// A change, with its place in the log.
#[derive(Debug, Clone)]
pub struct Record {
    /// Greater than that of every record that could be read before this one.
    pub cursor: i64,
    /// Unlike a cursor, it is not used again after a restore from a backup.
    pub id: Uuid,
    /// Milliseconds since the epoch, by the clock of the node that made the change.
    pub time: i64,
    pub change: Change,
}

/// A table whose records are wanted: those that have its ARN, and those that have its name.
#[derive(Debug, Clone)]
pub struct About {
    pub arn: String,
    pub name: String,
}

/// Records in order, and where the next read goes on.
#[derive(Debug, Default, Serialize)]
pub struct Batch {
    #[serde(rename = "changes")]
    pub records: Vec<Record>,
    pub cursor: i64,
    /// Whether the log goes on after `cursor`.
    pub more: bool,
}

impl Record {
    /// The table bucket that is, or holds, the subject.
    pub fn bucket(&self) -> Option<BucketName> {
        let arn = self.change.subject.split("/table/").next()?;
        Some(BucketName::parse(arn)).filter(|name| name.account.is_some())
    }

    /// Its time in the form of RFC 3339.
    pub fn timestamp(&self) -> String {
        jiff::Timestamp::from_millisecond(self.time).unwrap_or_default().to_string()
    }
}

/// The form that programs read. Its fields must keep their names.
impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Change { kind, author, account, subject, name, namespace, details } = &self.change;
        let fields = json!({
            "cursor": self.cursor, "id": self.id, "time": self.timestamp(), "time-ms": self.time, "type": kind,
            "principal": author.principal, "job": author.job, "account": account, "subject": subject,
            "bucket": self.bucket().map(|it| it.name), "namespace": namespace, "name": name, "details": details,
        });
        fields.serialize(serializer)
    }
}

impl ChangeLog {
    /// Up to `limit` records that follow the cursor `after`, or else the oldest. It fails if some have expired since.
    pub async fn read(&self, after: Option<i64>, limit: u32, about: Option<About>) -> Result<Batch> {
        let is_behind = self.order_some().await?;
        let limit = limit.clamp(1, MAX_PAGE);
        let read = move |tx: &mut Tx| {
            let last = last_ordinal(tx)?;
            let first =
                tx.value("SELECT ordinal FROM changes WHERE ordinal > 0 ORDER BY ordinal LIMIT 1", &[])?;
            let after = checked(after, first.map_or(last, |first: i64| first - 1), last)?;
            let end = last.min(after + WINDOW);
            let records = match &about {
                None => tx.all(select!("ordinal > ?1 ORDER BY ordinal LIMIT ?2"), params![after, limit], record)?,
                Some(About { arn, name }) => tx.all(
                    select!("ordinal > ?1 AND ordinal <= ?3 AND (subject = ?4 OR name = ?5) ORDER BY ordinal LIMIT ?2"),
                    params![after, limit, end, arn.as_bytes(), name.as_bytes()],
                    record,
                )?,
            };
            let cursor = records.get(limit as usize - 1).map_or(end, |it| it.cursor);
            Ok(Batch { records, cursor, more: is_behind || cursor < last })
        };
        self.store.scan(read).await
    }

    /// The cursor that only changes from now on follow.
    pub async fn end(&self) -> Result<i64> {
        self.order_all().await?;
        self.store.read(last_ordinal).await
    }

    /// The next records of the subject `arn` before the cursor `before`, the newest first.
    pub async fn read_back(&self, arn: String, before: i64) -> Result<Vec<Record>> {
        let sql = select!("subject = ?1 AND ordinal > 0 AND ordinal < ?2 ORDER BY ordinal DESC LIMIT ?3");
        Ok(self.store.scan(move |tx| tx.all(sql, params![arn.as_bytes(), before, MAX_PAGE], record)).await?)
    }

    /// The next records of any subject before the cursor `before` and the time `until`, the newest first.
    pub async fn read_all_back(&self, before: i64, until: i64) -> Result<Vec<Record>> {
        let sql = select!("ordinal > 0 AND ordinal < ?1 AND changed_at < ?2 ORDER BY ordinal DESC LIMIT ?3");
        Ok(self.store.scan(move |tx| tx.all(sql, params![before, until, MAX_PAGE], record)).await?)
    }

    /// Ends when there may be a record that was not there at this call.
    pub fn grown(&self) -> impl Future<Output = ()> {
        let (appended, is_shared) = (self.appended.notified(), self.store.is_shared());
        async move {
            tokio::select! {
                () = appended => {}
                () = tokio::time::sleep(POLL), if is_shared => {}
            }
        }
    }
}

/// The cursor to read from, in a log that has what follows `start`, up to `last`.
fn checked(after: Option<i64>, start: i64, last: i64) -> Result<i64> {
    match after {
        Some(after) if after < start => Err(Error::Invalid(format!(
            "The cursor {after} is older than the change log's retention, and changes after it have expired. \
             The oldest cursor is {start}"
        ))),
        Some(after) if after > last => Err(Error::Invalid(format!(
            "The cursor {after} is past the end of the change log, {last}: it is another server's, or from before \
             a restore"
        ))),
        _ => Ok(after.unwrap_or(start)),
    }
}

fn record(row: &mut Row) -> Result<Record, store::Error> {
    let (cursor, id, time, kind) = (row.take()?, row.take()?, row.take()?, row.take()?);
    let author = Author { principal: row.take()?, job: row.take()? };
    let (account, subject, name) = (row.take()?, row.take()?, row.take()?);
    let namespace = row.take::<Option<String>>()?.as_deref().map(Namespace::from_path);
    let details = serde_json::from_slice(&row.take::<Vec<u8>>()?)
        .map_err(|error| store::Error::Unexpected(error.to_string()))?;
    let change = Change { kind, author, account, subject, name, namespace, details };
    Ok(Record { cursor, id, time, change })
}
