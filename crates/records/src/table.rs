//! Tables of every format, and views.

use crate::stored_enum;
use store::{Asked, Row, Sent, Tx, params};
use uuid::Uuid;

use crate::{Bucket, Error, Namespace, Page, Paging, Result, TableName};

const BUCKET_SUFFIX: &str = "--table-s3";

stored_enum! {
    /// What a name stands for. All kinds share the names of a namespace.
    Kind {
        Iceberg = "iceberg",
        View = "view",
        Lance = "lance",
    }
}

stored_enum! {
    /// Where a table is in its life.
    State {
        /// Reserved by a staged create: invisible, with its files open to its creator.
        Staged = "staged",
        /// Named, but without a document yet.
        Empty = "empty",
        Live = "live",
        /// Without its name, and restorable until it lapses.
        Dropped = "dropped",
        /// Gone for good. Only reclaim sees it.
        Purged = "purged",
    }
}

impl Kind {
    /// The error for a name that holds nothing of this kind.
    pub fn missing(self, name: &impl ToString) -> Error {
        match self {
            Self::View => Error::NoView(name.to_string()),
            Self::Iceberg | Self::Lance => Error::NoTable(name.to_string()),
        }
    }

    /// Whether maintenance looks after tables of this kind.
    pub fn is_maintained(self) -> bool {
        self == Self::Iceberg
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::View => "View",
            Self::Iceberg | Self::Lance => "Table",
        }
    }
}

/// A table or view, as one read of the store saw it. Times are milliseconds since the epoch.
#[derive(Debug, Clone)]
pub struct Table {
    /// Kept for life, across renames, drops and replacements.
    pub id: Uuid,
    pub kind: Kind,
    pub state: State,
    pub bucket: Bucket,
    pub namespace: Namespace,
    pub name: String,
    /// The version token, new after every change to the pointer, the name or the state.
    pub token: Uuid,
    /// The object key of the current metadata document, or the prefix of a Lance table's dataset.
    pub document: Option<String>,
    /// The length of that document's JSON.
    pub document_size: u64,
    /// The UUID in its documents.
    pub uuid: Option<Uuid>,
    /// Like `created_by` and `modified_by`, the ARN of a root, user or role.
    pub owner: String,
    pub created_at: i64,
    pub created_by: String,
    pub modified_at: i64,
    pub modified_by: String,
    pub dropped_at: Option<i64>,
    /// When reclaim may take a staged table, or one dropped with purge.
    pub lapses_at: Option<i64>,
    /// When a commit was last sent twice.
    pub resent_at: Option<i64>,
    /// The ARN of the table that it follows, for as long as it is a read-only mirror.
    pub mirror_of: Option<String>,
    /// When its history was last rewritten, and files of it destroyed.
    pub erased_at: Option<i64>,
}

impl Table {
    /// An empty table that is not stored yet.
    pub fn new(kind: Kind, bucket: Bucket, name: &TableName, principal: &str, now: i64) -> Self {
        Self {
            id: Uuid::new_v4(),
            kind,
            state: State::Empty,
            bucket,
            namespace: name.namespace.clone(),
            name: name.name.clone(),
            token: Uuid::new_v4(),
            document: None,
            document_size: 0,
            uuid: None,
            owner: principal.into(),
            created_at: now,
            created_by: principal.into(),
            modified_at: now,
            modified_by: principal.into(),
            dropped_at: None,
            lapses_at: None,
            resent_at: None,
            mirror_of: None,
            erased_at: None,
        }
    }

    /// The next version of this record, for the caller to change and [`replace`] it with.
    pub fn successor(&self, principal: &str, now: i64) -> Self {
        Self { token: Uuid::new_v4(), modified_at: now, modified_by: principal.into(), ..self.clone() }
    }

