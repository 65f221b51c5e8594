//! Notes which rows change, so that a backup can send just those.
//!
//! Triggers on the writer's connection put each changed row's key in a table in memory, within the write's own
//! transaction. A [`Cut`] pairs those keys with a snapshot from between the same two batches, in which the rows are
//! then read at leisure. Nothing is kept on disk, and a store that nobody captures pays nothing.

use std::collections::HashMap;
use std::sync::Arc;

use super::Sqlite;
use super::session::Session;
use crate::dump::{Schema, Table};
use crate::{Cell, Connection, Error, Row, Tx, params};

/// The changes that are remembered. Whoever falls further behind must read every row again.
const MAX_CHANGES: i64 = 500_000;

/// The changes to a SQLite database since [`Store::capture`](crate::Store::capture).
pub struct Capture {
    sqlite: Arc<Sqlite>,
    schema: Arc<Schema>,
}

/// A place in the sequence of changes. The default is its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark(i64);

/// The database at one instant, and what has changed since an earlier one.
pub struct Cut {
    pub mark: Mark,
    /// `None` if there were more changes than are remembered.
    pub changes: Option<Vec<Change>>,
    pub snapshot: Snapshot,
}

/// A row that was inserted, updated or deleted, once or more.
pub struct Change {
    /// A position in [`Schema::tables`].
    pub table: usize,
    pub key: Vec<Cell>,
    pub inserted: bool,
}

/// An open read. SQLite's log cannot start afresh until it is dropped.
pub struct Snapshot {
    session: Session,
    // The writer's connection must be the last to close.
    _sqlite: Arc<Sqlite>,
}

impl Snapshot {
    /// Reads, on the caller's thread.
    pub fn read<T>(&mut self, body: impl FnOnce(&mut Tx) -> T) -> T {
        body(&mut Tx::new(&mut self.session))
    }
}

impl Capture {
    pub(crate) async fn start(sqlite: Arc<Sqlite>) -> Result<Self, Error> {
        let schema = Arc::new(Schema::current()?);
        let script = script(&schema);
        sqlite.writer.alone(move |session| session.migrate(&script)).await?;
        Ok(Self { sqlite, schema })
    }

    /// The tables that are watched, which are all of them.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Whether anything was committed after `mark`.
    pub async fn has_changes(&self, mark: Mark) -> Result<bool, Error> {
        Ok(self.sqlite.writer.alone(latest).await? != mark)
    }

    /// Takes a snapshot, lists the changes after `since`, and forgets those before it.
    pub async fn cut(&self, since: Mark) -> Result<Cut, Error> {
        let path = self.sqlite.readers.path.clone();
        let cut = move |writer: &mut Session| {
            let mut session = Session::reader(&path)?;
            session.execute("BEGIN", &[])?;
            // A transaction takes its snapshot at its first read.
            session.query("SELECT 1 FROM schema_versions LIMIT 1", &[])?;
            // The newest row stays, so that row ids never start again.
            writer.execute("DELETE FROM temp.captured WHERE rowid < ?1", params![since.0])?;
            let mark = latest(writer)?;
            let sql = "SELECT * FROM temp.captured WHERE rowid > ?1";
            let complete = mark.0 - since.0 <= MAX_CHANGES;
            Ok((session, mark, complete.then(|| writer.query(sql, params![since.0])).transpose()?))
        };
        let (session, mark, rows) = self.sqlite.writer.alone(cut).await?;
        let changes = rows.map(|rows| self.distinct(rows)).transpose()?;
        Ok(Cut { mark, changes, snapshot: Snapshot { session, _sqlite: self.sqlite.clone() } })
    }

    fn distinct(&self, rows: Vec<Row>) -> Result<Vec<Change>, Error> {
        let mut changed = HashMap::<_, bool>::new();
        for mut row in rows {
            let (table, inserted) = (row.take::<u32>()? as usize, row.take::<bool>()?);
            let mut key = row.rest();
            key.truncate(self.schema.tables().get(table).map_or(0, Table::key_len));
            *changed.entry((table, key)).or_default() |= inserted;
        }
        let mut changes: Vec<_> =
            changed.into_iter().map(|((table, key), inserted)| Change { table, key, inserted }).collect();
        changes.sort_unstable_by(|a, b| (a.table, &a.key).cmp(&(b.table, &b.key)));
        Ok(changes)
    }
}

fn latest(session: &mut Session) -> Result<Mark, Error> {
    let sql = "SELECT COALESCE(MAX(rowid), 0) FROM temp.captured";
    Ok(Mark(Tx::new(session).value(sql, &[])?.unwrap_or(0)))
}

fn script(schema: &Schema) -> String {
    let width = schema.tables().iter().map(Table::key_len).max().unwrap_or(1);
    let columns: Vec<_> = (0..width).map(|at| format!("key_{at}")).collect();
    let mut script = format!(
        "CREATE TEMP TABLE captured (source, inserted, {});
         CREATE TEMP TRIGGER capture_limit AFTER INSERT ON captured WHEN new.rowid % 1024 = 0
         BEGIN DELETE FROM captured WHERE rowid <= new.rowid - {MAX_CHANGES}; END;",
        columns.join(", ")
    );
    for (number, table) in schema.tables().iter().enumerate() {
        let key =
            |row: &str| table.key_names().map(|name| format!("{row}.{name}")).collect::<Vec<_>>().join(", ");
        let (old, new, name) = (key("old"), key("new"), table.name());
        let note = format!(
            "INSERT INTO captured (source, inserted, {}) SELECT {number}",
            columns[..table.key_len()].join(", ")
        );
        for (event, body) in [
            ("INSERT", format!("{note}, 1, {new};")),
            ("UPDATE", format!("{note}, 0, {old}; {note}, 1, {new} WHERE ({old}) IS NOT ({new});")),
            ("DELETE", format!("{note}, 0, {old};")),
        ] {
            script += &format!(
                "CREATE TEMP TRIGGER capture_{event}_{name} AFTER {event} ON main.{name} BEGIN {body} END;"
            );
        }
    }
    script
}
