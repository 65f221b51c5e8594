//! Looking back through the change log, as a person does.

use records::log::Record;

use super::Feed;
use super::visibility::Viewer;
use crate::{Caller, Result};

/// The most records that one search looks at. The next goes on from there.
const MAX_LOOKED_AT: usize = 50_000;

/// Which records are wanted. A text is looked for in any case, and an empty one is in everything.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// In the principal or the job.
    pub author: String,
    /// In the name or the ARN of what was changed.
    pub subject: String,
    /// In the type, such as `table.drop`.
    pub kind: String,
    /// Leaves out the commits that only add or expire snapshots.
    pub skips_writes: bool,
    /// Only records from before this time.
    pub until: Option<i64>,
}

impl Filter {
    fn accepts(&self, Record { change, .. }: &Record) -> bool {
        let has = |texts: [Option<&String>; 2], wanted: &str| {
            texts
                .into_iter()
                .flatten()
                .any(|text| text.to_lowercase().contains(&wanted.trim().to_lowercase()))
        };
        has([change.author.principal.as_ref(), change.author.job.as_ref()], &self.author)
            && has([change.name.as_ref(), Some(&change.subject)], &self.subject)
            && has([Some(&change.kind), None], &self.kind)
            && !(self.skips_writes && change.is_routine())
    }
}

impl Feed {
    /// Up to `limit` records before the cursor `before`, the newest first, and the cursor to go on from if there may be more.
    pub async fn search(
        &self,
        caller: &Caller,
        filter: &Filter,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<Record>, Option<i64>)> {
        caller.refuse_vended()?;
        let mut before = before.unwrap_or(i64::MAX).min(self.log.end().await? + 1);
        let (mut viewer, mut found, mut looked_at) = (Viewer::new(self, caller), Vec::new(), 0);
        while looked_at < MAX_LOOKED_AT {
            let page = self.log.read_all_back(before, filter.until.unwrap_or(i64::MAX)).await?;
            if page.is_empty() {
                return Ok((found, None));
            }
            for record in page {
                let (cursor, is_shown) =
                    (record.cursor, filter.accepts(&record) && viewer.may_see(&record).await?);
                if is_shown && found.len() == limit {
                    return Ok((found, Some(before)));
                }
                found.extend(is_shown.then_some(record));
                (before, looked_at) = (cursor, looked_at + 1);
            }
        }
        Ok((found, Some(before)))
    }
}
