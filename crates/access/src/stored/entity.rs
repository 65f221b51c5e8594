//! Roots, users, groups, roles and managed policies.

use records::log::{Author, Change, Verb};
use records::{Page, Paging, Result, stored_enum};
use store::{Cell, Column, Row, Tx, params};

use crate::bootstrap::BUILT_IN;

/// A role's longest session unless it says otherwise, in seconds.
const DEFAULT_MAX_SESSION: u32 = 3600;

stored_enum! {
    /// What an [`Entity`] is. The stored word is also the one in its ARN.
    EntityKind {
        Root = "root",
        User = "user",
        Group = "group",
        Role = "role",
        Policy = "policy",
    }
}

/// Something of IAM's that has an ARN.
#[derive(Debug, Clone)]
pub struct Entity {
    /// Never used again.
    pub id: String,
    pub account: String,
    pub kind: EntityKind,
    pub name: String,
    /// Starts and ends with a slash.
    pub path: String,
    pub description: String,
    pub created_at: i64,
    /// A role's longest session, in seconds.
    pub max_session: u32,
    /// The version of a managed policy that is in force.
    pub default_version: u32,
    pub(crate) last_version: u32,
}

impl Entity {
    pub(crate) fn new(id: String, account: &str, kind: EntityKind, name: &str, now: i64) -> Self {
        Self {
            id,
            account: account.into(),
            kind,
            name: name.into(),
            path: "/".into(),
            description: String::new(),
            created_at: now,
            max_session: DEFAULT_MAX_SESSION,
            default_version: 1,
            last_version: 1,
        }
    }

    pub(crate) fn root(account: &str, now: i64) -> Self {
        Self::new(account.into(), account, EntityKind::Root, "root", now)
    }

    /// The record of a change to it.
    pub(crate) fn change(&self, author: Author, verb: Verb) -> Change {
        Change::new(author, self.kind.as_str(), verb, &self.account, self.arn())
    }

    /// The name that policies use for it.
    pub fn arn(&self) -> String {
        let Self { account, path, name, .. } = self;
        match self.kind {
            EntityKind::Root => format!("arn:aws:iam::{account}:root"),
            kind => format!("arn:aws:iam::{account}:{}{path}{name}", kind.as_str()),
        }
    }
}

/// A query of whole records, for [`read`]. The argument is what follows `WHERE`.
macro_rules! select {
    ($rest:expr) => {
        concat!(
            "SELECT id, account, kind, name, path, description, created_at, max_session, default_version, \
             last_version FROM entities WHERE ",
            $rest
        )
    };
}
pub(super) use select;

pub(super) fn read(row: &mut Row) -> Result<Entity, store::Error> {
    Ok(Entity {
        id: row.take()?,
        account: row.take()?,
        kind: row.take()?,
        name: row.take()?,
        path: row.take()?,
        description: row.take()?,
        created_at: row.take()?,
        max_session: row.take()?,
        default_version: row.take()?,
        last_version: row.take()?,
    })
}

pub(crate) fn by_id(tx: &mut Tx, id: &str) -> Result<Option<Entity>> {
    Ok(tx.one(select!("id = ?1"), params![id], read)?)
}

/// The entity, which nothing else can change or delete until the transaction ends.
pub(crate) fn lock(tx: &mut Tx, id: &str) -> Result<Option<Entity>> {
    Ok(tx.one(select!("id = ?1 FOR UPDATE"), params![id], read)?)
}

pub(crate) fn by_name(tx: &mut Tx, account: &str, kind: EntityKind, name: &str) -> Result<Option<Entity>> {
    let sql = select!("account = ?1 AND kind = ?2 AND folded = ?3");
    Ok(tx.one(sql, params![account, kind, fold(name)], read)?)
}

/// The account, kind and name in an IAM ARN.
fn split_arn(arn: &str) -> Option<(&str, EntityKind, &str)> {
    let (account, rest) = arn.strip_prefix("arn:aws:iam::")?.split_once(':')?;
    let kind = EntityKind::from_cell(Cell::Bytes(rest.split('/').next()?.into()))?;
    let well_formed = account == BUILT_IN || auth::policy::is_account_id(account);
    Some((account, kind, rest.rsplit('/').next()?)).filter(|_| well_formed)
}

/// The entity with exactly this ARN.
pub(crate) fn by_arn(tx: &mut Tx, arn: &str) -> Result<Option<Entity>> {
    let Some((account, kind, name)) = split_arn(arn) else { return Ok(None) };
    Ok(by_name(tx, account, kind, name)?.filter(|entity| entity.arn() == arn))
}

/// Whether a root, user or role has exactly this ARN.
pub fn is_principal(tx: &mut Tx, arn: &str) -> Result<bool> {
    Ok(by_arn(tx, arn)?
        .is_some_and(|it| matches!(it.kind, EntityKind::Root | EntityKind::User | EntityKind::Role)))
}

/// The entities of one kind in either account, whose paths start with `path`.
pub(crate) fn list(
    tx: &mut Tx,
    accounts: [&str; 2],
    kind: EntityKind,
    path: &str,
    paging: &Paging,
) -> Result<Page<Entity>> {
    let sql = select!(
        "account IN (?1, ?2) AND kind = ?3 AND folded >= ?4 AND substr(path, 1, length(?5)) = ?5 \
         ORDER BY folded LIMIT ?6"
    );
    let (span, [own, other]) = (paging.span("")?, accounts);
    let rows = tx.all(sql, params![own, other, kind, span.from, path, span.rows], read)?;
    Ok(span.page(rows, |entity| fold(&entity.name)))
}

/// Those of `account` that have an inline policy called `name`.
pub(crate) fn with_inline_policy(tx: &mut Tx, account: &str, name: &str) -> Result<Vec<Entity>> {
    let sql = select!(
        "account = ?1 AND EXISTS (SELECT 1 FROM entity_texts t WHERE t.entity = entities.id AND t.family = 'inline' \
         AND t.name = ?2) ORDER BY kind, folded"
    );
    Ok(tx.all(sql, params![account, name.as_bytes()], read)?)
}

/// Says `false` if the name is taken.
pub(crate) fn insert(tx: &mut Tx, entity: &Entity) -> Result<bool> {
    let sql = "INSERT INTO entities (id, account, kind, name, folded, path, description, created_at, \
               max_session, default_version, last_version) \
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10) ON CONFLICT DO NOTHING";
    let Entity { id, account, kind, name, path, created_at, max_session, default_version, .. } = entity;
    let (folded, description) = (fold(name), entity.description.as_bytes());
    let values =
        params![id, account, kind, name, folded, path, description, created_at, max_session, default_version];
    Ok(tx.execute(sql, values)? == 1)
}

/// Stores the fields that can change.
pub(crate) fn update(tx: &mut Tx, entity: &Entity) -> Result<()> {
    let sql = "UPDATE entities SET description = ?2, max_session = ?3, default_version = ?4, last_version = ?5 \
               WHERE id = ?1";
    let Entity { id, description, max_session, default_version, last_version, .. } = entity;
    tx.execute(sql, params![id, description.as_bytes(), max_session, default_version, last_version])?;
    Ok(())
}

/// Deletes the entity with its texts.
pub(crate) fn delete(tx: &mut Tx, id: &str) -> Result<()> {
    tx.execute("DELETE FROM entity_texts WHERE entity = ?1", params![id])?;
    tx.execute("DELETE FROM entities WHERE id = ?1", params![id])?;
    Ok(())
}

fn fold(name: &str) -> Vec<u8> {
    name.to_ascii_lowercase().into_bytes()
}