    /// The table whose files the S3 bucket `name` would hold.
    pub fn id_of_s3_bucket(name: &str) -> Option<Uuid> {
        let text = name.strip_suffix(BUCKET_SUFFIX)?;
        let id = Uuid::try_parse(text).ok()?;
        (id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text).then_some(id)
    }

    /// The S3 bucket that holds the table's files.
    pub fn s3_bucket(&self) -> String {
        format!("{}{BUCKET_SUFFIX}", self.id)
    }

    pub fn location(&self) -> String {
        Self::location_of(self.id)
    }

    pub fn location_of(id: Uuid) -> String {
        format!("s3://{id}{BUCKET_SUFFIX}")
    }

    pub fn metadata_location(&self) -> Option<String> {
        self.document.as_ref().map(|key| format!("s3://{}{BUCKET_SUFFIX}/{key}", self.id))
    }

    /// The location of a Lance table's dataset.
    pub fn dataset_location(&self) -> String {
        format!("{}/{}", self.location(), self.document.as_deref().unwrap_or_default())
    }

    pub fn arn(&self) -> String {
        format!("{}/table/{}", self.bucket.arn(), self.id)
    }

    /// The name that means this table to any caller, while it holds it.
    pub fn full_name(&self) -> TableName {
        let (namespace, name) = (self.namespace.clone(), self.name.clone());
        TableName { bucket: self.bucket.full_name(), namespace, name }
    }

    /// Whether it holds its name.
    pub fn is_listed(&self) -> bool {
        matches!(self.state, State::Empty | State::Live)
    }

    /// The version token, as clients see it.
    pub fn version_token(&self) -> String {
        self.token.simple().to_string()
    }

    /// Refuses a version token other than the current one.
    pub fn check_token(&self, token: Option<&str>) -> Result<()> {
        if token.is_some_and(|token| token != self.version_token()) {
            return Err(Error::Conflict(format!("The version token of {} is out of date", self.full_name())));
        }
        Ok(())
    }

    fn listed_in(&self) -> Option<Vec<u8>> {
        self.is_listed().then(|| self.namespace.path().into_bytes())
    }

    fn holds_bucket(&self) -> Option<Uuid> {
        self.lapses_at.is_none().then_some(self.bucket.id)
    }

    /// Whether `location` names its current document.
    pub fn points_at(&self, location: &str) -> bool {
        self.document.is_some() && metadata::key_in(&self.location(), location) == self.document.as_deref()
    }
}

/// A query of whole records, for [`read`]. The first argument is what follows `WHERE`, and another adds a column.
macro_rules! select {
    ($rest:expr $(, $more:expr)?) => {
        concat!(
            "SELECT id, kind, state, bucket, account, region, bucket_name, namespace, name, token, document, \
             document_size, uuid, owner, created_at, created_by, modified_at, modified_by, dropped_at, \
             lapses_at, resent_at, mirror_of, erased_at",
            $(", ", $more,)?
            " FROM tables WHERE ",
            $rest
        )
    };
}

pub fn read(row: &mut Row) -> Result<Table, store::Error> {
    Ok(Table {
        id: row.take()?,
        kind: row.take()?,
        state: row.take()?,
        bucket: Bucket { id: row.take()?, account: row.take()?, region: row.take()?, name: row.take()? },
        namespace: Namespace::from_path(&row.take::<String>()?),
        name: row.take()?,
        token: row.take()?,
        document: row.take()?,
        document_size: row.take()?,
        uuid: row.take()?,
        owner: row.take()?,
        created_at: row.take()?,
        created_by: row.take()?,
        modified_at: row.take()?,
        modified_by: row.take()?,
        dropped_at: row.take()?,
        lapses_at: row.take()?,
        resent_at: row.take()?,
        mirror_of: row.take()?,
        erased_at: row.take()?,
    })
}

/// The table in whatever state, unless it is purged.
pub fn by_id(tx: &mut Tx, id: Uuid) -> Result<Option<Table>> {
    Ok(ask_by_id(tx, id)?.one(tx)?)
}

