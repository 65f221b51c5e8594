//! `namespace.table`, as it is typed. A part that holds a dot goes in double quotes, as in SQL.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::client::encoded;
use crate::env::shell_word;
use crate::output::printable;

/// The levels of a namespace.
#[derive(Clone)]
pub struct NamespaceName(pub Vec<String>);

impl NamespaceName {
    /// As one segment of a path.
    pub fn segment(&self) -> String {
        encoded(&catalog::Namespace(self.0.clone()).path())
    }
}

impl FromStr for NamespaceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parts(text).map(Self)
    }
}

impl fmt::Display for NamespaceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&dotted(&self.0))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub namespace: Vec<String>,
    pub name: String,
}

impl TableName {
    /// The path of its namespace in the Iceberg API.
    pub fn namespace_route(&self, bucket: &str) -> String {
        format!("{}/{}", crate::bucket::namespaces(bucket), self.namespace_segment())
    }

    pub fn namespace_segment(&self) -> String {
        NamespaceName(self.namespace.clone()).segment()
    }

    /// Its path in the Iceberg API.
    pub fn iceberg_route(&self, bucket: &str) -> String {
        format!("{}/tables/{}", self.namespace_route(bucket), encoded(&self.name))
    }

    /// The route of something of the table's in Floeberg's own API.
    pub fn route(&self, bucket: &str, what: &str) -> String {
        let namespace = self.namespace_segment();
        format!("{}/tables/{namespace}/{}/{what}", encoded(bucket), encoded(&self.name))
    }

    /// How a command that is printed for a person to run names it.
    pub fn argument(&self, bucket: &str) -> String {
        let within = (bucket != catalog::DEFAULT_BUCKET).then(|| format!(" --bucket {}", shell_word(bucket)));
        printable(&(shell_word(&self.to_string()) + &within.unwrap_or_default()))
    }

    /// Like parsing, but a lone name stays in this table's namespace.
    pub fn sibling(&self, text: &str) -> Result<Self, String> {
        match parts(text)?.as_slice() {
            [name] => Ok(Self { namespace: self.namespace.clone(), name: name.clone() }),
            _ => text.parse(),
        }
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut namespace = parts(text)?;
        let name = namespace.pop().filter(|_| !namespace.is_empty()).ok_or("expected NAMESPACE.TABLE")?;
        Ok(Self { namespace, name })
    }
}

fn parts(text: &str) -> Result<Vec<String>, String> {
    let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if quoted && chars.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.push(part);
    if quoted || parts.iter().any(String::is_empty) {
        return Err(format!("{text:?} has an empty part or an open quote"));
    }
    Ok(parts)
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&dotted(self.namespace.iter().chain([&self.name])))
    }
}

fn dotted<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let quote = |part: &String| match part.contains(['.', '"']) {
        true => format!("\"{}\"", part.replace('"', "\"\"")),
        false => part.clone(),
    };
    parts.into_iter().map(quote).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_printed_can_be_typed() {
        let name = TableName { namespace: vec!["a".into(), "b.c".into()], name: "say \"hi\"".into() };
        assert_eq!(name.to_string(), r#"a."b.c"."say ""hi""""#);
        assert_eq!(name.to_string().parse(), Ok(name));
        for text in ["t", "a..t", "a.", "a.\"t"] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }
}
