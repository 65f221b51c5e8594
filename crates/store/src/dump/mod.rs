//! Every record of a database as one stream, which loads into a database of either kind.

mod format;
mod schema;

use std::io::{Read, Write};

pub use self::format::{Reader, Writer};
pub use self::schema::{Schema, Table};
use crate::{Cell, Error, Row, Tx, migrate};

/// Rows per statement. A row may hold a megabyte.
const PAGE_ROWS: usize = 64;

/// Writes each table as a section of its name, those that others refer to first.
pub fn save(tx: &mut Tx, out: &mut Writer<impl Write>) -> Result<(), Error> {
    for table in Schema::read(tx)?.tables() {
        out.section(table.name())?;
        table.for_each(tx, |cells| out.row(&cells))?;
    }
    Ok(())
}

/// Whether no schema was ever made here.
pub fn is_empty(tx: &mut Tx) -> Result<bool, Error> {
    Ok(migrate::applied(tx)? == 0)
}

/// Fills an empty database and brings it up to this release's schema. Sections that are not tables are
/// passed over.
pub fn load(tx: &mut Tx, mut input: Reader<impl Read>) -> Result<(), Error> {
    if !is_empty(tx)? {
        return Err(Error::Dump("the database is not empty".into()));
    }
    migrate::up_to(tx, input.version())?;
    // PostgreSQL cannot hold every namespace in this index of earlier versions, which a migration replaces.
    tx.migrate("DROP INDEX IF EXISTS namespaces_by_parent")?;
    let schema = Schema::of(input.version())?;
    while let Some(section) = input.section()? {
        let Some(table) = schema.tables().iter().find(|table| table.name() == section) else { continue };
        let mut page = Vec::new();
        while let Some(mut row) = input.row()? {
            page.push(Row::rest(&mut row));
            if page.len() == PAGE_ROWS {
                insert(tx, table, &std::mem::take(&mut page))?;
            }
        }
        insert(tx, table, &page)?;
    }
    migrate::run(tx)
}

fn insert(tx: &mut Tx, table: &Table, rows: &[Vec<Cell>]) -> Result<(), Error> {
    if !rows.is_empty() {
        let values: Vec<_> = rows.iter().map(|row| table.values_of(row)).collect::<Result<_, _>>()?;
        tx.send(&table.insert(rows.len()), &values.concat())?;
    }
    Ok(())
}
