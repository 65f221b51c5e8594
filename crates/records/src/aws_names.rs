//! AWS's rules for names. They apply to what is created through AWS's APIs, and never to a lookup.

use std::ops::RangeInclusive;

use auth::policy::is_account_id;

use crate::{BucketName, Error, Namespace, Result};

const MAX_TAG_KEY_CHARS: usize = 128;
const MAX_TAG_VALUE_CHARS: usize = 256;

struct Rule {
    noun: &'static str,
    length: RangeInclusive<usize>,
    /// The one character allowed beside lower-case letters and digits, though not at either end.
    joiner: char,
    reserved_prefixes: &'static [&'static str],
    reserved_suffixes: &'static [&'static str],
}

const TABLE: Rule =
    Rule { noun: "table", length: 1..=255, joiner: '_', reserved_prefixes: &[], reserved_suffixes: &[] };
const NAMESPACE: Rule = Rule { noun: "namespace", reserved_prefixes: &["aws"], ..TABLE };
const REGION: Rule = Rule { noun: "region", length: 1..=63, joiner: '-', ..TABLE };
const BUCKET: Rule = Rule {
    noun: "table bucket",
    length: 3..=63,
    joiner: '-',
    reserved_prefixes: &["xn--", "sthree-", "amzn-s3-demo-", "aws"],
    reserved_suffixes: &["-s3alias", "--ol-s3", "--x-s3", "--table-s3"],
};

impl Rule {
    fn check(&self, name: &str) -> Result<()> {
        let Self { noun, length, joiner, .. } = self;
        let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == *joiner;
        let fault = if !length.contains(&name.len()) {
            format!("it must be {} to {} characters long", length.start(), length.end())
        } else if !name.chars().all(legal) {
            format!("{name:?} may hold only lower-case letters, digits and '{joiner}'")
        } else if name.starts_with(*joiner) || name.ends_with(*joiner) {
            format!("{name:?} must begin and end with a letter or digit")
        } else if let Some(prefix) = self.reserved_prefixes.iter().find(|it| name.starts_with(*it)) {
            format!("the prefix {prefix:?} is reserved")
        } else if let Some(suffix) = self.reserved_suffixes.iter().find(|it| name.ends_with(*it)) {
            format!("the suffix {suffix:?} is reserved")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("Invalid {noun} name: {fault}")))
    }
}

pub fn check_bucket(name: &str) -> Result<()> {
    BUCKET.check(name)
}

pub fn check_region(name: &str) -> Result<()> {
    REGION.check(name)
}

pub fn check_namespace(name: &str) -> Result<()> {
    NAMESPACE.check(name)
}

pub fn check_table(name: &str) -> Result<()> {
    TABLE.check(name)
}

/// The rule for every tag, whether of a bucket, a table or a principal.
pub fn check_tag(key: &str, value: &str) -> Result<()> {
    let fault = if !(1..=MAX_TAG_KEY_CHARS).contains(&key.chars().count()) {
        format!("a key has 1 to {MAX_TAG_KEY_CHARS} characters")
    } else if value.chars().count() > MAX_TAG_VALUE_CHARS {
        format!("the value of {key:?} is over {MAX_TAG_VALUE_CHARS} characters long")
    } else if key.to_lowercase().starts_with("aws:") {
        "the prefix \"aws:\" is reserved".into()
    } else if key.chars().chain(value.chars()).any(char::is_control) {
        format!("{key:?} or its value holds a character that is not printable")
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("Invalid tag: {fault}")))
}

impl Namespace {
    /// A namespace as AWS's APIs name it. They cannot reach one that is nested.
    pub fn top_level(name: &str) -> Result<Self> {
        let namespace = Self::from_path(name);
        if namespace.0.len() == 1 { Ok(namespace) } else { Err(Error::NoNamespace(name.into())) }
    }
}

impl BucketName {
    /// Reads `arn:aws:s3tables:<region>:<account>:bucket/<name>`, and no other form.
    pub fn from_arn(arn: &str) -> Result<Self> {
        let name = Self::parse(arn);
        if name.region.is_some() && name.account.is_some() && name.is_well_formed() {
            return Ok(name);
        }
        let form = "arn:aws:s3tables:<region>:<account>:bucket/<name>";
        Err(Error::Invalid(format!("{arn:?} is not a table bucket ARN of the form {form}")))
    }

    /// Reads Glue's `CatalogId`, `[<account>:]s3tablescatalog/<name>`. An account alone, which on AWS is
    /// that account's own Glue catalog, stands for its default table bucket, and so does no id at all.
    pub fn from_catalog_id(id: Option<&str>, region: &str) -> Result<Self> {
        let name = match id {
            None => Self::default(),
            Some(id) if is_account_id(id) => Self { account: Some(id.into()), ..Self::default() },
            Some(id) => {
                Some(Self::parse(id)).filter(|it| it.name != id && it.is_well_formed()).ok_or_else(|| {
                    Error::Invalid(format!(
                        "{id:?} is not a CatalogId of the form <account>:s3tablescatalog/<bucket>"
                    ))
                })?
            }
        };
        Ok(Self { region: name.region.or_else(|| Some(region.into())), ..name })
    }

    fn is_well_formed(&self) -> bool {
        self.account.as_deref().is_none_or(is_account_id)
            && self.region.as_deref().is_none_or(|region| !region.contains(char::is_control))
            && !self.name.is_empty()
            && !self.name.contains('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_aws() {
        let (longest, too_long) = ("x".repeat(63), "x".repeat(64));
        for (rule, legal, illegal) in [
            (
                BUCKET,
                &["abc", "a-1", &longest][..],
                &["ab", "a_b", "Abc", "-ab", "aws1", "a--table-s3", &too_long][..],
            ),
            (NAMESPACE, &["a", "1_a", "saws"], &["", "a-b", "a.b", "_a", "a_", "aws_logs", "é"]),
            (TABLE, &["t", "aws_logs"], &["T", "a b"]),
        ] {
            assert!(legal.iter().all(|name| rule.check(name).is_ok()), "{}", rule.noun);
            assert!(illegal.iter().all(|name| rule.check(name).is_err()), "{}", rule.noun);
        }
    }

    #[test]
    fn only_a_whole_arn_names_a_bucket() {
        assert_eq!(BucketName::from_arn("arn:aws:s3tables:r:111122223333:bucket/lake").unwrap().name, "lake");
        for arn in [
            "lake",
            "arn:aws:s3tables:::bucket/lake",
            "arn:aws:s3tables:r:1:bucket/lake",
            "arn:aws:s3tables:\0:111122223333:bucket/lake",
            "arn:aws:s3tables:r:111122223333:bucket/",
            "arn:aws:s3tables:r:111122223333:bucket/lake/table/1",
        ] {
            assert!(BucketName::from_arn(arn).is_err(), "{arn}");
        }
    }
}
