//! Avro's container files. The walker of manifests reads the blocks, and this adds names and logical types.

use std::collections::HashMap;
use std::rc::Rc;

use manifest::avro::{Container, Cursor, Scalar as Avro, Schema};
use metadata::PrimitiveType as P;
use rows::Shape;
use serde_json::Value;

use crate::builder::Builder;
use crate::error::invalid;
use crate::rows::Place;
use crate::scalar::{NANOS_PER_DAY, Scalar};
use crate::{Guess, Result, Rows, json};

/// Named types let a short schema describe very many fields.
const MAX_GUESSED: usize = 1 << 16;

#[derive(Clone)]
enum Type {
    Null,
    /// How it is encoded, what it is in Iceberg, and for a date or a time, the nanoseconds of its unit.
    Leaf(Schema, P, i128),
    Enum(Rc<[String]>),
    Array(Rc<Type>),
    Map(Rc<Type>),
    Union(Rc<[Type]>),
    Record(Rc<[(String, Type)]>),
}

pub(crate) fn read(bytes: &[u8], rows: &mut Rows) -> Result<()> {
    let container = Container::parse(bytes, &[])?;
    let (fields, mut records) = (fields_of(&container)?, container.records());
    let places: Vec<_> = fields.iter().map(|(name, _)| rows.place(name, false)).collect();
    let mut read_row = |cursor: &mut Cursor| {
        for ((name, kind), place) in fields.iter().zip(&places) {
            let kind = branch(cursor, kind)?;
            match *place {
                Place::Column(at) => {
                    rows.set((name, at), matches!(kind, Type::Null), |it| push(it, cursor, kind))?
                }
                Place::Deleted if matches!(kind, Type::Null) => {}
                Place::Deleted => rows.set_deleted(Some(crate::arrow::flag(scalar(cursor, kind)?)))?,
            }
        }
        rows.end_row()
    };
    for number in 1.. {
        let Some(row) = records.read(|cursor, _| Ok(read_row(cursor)))? else { break };
        row.map_err(|error| error.at("row", number))?;
    }
    Ok(())
}

pub(crate) fn guess_file(bytes: &[u8]) -> Result<Guess> {
    guess(&Type::Record(fields_of(&Container::parse(bytes, &[])?)?), &mut 0)
}

/// The container has checked that its schema is well formed, not recursive and not deep.
fn fields_of(container: &Container) -> Result<Rc<[(String, Type)]>> {
    let schema =
        serde_json::from_slice(container.metadata("avro.schema").unwrap_or_default()).unwrap_or_default();
    match parse(&schema, &mut HashMap::new()) {
        Some(Type::Record(fields)) => Ok(fields),
        _ => Err(invalid!("the schema of the Avro file must be a record, whose types have distinct names")),
    }
}

/// Types are known by their names without a namespace.
fn parse<'a>(json: &'a Value, named: &mut HashMap<&'a str, Type>) -> Option<Type> {
    let short = |name: &'a str| name.rsplit('.').next();
    if let Value::Array(branches) = json {
        return branches.iter().map(|it| parse(it, named)).collect::<Option<_>>().map(Type::Union);
    }
    let kind = json.get("type").unwrap_or(json);
    let parsed = match kind.as_str() {
        None => return parse(kind, named),
        Some("null") => Type::Null,
        Some("array") => Type::Array(parse(&json["items"], named)?.into()),
        Some("map") => Type::Map(parse(&json["values"], named)?.into()),
        Some("enum") => Type::Enum(
            json["symbols"].as_array()?.iter().map(|it| Some(it.as_str()?.into())).collect::<Option<_>>()?,
        ),
        Some("record") => {
            let field =
                |field: &'a Value| Some((field["name"].as_str()?.into(), parse(&field["type"], named)?));
            Type::Record(json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?)
        }
        Some(name) => match leaf(name, json) {
            Some(leaf) => leaf,
            None => return named.get(short(name)?).cloned(),
        },
    };
    let name = json["name"].as_str().filter(|_| matches!(kind.as_str(), Some("record" | "enum" | "fixed")));
    name.and_then(short).is_none_or(|name| named.insert(name, parsed.clone()).is_none()).then_some(parsed)
}

fn leaf(name: &str, json: &Value) -> Option<Type> {
    let number = |name| json[name].as_u64().and_then(|it| u32::try_from(it).ok());
    let (encoding, plain) = match name {
        "boolean" => (Schema::Boolean, P::Boolean),
        "int" => (Schema::Long, P::Int),
        "long" => (Schema::Long, P::Long),
        "float" => (Schema::Float, P::Float),
        "double" => (Schema::Double, P::Double),
        "bytes" => (Schema::Bytes, P::Binary),
        "string" => (Schema::String, P::String),
        "fixed" => (Schema::Fixed(number("size")? as usize), P::Fixed(number("size")?)),
        _ => return None,
    };
    let logical = json["logicalType"].as_str().unwrap_or_default();
    let (what, unit) = logical.rsplit_once('-').unwrap_or((logical, ""));
    let nanos = [("millis", 1_000_000), ("micros", 1000), ("nanos", 1)].into_iter().find(|it| it.0 == unit);
    let (kind, nanos) = match (what, nanos) {
        ("date", _) => (P::Date, NANOS_PER_DAY),
        ("time", Some((_, nanos))) => (P::Time, nanos),
        ("timestamp", Some((_, nanos))) if json["adjust-to-utc"] != false => (P::Timestamptz, nanos),
        ("timestamp" | "local-timestamp", Some((_, nanos))) => (P::Timestamp, nanos),
        ("decimal", _) => {
            (P::Decimal { precision: number("precision")?, scale: number("scale").unwrap_or(0) }, 0)
        }
        ("uuid", _) => (P::Uuid, 0),
        _ => (plain, 0),
    };
    Some(Type::Leaf(encoding, kind, nanos))
}

