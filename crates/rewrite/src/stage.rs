//! The rewrite of a range of a table's versions into a staging folder.

use serde::Serialize;

use crate::document::Edit;
use crate::error::optional;
use crate::plan::{FILE_LIST, Plan};
use crate::prefix::file_name;
use crate::presence::Presence;
use crate::walk::{Sink, Walk};
use crate::{Counts, Document, Error, Place, Prefix, Progress, Result, Source, parallel};

/// What to rewrite, and where to.
pub struct Request<'a> {
    /// The table's files.
    pub source: &'a Source,
    /// Its current document.
    pub current: &'a Document,
    /// The prefix that takes the place of the source's.
    pub to: &'a Prefix,
    /// Where the rewritten files and the plan go.
    pub staging: &'a Place,
    /// The name of the last document that an earlier run rewrote.
    pub start_version: Option<&'a str>,
    /// The name of the last document to rewrite, if that is not the current one.
    pub end_version: Option<&'a str>,
    /// Whether to write nothing.
    pub dry_run: bool,
}

/// What a run has staged.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Staged {
    /// Where the end version will be once the plan is carried out.
    pub metadata_location: String,
    /// The plan, unless this was a dry run.
    pub file_list: Option<String>,
    /// The files in the plan.
    pub counts: Counts,
    /// Older documents that the log names, and that no longer exist.
    pub missing_documents: Vec<String>,
    /// Whether the unchanged files were all found. If not, none was there, or none was looked for.
    pub data_checked: bool,
}

/// Rewrites a table's paths. The end version and then the plan are written last, once all else is durable.
///
/// A missing data file stops it, unless all are missing, as in a copy of the metadata alone.
pub fn stage(request: &Request<'_>, progress: Progress<'_>) -> Result<Staged> {
    run(request, true, progress)
}

/// Like [`stage`], but the files that stay as they are need not exist.
pub fn stage_unchecked(request: &Request<'_>, progress: Progress<'_>) -> Result<Staged> {
    run(request, false, progress)
}

fn run(request: &Request<'_>, check_data: bool, progress: Progress<'_>) -> Result<Staged> {
    let &Request { source, current, to, staging, dry_run, .. } = request;
    let earlier_end = match request.end_version.filter(|name| file_name(name) != file_name(current.url())) {
        Some(name) => Some(logged(source, current, name)?.1),
        None => None,
    };
    let end = earlier_end.as_ref().unwrap_or(current);
    let start = request.start_version.map(|name| logged(source, end, name)).transpose()?;
    let end_key = source.key_of(end)?;
    // A path in the document that is out of place stops the run before anything is written.
    let totals = &Default::default();
    let edit = Edit { from: source, to, totals, afresh: None };
    end.rewrite(&edit)?;

    let mut plan = Plan::begin(source, (end, &end_key), to, staging, dry_run)?;
    if check_data {
        plan.presence = Some(Presence::new(&source.place, source.prefix.key(&end.location)?, &end_key));
    }
    let walk = Walk::new(source, to, &plan, progress);
    if let Some((_, start)) = &start {
        walk.skip_reach_of(start)?;
    }
    let edit = Edit { totals: &walk.run(end, Default::default())?, ..edit };
    let mut older = end.log[start.map_or(0, |(index, _)| index + 1)..].to_vec();
    older.sort();
    older.dedup();
    older.retain(|path| source.prefix.key(path).ok() != Some(&end_key));
    let missing = parallel::map(progress, "Rewriting older documents", &older, |path| {
        let key = source.prefix.key(path)?;
        match optional(Document::read(&source.place, key))? {
            Some(document) => plan.rewritten(key, &document.rewrite(&edit)?).map(|()| None),
            None => Ok(Some(path.clone())),
        }
    })?;
    let mut missing_documents: Vec<_> = missing.into_iter().flatten().collect();
    missing_documents.sort();
    let counts = Counts { documents: (older.len() - missing_documents.len() + 1) as u64, ..walk.counts() };
    let data_checked = plan.presence.as_ref().is_some_and(Presence::found_all);
    plan.finish(&end_key, &end.rewrite(&edit)?)?;
    let file_list = (!dry_run).then(|| staging.url().join(FILE_LIST));
    Ok(Staged { metadata_location: to.join(&end_key), file_list, counts, missing_documents, data_checked })
}

/// The document of this name in the log of `newer`, and its index there.
fn logged(source: &Source, newer: &Document, name: &str) -> Result<(usize, Document)> {
    let found = newer.log.iter().enumerate().rfind(|(_, path)| file_name(path) == file_name(name));
    let (index, path) = found
        .ok_or_else(|| Error::Invalid(format!("{name} is not in the metadata log of {}", newer.url())))?;
    Ok((index, Document::read(&source.place, source.prefix.key(path)?)?))
}
