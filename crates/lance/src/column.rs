//! A manifest's schema, in the terms of the namespace API's JSON form of Arrow.

use std::collections::{BTreeMap, HashMap};

use crate::MAX_DEPTH;
use crate::proto::{Field, Metadata, NO_PARENT};

/// A column, or a field within one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub nullable: bool,
    pub metadata: BTreeMap<String, String>,
    pub kind: ColumnType,
}

/// An Arrow type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnType {
    /// Such as `utf8` or `fixed_size_list`.
    pub name: String,
    /// The length of a type of fixed size. For a decimal, its precision times 1000 plus its scale.
    pub length: Option<i64>,
    pub fields: Vec<Column>,
}

type Children<'a> = HashMap<i32, Vec<&'a Field>>;

/// Nests a manifest's flat list of fields.
pub(crate) fn tree(fields: &[Field]) -> Result<Vec<Column>, &'static str> {
    let mut children = Children::new();
    fields.iter().for_each(|field| children.entry(field.parent_id).or_default().push(field));
    let columns = take(&mut children, NO_PARENT, 0).ok_or("a type is malformed or nested too deeply")?;
    if children.is_empty() { Ok(columns) } else { Err("a field has no parent") }
}

pub(crate) fn as_text(metadata: &Metadata) -> BTreeMap<String, String> {
    metadata.iter().map(|(key, value)| (key.clone(), String::from_utf8_lossy(value).into())).collect()
}

/// Removing each list as it is used makes a cycle of ids harmless.
fn take(children: &mut Children, parent: i32, depth: usize) -> Option<Vec<Column>> {
    let mut columns = Vec::new();
    for field in children.remove(&parent).unwrap_or_default() {
        let mut kind = column_type(&field.logical_type, depth)?;
        let fields = take(children, field.id, depth + 1)?;
        if !fields.is_empty() {
            kind.fields = fields;
        }
        let (name, metadata) = (field.name.clone(), as_text(&field.metadata));
        columns.push(Column { name, nullable: field.nullable, metadata, kind });
    }
    Some(columns)
}

/// A type that is not known here keeps Lance's name for it.
fn column_type(logical: &str, depth: usize) -> Option<ColumnType> {
    if depth > MAX_DEPTH {
        return None;
    }
    let plain = |name: &str| ColumnType { name: name.into(), length: None, fields: Vec::new() };
    let (head, rest) = logical.split_once(':').unwrap_or((logical, ""));
    Some(match head {
        "halffloat" => plain("float16"),
        "float" => plain("float32"),
        "double" => plain("float64"),
        "string" => plain("utf8"),
        "large_string" => plain("large_utf8"),
        "fixed_size_binary" => ColumnType { length: Some(rest.parse().ok()?), ..plain(head) },
        "fixed_size_list" => {
            let (item, length) = rest.rsplit_once(':')?;
            let kind = column_type(item, depth + 1)?;
            let item = Column { name: "item".into(), nullable: true, metadata: BTreeMap::new(), kind };
            ColumnType { length: Some(length.parse().ok()?), fields: vec![item], ..plain(head) }
        }
        "decimal" => {
            let [bits, precision, scale] = rest.splitn(3, ':').collect::<Vec<_>>()[..] else { return None };
            let [precision, scale] = [precision, scale].map(|text| text.parse::<i16>().ok().map(i64::from));
            ColumnType { length: Some(precision? * 1000 + scale?), ..plain(&format!("decimal{bits}")) }
        }
        "dict" => column_type(rest.rsplitn(3, ':').nth(2)?, depth + 1)?,
        _ => plain(head.strip_suffix(".struct").unwrap_or(head)),
    })
}
