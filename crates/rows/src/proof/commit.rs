//! The proof of a commit, from the manifests and delete files as they were written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use manifest::{FileContent, ManifestContent, ManifestFile, Walk};

use super::ledger::{fingerprint, hash};
use super::receipt::{by_position, is_by_equality};
use super::{Ledger, Opened, Receipt, unproven};
use crate::{Input, Listing, LiveFile, Result, Table};

/// Proves that the manifest list at `list` gives the rows of the table's current snapshot. It may differ only by the
/// groups of `receipts`, which were read at the sequence number `read_at`, and by deletes that apply to nothing.
pub fn prove_commit(
    table: &Table,
    opened: &Opened,
    list: &str,
    read_at: i64,
    receipts: &[&Receipt],
) -> Result<()> {
    let (before, after) = (Listing::current(table)?, Listing::new(table, table.manifests(Some(list), &[])?)?);
    let (old, new) =
        (Ledger::new(table, &before.deletes()?, opened)?, Ledger::new(table, &after.deletes()?, opened)?);
    let Change { mut listings, changes_deletes } =
        Change::between(table, &before.manifests, &after.manifests, receipts)?;

    let unread = |ledger: &Ledger| ledger.unread.iter().map(|(it, _)| Arc::clone(it)).collect::<Vec<_>>();
    if let Some(delete) = differing(&unread(&old), &unread(&new)) {
        return Err(unproven(format_args!("it drops or adds {delete}, which could not be opened")));
    }
    let kept = receipts.iter().filter(|it| it.map.is_none()).flat_map(|it| &it.inputs);
    let kept: HashSet<_> = kept.map(|it| &it.path).collect();
    if changes_deletes || !kept.is_empty() {
        after.for_each_data_file(|data| {
            let path = data.file.path.clone();
            if kept.contains(&path) {
                let twice = listings.insert(path.clone(), data);
                return twice.map_or(Ok(()), |_| Err(unproven(format_args!("it lists {path} twice"))));
            }
            match differing(&old.known_deletes_of(&data), &new.known_deletes_of(&data)) {
                Some(delete) if !listings.contains_key(&path) => {
                    Err(unproven(format_args!("it drops or adds {delete}, which applies to {path}")))
                }
                _ => Ok(()),
            }
        })?;
    }
    receipts.iter().try_for_each(|receipt| check_group(table, [&old, &new], receipt, read_at, &listings))
}

/// The path of a delete that only one of two lists has.
fn differing(a: &[Arc<LiveFile>], b: &[Arc<LiveFile>]) -> Option<String> {
    missing(a.iter(), b).or_else(|| missing(b.iter(), a))
}

/// The path of one of `deletes` that `others` lacks.
fn missing<'d>(
    mut deletes: impl Iterator<Item = &'d Arc<LiveFile>>,
    others: &[Arc<LiveFile>],
) -> Option<String> {
    let others: HashSet<_> = others.iter().map(|it| fingerprint(it, [])).collect();
    deletes.find(|it| !others.contains(&fingerprint(it, []))).map(|it| it.file.path.clone())
}

/// The files that result from a group must lose just the rows that its inputs have lost since they were read: by
/// position deletes of their own, and by the same later equality deletes.
fn check_group(
    table: &Table,
    [old, new]: [&Ledger; 2],
    receipt: &Receipt,
    read_at: i64,
    listings: &HashMap<String, LiveFile>,
) -> Result<()> {
    let listed = |ledger: &Ledger, path: &String| {
        let data =
            listings.get(path).ok_or_else(|| unproven(format_args!("it does not add or remove {path}")))?;
        Ok(Input { deletes: ledger.deletes_of(data)?, data: data.clone() })
    };
    let inputs = receipt.inputs.iter().map(|it| listed(old, &it.path)).collect::<Result<Vec<_>>>()?;
    let Some(first) = inputs.first() else { return Ok(()) };
    let moved = |path: &str| {
        unproven(format_args!("{path} has other deletes or another place than when it was read"))
    };
    let is_beside = |it: &Input| it.data.partition == first.data.partition && it.data.sequence <= read_at;
    let expected = receipt.positions(table, &inputs, read_at)?.filter(|_| inputs.iter().all(is_beside));
    let expected = expected.ok_or_else(|| moved(&first.data.file.path))?;
    let results = expected.iter().map(|it| listed(new, &it.path)).collect::<Result<Vec<_>>>()?;
    for (Input { data, .. }, (path, rows)) in
        results.iter().zip(receipt.map.iter().flat_map(|map| &map.outputs))
    {
        if (&data.partition, data.sequence, data.file.record_count)
            != (&first.data.partition, read_at, *rows as i64)
        {
            return Err(moved(path));
        }
    }
    for ((result, found), expected) in results.iter().zip(by_position(table, results.iter())?).zip(&expected)
    {
        let (later, path) =
            (first.deletes.iter().filter(|it| is_by_equality(it) && it.sequence > read_at), &expected.path);
        if let Some(delete) = missing(later, &result.deletes) {
            return Err(unproven(format_args!("it drops {delete}, which applies to {path}")));
        } else if found != expected.rows || result.deletes.iter().filter(|it| it.file.is_vector()).count() > 1
        {
            return Err(unproven(format_args!("it deletes other rows of {path} than the writers did")));
        }
    }
    Ok(())
}

