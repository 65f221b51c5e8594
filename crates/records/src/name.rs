//! How callers name things. Any text may be looked up; only a legal name may be created.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DEFAULT_BUCKET, Error, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_NAMESPACE_DEPTH: usize = 8;
/// Joins the levels of a namespace in the store. No legal name holds it.
const SEPARATOR: &str = "\u{1f}";

/// A table bucket. The account defaults to the caller's, and the region to the server's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BucketName {
    pub account: Option<String>,
    pub region: Option<String>,
    pub name: String,
}

impl BucketName {
    /// Reads a plain name, an ARN, or Glue's catalog id, `[<account>:]s3tablescatalog/<name>`.
    pub fn parse(text: &str) -> Self {
        let given = |part: &str| (!part.is_empty()).then(|| part.to_owned());
        let parts: Vec<&str> = text.splitn(6, ':').collect();
        let qualified = match parts[..] {
            ["arn", _, "s3tables", region, account, rest] => Some((region, account, rest, "bucket/")),
            [account, rest] => Some(("", account, rest, "s3tablescatalog/")),
            [rest] => Some(("", "", rest, "s3tablescatalog/")),
            _ => None,
        };
        let (region, account, name) = qualified
            .and_then(|(region, account, rest, lead)| Some((region, account, rest.strip_prefix(lead)?)))
            .unwrap_or(("", "", text));
        Self { account: given(account), region: given(region), name: name.into() }
    }
}

impl Default for BucketName {
    fn default() -> Self {
        Self::parse(DEFAULT_BUCKET)
    }
}

/// The levels of a namespace, outermost first. No levels at all stand for the bucket itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Namespace(pub Vec<String>);

impl Namespace {
    /// Splits at the unit separator, as the store and Iceberg's routes join levels.
    pub fn from_path(path: &str) -> Self {
        Self(if path.is_empty() { Vec::new() } else { path.split(SEPARATOR).map(Into::into).collect() })
    }

    /// The form that [`Namespace::from_path`] reads.
    pub fn path(&self) -> String {
        self.0.join(SEPARATOR)
    }

    /// The namespace around this one, unless this is at the top.
    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().filter(|(_, outer)| !outer.is_empty()).map(|(_, outer)| Self(outer.to_vec()))
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_NAMESPACE_DEPTH).contains(&self.0.len()) {
            let depth = self.0.len();
            let message = format!("A namespace has 1 to {MAX_NAMESPACE_DEPTH} levels, not {depth}");
            return Err(Error::Invalid(message));
        }
        self.0.iter().try_for_each(|level| check_name("namespace", level))
    }
}

/// Policies judge this form. A separator within a level is a dot too, since the store reads it as one.
impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path().replace(SEPARATOR, "."))
    }
}

/// A table or a view.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    pub bucket: BucketName,
    pub namespace: Namespace,
    pub name: String,
}

impl TableName {
    pub fn check(&self) -> Result<()> {
        check_name("table or view", &self.name)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

/// Refuses a name that some client could create but not address. In a path, Java writes a space as `+`,
/// and most HTTP libraries resolve `.` and `..`.
fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        format!("it must be 1 to {MAX_NAME_BYTES} bytes long, not {}", name.len())
    } else if name.contains(|c: char| c.is_control() || c == '+') {
        format!("{name:?} holds a control character or '+'")
    } else if matches!(name, "." | "..") {
        format!("{name:?} cannot be part of a URL")
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("Invalid {what} name: {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_named_plainly_by_arn_or_as_glue_does() {
        for (text, account, region, name) in [
            ("lake", None, None, "lake"),
            (
                "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake",
                Some("111122223333"),
                Some("eu-west-1"),
                "lake",
            ),
            ("arn:aws:s3tables:::bucket/lake", None, None, "lake"),
            ("111122223333:s3tablescatalog/lake", Some("111122223333"), None, "lake"),
            ("arn:aws:s3:::lake", None, None, "arn:aws:s3:::lake"),
        ] {
            let parsed = BucketName::parse(text);
            assert_eq!(
                (parsed.account.as_deref(), parsed.region.as_deref(), &*parsed.name),
                (account, region, name)
            );
        }
    }

    #[test]
    fn only_names_that_clients_can_address_are_legal() {
        for name in ["a b", "p/q", "5%", "é", "a.b", &"x".repeat(255)] {
            assert!(check_name("table", name).is_ok(), "{name}");
        }
        for name in ["", "a+b", "a\u{1f}b", "a\n", "..", &"é".repeat(128)] {
            assert!(check_name("table", name).is_err(), "{name}");
        }
    }
}
