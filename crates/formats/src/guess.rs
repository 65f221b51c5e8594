//! The columns that some rows suggest, and how they extend a schema.

use metadata::PrimitiveType as P;
use rows::DELETED;
use serde_json::{Value, json};

use crate::Result;
use crate::error::invalid;
use crate::scalar::{Scalar, offset};

/// The deepest nesting of a column that is guessed.
pub(crate) const MAX_DEPTH: usize = 16;
/// The most fields of one struct that are guessed, and the most that one schema gains or has by guessing.
const MAX_FIELDS: usize = 4096;

/// The type of some values.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Guess {
    /// All were null.
    #[default]
    Unknown,
    Leaf(P),
    Variant,
    Struct(Vec<(String, Guess)>),
    List(Box<Guess>),
    Map(Box<[Guess; 2]>),
    /// No one type holds them all.
    Mixed,
}

impl Guess {
    /// A struct of these fields.
    pub(crate) fn record(fields: impl Iterator<Item = Result<(String, Self)>>) -> Result<Self> {
        let fields: Vec<_> = fields.take(MAX_FIELDS + 1).collect::<Result<_>>()?;
        check_count(fields.len()).map(|()| Self::Struct(fields))
    }

    /// The type of a date or a timestamp in ISO 8601.
    pub(crate) fn moment(text: &str) -> Option<P> {
        let kind = match (text.as_bytes(), offset(text)) {
            ([_, _, _, _, b'-', _, _, b'-', _, _], _) => P::Date,
            ([_, _, _, _, b'-', _, _, b'-', ..], Some(_)) => P::Timestamptz,
            ([_, _, _, _, b'-', _, _, b'-', ..], None) => P::Timestamp,
            _ => return None,
        };
        Scalar::Text(text).to(&kind).is_ok().then_some(kind)
    }

    /// Gives a struct a field with the type that `text` suggests, unless it has one of that name.
    pub fn add_constant(&mut self, name: &str, text: Option<&str>) {
        if let Self::Struct(fields) = self
            && !fields.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
        {
            let is_long = |text: &str| text.parse::<i64>().is_ok_and(|it| it.to_string() == text);
            let kind = |text| if is_long(text) { P::Long } else { Self::moment(text).unwrap_or(P::String) };
            fields.push((name.into(), text.map(kind).map_or(Self::Unknown, Self::Leaf)));
        }
    }

    /// Whether there were only nulls and empty lists or objects.
    pub(crate) fn is_hollow(&self) -> bool {
        self.new_type(&mut 0).is_ok_and(|kind| kind.is_none())
    }

