//! S3's listing: keys in byte order, those that share a prefix up to a delimiter folded into one entry.

use store::{Tx, params};
use uuid::Uuid;

/// Rows fetched at a time when folding. Most may be skipped, so a page of prefixes costs at most this
/// many rows for each, however many keys lie beneath them.
const FOLDING_BATCH: usize = 32;
/// Sorts after every byte of UTF-8.
const BEYOND: u8 = 0xff;

/// Which keys to list.
#[derive(Debug, Clone, Default)]
pub struct ListQuery {
    pub prefix: String,
    /// Empty for none.
    pub delimiter: String,
    /// Only entries that sort after this.
    pub after: String,
    pub limit: usize,
}

/// What a listing shows of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub size: u64,
    pub etag: String,
    pub modified_at: i64,
}

/// A key with its object, or a common prefix without one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub object: Option<Listed>,
}

/// Entries in order. The last one's name is the `after` of the next page.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub entries: Vec<Entry>,
    pub truncated: bool,
}

/// One page of a table's keys.
pub fn list(tx: &mut Tx, table: Uuid, query: &ListQuery) -> Result<Page, store::Error> {
    let sql = "SELECT key, size, etag, modified_at FROM objects
        WHERE table_id = ?1 AND key >= ?2 AND key < ?3 ORDER BY key LIMIT ?4";
    let batch = if query.delimiter.is_empty() { query.limit + 1 } else { FOLDING_BATCH };
    let end = followed_by(&query.prefix, BEYOND);
    let mut from = followed_by(&query.after, 0).max(query.prefix.clone().into_bytes());
    let mut entries: Vec<Entry> = Vec::new();
    let mut exhausted = false;
    while !exhausted && entries.len() <= query.limit {
        let rows: Vec<(String, Listed)> = tx.all(sql, params![table, from, end, batch], |row| {
            Ok((row.take()?, Listed { size: row.take()?, etag: row.take()?, modified_at: row.take()? }))
        })?;
        exhausted = rows.len() < batch;
        for (key, object) in rows {
            let Some(common) = query.common_prefix(&key) else {
                from = followed_by(&key, 0);
                entries.push(Entry { name: key, object: Some(object) });
                continue;
            };
            from = followed_by(common, BEYOND);
            if common > entries.last().map_or(&query.after, |last| &last.name).as_str() {
                entries.push(Entry { name: common.to_owned(), object: None });
            }
        }
    }
    let truncated = query.limit > 0 && entries.len() > query.limit;
    entries.truncate(query.limit);
    Ok(Page { entries, truncated })
}

impl ListQuery {
    fn common_prefix<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(&self.prefix).filter(|_| !self.delimiter.is_empty())?;
        key.get(..self.prefix.len() + rest.find(&self.delimiter)? + self.delimiter.len())
    }
}

fn followed_by(text: &str, byte: u8) -> Vec<u8> {
    [text.as_bytes(), &[byte]].concat()
}
