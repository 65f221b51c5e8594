//! One object of a filter's JSON. Its members stay unparsed, since serde stops at 128 levels.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Result;
use crate::error::{excerpt, invalid};

/// A member that is absent or null is `None`.
pub(super) type Member<'a> = Option<&'a RawValue>;

/// The members of every kind of predicate and value expression, in both the current and the older form.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Node<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(borrow)]
    pub left: Member<'a>,
    pub right: Member<'a>,
    pub child: Member<'a>,
    pub term: Member<'a>,
    pub value: Member<'a>,
    pub values: Member<'a>,
    pub data_type: Member<'a>,
    pub name: Member<'a>,
    pub id: Member<'a>,
    pub transform: Member<'a>,
    pub function: Member<'a>,
    pub arguments: Member<'a>,
}

impl<'a> Node<'a> {
    /// `None` if the JSON is not an object.
    pub fn parse(json: &'a RawValue) -> Result<Option<Self>> {
        if json.get().starts_with('{') { read(json, "an object with a type").map(Some) } else { Ok(None) }
    }

    pub fn require(&self, name: &str, member: Member<'a>) -> Result<&'a RawValue> {
        member.ok_or_else(|| {
            invalid!("Invalid filter: {} needs a {name} that is not null", excerpt(&self.kind))
        })
    }
}

pub(super) fn read<'a, T: Deserialize<'a>>(json: &'a RawValue, expected: &str) -> Result<T> {
    serde_json::from_str(json.get())
        .map_err(|_| invalid!("Invalid filter: expected {expected}, not {}", excerpt(json.get())))
}

/// How deep objects and arrays are nested.
pub(super) fn depth(json: &RawValue) -> usize {
    let (mut bytes, mut in_text) = (json.get().bytes(), false);
    let (mut open, mut deepest) = (0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_text = !in_text,
            b'{' | b'[' if !in_text => open += 1,
            b'}' | b']' if !in_text => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}