/// The same, without waiting.
pub fn ask_by_id(tx: &mut Tx, id: Uuid) -> Result<Asked<Table>> {
    Ok(tx.ask(select!("id = ?1 AND state <> 'purged'"), params![id], read)?)
}

/// The table with the least id from `id` on, in whatever state but purged.
pub fn first_from(tx: &mut Tx, id: Uuid) -> Result<Option<Table>> {
    Ok(tx.one(select!("id >= ?1 AND state <> 'purged' ORDER BY id LIMIT 1"), params![id], read)?)
}

/// The next tables after the id `after`, of every bucket and in every state.
pub fn all_after(tx: &mut Tx, after: Uuid) -> Result<Vec<Table>> {
    Ok(tx.all(select!("id > ?1 ORDER BY id LIMIT 1000"), params![after], read)?)
}

/// The table's token, unless it is purged. It cannot change until the transaction ends.
pub fn lock_token(tx: &mut Tx, id: Uuid) -> Result<Option<Uuid>> {
    Ok(tx.value("SELECT token FROM tables WHERE id = ?1 AND state <> 'purged' FOR SHARE", params![id])?)
}

/// Whether a table that is [held](hold) was there.
#[must_use]
pub struct Held(Asked<()>);

impl Held {
    pub fn exists(self, tx: &mut Tx) -> Result<bool> {
        Ok(self.0.one(tx)?.is_some())
    }
}

/// For a write of new files: if the table is not purged, reclaim leaves its files until the transaction has ended.
/// Commits go on meanwhile.
pub fn hold(tx: &mut Tx, id: Uuid) -> Result<Held> {
    tx.share(id)?;
    Ok(Held(tx.ask("SELECT 1 FROM tables WHERE id = ?1 AND state <> 'purged'", params![id], |_| Ok(()))?))
}

/// Like [`hold`], and fails if the table is gone.
pub fn keep(tx: &mut Tx, id: Uuid) -> Result<()> {
    hold(tx, id)?.exists(tx)?.then_some(()).ok_or_else(|| Error::NoTable(id.to_string()))
}

/// Like [`keep`], for a file that is made from those of this version. It is stale after an erasure.
pub fn keep_unerased(tx: &mut Tx, table: &Table) -> Result<()> {
    tx.share(table.id)?;
    let sql = "SELECT erased_at FROM tables WHERE id = ?1 AND state <> 'purged'";
    let erased_at =
        tx.one(sql, params![table.id], Row::take)?.ok_or_else(|| Error::NoTable(table.id.to_string()))?;
    (table.erased_at == erased_at).then_some(()).ok_or_else(|| Error::stale(table))
}

/// Keeps other writers of a table that has its name waiting until the transaction ends.
pub fn lock_listed(tx: &mut Tx, table: &Table) -> Result<()> {
    let sql = "SELECT 1 FROM tables WHERE id = ?1 AND listed_in IS NOT NULL FOR UPDATE";
    tx.exists(sql, params![table.id])?.then_some(()).ok_or_else(|| table.kind.missing(&table.full_name()))
}

/// Whatever holds the name.
pub fn by_name(tx: &mut Tx, bucket: Uuid, namespace: &Namespace, name: &str) -> Result<Option<Table>> {
    let sql = select!("bucket = ?1 AND listed_in = ?2 AND name = ?3");
    Ok(tx.one(sql, params![bucket, namespace.path().as_bytes(), name.as_bytes()], read)?)
}