fn branch<'t>(cursor: &mut Cursor, mut kind: &'t Type) -> Result<&'t Type> {
    while let Type::Union(branches) = kind {
        kind = pick(cursor, branches)?;
    }
    Ok(kind)
}

fn pick<'t, T>(cursor: &mut Cursor, choices: &'t [T]) -> Result<&'t T> {
    let index = usize::try_from(cursor.varint()?).ok();
    index
        .and_then(|at| choices.get(at))
        .ok_or_else(|| invalid!("the Avro file is damaged: an index is out of range"))
}

fn scalar<'a, 'c: 'a>(cursor: &mut Cursor<'c>, kind: &'a Type) -> Result<Option<Scalar<'a>>> {
    let (encoding, kind, nanos) = match kind {
        Type::Leaf(encoding, kind, nanos) => (encoding, kind, nanos),
        Type::Enum(symbols) => return Ok(Some(Scalar::Text(pick(cursor, symbols)?))),
        _ => return Ok(None),
    };
    Ok(match (cursor.scalar(encoding)?, kind) {
        (Avro::Long(units), P::Time) => Some(Scalar::Time(i128::from(units) * nanos)),
        (Avro::Long(units), P::Date | P::Timestamp | P::Timestamptz) => {
            Some(Scalar::Instant(i128::from(units) * nanos))
        }
        (Avro::Bytes(bytes), P::Decimal { scale, .. }) => match scan::Value::from_bound(kind, bytes) {
            Some(scan::Value::Integer(unscaled)) => Some(Scalar::Decimal(unscaled, scale.cast_signed())),
            _ => return Err(invalid!("a decimal has at most 38 digits")),
        },
        (Avro::Null, _) => None,
        (Avro::Boolean(value), _) => Some(Scalar::Boolean(value)),
        (Avro::Long(value), _) => Some(Scalar::Integer(value.into())),
        (Avro::Float(value), _) => Some(Scalar::Float(value.into())),
        (Avro::Double(value), _) => Some(Scalar::Float(value)),
        (Avro::Bytes(bytes), _) => Some(Scalar::Bytes(bytes)),
        (Avro::String(text), _) => Some(Scalar::Text(text)),
    })
}

fn push(builder: &mut Builder, cursor: &mut Cursor, kind: &Type) -> Result<()> {
    match branch(cursor, kind)? {
        Type::Null => builder.null(),
        // Avro's own maps have only text for keys, so Iceberg writes others as an array of pairs.
        Type::Array(item)
            if let (Shape::Map, Type::Record(pair)) = (&builder.column.shape, &**item)
                && pair.len() == 2 =>
        {
            builder.collection(&Shape::Map, |map| {
                cursor.blocks(|cursor| {
                    (0..2).try_for_each(|at| map.item(at, |it| push(it, cursor, &pair[at].1)))
                })
            })
        }
        Type::Array(item) => builder.collection(&Shape::List, |list| {
            cursor.blocks(|cursor| list.item(0, |it| push(it, cursor, item)))
        }),
        Type::Map(value) => builder.collection(&Shape::Map, |map| {
            cursor.blocks(|cursor| {
                let key = cursor.string(&Schema::String)?.unwrap_or_default();
                map.item(0, |keys| keys.scalar(Scalar::Cell(key)))?;
                map.item(1, |values| push(values, cursor, value))
            })
        }),
        Type::Record(fields) => builder.record(|members| {
            fields.iter().try_for_each(|(name, kind)| {
                let kind = branch(cursor, kind)?;
                members.set((name, members.place(name, false)), matches!(kind, Type::Null), |it| {
                    push(it, cursor, kind)
                })
            })
        }),
        leaf => match scalar(cursor, leaf)? {
            Some(Scalar::Text(json)) if builder.column.shape == Shape::Variant => {
                json::push_text(builder, json)
            }
            Some(value) => builder.scalar(value),
            None => builder.null(),
        },
    }
}

fn guess(kind: &Type, count: &mut usize) -> Result<Guess> {
    *count += 1;
    Ok(match kind {
        _ if *count > MAX_GUESSED => return Err(invalid!("the Avro schema has over {MAX_GUESSED} types")),
        Type::Null => Guess::Unknown,
        Type::Leaf(_, kind, _) => Guess::Leaf(kind.clone()),
        Type::Enum(_) => Guess::Leaf(P::String),
        Type::Array(item) => Guess::List(guess(item, count)?.into()),
        Type::Map(value) => Guess::Map([Guess::Leaf(P::String), guess(value, count)?].into()),
        Type::Record(fields) => {
            Guess::record(fields.iter().map(|(name, kind)| Ok((name.clone(), guess(kind, count)?))))?
        }
        Type::Union(branches) => {
            let mut all = Guess::Unknown;
            branches.iter().try_for_each(|branch| all.merge(guess(branch, count)?))?;
            all
        }
    })
}
