//! Adds up blobs so that each counts once, however many files share it.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::Bytes;
use crate::{State, Table};

/// Why bytes are kept. A blob counts under the first of these that any of its files has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Current,
    History,
    Trash,
    Dropped,
}

/// The table that a shared blob counts for. The least claim wins, so of equals that is the oldest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    class: Class,
    is_purged: bool,
    created_at: i64,
    table: usize,
    bytes: u64,
}

pub(super) struct Ledger {
    shared: HashSet<Uuid>,
    claims: HashMap<Uuid, Claim>,
    /// For each table, whether it is purged and when it was made.
    ranks: Vec<(bool, i64)>,
    totals: Vec<Bytes>,
    /// The table that is being counted, and the shared blobs that it has been seen to use.
    used: (usize, HashSet<Uuid>),
}

impl Ledger {
    /// `shared` has the blobs with more than one name.
    pub fn new(shared: HashSet<Uuid>, tables: &[Table]) -> Self {
        let ranks = tables.iter().map(|table| (table.state == State::Purged, table.created_at)).collect();
        let totals = vec![Bytes::default(); tables.len()];
        Self { shared, claims: HashMap::new(), ranks, totals, used: Default::default() }
    }

    /// Counts the blobs of one file. The files of a table come together.
    pub fn add(&mut self, table: usize, class: Class, blobs: impl Iterator<Item = (Uuid, u64)>) {
        if self.used.0 != table {
            self.used = (table, HashSet::new());
        }
        for (id, bytes) in blobs {
            if !self.shared.contains(&id) {
                self.totals[table].add(class, bytes);
                continue;
            }
            let (is_purged, created_at) = self.ranks[table];
            let claim = Claim { class, is_purged, created_at, table, bytes };
            self.claims.entry(id).and_modify(|best| *best = claim.min(*best)).or_insert(claim);
            self.totals[table].shared_bytes += if self.used.1.insert(id) { bytes } else { 0 };
        }
    }

    /// The bytes of each table.
    pub fn close(mut self) -> Vec<Bytes> {
        for Claim { class, table, bytes, .. } in self.claims.into_values() {
            self.totals[table].add(class, bytes);
            self.totals[table].shared_bytes -= bytes;
        }
        self.totals
    }
}

impl Bytes {
    fn add(&mut self, class: Class, bytes: u64) {
        *match class {
            Class::Current => &mut self.current_bytes,
            Class::History => &mut self.history_bytes,
            Class::Trash => &mut self.trash_bytes,
            Class::Dropped => &mut self.dropped_bytes,
        } += bytes;
        self.total_bytes += bytes;
    }
}
