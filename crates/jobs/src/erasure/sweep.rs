//! After the swap: destroys the trash, and each file that no snapshot has and that cannot be shown to be clean.

use std::collections::HashSet;

use catalog::erasure::Erased;
use catalog::maintenance::Stored;
use metadata::key_in;
use snapshot::path_of;

use super::history::History;
use crate::Result;
use crate::task::Task;

/// Adds what went to `erased`. Files that are written from now on are later writes, and are left alone.
pub(super) fn run(task: &Task, history: &History, erased: &mut Erased, is_dry: bool) -> Result<()> {
    let empty_trash = || task.call(|lease| async move { lease.empty_trash(is_dry).await });
    erased.trashed_files = empty_trash()?;
    let (cutoff, metadata) = (task.lease.now(), task.head()?.metadata);
    let (table, mut stay) = (task.large_table(&metadata), HashSet::new());
    let (mut suspects, mut cleared, mut after) =
        (Vec::new(), Vec::<(Stored, Vec<String>)>::new(), String::new());
    loop {
        let from = std::mem::take(&mut after);
        let page = task.call(|lease| async move { lease.files_after(from).await })?;
        let Some(last) = page.last() else { break };
        after = last.key.clone();
        for file in page {
            let is_loose = !file.live && file.written_at <= cutoff;
            let named =
                is_loose.then(|| history.eraser.clear(&table, &path_of(&metadata, &file.key))).transpose()?;
            stay.extend((named != Some(None)).then(|| file.key.clone()));
            match named {
                Some(Some(named)) => cleared.push((file, named)),
                Some(None) => suspects.push(file),
                None => {}
            }
        }
    }
    if is_dry {
        stay = &stay - &HashSet::from_iter(history.old_keys(&metadata));
        erased.other_files += metadata.metadata_log().len() as u64 + 1;
    }
    // A file that names one which goes is suspect itself, and so on up from data files to manifest lists.
    let mut judged = None;
    while judged != Some(suspects.len()) {
        judged = Some(suspects.len());
        let is_there = |path: &String| key_in(metadata.root(), path).is_some_and(|key| stay.contains(key));
        let found = Vec::from_iter(cleared.extract_if(.., |(_, named)| !named.iter().all(is_there)));
        for (file, _) in found {
            stay.remove(&file.key);
            suspects.push(file);
        }
    }
    erased.other_files += suspects.len() as u64;
    if !is_dry {
        task.call(|lease| async move { lease.trash(&suspects, None).await })?;
        empty_trash()?;
    }
    Ok(())
}
