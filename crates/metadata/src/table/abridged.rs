//! A table's document with less of its history, for readers that do without the rest.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::TableMetadata;
use super::snapshot::SnapshotJson;
use crate::Result;

impl TableMetadata {
    /// The text without the snapshots that no branch or tag names, for `snapshots=refs`.
    pub fn json_with_referenced_snapshots(&self) -> Bytes {
        self.json_with_snapshots(&BTreeSet::new())
    }

    /// The text with only those snapshots that are among `ids`, or that a branch or tag names.
    pub fn json_with_snapshots(&self, ids: &BTreeSet<i64>) -> Bytes {
        let named: BTreeSet<i64> = self.referenced_snapshots().collect();
        let snapshots = &self.state.history.snapshots;
        let kept = snapshots.0.iter().filter(|it| ids.contains(&it.value.id) || named.contains(&it.value.id));
        match kept.map(|item| item.text(&self.json)).collect::<Vec<_>>() {
            all if all.len() == snapshots.0.len() => self.json.clone(),
            some => self.json_around(&some.join(&b',')),
        }
    }

    /// The text with every snapshot. Only the `newest` ones, and those that a branch or tag names, are whole: the others
    /// have what it takes to read them, and a summary of their operation alone.
    pub fn json_with_brief_snapshots(&self, newest: usize) -> Result<Bytes> {
        let named: BTreeSet<i64> = self.referenced_snapshots().collect();
        let items = &self.state.history.snapshots.0;
        let mut elements = Vec::with_capacity(self.json.len() / 2);
        for (index, item) in items.iter().enumerate() {
            elements.extend((index > 0).then_some(b','));
            let is_old = items.len() - index > newest && !named.contains(&item.value.id);
            match is_old.then(|| SnapshotJson::brief(&item.value)).flatten() {
                Some(brief) => serde_json::to_writer(&mut elements, &brief)?,
                None => elements.extend_from_slice(item.text(&self.json)),
            }
        }
        Ok(self.json_around(&elements))
    }

    pub(super) fn referenced_snapshots(&self) -> impl Iterator<Item = i64> {
        let named = self.refs().values().map(|reference| reference.snapshot_id);
        named.chain(self.state.history.current_snapshot_id)
    }

    /// The text with other elements in its array of snapshots.
    fn json_around(&self, elements: &[u8]) -> Bytes {
        match self.state.history.snapshots.span() {
            Some(span) => [&self.json[..span.start], elements, &self.json[span.end..]].concat().into(),
            None => self.json.clone(),
        }
    }
}
