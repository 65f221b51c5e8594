//! Reads JSON one level at a time, so that any value can be kept as the text that it came as.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::error::{ensure, invalid};
use crate::limits::{self, MAX_DEPTH, MAX_MEMBERS};
use crate::{Error, Result};

/// About how many times the length of its text a parsed value takes in memory.
pub(crate) const PARSED_SIZE_FACTOR: usize = 3;

/// Where JSON comes from, which decides how forgiving its reader is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// Is written out anew, so `null` can mean absent everywhere.
    Request,
    /// Is served as it is, so must already be readable to Java.
    Document,
}

/// One well-formed JSON value, not yet interpreted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Json<'a> {
    text: &'a str,
    /// The address at which the outermost value starts.
    origin: usize,
    pub source: Source,
}

/// A type that can be read from [`Json`].
pub(crate) trait Decode<'a>: Sized {
    fn decode(json: Json<'a>) -> Result<Self>;
}

impl<'a> Json<'a> {
    fn whole(text: &'a str, source: Source) -> Self {
        Self { text, origin: text.as_ptr().addr(), source }
    }

    /// A whole document. Its syntax is checked when it is read as an object.
    pub fn document(bytes: &'a [u8]) -> Result<Self> {
        let json = Self::checked(bytes)?;
        limits::check(json.text, MAX_DEPTH)?;
        Ok(json)
    }

    /// A part of a document that has been accepted before.
    pub fn checked(bytes: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| invalid!("Invalid JSON: {error}"))?;
        Ok(Self::whole(text, Source::Document))
    }

    /// Reads a part of a request, for a `Deserialize` implementation.
    pub fn from_request<'de, D, T>(deserializer: D) -> Result<T, D::Error>
    where
        D: de::Deserializer<'de>,
        T: for<'b> Decode<'b>,
    {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        // What a request holds ends up to two levels deeper in a document.
        limits::check(raw.get(), MAX_DEPTH - 2)
            .and_then(|()| Json::whole(raw.get(), Source::Request).read())
            .map_err(de::Error::custom)
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    /// Where this value lies within the outermost one.
    pub fn span(self) -> Range<usize> {
        let start = self.text.as_ptr().addr() - self.origin;
        start..start + self.text.len()
    }

    pub fn read<T: Decode<'a>>(self) -> Result<T> {
        T::decode(self)
    }

    pub fn is_null(self) -> bool {
        self.text == "null"
    }

    pub fn is_string(self) -> bool {
        self.text.starts_with('"')
    }

    /// The error for a value of the wrong kind. It quotes only the value's start.
    pub fn expected(self, what: &str) -> Error {
        let start: String = self.text.chars().take(60).collect();
        invalid!("expected {what}, found {start}")
    }

    /// Visits the elements of an array without collecting them.
    pub fn for_each(self, mut visit: impl FnMut(Self) -> Result<()>) -> Result<()> {
        if !self.text.starts_with('[') {
            return Err(self.expected("an array"));
        }
        let mut failure = None;
        let elements = Elements(|raw: &'a RawValue| {
            failure = visit(Self { text: raw.get(), ..self }).err();
            failure.is_none()
        });
        let parsed = serde_json::Deserializer::from_str(self.text).deserialize_seq(elements);
        failure.map_or_else(|| Ok(parsed?), Err)
    }
}

/// Feeds elements to a function until that returns false.
struct Elements<F>(F);

impl<'a, F: FnMut(&'a RawValue) -> bool> Visitor<'a> for Elements<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while elements.next_element()?.is_some_and(&mut self.0) {}
        Ok(())
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(Cow<'a, str>, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Text(name), value)) = map.next_entry()? {
            if members.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format!("an object has more than {MAX_MEMBERS} members")));
            }
            members.push((name, value));
        }
        Ok(members)
    }
}

/// The members of a JSON object that have not been taken yet.
pub(crate) struct Object<'a> {
    members: Vec<(Cow<'a, str>, &'a RawValue)>,
    whole: Json<'a>,
}

impl<'a> Decode<'a> for Object<'a> {
    fn decode(json: Json<'a>) -> Result<Self> {
        if !json.text.trim_start().starts_with('{') {
            return Err(json.expected("an object"));
        }
        let mut parser = serde_json::Deserializer::from_str(json.text);
        let members = parser.deserialize_map(Members)?;
        parser.end()?;
        Ok(Self { members, whole: json })
    }
}

