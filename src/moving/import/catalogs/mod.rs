//! The catalogs that `import --all` reads. It writes to none of them.

mod folder;
mod rest;
mod sql;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use metadata::Properties;
use serde_json::Value;

pub(super) use self::rest::Connection;
use self::rest::Rest;
use self::sql::Database;
use crate::table_name::{NamespaceName, TableName};

pub(super) enum Catalog {
    Rest(Box<Rest>),
    /// With the name of one catalog in it.
    Sql(Database, Option<String>),
    Folder(String),
}

#[derive(Default)]
pub(super) struct Contents {
    /// Each after its parent, with its properties or why it could not be read.
    pub namespaces: BTreeMap<Vec<String>, Result<Properties>>,
    pub members: Vec<Member>,
}

/// A table or a view.
pub(super) struct Member {
    pub name: TableName,
    pub entry: Entry,
}

pub(super) enum Entry {
    /// The URL of its current document, or why that is not known.
    Document(Result<String>),
    /// The catalog is asked when its turn comes, since what it vends does not last.
    Served { is_view: bool },
}

pub(super) enum Located {
    /// The URL of its document, and the variables with which its files are read.
    Table {
        url: String,
        aws: Vec<(String, String)>,
    },
    View(Value),
}

impl Catalog {
    pub async fn open(source: &str, connection: &Connection) -> Result<Self> {
        let address = source.strip_prefix("jdbc:").unwrap_or(source);
        let (scheme, rest) = address.split_once(':').unwrap_or_default();
        // SQLAlchemy writes the driver after a plus.
        let database = match scheme.split('+').next().unwrap_or_default() {
            "http" | "https" => return Ok(Self::Rest(Box::new(Rest::connect(source, connection).await?))),
            "postgres" | "postgresql" => Database::Postgres(format!("postgres:{rest}")),
            "sqlite" => Database::Sqlite(sql::sqlite_path(rest).into()),
            "mysql" | "mariadb" | "thrift" => bail!(
                "a catalog behind {scheme}: cannot be read: put a REST catalog in front of it, or name its warehouse folder"
            ),
            _ if Path::new(source).is_file() => Database::Sqlite(source.into()),
            _ => return Ok(Self::Folder(source.into())),
        };
        Ok(Self::Sql(database, connection.warehouse.clone()))
    }

    pub async fn contents(&self) -> Result<Contents> {
        let mut contents = match self {
            Self::Rest(rest) => rest.contents().await?,
            Self::Sql(database, name) => database.contents(name.as_deref()).await?,
            Self::Folder(url) => tokio::task::block_in_place(|| folder::contents(url))?,
        };
        for Member { name, .. } in &contents.members {
            contents.namespaces.entry(name.namespace.clone()).or_insert_with(|| Ok(Properties::new()));
        }
        contents.members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(contents)
    }

    pub async fn locate(&self, name: &TableName, is_view: bool) -> Result<Located> {
        let Self::Rest(rest) = self else { bail!("only a REST catalog serves its tables") };
        rest.locate(name, is_view).await
    }
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.namespaces.is_empty() && self.members.is_empty()
    }

    /// Keeps what these names cover, and the namespaces around that. No names cover everything.
    pub fn keep_only(&mut self, names: &[NamespaceName]) -> Result<()> {
        let path = |it: &Member| [&it.name.namespace[..], std::slice::from_ref(&it.name.name)].concat();
        for name in names {
            let is_known = self.namespaces.keys().any(|it| it.starts_with(&name.0))
                || self.members.iter().any(|it| path(it) == name.0);
            ensure!(is_known, "the source has no namespace, table or view {name}");
        }
        if !names.is_empty() {
            self.namespaces
                .retain(|it, _| names.iter().any(|name| it.starts_with(&name.0) || name.0.starts_with(it)));
            self.members.retain(|it| names.iter().any(|name| path(it).starts_with(&name.0)));
        }
        Ok(())
    }
}
