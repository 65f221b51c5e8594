//! A grant is an inline policy, named after what it is for, so that a second grant on the same thing replaces the first.

use auth::sigv4::sha256_hex;
use records::{Namespace, dotted};
use serde_json::{Value, json};

pub const NAME_PREFIX: &str = "grant-";
const READ: &[&str] =
    &["GetTable", "GetTableMetadataLocation", "GetTableData", "GetTableMaintenanceJobStatus"];
const WRITE: &[&str] = &["UpdateTableMetadataLocation", "PutTableData"];
const SEND: &[&str] = &["GetChannel"];
const READ_NAMESPACE: &[&str] = &["GetNamespace", "ListTables"];
const WRITE_NAMESPACE: &[&str] = &["CreateTable", "RenameTable", "DeleteTable"];

/// What a grant allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Read,
    Write,
    Append,
}

/// What a grant is on.
#[derive(Debug, Clone)]
pub enum Scope {
    /// One table, under whatever name it comes to have.
    Table { arn: String },
    /// The tables of a namespace, but not those of namespaces inside it.
    Namespace { bucket_arn: String, namespace: Namespace },
    /// Whatever table has the name.
    Name { bucket_arn: String, namespace: Namespace, table: String },
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Append];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Append => "append",
        }
    }

    /// What its holder may do, before the name of a table.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "read and write",
            Self::Append => "append rows to",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}

/// The level of the grant that the inline policy `name` is, and the words for what it is on.
pub fn read(name: &str, document: &str) -> Option<(Level, String)> {
    let json: Value = serde_json::from_str(document).ok().filter(|_| name.starts_with(NAME_PREFIX))?;
    Some((Level::parse(json["Statement"][0]["Sid"].as_str()?)?, json["Id"].as_str()?.into()))
}

impl Scope {
    /// The words for it, where `name` has the parts of its table's or namespace's name.
    pub fn describe<'a>(&self, name: impl IntoIterator<Item = &'a String>, bucket: &str) -> String {
        let noun = match self {
            Self::Table { .. } => "table",
            Self::Namespace { .. } => "namespace",
            Self::Name { .. } => "any table named",
        };
        format!("{noun} {} in {bucket}", dotted::join(name))
    }

    pub fn policy_name(&self) -> String {
        let identity = match self {
            Self::Table { arn } => arn.clone(),
            Self::Namespace { bucket_arn, namespace } => format!("{bucket_arn} {namespace}"),
            Self::Name { bucket_arn, namespace, table } => json!([bucket_arn, namespace, table]).to_string(),
        };
        format!("{NAME_PREFIX}{:.20}", sha256_hex(identity.as_bytes()))
    }

    pub fn policy(&self, level: Level, description: &str) -> Value {
        let (mut statement, reading, writing) = match self {
            Self::Table { arn } => (json!({"Resource": arn}), &[][..], &[][..]),
            Self::Namespace { bucket_arn, namespace } => {
                let resources = [bucket_arn.clone(), format!("{bucket_arn}/table/*")];
                (
                    json!({"Resource": resources, "Condition": within(namespace)}),
                    READ_NAMESPACE,
                    WRITE_NAMESPACE,
                )
            }
            Self::Name { bucket_arn, namespace, table } => {
                let mut condition = within(namespace);
                condition["StringEquals"]["s3tables:tableName"] = table.as_str().into();
                (
                    json!({"Resource": [format!("{bucket_arn}/table/*")], "Condition": condition}),
                    &[][..],
                    &[][..],
                )
            }
        };
        let actions = match level {
            Level::Read => [READ, reading].concat(),
            Level::Write => [READ, reading, WRITE, SEND, writing].concat(),
            Level::Append => [&["GetTable"], SEND].concat(),
        };
        let own = (level == Level::Append).then(|| "floeberg:AppendRows".to_owned());
        statement["Sid"] = level.name().into();
        statement["Effect"] = "Allow".into();
        statement["Action"] = actions.iter().map(|action| format!("s3tables:{action}")).chain(own).collect();
        // This version of the language has no variables, so `${` in a name is only text.
        json!({"Version": "2008-10-17", "Id": description, "Statement": [statement]})
    }
}

/// The condition that a table is in `namespace`.
fn within(namespace: &Namespace) -> Value {
    let name = namespace.to_string();
    let mut condition = json!({"StringEquals": {"s3tables:namespace": name}});
    // With dots alone, the namespace "a.b" cannot be told from `b` inside `a`.
    if name.contains('.') {
        condition["StringEquals"]["floeberg:namespacePath"] = namespace.path().into();
    }
    condition
}