/// The same for a bucket that is not looked up yet, in one statement. With it comes the number of the last batch of
/// rows that waits for it.
pub fn by_full_name(
    tx: &mut Tx,
    account: &str,
    region: &str,
    name: &TableName,
) -> Result<Option<(Table, Option<i64>)>> {
    if !super::bucket::is_comparable(account, region) {
        return Ok(None);
    }
    let sql = select!(
        "bucket = (SELECT b.id FROM buckets b WHERE b.account = ?1 AND b.region = ?2 AND b.name = ?3) \
         AND listed_in = ?4 AND name = ?5",
        "(SELECT accepted FROM channels WHERE table_id = tables.id AND accepted > committed)"
    );
    let (bucket, path) = (name.bucket.name.as_bytes(), name.namespace.path());
    let read = |row: &mut Row| Ok((read(row)?, row.take()?));
    Ok(tx.one(sql, params![account, region, bucket, path.as_bytes(), name.name.as_bytes()], read)?)
}

/// The staged or dropped tables that have or had the name, the most recently changed first.
pub fn unlisted(tx: &mut Tx, bucket: Uuid, name: &TableName, state: State) -> Result<Vec<Table>> {
    let sql = select!(
        "bucket = ?1 AND listed_in IS NULL AND namespace = ?2 AND name = ?3 AND state = ?4 \
         ORDER BY modified_at DESC LIMIT 1000"
    );
    Ok(tx.all(sql, params![bucket, name.namespace.path().as_bytes(), name.name.as_bytes(), state], read)?)
}

/// The tables of one kind in a namespace.
pub fn list(
    tx: &mut Tx,
    bucket: Uuid,
    namespace: &Namespace,
    kind: Kind,
    paging: &Paging,
) -> Result<Page<Table>> {
    let sql = select!(
        "bucket = ?1 AND listed_in = ?2 AND name >= ?3 AND name < ?4 AND kind = ?5 ORDER BY name LIMIT ?6"
    );
    let (span, path) = (paging.span("")?, namespace.path());
    let rows = tx.all(sql, params![bucket, path.as_bytes(), span.from, span.to, kind, span.rows], read)?;
    Ok(span.page(rows, |table| table.name.clone().into_bytes()))
}

/// The tables of every kind in a namespace.
pub fn list_all(tx: &mut Tx, bucket: Uuid, namespace: &Namespace, paging: &Paging) -> Result<Page<Table>> {
    let sql = select!("bucket = ?1 AND listed_in = ?2 AND name >= ?3 AND name < ?4 ORDER BY name LIMIT ?5");
    let (span, path) = (paging.span("")?, namespace.path());
    let rows = tx.all(sql, params![bucket, path.as_bytes(), span.from, span.to, span.rows], read)?;
    Ok(span.page(rows, |table| table.name.clone().into_bytes()))
}

/// The tables of one kind in all top-level namespaces. The prefix applies to their own names.
pub fn list_top_level(tx: &mut Tx, bucket: Uuid, kind: Kind, paging: &Paging) -> Result<Page<Table>> {
    let sql = select!(
        "bucket = ?1 AND (listed_in, name) >= (?2, ?3) AND name >= ?4 AND name < ?5 AND kind = ?6 \
         AND EXISTS (SELECT 1 FROM namespaces n WHERE n.bucket = ?1 AND n.path = listed_in AND n.parent IS NULL) \
         ORDER BY listed_in, name LIMIT ?7"
    );
    let names = Paging { token: None, ..paging.clone() }.span("")?;
    let span = Paging { prefix: String::new(), ..paging.clone() }.span("")?;
    let (namespace, name) = split_place(&span.from);
    let rows = tx.all(sql, params![bucket, namespace, name, names.from, names.to, kind, span.rows], read)?;
    Ok(span.page(rows, place))
}

/// Where a listing across namespaces resumes at this table.
pub fn place(table: &Table) -> Vec<u8> {
    format!("{}\0{}", table.namespace.path(), table.name).into_bytes()
}

