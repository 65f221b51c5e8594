//! JSON objects: one to a line, or in one array. Numbers stay text until their column's type is known.

use std::borrow::Cow;
use std::fmt;

use metadata::PrimitiveType;
use parquet::variant::VariantBuilder;
use parquet_variant_json::JsonToVariant;
use rows::Shape;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::builder::Builder;
use crate::error::invalid;
use crate::guess::MAX_DEPTH;
use crate::rows::Place;
use crate::scalar::Scalar;
use crate::{Error, Guess, Result, Rows};

/// A variant is parsed into a tree, which takes many times its text.
const MAX_VARIANT_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, in order and with any repeats.
struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut members = Vec::with_capacity(32);
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}

/// Reads the rows of `text`, which starts after so many `lines` of its file.
pub fn read_json(text: &[u8], lines: u64, rows: &mut Rows) -> Result<()> {
    for_each_object(text, lines, |Object(members)| {
        for (Text(name), json) in members {
            match rows.place(&name, false) {
                Place::Column(at) => {
                    rows.set((&name, at), at.is_none() && is_hollow(json), |builder| push(builder, json))?
                }
                Place::Deleted => rows.set_deleted(
                    Some(json.get()).filter(|it| *it != "null").map(|it| it.trim_matches('"')),
                )?,
            }
        }
        rows.end_row()
    })
}

/// The columns that the rows of `text` suggest. With `finds_dates`, text may suggest a date or a timestamp.
pub fn guess_json(text: &[u8], finds_dates: bool) -> Result<Guess> {
    let mut all = Guess::Struct(Vec::new());
    for_each_object(text, 0, |object| all.merge(guess_object(object, finds_dates, 0)?))?;
    Ok(all)
}

fn for_each_object(bytes: &[u8], lines: u64, mut each: impl FnMut(Object) -> Result<()>) -> Result<()> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let line_at = |at: usize| lines + 1 + bytes[..at].iter().filter(|byte| **byte == b'\n').count() as u64;
    let text = str::from_utf8(bytes)
        .map_err(|cause| invalid!("it is not UTF-8").at("line", line_at(cause.valid_up_to())))?;
    let malformed = |cause: serde_json::Error| not_json(&cause).at("line", lines + cause.line() as u64);
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
        return items.into_iter().try_for_each(|item| {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            parse(item).and_then(&mut each).map_err(|error| error.at("line", line_at(start)))
        });
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter();
    loop {
        let start = text.len() - text[objects.byte_offset()..].trim_start().len();
        // A line that is cut short is only noticed in the next.
        let Some(object) = objects.next() else { return Ok(()) };
        object
            .map_err(|cause| not_json(&cause))
            .and_then(&mut each)
            .map_err(|error| error.at("line", line_at(start)))?;
    }
}

/// Such a value suggests no column, and needs none.
fn is_hollow(json: &RawValue) -> bool {
    guess(json, false, 0).is_ok_and(|it| it.is_hollow())
}

fn not_json(cause: &serde_json::Error) -> Error {
    let cause = cause.to_string();
    invalid!(
        "it is not a row in JSON: {}",
        crate::error::excerpt(cause.split(" at line ").next().unwrap_or_default())
    )
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|cause| not_json(&cause))
}

/// Gives a column a value that is written as JSON.
pub(crate) fn push(builder: &mut Builder, json: &RawValue) -> Result<()> {
    let (text, is_lenient) = (json.get(), builder.context.is_lenient);
    match (text.as_bytes().first(), &builder.column.shape) {
        (Some(b'n'), _) => builder.null(),
        (_, Shape::Variant) => push_variant(builder, text),
        (Some(b'"'), _) => {
            let Text(text) = parse(json)?;
            builder.scalar(if is_lenient { Scalar::Cell(&text) } else { Scalar::Text(&text) })
        }
        (_, Shape::Leaf(PrimitiveType::String)) if is_lenient => builder.scalar(Scalar::Text(text)),
        (Some(b'{'), Shape::Map) => builder.collection(&Shape::Map, |map| {
            parse::<Object>(json)?.0.into_iter().try_for_each(|(Text(key), value)| {
                // A key that is not primitive is written as JSON inside the name.
                map.item(0, |keys| {
                    if keys.kind().is_some() {
                        keys.scalar(Scalar::Cell(&key))
                    } else {
                        push_text(keys, &key)
                    }
                })?;
                map.item(1, |values| push(values, value))
            })
        }),
        (Some(b'{'), _) => builder.record(|members| {
            parse::<Object>(json)?.0.into_iter().try_for_each(|(Text(name), value)| {
                let place = members.place(&name, is_lenient);
                members.set((&name, place), place.is_none() && is_hollow(value), |it| push(it, value))
            })
        }),
        (Some(b'['), _) => builder.collection(&Shape::List, |list| {
            parse::<Vec<&RawValue>>(json)?.into_iter().try_for_each(|item| list.item(0, |it| push(it, item)))
        }),
        (Some(first @ (b't' | b'f')), _) => builder.scalar(Scalar::Boolean(*first == b't')),
        _ => builder.scalar(Scalar::Number(text)),
    }
}

/// The same for JSON inside a text, as CSV has nested values.
pub(crate) fn push_text(builder: &mut Builder, text: &str) -> Result<()> {
    let json = serde_json::from_str(text)
        .map_err(|_| builder.mismatch(format_args!("{}, which is not JSON,", Scalar::Cell(text))))?;
    push(builder, json)
}

fn push_variant(builder: &mut Builder, json: &str) -> Result<()> {
    if json.len() > MAX_VARIANT_BYTES {
        return Err(invalid!("a variant has at most {} MiB of JSON", MAX_VARIANT_BYTES >> 20));
    }
    let mut variant = VariantBuilder::new();
    variant.append_json(json)?;
    let (metadata, value) = variant.finish();
    builder.variant(&metadata, &value)
}

fn guess_object(Object(members): Object, finds_dates: bool, depth: usize) -> Result<Guess> {
    let member = |(Text(name), json): (Text, _)| {
        let guess = guess(json, finds_dates, depth + 1).map_err(|error| error.within(&name))?;
        Ok((name.into_owned(), guess))
    };
    Guess::record(members.into_iter().map(member))
}

fn guess(json: &RawValue, finds_dates: bool, depth: usize) -> Result<Guess> {
    let text = json.get();
    Ok(match text.as_bytes().first() {
        _ if depth > MAX_DEPTH => Guess::Mixed,
        Some(b'n') => Guess::Unknown,
        Some(b't' | b'f') => Guess::Leaf(PrimitiveType::Boolean),
        Some(b'"') => {
            let moment = finds_dates.then(|| Guess::moment(text.trim_matches('"'))).flatten();
            Guess::Leaf(moment.unwrap_or(PrimitiveType::String))
        }
        Some(b'{') => guess_object(parse(json)?, finds_dates, depth)?,
        Some(b'[') => {
            let mut element = Guess::Unknown;
            for item in parse::<Vec<&RawValue>>(json)? {
                element.merge(guess(item, finds_dates, depth + 1)?)?;
            }
            Guess::List(element.into())
        }
        _ if text.parse::<i64>().is_ok() => Guess::Leaf(PrimitiveType::Long),
        _ => Guess::Leaf(PrimitiveType::Double),
    })
}
