//! What the change log says of one change. It never holds a secret, a policy's text or a property's value.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Bucket, Kind, Namespace, Table, stored_enum};

stored_enum! {
    /// What was done. Records are stored with these words, so they must keep their meaning.
    Verb {
        Create = "create",
        Update = "update",
        Delete = "delete",
        Stage = "stage",
        Commit = "commit",
        Rename = "rename",
        Drop = "drop",
        Undrop = "undrop",
        Purge = "purge",
        Detach = "detach",
        Erase = "erase",
        Replicate = "replicate",
        RestoreFiles = "restore-files",
        Maintain = "maintain",
        Configure = "configure",
        Tag = "tag",
        Untag = "untag",
        SetOwner = "set-owner",
        PutPolicy = "put-policy",
        DeletePolicy = "delete-policy",
        AttachPolicy = "attach-policy",
        DetachPolicy = "detach-policy",
        JoinGroup = "join-group",
        LeaveGroup = "leave-group",
        CreateKey = "create-key",
        UpdateKey = "update-key",
        DeleteKey = "delete-key",
        ResetKeys = "reset-keys",
        ResealKeys = "reseal-keys",
        CreateVersion = "create-version",
        SetDefaultVersion = "set-default-version",
        DeleteVersion = "delete-version",
        SignOut = "sign-out",
    }
}

/// Who made a change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Author {
    /// The ARN of the caller, or of whoever asked for the job.
    pub principal: Option<String>,
    /// The server's own work that made the change.
    pub job: Option<String>,
}

impl Author {
    pub fn principal(arn: &str) -> Self {
        Self { principal: Some(arn.into()), job: None }
    }

    pub fn job(name: &str) -> Self {
        Self { principal: None, job: Some(name.into()) }
    }
}

/// One change to the catalog or to access.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// What kind of thing was changed, and how: `table.commit`, `user.create`.
    pub kind: String,
    pub author: Author,
    /// The account that has the subject.
    pub account: String,
    /// The ARN of what was changed. A namespace has its bucket's.
    pub subject: String,
    /// The name of a namespace or table, which an ARN does not give.
    pub name: Option<String>,
    /// The namespace that is, or holds, the subject.
    pub namespace: Option<Namespace>,
    pub details: Map<String, Value>,
}

impl Change {
    /// A change to the `noun` of `account` that has the ARN `subject`.
    pub fn new(author: Author, noun: &str, verb: Verb, account: &str, subject: String) -> Self {
        let kind = format!("{noun}.{}", verb.as_str());
        Self {
            kind,
            author,
            account: account.into(),
            subject,
            name: None,
            namespace: None,
            details: Map::new(),
        }
    }

    pub fn of_bucket(author: Author, verb: Verb, bucket: &Bucket) -> Self {
        Self::new(author, "bucket", verb, &bucket.account, bucket.arn())
    }

    pub fn of_namespace(author: Author, verb: Verb, bucket: &Bucket, namespace: &Namespace) -> Self {
        let (name, namespace) = (Some(namespace.to_string()), Some(namespace.clone()));
        Self { name, namespace, ..Self::new(author, "namespace", verb, &bucket.account, bucket.arn()) }
    }

    pub fn of_table(author: Author, verb: Verb, table: &Table) -> Self {
        let noun = if table.kind == Kind::View { "view" } else { "table" };
        let name = Some(format!("{}.{}", table.namespace, table.name));
        let namespace = Some(table.namespace.clone());
        Self { name, namespace, ..Self::new(author, noun, verb, &table.bucket.account, table.arn()) }
    }

    /// What kind of thing was changed, and how, unless a later release wrote that.
    pub fn noun_and_verb(&self) -> Option<(&str, Verb)> {
        let (noun, verb) = self.kind.split_once('.')?;
        Some((noun, store::Column::from_cell(store::Cell::Bytes(verb.into()))?))
    }

    /// Whether it only adds or expires snapshots, or prepares for that.
    pub fn is_routine(&self) -> bool {
        const PLAIN_DETAILS: [&str; 3] = ["current-snapshot-id", "added-snapshots", "removed-snapshots"];
        match &*self.kind {
            "table.commit" => self.details.keys().all(|name| PLAIN_DETAILS.contains(&name.as_str())),
            kind => matches!(kind, "table.stage" | "table.maintain"),
        }
    }

    /// Adds a detail.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.details.insert(name.into(), serde_json::json!(value));
        self
    }

    /// Adds a list of names as a detail, unless it is empty. A long one is cut short.
    pub fn with_names(mut self, name: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.details.extend(name_list(names).map(|list| (name.into(), list)));
        self
    }
}

/// The most items of any list in a record.
pub const MAX_LISTED: usize = 100;
const MAX_NAME_BYTES: usize = 255;

/// Names as a record lists them, if there are any.
pub fn name_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Value> {
    let clip = |name: &str| Value::from(name.split_at(name.floor_char_boundary(MAX_NAME_BYTES)).0);
    let list: Vec<Value> = names.into_iter().take(MAX_LISTED).map(|name| clip(name.as_ref())).collect();
    (!list.is_empty()).then_some(list.into())
}
