//! A warehouse folder. The folders above a table are its namespace.

use anyhow::{Result, ensure};
use rewrite::Place;

use super::{Contents, Entry, Member};
use crate::moving::folder_name;
use crate::table_name::TableName;

/// For the tables that lie at the top.
const NO_NAMESPACE: &str = "default";

pub(super) fn contents(url: &str) -> Result<Contents> {
    let (place, mut contents) = (Place::open(url, &crate::moving::reach(url)?)?, Contents::default());
    for (folder, document) in rewrite::tables_in(&place)? {
        ensure!(!folder.is_empty(), "{url} is one table: import it without --all, and give it a name");
        let (above, name) = folder.rsplit_once('/').unwrap_or((NO_NAMESPACE, &folder));
        let namespace = above.split('/').map(folder_name::namespace).collect();
        let entry = Entry::Document(document.map(|key| place.url().join(&key)).map_err(Into::into));
        contents
            .members
            .push(Member { name: TableName { namespace, name: folder_name::table(name) }, entry });
    }
    ensure!(
        !contents.is_empty(),
        "{url} is no folder with a table in it: nothing there is named metadata/*.metadata.json"
    );
    Ok(contents)
}
