//! The database of Iceberg's JDBC catalog, or of PyIceberg's SQL catalog. Both have the same two tables.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rusqlite::OpenFlags;
use store::{Address, MIN_CONNECTIONS, Store};

use super::{Contents, Entry, Member};
use crate::output::printable;
use crate::table_name::TableName;

const TABLES: &str =
    "SELECT catalog_name, table_namespace, table_name, metadata_location FROM iceberg_tables";
const PROPERTIES: &str =
    "SELECT catalog_name, namespace, property_key, property_value FROM iceberg_namespace_properties";

/// A catalog's name, a namespace, and a name with its value. Null is read as empty.
type Row = [String; 4];

pub(in crate::moving::import) enum Database {
    Sqlite(PathBuf),
    Postgres(String),
}

/// The file that follows `sqlite:` in a URL. SQLAlchemy writes three slashes before it, and JDBC none.
pub(super) fn sqlite_path(rest: &str) -> &str {
    let path = rest.split('?').next().unwrap_or_default();
    path.strip_prefix("///").unwrap_or(path)
}

impl Database {
    pub(super) async fn contents(&self, catalog: Option<&str>) -> Result<Contents> {
        let (tables, properties) = (self.rows(TABLES).await?, self.rows(PROPERTIES).await?);
        let names = BTreeSet::from_iter(tables.iter().chain(&properties).map(|row| row[0].as_str()));
        ensure!(
            catalog.map_or(names.len() <= 1, |name| names.contains(name)),
            "choose one of the database's catalogs with --warehouse: {}",
            printable(&Vec::from_iter(names).join(", "))
        );
        let is_wanted = |row: &Row| catalog.is_none_or(|name| name == row[0]);
        let levels = |namespace: &str| Vec::from_iter(namespace.split('.').map(String::from));
        let mut contents = Contents::default();
        for [_, namespace, key, value] in properties.into_iter().filter(is_wanted) {
            if let Ok(all) =
                contents.namespaces.entry(levels(&namespace)).or_insert_with(|| Ok(Default::default()))
            {
                all.insert(key, value);
            }
        }
        for [_, namespace, name, location] in tables.into_iter().filter(is_wanted) {
            let location = Some(location)
                .filter(|it| !it.is_empty())
                .context("the catalog has no metadata location for it");
            let name = TableName { namespace: levels(&namespace), name };
            contents.members.push(Member { name, entry: Entry::Document(location) });
        }
        Ok(contents)
    }

    async fn rows(&self, query: &'static str) -> Result<Vec<Row>> {
        let rows: Vec<[Option<String>; 4]> = match self {
            Self::Sqlite(path) => {
                let read = || {
                    let database =
                        rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
                    let mut statement = database.prepare(query)?;
                    statement
                        .query_map([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?
                        .collect::<Result<_, _>>()
                };
                read().with_context(|| {
                    format!("cannot read {} as the database of a SQL catalog", path.display())
                })?
            }
            Self::Postgres(url) => {
                let store = Store::connect(Address::Postgres(url, MIN_CONNECTIONS))?;
                let read = store.scan(move |tx| {
                    tx.all(query, &[], |row| Ok([row.take()?, row.take()?, row.take()?, row.take()?]))
                });
                read.await.context("cannot read the database of the SQL catalog")?
            }
        };
        Ok(rows.into_iter().map(|row| row.map(Option::unwrap_or_default)).collect())
    }
}
