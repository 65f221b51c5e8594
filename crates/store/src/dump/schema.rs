//! The tables of a schema version, as its migrations make them. So no list has to be kept beside those.

use crate::{Cell, Error, Row, Tx, Value, migrate, params, sqlite};

pub(super) struct Table {
    pub name: String,
    columns: Vec<Field>,
    /// Positions in `columns`.
    key: Vec<usize>,
}

struct Field {
    quoted: String,
    is_text: bool,
    /// Its place in the primary key, from 1; 0 if it has none.
    in_key: i64,
}

/// In the order in which they were made.
pub(super) fn tables(version: i64) -> Result<Vec<Table>, Error> {
    let mut scratch = sqlite::in_memory()?;
    let tx = &mut Tx::new(&mut scratch);
    migrate::up_to(tx, version)?;
    let sql =
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'schema_versions' ORDER BY rowid";
    tx.all(sql, &[], Row::take)?.into_iter().map(|name| Table::read(tx, name)).collect()
}

impl Table {
    fn read(tx: &mut Tx, name: String) -> Result<Self, Error> {
        let sql = r#"SELECT '"' || name || '"', type = 'TEXT', pk FROM pragma_table_info(?1) ORDER BY cid"#;
        let field =
            |row: &mut Row| Ok(Field { quoted: row.take()?, is_text: row.take()?, in_key: row.take()? });
        let columns = tx.all(sql, params![name], field)?;
        let mut key: Vec<usize> = (0..columns.len()).filter(|at| columns[*at].in_key > 0).collect();
        key.sort_by_key(|at| columns[*at].in_key);
        if key.is_empty() {
            return Err(Error::Unexpected(format!("the table {name} has no primary key")));
        }
        Ok(Self { name, columns, key })
    }

    /// A page in key order, which also puts a namespace before those inside it. With `after`, it takes the
    /// key of the row before the page.
    pub(super) fn select(&self, after: bool, limit: usize) -> String {
        let (all, key) = (self.names(0..self.columns.len()), self.names(self.key.iter().copied()));
        let filter =
            if after { format!("WHERE ({key}) > {}", tuple(0, self.key.len())) } else { String::new() };
        format!("SELECT {all} FROM {} {filter} ORDER BY {key} LIMIT {limit}", self.name)
    }

    pub(super) fn insert(&self, rows: usize) -> String {
        let width = self.columns.len();
        let tuples: Vec<String> = (0..rows).map(|row| tuple(row * width, width)).collect();
        format!("INSERT INTO {} ({}) VALUES {}", self.name, self.names(0..width), tuples.join(", "))
    }

    pub(super) fn key_of<'a>(&self, row: &'a [Cell]) -> Result<Vec<Value<'a>>, Error> {
        let values = self.values_of(row)?;
        Ok(self.key.iter().map(|at| values[*at]).collect())
    }

    /// One for each column.
    pub(super) fn values_of<'a>(&self, row: &'a [Cell]) -> Result<Vec<Value<'a>>, Error> {
        let misfit = || Error::Dump(format!("a row does not fit the table {}", self.name));
        if row.len() != self.columns.len() {
            return Err(misfit());
        }
        let value = |(cell, field): (&'a Cell, &Field)| match cell {
            Cell::Null => Ok(Value::Null),
            Cell::Int(number) => Ok(Value::Int(*number)),
            Cell::Bytes(text) if field.is_text => str::from_utf8(text).map(Value::Text).map_err(|_| misfit()),
            Cell::Bytes(bytes) => Ok(Value::Bytes(bytes)),
        };
        row.iter().zip(&self.columns).map(value).collect()
    }

    fn names(&self, positions: impl Iterator<Item = usize>) -> String {
        positions.map(|at| self.columns[at].quoted.as_str()).collect::<Vec<_>>().join(", ")
    }
}

/// `count` parameters, after `before` others.
fn tuple(before: usize, count: usize) -> String {
    format!("({})", (1..=count).map(|at| format!("?{}", before + at)).collect::<Vec<_>>().join(", "))
}