    /// Widens it to hold the values of `other` too. Names that differ only in letter case are one field.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        match (&mut *self, other) {
            (_, Self::Unknown) | (Self::Variant, Self::Variant) => {}
            (Self::Unknown, other) => *self = other,
            (Self::Leaf(own), Self::Leaf(other)) => {
                *self = wider(own, &other).map_or(Self::Mixed, Self::Leaf)
            }
            (Self::List(own), Self::List(other)) => own.merge(*other)?,
            (Self::Map(own), Self::Map(other)) => {
                own.iter_mut().zip(*other).try_for_each(|(own, it)| own.merge(it))?
            }
            (Self::Struct(own), Self::Struct(others)) => {
                for (usual, (name, other)) in others.into_iter().enumerate() {
                    let at = own.get(usual).filter(|(known, _)| *known == name).map(|_| usual);
                    match at.or_else(|| own.iter().position(|(known, _)| known.eq_ignore_ascii_case(&name))) {
                        Some(at) => own[at].1.merge(other)?,
                        None => own.push((name, other)),
                    }
                }
                check_count(own.len())?;
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    /// Makes text of whatever has no type yet, or several.
    pub fn settle(&mut self) {
        match self {
            Self::Struct(fields) if !fields.is_empty() => {
                fields.iter_mut().for_each(|(_, field)| field.settle())
            }
            Self::List(element) => element.settle(),
            Self::Map(parts) => parts.iter_mut().for_each(Self::settle),
            Self::Unknown | Self::Mixed | Self::Struct(_) => *self = Self::Leaf(P::String),
            Self::Leaf(_) | Self::Variant => {}
        }
    }

    /// Adds to a `schema` in Iceberg's JSON the fields that it lacks, as optional ones with the ids after `last_id`.
    /// A field whose type is not known is left out.
    pub fn extend(&self, schema: &mut Value, last_id: &mut i32) -> Result<()> {
        self.extend_type(schema, last_id)?;
        check_count(last_id.unsigned_abs() as usize)
    }

    fn extend_type(&self, kind: &mut Value, last_id: &mut i32) -> Result<()> {
        match self {
            Self::List(element) if let Some(own) = kind.get_mut("element") => {
                element.extend_type(own, last_id)
            }
            Self::Map(parts) if let Some(own) = kind.get_mut("value") => parts[1].extend_type(own, last_id),
            // JSON writes a map as it does a struct.
            Self::Struct(entries) if let Some(own) = kind.get_mut("value") => {
                entries.iter().try_for_each(|(_, value)| value.extend_type(own, last_id))
            }
            Self::Struct(guessed) if let Some(Value::Array(fields)) = kind.get_mut("fields") => {
                let mut guessed = guessed.iter().filter(|(name, _)| name != DELETED);
                guessed.try_for_each(|(name, guess)| {
                    guess.extend_fields(name, fields, last_id).map_err(|it| it.within(name))
                })
            }
            _ => Ok(()),
        }
    }

    fn extend_fields(&self, name: &str, fields: &mut Vec<Value>, last_id: &mut i32) -> Result<()> {
        // Most engines could not tell two such columns apart.
        let is_alike =
            |field: &Value| field["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name));
        if let Some(at) = fields.iter().position(is_alike) {
            return self.extend_type(&mut fields[at]["type"], last_id);
        }
        let mut next = last_id.saturating_add(1);
        let id = next;
        if let Some(kind) = self.new_type(&mut next)? {
            if name.is_empty() {
                return Err(invalid!("a field has no name"));
            }
            fields.push(json!({"id": id, "name": name, "required": false, "type": kind}));
            *last_id = next;
        }
        Ok(())
    }

    fn new_type(&self, last_id: &mut i32) -> Result<Option<Value>> {
        let mut part = |guess: &Self| {
            *last_id = last_id.saturating_add(1);
            let id = *last_id;
            Ok::<_, crate::Error>(guess.new_type(last_id)?.map(|kind| (id, kind)))
        };
        Ok(match self {
            Self::Unknown => None,
            Self::Mixed => return Err(invalid!("its values have no one type, or are nested too deeply")),
            Self::Leaf(kind) => Some(kind.to_string().into()),
            Self::Variant => Some("variant".into()),
            Self::List(element) => part(element)?
                .map(|(id, kind)| json!({"type": "list", "element-id": id, "element": kind, "element-required": false})),
            Self::Map(parts) => part(&parts[0])?.zip(part(&parts[1])?).map(|((key_id, key), (id, value))| {
                json!({"type": "map", "key-id": key_id, "key": key, "value-id": id, "value": value, "value-required": false})
            }),
            Self::Struct(_) => {
                let mut kind = json!({"type": "struct", "fields": []});
                self.extend_type(&mut kind, last_id)?;
                Some(kind).filter(|kind| kind["fields"] != json!([]))
            }
        })
    }
}

fn check_count(fields: usize) -> Result<()> {
    (fields <= MAX_FIELDS)
        .then_some(())
        .ok_or_else(|| invalid!("columns are only made up to {MAX_FIELDS} fields"))
}

/// A type that holds the values of both.
pub(crate) fn wider(a: &P, b: &P) -> Option<P> {
    let ladders = [
        &[P::Int, P::Long, P::Double][..],
        &[P::Float, P::Double],
        &[P::Date, P::Timestamp, P::Timestamptz, P::String],
    ];
    let on = |ladder: &&[P]| {
        let [a, b] = [a, b].map(|kind| ladder.iter().position(|own| own == kind));
        Some(ladder[a?.max(b?)].clone())
    };
    if a == b { Some(a.clone()) } else { ladders.iter().find_map(on) }
}
