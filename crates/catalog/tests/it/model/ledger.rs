//! The model: what the actors were told, and what must therefore be in each table.

use std::collections::BTreeMap;

use catalog::Table;
use uuid::Uuid;

use crate::fixture::Commit;

/// What is known of a row that was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    InDoubt,
    Applied,
    Refused,
}

/// The table that has, or last had, one name.
#[derive(Debug, Clone, Copy)]
pub struct Holder {
    pub id: Uuid,
    /// True from just before a drop is sent until an undrop is acknowledged.
    pub dropped: bool,
    /// The earliest time at which reclaim may take it, if it was dropped with purge.
    pub lapses_at: Option<i64>,
    /// Whether a client may have deleted one of its files while it was dropped.
    pub raided: bool,
}

/// A request that adds one row to each of its tables.
#[derive(Debug, Clone)]
pub struct Sent {
    pub commits: Vec<Commit>,
    pub rows: Vec<i64>,
    pub at: i64,
}

#[derive(Default)]
pub struct Ledger {
    pub holders: BTreeMap<String, Holder>,
    /// Requests of this round that a proxy may send a second time.
    pub outbox: Vec<Sent>,
    pub acknowledged: Vec<Sent>,
    /// Whether the tables merge appends, so that a rollback can turn a conflict into a success.
    pub merges: bool,
    /// Each row's table and fate. Rows are numbered from 1.
    rows: BTreeMap<i64, (Uuid, Fate)>,
    keys: u32,
}

impl Ledger {
    pub fn created(&mut self, table: &Table) {
        let holder = Holder { id: table.id, dropped: false, lapses_at: None, raided: false };
        self.holders.insert(table.name.clone(), holder);
    }

    pub fn holder(&mut self, table: &str) -> &mut Holder {
        self.holders.get_mut(table).unwrap()
    }

    pub fn is_live(&self, table: &str) -> bool {
        !self.holders[table].dropped
    }

    pub fn new_key(&mut self) -> String {
        self.keys += 1;
        format!("key-{}", self.keys)
    }

    /// A row that is about to be written to `table`.
    pub fn new_row(&mut self, table: Uuid) -> i64 {
        let row = self.rows.len() as i64 + 1;
        self.rows.insert(row, (table, Fate::InDoubt));
        row
    }

    /// Notes an answer, which must agree with every earlier one.
    pub fn told(&mut self, rows: &[i64], now: Fate) {
        for row in rows {
            let (_, fate) = self.rows.get_mut(row).unwrap();
            assert!([Fate::InDoubt, now].contains(fate), "answers disagree: {row} was {fate:?}, is {now:?}");
            *fate = now;
        }
    }

    /// Judges the rows that a table holds while no request is running. That settles those in doubt.
    pub fn observed(&mut self, table: Uuid, found: &[i64]) {
        let own = |row: &i64| self.rows.get(row).is_some_and(|(owner, _)| *owner == table);
        assert!(found.iter().all(own), "a row was never sent: {found:?}");
        for (row, (_, fate)) in self.rows.iter_mut().filter(|(_, (owner, _))| *owner == table) {
            *fate = match (*fate, found.iter().filter(|it| *it == row).count()) {
                (Fate::InDoubt | Fate::Refused, 0) => Fate::Refused,
                (Fate::InDoubt | Fate::Applied, 1) => Fate::Applied,
                (Fate::Applied, 0) => panic!("an acknowledged row is lost: {row}"),
                (Fate::Refused, _) => panic!("a refused row was applied: {row}"),
                (_, times) => panic!("a row is there {times} times: {row}"),
            };
        }
    }
}
