//! Finds names that hold a piece of text. The two stores share no way to do that in SQL, so it walks the
//! indexes of names in batches.

use access::{Action, Resource};
use records::{bucket, table};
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
    /// It may be a dropped one.
    Table(Box<Table>),
}

impl Browser {
    /// What the caller may list or open, and whose dotted name holds `text`, in any case. Without `bucket`, it looks in
    /// each of the caller's account.
    pub async fn search(
        &self,
        caller: &Caller,
        bucket: Option<&BucketName>,
        text: &str,
    ) -> Result<Vec<Match>> {
        let mut search = Search { browser: self, caller, folded: text.to_lowercase(), found: Vec::new() };
        for bucket in search.buckets(bucket).await? {
            search.namespaces(&bucket).await?;
            search.tables(&bucket).await?;
            search.dropped(&bucket).await?;
        }
        search.found.truncate(MAX_MATCHES);
        Ok(search.found)
    }

    /// The first tables of its account that the caller may use and, if there is room, the namespaces.
    pub async fn within_reach(&self, caller: &Caller) -> Result<Vec<Match>> {
        let mut search = Search { browser: self, caller, folded: String::new(), found: Vec::new() };
        let buckets = search.buckets(None).await?;
        search.found.clear();
        for bucket in &buckets {
            search.tables(bucket).await?;
        }
        for bucket in &buckets {
            search.namespaces(bucket).await?;
        }
        search.found.truncate(MAX_MATCHES);
        Ok(search.found)
    }
}

struct Search<'a> {
    browser: &'a Browser,
    caller: &'a Caller,
    folded: String,
    found: Vec<Match>,
}

impl Search<'_> {
    async fn buckets(&mut self, named: Option<&BucketName>) -> Result<Vec<Bucket>> {
        let Browser { resolver, store, .. } = self.browser;
        if let Some(named) = named {
            // To a stranger, a missing bucket must look like one in which it may see nothing.
            return Ok(Vec::from_iter(Error::unless_denied(resolver.bucket(self.caller, named).await)?));
        }
        let (account, region) =
            (self.caller.account().to_owned(), resolver.region_of(self.caller).to_owned());
        let paging = Paging { limit: Some(MAX_BUCKETS), ..Paging::default() };
        let page = store.scan(move |tx| bucket::list(tx, &account, &region, &paging)).await?;
        let buckets: Vec<Bucket> = page.items.into_iter().map(|record| record.bucket).collect();
        if Error::unless_denied(resolver.any_bucket(self.caller).await)?.is_some() {
            let matching = buckets.iter().filter(|bucket| bucket.name.contains(&self.folded));
            self.found = matching.cloned().map(Match::Bucket).collect();
        }
        Ok(buckets)
    }

    async fn namespaces(&mut self, bucket: &Bucket) -> Result<()> {
        let (lists_all, mut next) =
            (self.may(Action::ListNamespaces, Resource::Bucket(bucket)).await?, Some(String::new()));
        while let Some(after) = next.filter(|_| self.has_room()) {
            let (id, sql) = (
                bucket.id,
                "SELECT path FROM namespaces WHERE bucket = ?1 AND path > ?2 ORDER BY path LIMIT ?3",
            );
            let read = move |tx: &mut Tx| {
                tx.all(sql, params![id, after.as_bytes(), BATCH], |row| row.take::<String>())
            };
            let paths = self.browser.store.scan(read).await?;
            for name in paths.iter().map(|path| Namespace::from_path(path)) {
                if name.to_string().to_lowercase().contains(&self.folded)
                    && (lists_all
                        || self.may(Action::GetNamespace, Resource::Namespace(bucket, &name)).await?)
                {
                    self.found.push(Match::Namespace(bucket.clone(), name));
                }
            }
            next = paths.last().cloned();
        }
        Ok(())
    }

    async fn tables(&mut self, bucket: &Bucket) -> Result<()> {
        let mut next = Some(Position::default());
        while let Some(after) = next.filter(|_| self.has_room()) {
            let (id, folded) = (bucket.id, self.folded.clone());
            let batch = self.browser.store.scan(move |tx| batch(tx, id, &after, &folded)).await?;
            for ids in batch.matches.chunks(MAX_MATCHES).map(<[Uuid]>::to_vec) {
                if self.has_room() {
                    let read = move |tx: &mut Tx| {
                        ids.iter().map(|id| table::by_id(tx, *id)).collect::<Result<Vec<_>>>()
                    };
                    let tables = self.browser.store.scan(read).await?;
                    self.keep_visible(tables.into_iter().flatten().filter(Table::is_listed).collect())
                        .await?;
                }
            }
            next = batch.last;
        }
        Ok(())
    }

    async fn dropped(&mut self, bucket: &Bucket) -> Result<()> {
        let (id, mut next) = (bucket.id, Some(Paging { limit: Some(BATCH), ..Paging::default() }));
        while let Some(paging) = next.filter(|_| self.has_room()) {
            let mut page = self.browser.store.scan(move |tx| table::dropped(tx, id, &paging)).await?;
            page.items.retain(|it| it.full_name().to_string().to_lowercase().contains(&self.folded));
            self.keep_visible(page.items).await?;
            next =
                page.next.map(|token| Paging { token: Some(token), limit: Some(BATCH), ..Paging::default() });
        }
        Ok(())
    }

    async fn keep_visible(&mut self, tables: Vec<Table>) -> Result<()> {
        for table in tables {
            if self.has_room() && self.browser.authorizer.may_find(self.caller, &table).await? {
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

struct Batch {
    matches: Vec<Uuid>,
    last: Option<Position>,
}

fn batch(tx: &mut Tx, bucket: Uuid, (path, name): &Position, folded: &str) -> Result<Batch> {
    let sql = "SELECT listed_in, name, id FROM tables WHERE bucket = ?1 AND (listed_in, name) > (?2, ?3) \
               ORDER BY listed_in, name LIMIT ?4";
    let (path, name) = (path.as_bytes(), name.as_bytes());
    let rows: Vec<(Position, Uuid)> =
        tx.all(sql, params![bucket, path, name, BATCH], |row| Ok(((row.take()?, row.take()?), row.take()?)))?;
    let holds = |(path, name): &Position| {
        format!("{}.{name}", Namespace::from_path(path)).to_lowercase().contains(folded)
    };
    let matches = rows.iter().filter(|(position, _)| holds(position)).map(|(_, id)| *id).collect();
    Ok(Batch { matches, last: rows.last().map(|(position, _)| position.clone()) })
}