/// How the files of two snapshots differ.
struct Change {
    /// Those of the rewrites' inputs and outputs, by path.
    listings: HashMap<String, LiveFile>,
    changes_deletes: bool,
}

impl Change {
    /// Fails if their other data files differ, or if the second has a new equality delete.
    fn between(
        table: &Table,
        before: &[ManifestFile],
        after: &[ManifestFile],
        receipts: &[&Receipt],
    ) -> Result<Self> {
        let rewrites = || receipts.iter().filter_map(|it| Some((&it.inputs, it.map.as_ref()?)));
        let inputs: HashSet<_> = rewrites().flat_map(|(inputs, _)| inputs).map(|it| &it.path).collect();
        let outputs: HashSet<_> =
            rewrites().flat_map(|(_, map)| &map.outputs).map(|(path, _)| path).collect();
        let (mut listings, mut adds_deletes) = (HashMap::new(), false);
        // For each listing that is to be carried over: how often, its first row id, and whether it is a delete.
        let mut owed = HashMap::<u64, (usize, Option<i64>, bool)>::new();
        for_each_own(table, before, after, |old| {
            if inputs.contains(&old.file.path) && !listings.contains_key(&old.file.path) {
                listings.insert(old.file.path.clone(), old);
            } else {
                let is_delete = old.file.content != FileContent::Data;
                owed.entry(fingerprint(&old, [])).or_insert((0, old.file.first_row_id, is_delete)).0 += 1;
            }
            Ok(())
        })?;
        for_each_own(table, after, before, |new| {
            match owed.get_mut(&fingerprint(&new, [])) {
                Some((count @ 1.., first_row_id, _)) => {
                    // A file that is listed twice has two ranges of row ids, and only the first is compared.
                    let expected = first_row_id.take();
                    *count -= usize::from(expected.is_none() || expected == new.file.first_row_id);
                }
                _ if new.file.content == FileContent::PositionDeletes => adds_deletes = true,
                _ if outputs.contains(&new.file.path) && !listings.contains_key(&new.file.path) => {
                    listings.insert(new.file.path.clone(), new);
                }
                _ => return Err(unproven(format_args!("it lists {} as no snapshot did", new.file.path))),
            }
            Ok(())
        })?;
        owed.retain(|_, (count, ..)| *count > 0);
        if owed.values().any(|(_, _, is_delete)| !is_delete) {
            return Err(unproven("it loses a data file, or the row ids of one"));
        }
        Ok(Self { listings, changes_deletes: adds_deletes || !owed.is_empty() })
    }
}

/// Gives `each` the live files in those of `manifests` that `others` does not have.
fn for_each_own(
    table: &Table,
    manifests: &[ManifestFile],
    others: &[ManifestFile],
    mut each: impl FnMut(LiveFile) -> Result<()>,
) -> Result<()> {
    let key = |it: &ManifestFile| hash((&it.path, it.spec_id, it.content as u8, it.sequence_number));
    let others: HashMap<_, _> = others.iter().map(|it| (key(it), it.first_row_id)).collect();
    // The first snapshot in format v3 gives row ids to the manifests that had none.
    let is_shared = |it: &ManifestFile| {
        others.get(&key(it)).is_some_and(|other| other.zip(it.first_row_id).is_none_or(|(a, b)| a == b))
    };
    let own = Listing::new(table, manifests.iter().filter(|it| !is_shared(it)).cloned().collect())?;
    own.for_each(ManifestContent::Deletes, &mut each)?;
    own.for_each_data_file(each)
}
