//! The tables of a schema version, as its migrations make them. So no list has to be kept beside those.

use super::PAGE_ROWS;
use crate::{Cell, Error, Row, Tx, Value, migrate, params, sqlite};

/// The tables of one version.
pub struct Schema {
    version: i64,
    tables: Vec<Table>,
}

/// A table's columns and key, and the statements that copy its rows.
pub struct Table {
    name: String,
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

impl Schema {
    /// That of the database which `tx` is on. Another node may have upgraded it since this one started.
    pub fn read(tx: &mut Tx) -> Result<Self, Error> {
        migrate::known(migrate::version(tx)?)?;
        Self::current()
    }

    pub(crate) fn current() -> Result<Self, Error> {
        Self::of(crate::SCHEMA_VERSION)
    }

    pub(crate) fn of(version: i64) -> Result<Self, Error> {
        let mut scratch = sqlite::in_memory()?;
        let tx = &mut Tx::new(&mut scratch);
        migrate::up_to(tx, version)?;
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'schema_versions' ORDER BY rowid";
        let tables = tx.all(sql, &[], Row::take)?.into_iter().map(|name| Table::read(tx, name));
        Ok(Self { version, tables: tables.collect::<Result<_, _>>()? })
    }

    /// In the order in which they were made.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    pub(crate) fn version(&self) -> i64 {
        self.version
    }

    pub(crate) fn find<'a>(schema: Option<&'a Self>, name: &str) -> Result<&'a Table, Error> {
        let table = schema.and_then(|schema| schema.tables.iter().find(|table| table.name == name));
        table.ok_or_else(|| Error::Dump(format!("the backup has rows of an unknown table, {name:?}")))
    }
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

    /// Its name in SQL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Visits every row in key order, which also puts a namespace before those inside it.
    pub fn for_each<E: From<Error>>(
        &self,
        tx: &mut Tx,
        mut visit: impl FnMut(Vec<Cell>) -> Result<(), E>,
    ) -> Result<(), E> {
        let key = self.names(self.key.iter().copied());
        let select = |filter: &str| format!("{} {filter} ORDER BY {key} LIMIT {PAGE_ROWS}", self.select());
        let after = select(&format!("WHERE ({key}) > {}", tuple(0, self.key.len())));
        let mut page = tx.all(&select(""), &[], |row| Ok(row.rest()))?;
        while let Some(last) = page.last() {
            let last: Vec<Cell> = self.key_cells(last).cloned().collect();
            page.into_iter().try_for_each(&mut visit)?;
            page = tx.all(&after, &self.key_values(&last)?, |row| Ok(row.rest()))?;
        }
        Ok(())
    }

    /// The row that has this key.
    pub fn get(&self, tx: &mut Tx, key: &[Cell]) -> Result<Option<Vec<Cell>>, Error> {
        tx.one(&format!("{} WHERE {}", self.select(), self.key_filter()), &self.key_values(key)?, |row| {
            Ok(row.rest())
        })
    }

    /// The key of one of its rows.
    pub fn key_cells<'a>(&self, row: &'a [Cell]) -> impl Iterator<Item = &'a Cell> {
        self.key.iter().filter_map(|at| row.get(*at))
    }

    pub(crate) fn key_len(&self) -> usize {
        self.key.len()
    }

    pub(crate) fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|at| self.columns[*at].quoted.as_str())
    }

    /// A condition that takes a key.
    pub(crate) fn key_filter(&self) -> String {
        format!("({}) = {}", self.names(self.key.iter().copied()), tuple(0, self.key.len()))
    }

    pub(crate) fn insert(&self, rows: usize) -> String {
        let width = self.columns.len();
        let tuples: Vec<String> = (0..rows).map(|row| tuple(row * width, width)).collect();
        format!("INSERT INTO {} ({}) VALUES {}", self.name, self.names(0..width), tuples.join(", "))
    }

    pub(crate) fn key_values<'a>(&self, key: &'a [Cell]) -> Result<Vec<Value<'a>>, Error> {
        self.values(key, self.key.iter().map(|at| &self.columns[*at]))
    }

    /// One for each column.
    pub(crate) fn values_of<'a>(&self, row: &'a [Cell]) -> Result<Vec<Value<'a>>, Error> {
        self.values(row, self.columns.iter())
    }

    fn values<'a, 'f>(
        &self,
        cells: &'a [Cell],
        fields: impl ExactSizeIterator<Item = &'f Field>,
    ) -> Result<Vec<Value<'a>>, Error> {
        let misfit = || Error::Dump(format!("a row does not fit the table {}", self.name));
        if cells.len() != fields.len() {
            return Err(misfit());
        }
        let value = |(cell, field): (&'a Cell, &Field)| match cell {
            Cell::Null => Ok(Value::Null),
            Cell::Int(number) => Ok(Value::Int(*number)),
            Cell::Bytes(text) if field.is_text => str::from_utf8(text).map(Value::Text).map_err(|_| misfit()),
            Cell::Bytes(bytes) => Ok(Value::Bytes(bytes)),
        };
        cells.iter().zip(fields).map(value).collect()
    }

    fn select(&self) -> String {
        format!("SELECT {} FROM {}", self.names(0..self.columns.len()), self.name)
    }

    fn names(&self, positions: impl Iterator<Item = usize>) -> String {
        positions.map(|at| self.columns[at].quoted.as_str()).collect::<Vec<_>>().join(", ")
    }
}

/// `count` parameters, after `before` others.
fn tuple(before: usize, count: usize) -> String {
    format!("({})", (1..=count).map(|at| format!("?{}", before + at)).collect::<Vec<_>>().join(", "))
}