impl<'a> Object<'a> {
    /// Takes a member as it is, even if `null`.
    pub fn take(&mut self, name: &str) -> Result<Option<Json<'a>>> {
        let Some(at) = self.members.iter().rposition(|member| member.0 == name) else { return Ok(None) };
        let ((_, value), others) = (self.members.remove(at), self.members.len());
        self.members.retain(|member| member.0 != name);
        // In a request the last counts, as in Java. A document has other readers too, and they disagree.
        ensure!(
            self.members.len() == others || self.whole.source == Source::Request,
            "Duplicate field: {name}"
        );
        Ok(Some(Json { text: value.get(), ..self.whole }))
    }

    /// Takes a member for which Java, too, reads `null` as absent.
    pub fn nullable<T: Decode<'a>>(&mut self, name: &str) -> Result<Option<T>> {
        self.take(name)?.filter(|json| !json.is_null()).map(|json| member(name, json)).transpose()
    }

    /// Takes a member that may be absent, but that Java refuses to read as `null`.
    pub fn optional<T: Decode<'a>>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(json) = self.take(name)? else { return Ok(None) };
        if json.is_null() {
            ensure!(
                self.whole.source == Source::Request,
                "{name}: null cannot be read by Java; leave it out"
            );
            return Ok(None);
        }
        member(name, json).map(Some)
    }

    /// Takes a collection that is empty when absent.
    pub fn or_default<T: Decode<'a> + Default>(&mut self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    pub fn required<T: Decode<'a>>(&mut self, name: &str) -> Result<T> {
        self.nullable(name)?.ok_or_else(|| invalid!("Missing field: {name}"))
    }

    /// Takes an id that a document must have, but that a request may leave to the server.
    pub fn assigned_id(&mut self, name: &str) -> Result<i32> {
        match self.whole.source {
            Source::Request => self.or_default(name),
            Source::Document => self.required(name),
        }
    }

    /// The remaining members, in order. A request's nulls are left out.
    pub fn entries<T: Decode<'a>>(self) -> impl Iterator<Item = Result<(Cow<'a, str>, T)>> {
        let whole = self.whole;
        self.members
            .into_iter()
            .map(move |(name, value)| (name, Json { text: value.get(), ..whole }))
            .filter(|(_, json)| json.source == Source::Document || !json.is_null())
            .map(|(name, json)| member(&name, json).map(|value| (name, value)))
    }

    /// The remaining members, to be written back as they came.
    pub fn unknown(self) -> Unknown {
        Unknown(self.members.into_iter().map(|(name, value)| (name.into(), value.to_owned())).collect())
    }
}

fn member<'a, T: Decode<'a>>(name: &str, json: Json<'a>) -> Result<T> {
    json.read().map_err(|error| invalid!("{name}: {error}"))
}

/// Fields that this version does not know. They are kept, and play no part in equality.
#[derive(Debug, Clone, Default)]
pub(crate) struct Unknown(Box<[(Box<str>, Box<RawValue>)]>);

impl Unknown {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl PartialEq for Unknown {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Unknown {}

impl Hash for Unknown {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Serialize for Unknown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

macro_rules! decode_scalars {
    ($($scalar:ty: $what:literal),+) => {$(
        impl Decode<'_> for $scalar {
            fn decode(json: Json<'_>) -> Result<Self> {
                json.text.parse().map_err(|_| json.expected($what))
            }
        }
    )+};
}

decode_scalars!(bool: "a boolean", i32: "a 32-bit integer", i64: "a 64-bit integer");

impl<'a> Decode<'a> for Json<'a> {
    fn decode(json: Json<'a>) -> Result<Self> {
        Ok(json)
    }
}

impl<'a> Decode<'a> for Cow<'a, str> {
    fn decode(json: Json<'a>) -> Result<Self> {
        serde_json::from_str(json.text).map(|Text(text)| text).map_err(|_| json.expected("a string"))
    }
}

impl Decode<'_> for String {
    fn decode(json: Json<'_>) -> Result<Self> {
        json.read().map(Cow::into_owned)
    }
}

impl Decode<'_> for Uuid {
    fn decode(json: Json<'_>) -> Result<Self> {
        json.read::<Cow<str>>()?.parse().map_err(|_| json.expected("a UUID"))
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    fn decode(json: Json<'a>) -> Result<Self> {
        let mut items = Self::new();
        json.for_each(|item| item.read().map(|item| items.push(item)))?;
        Ok(items)
    }
}

impl<'a, T: Decode<'a> + Ord> Decode<'a> for BTreeSet<T> {
    fn decode(json: Json<'a>) -> Result<Self> {
        json.read().map(|items: Vec<T>| items.into_iter().collect())
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Arc<T> {
    fn decode(json: Json<'a>) -> Result<Self> {
        json.read().map(Self::new)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for BTreeMap<String, T> {
    fn decode(json: Json<'a>) -> Result<Self> {
        let entries = json.read::<Object>()?.entries();
        entries.map(|entry| entry.map(|(name, value)| (name.into_owned(), value))).collect()
    }
}

/// Implements `Deserialize` for a part of a request that implements [`Decode`].
macro_rules! deserialize_request {
    ($($request:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $request {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::json::Json::from_request(deserializer)
            }
        }
    )+};
}

/// Implements `Serialize` and [`Decode`] for a type that is written as its `Display` form.
macro_rules! json_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl $crate::json::Decode<'_> for $name {
            fn decode(json: $crate::json::Json<'_>) -> $crate::Result<Self> {
                json.read::<std::borrow::Cow<str>>()?.parse()
            }
        }
    )+};
}

pub(crate) use {deserialize_request, json_as_text};
