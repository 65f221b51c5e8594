//! A policy's JSON, with every node knowing its place. A repeated key is refused: an ordinary parser keeps
//! the last one, and so would silently drop a condition.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

use super::Error;

pub(super) enum Json {
    Null,
    /// A string, or the spelling of a number or boolean, which AWS treats alike.
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let place = format!("line {} column {}", error.line(), error.column());
            Error { problem: error.to_string().replace(&format!(" at {place}"), ""), place }
        })
    }
}

/// A value and the path to it.
pub(super) struct Node<'j> {
    json: &'j Json,
    path: String,
}

impl<'j> Node<'j> {
    pub(super) fn root(json: &'j Json) -> Self {
        Self { json, path: String::new() }
    }

    pub(super) fn error(&self, problem: impl Into<String>) -> Error {
        let place = if self.path.is_empty() { "the document" } else { &self.path };
        Error { place: place.to_owned(), problem: problem.into() }
    }

    pub(super) fn text(&self) -> Result<&'j str, Error> {
        match self.json {
            Json::Text(text) => Ok(text),
            _ => Err(self.error("expected a string")),
        }
    }

    /// The members of a list, or the value itself: AWS takes either everywhere.
    pub(super) fn items(&self) -> Result<Vec<Self>, Error> {
        let item = |(index, json)| Self { json, path: format!("{}[{index}]", self.path) };
        match self.json {
            Json::List(items) if items.is_empty() => Err(self.error("the list is empty")),
            Json::List(items) => Ok(items.iter().enumerate().map(item).collect()),
            json => Ok(vec![Self { json, path: self.path.clone() }]),
        }
    }

    /// Reads each of [`Node::items`] from its text.
    pub(super) fn each<T>(&self, mut read: impl FnMut(&str) -> Result<T, String>) -> Result<Vec<T>, Error> {
        self.items()?.iter().map(|item| read(item.text()?).map_err(|problem| item.error(problem))).collect()
    }

    pub(super) fn fields(&self) -> Result<Vec<(&'j str, Self)>, Error> {
        let Json::Object(fields) = self.json else { return Err(self.error("expected an object")) };
        let dot = if self.path.is_empty() { "" } else { "." };
        let path = |name: &str| format!("{}{dot}{}", self.path, name.escape_debug());
        Ok(fields.iter().map(|(name, json)| (name.as_str(), Self { json, path: path(name) })).collect())
    }

    /// The fields of these names. Any other is refused.
    pub(super) fn only<const N: usize>(&self, names: [&str; N]) -> Result<[Option<Self>; N], Error> {
        let mut found = [const { None }; N];
        for (name, node) in self.fields()? {
            match names.iter().zip(&mut found).find(|(known, _)| **known == name) {
                Some((_, slot)) => *slot = Some(node),
                None => return Err(node.error(format!("unknown element; expected {}", names.join(", ")))),
            }
        }
        Ok(found)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

macro_rules! as_text {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<Json, E> {
            Ok(Json::Text(value.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Json, A::Error> {
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        while let Some(name) = object.next_key::<String>()? {
            if !seen.insert(name.clone()) {
                return Err(de::Error::custom(format!("the key {name:?} is repeated")));
            }
            fields.push((name, object.next_value()?));
        }
        Ok(Json::Object(fields))
    }
}
