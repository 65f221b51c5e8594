//! The record that ties a mirror to its source. Whoever writes both takes the mirror's own record first.

use records::table;
use store::{Row, Tx, params};
use uuid::Uuid;

use super::replication::Rule;
use crate::{Kind, Result, State, Table};

/// Tells one link from all others: the source's id, and the ARN of a replica's bucket or else the mirror's id.
pub(super) type LinkId = (Uuid, String);

/// How one mirror stands, with the tables at both ends, from one snapshot of the store.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub id: LinkId,
    /// `None` once it is purged.
    pub source: Option<Table>,
    /// `None` until a replica is filled.
    pub mirror_id: Option<Uuid>,
    pub mirror: Option<Table>,
    /// `None` for a replica.
    pub maker: Option<String>,
    pub followed_token: Option<Uuid>,
    pub followed_path: Option<String>,
    pub followed_at: Option<i64>,
    pub failure: Option<String>,
    pub due_at: Option<i64>,
    /// A restricted mirror's, as JSON.
    pub rule: Option<String>,
    /// The source's `erased_at` when such a mirror was last emptied, and the snapshot that it shows.
    pub emptied_after: Option<i64>,
    pub followed_snapshot: Option<i64>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT source, place, table_id, maker, followed_token, followed_path, followed_at, failure, due_at, \
             rule, emptied_after, followed_snapshot FROM mirrors WHERE ",
            $rest
        )
    };
}

impl Link {
    pub fn get(tx: &mut Tx, (source, place): &LinkId) -> Result<Option<Self>> {
        let found = tx.one(select!("source = ?1 AND place = ?2"), params![source, place], Self::from_row)?;
        found.map(|link| link.with_tables(tx)).transpose()
    }

    pub fn of_mirror(tx: &mut Tx, mirror: Uuid) -> Result<Option<Self>> {
        let found = tx.one(select!("table_id = ?1"), params![mirror], Self::from_row)?;
        found.map(|link| link.with_tables(tx)).transpose()
    }

    /// Whether the source has changed since the last step.
    pub fn is_behind(&self) -> bool {
        self.source
            .as_ref()
            .is_some_and(|it| it.state == State::Live && Some(it.token) != self.followed_token)
    }

    /// Whether no step, new rule or detachment lies between the two.
    pub fn stands_as(&self, other: &Self) -> bool {
        let is_attached = |it: &Self| it.mirror.as_ref().is_some_and(|it| it.mirror_of.is_some());
        (self.followed_token, &self.rule, self.emptied_after, is_attached(self))
            == (other.followed_token, &other.rule, other.emptied_after, is_attached(other))
    }

    /// Why no step can be taken until someone changes one of the tables.
    pub fn obstacle(&self) -> Option<&'static str> {
        match (&self.mirror, self.mirror_id) {
            _ if !self.source.as_ref().is_some_and(Table::is_listed) => Some("The source was dropped"),
            (Some(mirror), _) if mirror.mirror_of.is_none() => Some("The replica was disassociated"),
            (mirror, Some(_)) if !mirror.as_ref().is_some_and(Table::is_listed) => Some(DROPPED),
            _ => None,
        }
    }

    fn from_row(row: &mut Row) -> Result<Self, store::Error> {
        Ok(Self {
            id: (row.take()?, row.take()?),
            source: None,
            mirror_id: row.take()?,
            mirror: None,
            maker: row.take()?,
            followed_token: row.take()?,
            followed_path: row.take()?,
            followed_at: row.take()?,
            failure: row.take()?,
            due_at: row.take()?,
            rule: row.take()?,
            emptied_after: row.take()?,
            followed_snapshot: row.take()?,
        })
    }

    fn with_tables(self, tx: &mut Tx) -> Result<Self> {
        let mirror = self.mirror_id.map(|id| table::by_id(tx, id)).transpose()?.flatten();
        Ok(Self { source: table::by_id(tx, self.id.0)?, mirror, ..self })
    }
}

pub(super) const DROPPED: &str = "The replica was dropped: put the configuration again to get a new one";

