//! The server's part in an import: a staged table that can be found again, and links to files under a source.
//! The client writes the other files, and registers the table when it is complete.

use access::{Action, Permit, Resource};
use futures_util::{StreamExt, TryStreamExt, stream};
use objects::{Staged, index};
use records::{attributes, table};
use serde::{Deserialize, Serialize};
use store::Tx;

use super::create::staging_swap;
use crate::aws::switch_maintenance_off;
use crate::{Caller, Error, FIRST_ACCOUNT, IcebergTables, Kind, Result, State, Table, TableName};

/// The most files that one call links.
pub const MAX_LINKS_IN_A_CALL: usize = 1000;

/// The longest origin, folder or key.
const MAX_TEXT_BYTES: usize = 1024;
const MAX_PREFIX_BYTES: usize = 16;
const CONCURRENT_LOOKS: usize = 16;
const FAMILY: &str = "import";
const ORIGIN: &str = "origin";

/// One step of an import. It may be sent again.
#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    /// Tells the table that is being imported from any other, so that only its own import is resumed.
    pub origin: String,
    /// The URL of the folder, under a source, whose files are to be linked.
    pub link: Option<String>,
    /// The files in that folder to link now.
    #[serde(default)]
    pub files: Vec<LinkedFile>,
    /// What stands before the key of each in the table's bucket.
    #[serde(default)]
    pub prefix: String,
    /// For a table that an earlier import has brought, and that is to be updated: its metadata location.
    pub replaces: Option<String>,
}

/// The end of an import that updates a table.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ImportUpdate {
    /// The table's metadata location when the import began. If it has another now, nothing changes.
    pub replaces: String,
    pub metadata_location: String,
}

/// A file that has the same key in its folder and in the table.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinkedFile {
    pub key: String,
    /// The size that the table records, which the file must reach.
    pub size: u64,
}

impl Import {
    fn check(&self) -> Result<()> {
        let mut texts =
            [&self.origin].into_iter().chain(&self.link).chain(self.files.iter().map(|file| &file.key));
        let fault = if texts.any(|text| text.is_empty() || text.len() > MAX_TEXT_BYTES) {
            format!("An import's origin, folder and keys must each have from 1 to {MAX_TEXT_BYTES} bytes")
        } else if self.prefix.len() > MAX_PREFIX_BYTES {
            format!("The prefix of an import's keys can have at most {MAX_PREFIX_BYTES} bytes")
        } else if self.files.len() > MAX_LINKS_IN_A_CALL {
            format!("One call can link at most {MAX_LINKS_IN_A_CALL} files")
        } else if self.link.is_none() && !self.files.is_empty() {
            "Files can be linked only together with their folder".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }
}

impl IcebergTables {
    /// Gives the table to fill, with the location that a new one is to have, and links files into it. Unless the import
    /// updates a table, that is the caller's staged table for it, new or as it was left.
    pub async fn import(&self, caller: &Caller, name: &TableName, import: Import) -> Result<(Table, String)> {
        let new = match &import.replaces {
            Some(_) => self.resolver.table_to_write(caller, name, Kind::Iceberg).await?,
            None => self.resolver.new_table(caller, name, Kind::Iceberg).await?,
        };
        import.check()?;
        if let Some(folder) = &import.link {
            self.authorize_source(caller, &new).await?;
            self.objects.check_source(folder).map_err(unlinkable)?;
        }
        let origin = serde_json::json!([import.origin, import.link]).to_string();
        let table = match &import.replaces {
            Some(replaces) => check_unwritten(&new, replaces).map(|()| new.into_table())?,
            None => self.staged_for(name, new, origin).await?,
        };
        if let Some(folder) = import.link.filter(|_| !import.files.is_empty()) {
            let permit = self.authorizer.permit(caller, Action::PutTableData, table.clone()).await?;
            self.link(&permit, &folder, import.prefix, import.files).await?;
        }
        let location = self.location_for(&table, &Default::default()).await?;
        Ok((table, location))
    }

    /// How many of a table's files are links.
    pub async fn count_links(&self, caller: &Caller, name: &TableName) -> Result<i64> {
        let id = self.resolver.authorized_table(caller, name, Kind::Iceberg, Action::GetTableData).await?.id;
        self.store.scan(move |tx| Ok(objects::count_links(tx, id)?)).await
    }

    /// Sources are the operator's, so only the first account can grant their use.
    async fn authorize_source(&self, caller: &Caller, new: &Table) -> Result<()> {
        if caller.account() != FIRST_ACCOUNT {
            return Err(Error::Denied(format!(
                "Only the first account can be allowed {}",
                Action::UseSource
            )));
        }
        self.authorizer
            .authorize(caller, Action::UseSource, Resource::NewTable(&new.bucket, &new.namespace, &new.name))
            .await
    }

    /// Maintenance starts off, or it would at once expire the history that was brought in.
    async fn staged_for(&self, name: &TableName, new: Permit, origin: String) -> Result<Table> {
        let (name, swap) = (name.clone(), staging_swap(new, &self.clock));
        let find_or_stage = move |tx: &mut Tx| {
            for staged in table::unlisted(tx, swap.new.bucket.id, &name, State::Staged)? {
                if staged.created_by == swap.new.created_by
                    && attributes::get(tx, staged.id, FAMILY, ORIGIN)?.as_ref() == Some(&origin)
                {
                    return Ok((staged, None));
                }
            }
            swap.apply(tx)?;
            attributes::set(tx, swap.new.id, FAMILY, ORIGIN, &origin)?;
            switch_maintenance_off(tx, swap.new.id).map(|()| (swap.new.clone(), swap.change()))
        };
        self.log.write(find_or_stage).await
    }

    async fn link(&self, table: &Permit, folder: &str, prefix: String, files: Vec<LinkedFile>) -> Result<()> {
        let looks = stream::iter(files).map(|file| self.stage_link(folder, file));
        let links: Vec<_> = looks.buffered(CONCURRENT_LOOKS).try_collect().await?;
        let (table, now) = (table.clone(), self.clock.now());
        let name_all = move |tx: &mut Tx| {
            if table::lock_token(tx, table.id)? != Some(table.token) {
                return Err(Error::stale(&table));
            }
            for (key, staged) in &links {
                index::create(tx, table.id, &format!("{prefix}{key}"), staged, now)?;
            }
            Ok(())
        };
        self.store.write(name_all).await
    }

    async fn stage_link(
        &self,
        folder: &str,
        LinkedFile { key, size }: LinkedFile,
    ) -> Result<(String, Staged)> {
        let url = format!("{}/{key}", folder.trim_end_matches('/'));
        let staged = self.objects.stage_link(url.clone()).await.map_err(unlinkable)?;
        if staged.size < size {
            return Err(Error::Invalid(format!(
                "{url} is cut short, after {} of its {size} bytes",
                staged.size
            )));
        }
        Ok((key, staged))
    }
}

pub(super) fn check_unwritten(table: &Table, replaces: &str) -> Result<()> {
    let written =
        || Error::Conflict(format!("{} was written while it was being imported", table.full_name()));
    table.points_at(replaces).then_some(()).ok_or_else(written)
}

fn unlinkable(error: objects::Error) -> Error {
    match error {
        objects::Error::Link(cause) => Error::Invalid(format!("Cannot link: {cause}")),
        other => other.into(),
    }
}