fn split_place(place: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = place.splitn(2, |byte| *byte == 0);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// The named tables of every kind in a bucket, by namespace and name.
pub fn listed(tx: &mut Tx, bucket: Uuid, paging: &Paging) -> Result<Page<Table>> {
    let sql = select!("bucket = ?1 AND (listed_in, name) >= (?2, ?3) ORDER BY listed_in, name LIMIT ?4");
    let span = paging.span("")?;
    let (namespace, name) = split_place(&span.from);
    Ok(span.page(tx.all(sql, params![bucket, namespace, name, span.rows], read)?, place))
}

/// The dropped tables of a bucket, the last dropped first. Saying that they have no name lets an index pass over the rest.
pub fn dropped(tx: &mut Tx, bucket: Uuid, paging: &Paging) -> Result<Page<Table>> {
    let sql = select!(
        "bucket = ?1 AND listed_in IS NULL AND state = 'dropped' AND (dropped_at, id) <= (?2, ?3) \
         ORDER BY dropped_at DESC, id DESC LIMIT ?4"
    );
    let span = paging.span("")?;
    let (at, id) =
        span.from.split_first_chunk().map_or((i64::MAX, &[][..]), |(at, id)| (i64::from_be_bytes(*at), id));
    let rows = tx.all(sql, params![bucket, at, id, span.rows], read)?;
    Ok(span
        .page(rows, |it| [&it.dropped_at.unwrap_or_default().to_be_bytes()[..], it.id.as_bytes()].concat()))
}

/// The named tables of one kind in all buckets of an account and region, by id.
pub fn in_region(
    tx: &mut Tx,
    account: &str,
    region: &str,
    kind: Kind,
    paging: &Paging,
) -> Result<Page<Table>> {
    let sql = select!(
        "account = ?1 AND region = ?2 AND kind = ?3 AND listed_in IS NOT NULL AND id >= ?4 ORDER BY id LIMIT ?5"
    );
    let span = paging.span("")?;
    let rows = tx.all(sql, params![account, region, kind, span.from, span.rows], read)?;
    Ok(span.page(rows, |table| table.id.as_bytes().to_vec()))
}

/// The Iceberg tables of an account that were changed last.
pub fn written_last(tx: &mut Tx, account: &str, count: usize) -> Result<Vec<Table>> {
    let sql =
        select!("account = ?1 AND kind = 'iceberg' AND state = 'live' ORDER BY modified_at DESC LIMIT ?2");
    Ok(tx.all(sql, params![account, count], read)?)
}

pub fn insert(tx: &mut Tx, table: &Table) -> Result<()> {
    let sql = "INSERT INTO tables (id, kind, state, bucket, account, region, bucket_name, namespace, name, \
               listed_in, holds_bucket, token, document, document_size, uuid, owner, created_at, created_by, \
               modified_at, modified_by, lapses_at, mirror_of) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, \
               ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?17, ?18, ?19, ?20)";
    let Table { id, kind, state, bucket, name, token, document_size, uuid, owner, .. } = table;
    let (namespace, document) = (table.namespace.path(), table.document.as_ref().map(String::as_bytes));
    #[rustfmt::skip]
    let inserted = tx.execute(sql, params![
        id, kind, state, bucket.id, bucket.account, bucket.region, bucket.name.as_bytes(),
        namespace.as_bytes(), name.as_bytes(), table.listed_in(), table.holds_bucket(), token, document,
        document_size, uuid, owner, table.created_at, table.created_by, table.lapses_at, table.mirror_of,
    ]);
    inserted.map(drop).map_err(|error| explain(error, table))
}

/// Stores the token and the document of `new`, if the stored record still has the token of `old`. That is all that a
/// commit changes, and it is quicker for not naming the indexed columns.
pub fn advance(tx: &mut Tx, old: &Table, new: &Table) -> Result<Sent> {
    let sql = "UPDATE tables SET token = ?3, document = ?4, document_size = ?5, uuid = ?6, modified_at = ?7, \
               modified_by = ?8 WHERE id = ?1 AND token = ?2";
    let Table { token, document_size, uuid, modified_at, modified_by, .. } = new;
    let document = new.document.as_ref().map(String::as_bytes);
    let values = params![old.id, old.token, token, document, document_size, uuid, modified_at, modified_by];
    Ok(tx.send(sql, values)?)
}

/// Whether [`advance`] stores all that differs.
pub fn only_advances(old: &Table, new: &Table) -> bool {
    (old.state, &old.namespace, &old.name, old.lapses_at, &old.mirror_of, old.erased_at)
        == (new.state, &new.namespace, &new.name, new.lapses_at, &new.mirror_of, new.erased_at)
}

/// Stores `new` if the stored record still has the token of `old`, and says whether it did.
pub fn replace(tx: &mut Tx, old: &Table, new: &Table) -> Result<bool> {
    if advance(tx, old, new)?.count(tx)? == 0 {
        return Ok(false);
    }
    if !only_advances(old, new) {
        let sql = "UPDATE tables SET state = ?2, namespace = ?3, name = ?4, listed_in = ?5, holds_bucket = ?6, \
                   dropped_at = ?7, lapses_at = ?8, mirror_of = ?9, erased_at = ?10 WHERE id = ?1";
        let (Table { id, state, name, dropped_at, lapses_at, .. }, namespace) = (new, new.namespace.path());
        let (listed_in, holds_bucket) = (new.listed_in(), new.holds_bucket());
        let (namespace, name) = (namespace.as_bytes(), name.as_bytes());
        tx.execute(
            sql,
            params![
                id,
                state,
                namespace,
                name,
                listed_in,
                holds_bucket,
                dropped_at,
                lapses_at,
                new.mirror_of,
                new.erased_at
            ],
        )
        .map_err(|error| explain(error, new))?;
    }
    Ok(true)
}

/// Purges the staged and dropped tables of a bucket.
pub fn purge_unlisted(tx: &mut Tx, bucket: Uuid, now: i64) -> Result<()> {
    let sql = "UPDATE tables SET state = 'purged', token = ?2, lapses_at = ?3 \
               WHERE bucket = ?1 AND listed_in IS NULL AND state <> 'purged'";
    tx.execute(sql, params![bucket, Uuid::new_v4(), now])?;
    Ok(())
}

/// Lets reclaim take up to `limit` of the tables that were dropped without purge at or before `cutoff`.
pub fn lapse_dropped(tx: &mut Tx, cutoff: i64, limit: usize) -> Result<u64> {
    let sql = "UPDATE tables SET lapses_at = ?1, holds_bucket = NULL WHERE state = 'dropped' AND dropped_at <= ?1 \
               AND id IN (SELECT id FROM tables WHERE listed_in IS NULL AND state = 'dropped' AND lapses_at IS NULL \
               AND dropped_at <= ?1 LIMIT ?2)";
    Ok(tx.execute(sql, params![cutoff, limit])?)
}

/// Marks the tables that the ARN `principal` owns or has staged as those of a deleted principal. Call this when a
/// new principal takes the ARN.
pub fn disown(tx: &mut Tx, principal: &str) -> Result<()> {
    let deleted = format!("deleted:{principal}");
    tx.execute("UPDATE tables SET owner = ?2 WHERE owner = ?1", params![principal, deleted])?;
    let sql =
        "UPDATE tables SET created_by = ?2 WHERE listed_in IS NULL AND state = 'staged' AND created_by = ?1";
    tx.execute(sql, params![principal, deleted])?;
    Ok(())
}

/// Leaves the token alone: no swap rests on this.
pub fn note_resend(tx: &mut Tx, id: Uuid, now: i64) -> Result<()> {
    tx.execute("UPDATE tables SET resent_at = ?2 WHERE id = ?1", params![id, now])?;
    Ok(())
}

/// Words a broken constraint.
fn explain(error: store::Error, table: &Table) -> Error {
    match error {
        store::Error::Duplicate(_) => {
            Error::Exists(format!("{} already exists: {}", table.kind.noun(), table.full_name()))
        }
        store::Error::Reference(_) => Error::NoNamespace(table.namespace.to_string()),
        other => other.into(),
    }
}