/// Makes `maker` the one with whose rights a mirror follows, and has it try at once.
pub(super) fn set_maker(tx: &mut Tx, (source, place): &LinkId, maker: &str) -> Result<()> {
    let sql = "INSERT INTO mirrors (source, place, maker, due_at) VALUES (?1, ?2, ?3, 0) \
               ON CONFLICT (source, place) DO UPDATE SET maker = ?3, failure = NULL, due_at = 0";
    Ok(tx.execute(sql, params![source, place, maker]).map(drop)?)
}

/// Notes that the restricted `mirror` is empty, and is to show this version of its `source` by `rule`.
pub(super) fn restart(tx: &mut Tx, source: &Table, mirror: Uuid, rule: &str) -> Result<()> {
    let sql = "UPDATE mirrors SET table_id = ?3, rule = ?4, emptied_after = ?5, followed_snapshot = NULL, \
               followed_token = NULL, followed_path = NULL, failure = NULL, due_at = 0 WHERE source = ?1 AND place = ?2";
    Ok(tx
        .execute(sql, params![source.id, mirror.to_string(), mirror, rule.as_bytes(), source.erased_at])
        .map(drop)?)
}

/// Stores another wording of a restricted mirror's rule.
pub(super) fn reword(tx: &mut Tx, (source, place): &LinkId, rule: &str) -> Result<()> {
    let sql = "UPDATE mirrors SET rule = ?3 WHERE source = ?1 AND place = ?2";
    Ok(tx.execute(sql, params![source, place, rule.as_bytes()]).map(drop)?)
}

/// Notes the `snapshot` that a restricted mirror shows, and says whether it still stood as in `link`.
pub(super) fn note_snapshot(tx: &mut Tx, link: &Link, snapshot: Option<i64>) -> Result<bool> {
    let (source, place) = &link.id;
    tx.exists("SELECT 1 FROM mirrors WHERE source = ?1 AND place = ?2 FOR UPDATE", params![source, place])?;
    let stands = Link::get(tx, &link.id)?.is_some_and(|now| now.stands_as(link));
    let sql = "UPDATE mirrors SET followed_snapshot = ?3 WHERE source = ?1 AND place = ?2";
    Ok(stands && tx.execute(sql, params![source, place, snapshot])? == 1)
}

pub(crate) fn is_restricted(tx: &mut Tx, mirror: Uuid) -> Result<bool> {
    Ok(tx.exists("SELECT 1 FROM mirrors WHERE table_id = ?1 AND rule IS NOT NULL", params![mirror])?)
}

/// Whether it is a mirror that has its source's files, as all but the restricted ones do.
pub(crate) fn shares_files(tx: &mut Tx, table: &Table) -> Result<bool> {
    Ok(table.mirror_of.is_some() && !is_restricted(tx, table.id)?)
}

/// Asks for a replica in the bucket `place` of the table `scope`, or of each table of the bucket `scope`. One that was
/// dropped or disassociated is made again.
pub(super) fn request(tx: &mut Tx, scope: Uuid, place: &str) -> Result<()> {
    let sql = "INSERT INTO mirrors (source, place, due_at) SELECT id, ?2, 0 FROM tables \
               WHERE (bucket = ?1 OR id = ?1) AND listed_in IS NOT NULL AND kind = 'iceberg' AND mirror_of IS NULL \
               ON CONFLICT (source, place) DO UPDATE SET due_at = 0, failure = NULL, followed_token = NULL, \
               table_id = (SELECT t.id FROM tables t \
               WHERE t.id = mirrors.table_id AND t.listed_in IS NOT NULL AND t.mirror_of IS NOT NULL)";
    Ok(tx.execute(sql, params![scope, place]).map(drop)?)
}

/// For a table that gets a name, or stops being a mirror: lets it follow again, or asks for the replicas that it is due.
pub(crate) fn enrol(tx: &mut Tx, table: &Table) -> Result<()> {
    if table.mirror_of.is_some() {
        tx.execute("UPDATE mirrors SET due_at = 0, failure = NULL WHERE table_id = ?1", params![table.id])?;
    } else if table.kind == Kind::Iceberg {
        let sql = "INSERT INTO mirrors (source, place, due_at) VALUES (?1, ?2, 0) \
                   ON CONFLICT (source, place) DO UPDATE SET due_at = 0";
        for place in Rule::in_force(tx, table)?.iter().flat_map(Rule::places) {
            tx.execute(sql, params![table.id, place])?;
        }
    }
    Ok(())
}

