//! Finds names that hold a piece of text. The two stores share no way to do that in SQL, so it walks the
//! indexes of names in batches.

use access::{Action, Resource};
use records::table;
use store::{Tx, params};
use uuid::Uuid;

use super::Browser;
use crate::{Bucket, BucketName, Caller, Error, Namespace, Paging, Result, Table};

/// A search ends once it has found this much.
pub const MAX_MATCHES: usize = 100;
const MAX_BUCKETS: u32 = 1000;
/// The names that one transaction reads.
const BATCH: u32 = 5000;

/// Something whose name holds the text.
#[derive(Debug)]
pub enum Match {
    Bucket(Bucket),
    Namespace(Bucket, Namespace),
    Table(Box<Table>),
}

impl Browser {
    /// What the caller may list and whose dotted name holds `text`, in any case. A table that it may read
    /// but not list is found by its whole name. Without `bucket`, it looks in each that it may list, or
    /// else in the default one.
    pub async fn search(
        &self,
        caller: &Caller,
        bucket: Option<&BucketName>,
        text: &str,
    ) -> Result<Vec<Match>> {
        let mut search =
            Search { browser: self, caller, text, folded: text.to_lowercase(), found: Vec::new() };
        for bucket in search.buckets(bucket).await? {
            search.namespaces(&bucket).await?;
            search.tables(&bucket).await?;
        }
        search.found.truncate(MAX_MATCHES);
        Ok(search.found)
    }
}

struct Search<'a> {
    browser: &'a Browser,
    caller: &'a Caller,
    text: &'a str,
    folded: String,
    found: Vec<Match>,
}

impl Search<'_> {
    async fn buckets(&mut self, named: Option<&BucketName>) -> Result<Vec<Bucket>> {
        let paging = Paging { limit: Some(MAX_BUCKETS), ..Paging::default() };
        if named.is_none()
            && let Some(page) =
                Error::unless_denied(self.browser.buckets.list_buckets(self.caller, paging).await)?
        {
            let buckets: Vec<Bucket> = page.items.into_iter().map(|record| record.bucket).collect();
            let matching = buckets.iter().filter(|bucket| bucket.name.contains(&self.folded));
            self.found = matching.cloned().map(Match::Bucket).collect();
            return Ok(buckets);
        }
        // To a stranger, a missing bucket must look like one in which it may see nothing.
        let bucket = self.browser.resolver.bucket(self.caller, &named.cloned().unwrap_or_default()).await;
        Ok(Vec::from_iter(Error::unless_denied(bucket)?))
    }

    async fn namespaces(&mut self, bucket: &Bucket) -> Result<()> {
        let mut next = self.may(Action::ListNamespaces, Resource::Bucket(bucket)).await?.then(String::new);
        while let Some(after) = next.filter(|_| self.has_room()) {
            let (id, sql) = (
                bucket.id,
                "SELECT path FROM namespaces WHERE bucket = ?1 AND path > ?2 ORDER BY path LIMIT ?3",
            );
            let read = move |tx: &mut Tx| {
                tx.all(sql, params![id, after.as_bytes(), BATCH], |row| row.take::<String>())
            };
            let paths = self.browser.store.scan(read).await?;
            let namespaces = paths.iter().map(|path| Namespace::from_path(path));
            let matching = namespaces.filter(|it| it.to_string().to_lowercase().contains(&self.folded));
            self.found.extend(matching.map(|it| Match::Namespace(bucket.clone(), it)));
            next = paths.last().cloned();
        }
        Ok(())
    }

    async fn tables(&mut self, bucket: &Bucket) -> Result<()> {
        let mut next = Some(Position::default());
        while let Some(after) = next.filter(|_| self.has_room()) {
            let (id, folded) = (bucket.id, self.folded.clone());
            let batch = self.browser.store.scan(move |tx| batch(tx, id, &after, &folded)).await?;
            for same in batch.matches.chunk_by(|a, b| a.namespace == b.namespace) {
                self.keep_visible(bucket, same).await?;
            }
            next = batch.last;
        }
        Ok(())
    }

    /// `candidates` are all of one namespace.
    async fn keep_visible(&mut self, bucket: &Bucket, candidates: &[Candidate]) -> Result<()> {
        let Some(first) = candidates.first() else { return Ok(()) };
        let listable = self.may(Action::ListTables, Resource::Namespace(bucket, &first.namespace)).await?;
        let wanted = candidates.iter().filter(|it| listable || it.dotted == self.text);
        let ids: Vec<Uuid> =
            wanted.map(|it| it.id).take(MAX_MATCHES.saturating_sub(self.found.len())).collect();
        for id in ids {
            if let Some(table) = self.browser.store.read(move |tx| table::by_id(tx, id)).await?
                && table.is_listed()
                && (listable || self.may(Action::GetTable, Resource::Table(&table)).await?)
            {
                self.found.push(Match::Table(Box::new(table)));
            }
        }
        Ok(())
    }

    async fn may(&self, action: Action, resource: Resource<'_>) -> Result<bool> {
        self.browser.authorizer.may(self.caller, action, resource).await
    }

    fn has_room(&self) -> bool {
        self.found.len() < MAX_MATCHES
    }
}

/// A namespace's path and a table's name.
type Position = (String, String);

struct Candidate {
    namespace: Namespace,
    dotted: String,
    id: Uuid,
}

struct Batch {
    matches: Vec<Candidate>,
    last: Option<Position>,
}

fn batch(tx: &mut Tx, bucket: Uuid, (path, name): &Position, folded: &str) -> Result<Batch> {
    let sql = "SELECT listed_in, name, id FROM tables WHERE bucket = ?1 AND (listed_in, name) > (?2, ?3) \
               ORDER BY listed_in, name LIMIT ?4";
    let (path, name) = (path.as_bytes(), name.as_bytes());
    let rows: Vec<(Position, Uuid)> =
        tx.all(sql, params![bucket, path, name, BATCH], |row| Ok(((row.take()?, row.take()?), row.take()?)))?;
    let candidates = rows.iter().map(|((path, name), id)| {
        let namespace = Namespace::from_path(path);
        Candidate { dotted: format!("{namespace}.{name}"), namespace, id: *id }
    });
    let matches = candidates.filter(|it| it.dotted.to_lowercase().contains(folded)).collect();
    Ok(Batch { matches, last: rows.last().map(|(position, _)| position.clone()) })
}
