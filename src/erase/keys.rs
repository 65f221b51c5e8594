//! A file of keys. It is read as `floeberg load` reads any file.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use formats::csv::Dialect;
use formats::file::Reading;
use formats::{Guess, Rows, Rules, Style};
use metadata::TableMetadata;
use rows::{Column, Packed};
use serde_json::{Map, Value, json};

use crate::load::fetch;
use crate::load::input::Input;
use crate::output::printable;

/// What one request holds.
const MAX_KEYS: usize = 500_000;
const MAX_BYTES: usize = 48 << 20;

pub async fn read(
    file: &str,
    encoding: Option<&'static Encoding>,
    table: &TableMetadata,
) -> Result<Vec<Map<String, Value>>> {
    // No line is taken for a title, since a key that is passed over would stay in the table.
    let reading = Reading { kind: None, encoding, dialect: Dialect { skip: Some(0), ..Dialect::default() } };
    let mut keys = Vec::new();
    for file in fetch::all(&[file.into()]).await? {
        let name = file.name.clone();
        let read = Input::open(file, &reading).and_then(|input| keys_in(&input, table));
        keys.extend(read.with_context(|| format!("nothing was erased: cannot read the keys in {name}"))?);
    }
    Ok(keys)
}

fn keys_in(input: &Input, table: &TableMetadata) -> Result<Vec<Map<String, Value>>> {
    let Guess::Struct(found) = input.guess()? else { bail!("it has no columns") };
    let field = |(id, (name, _)): (i32, &(String, Guess))| {
        let mut schemas = [table.current_schema()].into_iter().chain(table.schemas().rev());
        let known =
            schemas.find_map(|it| it.field_by_name(name, true).or_else(|| it.field_by_name(name, false)));
        let hint = || {
            format!("the table has no column {}; the first line must name the key's columns", printable(name))
        };
        Ok(json!({"id": id, "name": name, "required": false, "type": known.with_context(hint)?.field_type}))
    };
    let fields = (1..).zip(&found).map(field).collect::<Result<Vec<_>>>()?;
    let columns =
        Column::all(&serde_json::from_str(&json!({"type": "struct", "fields": fields}).to_string())?)?;
    let mut rows = Rows::new(Rules {
        columns: &columns,
        key: &[],
        is_lenient: true,
        max_rows: MAX_KEYS,
        max_bytes: MAX_BYTES,
    });
    input.read(&mut rows)?;
    let arrays =
        Packed::parse(rows.take()?.context("it has no keys below its header")?.into())?.arrays(&columns)?;
    let keys = formats::show(&columns, &[arrays], Style::Json)?;
    let keys = keys.lines().map(serde_json::from_str).collect::<Result<Vec<Map<_, _>>, _>>()?;
    for (number, key) in (1..).zip(&keys) {
        let is_padded = key.values().filter_map(Value::as_str).any(|text| text.trim() != text);
        ensure!(
            !is_padded,
            "key {number} has a space at its start or end: remove it or, if it is meant, use --where"
        );
    }
    Ok(keys)
}
