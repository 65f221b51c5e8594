//! The proof of a commit, from the manifests as they were written.

use std::collections::{HashMap, HashSet};

use manifest::{FileContent, ManifestContent, ManifestFile, Walk};

use super::ledger::{fingerprint, hash};
use super::{Ledger, Opened, Receipt, unproven};
use crate::{Listing, LiveFile, Result, Table};

/// Proves that the manifest list at `list` gives the rows of the table's current snapshot, since it differs only by
/// the groups of `receipts`, which were read at the sequence number `read_at`, and by deletes that apply to nothing
/// any more.
pub fn prove_commit(
    table: &Table,
    opened: &Opened,
    list: &str,
    read_at: i64,
    receipts: &[&Receipt],
) -> Result<()> {
    let (before, after) = (Listing::current(table)?, Listing::new(table, table.manifests(Some(list), &[])?)?);
    let ledger = Ledger::new(table, &before.deletes()?, opened)?;
    let mut change = Change::between(table, &before.manifests, &after.manifests, receipts)?;

    let dropped = |delete: &LiveFile| change.dropped.contains(&fingerprint(delete, []));
    if let Some((delete, _)) = ledger.unread.iter().find(|(delete, _)| dropped(delete)) {
        return Err(unproven(format_args!("it drops {}, which could not be opened", delete.file.path)));
    }
    if !change.dropped.is_empty() {
        after.for_each_data_file(|data| {
            match ledger.known_deletes_of(&data).into_iter().find(|it| dropped(it)) {
                None => Ok(()),
                Some(delete) => Err(unproven(format_args!(
                    "it drops {}, which applies to {}",
                    delete.file.path, data.file.path
                ))),
            }
        })?;
    }
    receipts.iter().try_for_each(|receipt| check_group(&ledger, receipt, read_at, &mut change.replaced))
}

/// The rows of a group's inputs must still be the ones that were proved, but for equality deletes that have arrived
/// since. Those must apply to its outputs.
fn check_group(
    ledger: &Ledger,
    receipt: &Receipt,
    sequence: i64,
    replaced: &mut HashMap<String, LiveFile>,
) -> Result<()> {
    let mut take = |path: &String| {
        replaced.remove(path).ok_or_else(|| unproven(format_args!("it does not add or remove {path}")))
    };
    let outputs = receipt.outputs.iter().map(|(path, _)| take(path)).collect::<Result<Vec<_>>>()?;
    for (path, proved) in &receipt.inputs {
        let input = take(path)?;
        let (deletes, is_later) = (ledger.deletes_of(&input)?, |it: &LiveFile| it.sequence > sequence);
        let applied =
            deletes.into_iter().filter(|it| it.file.content != FileContent::EqualityDeletes || !is_later(it));
        let is_beside =
            |output: &LiveFile| (&output.partition, output.sequence) == (&input.partition, sequence);
        if fingerprint(&input, applied) != *proved
            || input.sequence > sequence
            || !outputs.iter().all(is_beside)
        {
            return Err(unproven(format_args!(
                "{path} has other deletes or another place than when it was read"
            )));
        }
    }
    match outputs.iter().zip(&receipt.outputs).find(|(listed, (_, rows))| listed.file.record_count != *rows) {
        Some((_, (path, _))) => Err(unproven(format_args!("it miscounts the rows of {path}"))),
        None => Ok(()),
    }
}

/// How the files of two snapshots differ.
struct Change {
    /// The listings of the groups' inputs and outputs, by path.
    replaced: HashMap<String, LiveFile>,
    /// The fingerprints of the deletes that only the first has.
    dropped: HashSet<u64>,
}

impl Change {
    /// Fails if they differ in any other way.
    fn between(
        table: &Table,
        before: &[ManifestFile],
        after: &[ManifestFile],
        receipts: &[&Receipt],
    ) -> Result<Self> {
        let inputs: HashSet<_> = receipts.iter().flat_map(|it| &it.inputs).map(|(path, _)| path).collect();
        let outputs: HashSet<_> = receipts.iter().flat_map(|it| &it.outputs).map(|(path, _)| path).collect();
        let mut replaced = HashMap::new();
        // For each listing that is to be carried over: how often, its first row id, and whether it is a delete.
        let mut owed = HashMap::<u64, (usize, Option<i64>, bool)>::new();
        for_each_own(table, before, after, |old| {
            if inputs.contains(&old.file.path) && !replaced.contains_key(&old.file.path) {
                replaced.insert(old.file.path.clone(), old);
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
                _ if outputs.contains(&new.file.path) && !replaced.contains_key(&new.file.path) => {
                    replaced.insert(new.file.path.clone(), new);
                }
                _ => return Err(unproven(format_args!("it lists {} as no snapshot did", new.file.path))),
            }
            Ok(())
        })?;
        owed.retain(|_, (count, ..)| *count > 0);
        if owed.values().any(|(_, _, is_delete)| !is_delete) {
            return Err(unproven("it loses a data file, or the row ids of one"));
        }
        Ok(Self { replaced, dropped: owed.into_keys().collect() })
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