/// Removes the links of a table that is purged. That of a mirror which outlives it stays.
pub(crate) fn forget(tx: &mut Tx, table: Uuid) -> Result<()> {
    tx.execute("DELETE FROM mirrors WHERE table_id = ?1", params![table])?;
    Ok(tx.execute("DELETE FROM mirrors WHERE source = ?1 AND table_id IS NULL", params![table]).map(drop)?)
}

/// Notes that `mirror` has all of this version of its `source`.
pub(super) fn note_step(
    tx: &mut Tx,
    (_, place): &LinkId,
    source: &Table,
    mirror: Uuid,
    now: i64,
) -> Result<()> {
    let sql = "UPDATE mirrors SET table_id = ?3, followed_token = ?4, followed_path = ?5, followed_at = ?6, \
               failure = NULL, due_at = ?6 WHERE source = ?1 AND place = ?2";
    let path = source.metadata_location().map(String::into_bytes);
    Ok(tx.execute(sql, params![source.id, place, mirror, source.token, path, now]).map(drop)?)
}

/// Notes why a step from `link` failed, unless another has succeeded or a new try was asked for since.
pub(super) fn note_failure(tx: &mut Tx, link: &Link, cause: &str, due_at: Option<i64>) -> Result<()> {
    let sql = "UPDATE mirrors SET failure = ?3, due_at = ?4 WHERE source = ?1 AND place = ?2 \
               AND COALESCE(due_at, -1) = ?5";
    let (source, place) = &link.id;
    Ok(tx
        .execute(sql, params![source, place, cause.as_bytes(), due_at, link.due_at.unwrap_or(-1)])
        .map(drop)?)
}

/// The links of the mirrors that a table has.
pub(super) fn of_source(tx: &mut Tx, source: Uuid) -> Result<Vec<LinkId>> {
    let sql = "SELECT source, place FROM mirrors WHERE source = ?1 AND table_id IS NOT NULL";
    Ok(tx.all(sql, params![source], |row| Ok((row.take()?, row.take()?)))?)
}

/// The links that are behind and due, those that have waited longest first.
pub(super) fn due(tx: &mut Tx, now: i64, limit: usize) -> Result<Vec<LinkId>> {
    let sql = "SELECT m.source, m.place FROM mirrors m CROSS JOIN tables s WHERE s.id = m.source AND m.due_at <= ?1 \
               AND s.state = 'live' AND (m.followed_token IS NULL OR m.followed_token <> s.token) \
               ORDER BY m.due_at LIMIT ?2";
    Ok(tx.all(sql, params![now, limit], |row| Ok((row.take()?, row.take()?)))?)
}

/// The mirrors that do not follow, or the sources of replicas that were never filled, each with the cause.
pub(crate) fn stopped(tx: &mut Tx, limit: usize) -> Result<Vec<(Uuid, String)>> {
    let sql = select!(
        "(failure IS NOT NULL OR NOT EXISTS (SELECT 1 FROM tables s WHERE s.id = source AND s.listed_in IS NOT NULL)) \
         AND (table_id IS NULL OR EXISTS (SELECT 1 FROM tables t WHERE t.id = table_id AND t.listed_in IS NOT NULL \
         AND t.mirror_of IS NOT NULL)) LIMIT ?1"
    );
    let links = tx.all(sql, params![limit], Link::from_row)?;
    let cause = |link: Link| {
        let link = link.with_tables(tx)?;
        // The failure of a restricted mirror may name what it hides.
        let failure = link.failure.as_deref().filter(|_| link.rule.is_none());
        let cause = link.obstacle().or(failure).unwrap_or("Its page says why");
        Ok((link.mirror_id.unwrap_or(link.id.0), cause.into()))
    };
    links.into_iter().map(cause).collect()
}

/// Keeps the other nodes' background from a link `until` then, and says whether this node was the first.
pub(super) fn claim(tx: &mut Tx, (source, place): &LinkId, [due_by, until]: [i64; 2]) -> Result<bool> {
    let sql = "UPDATE mirrors SET due_at = ?4 WHERE source = ?1 AND place = ?2 AND due_at <= ?3";
    Ok(tx.execute(sql, params![source, place, due_by, until])? == 1)
}
