//! Rows for a person or a script to read. Values have Iceberg's JSON form, which the readers take too.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use metadata::PrimitiveType as P;
use parquet::variant::Variant;
use parquet_variant_json::VariantToJson;
use rows::{Column, Shape};
use scan::Value;
use serde_json::{Map, Value as Json};

use crate::Result;
use crate::error::invalid;

/// The most characters of a value that a table shows.
const CELL_WIDTH: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// One object to a line.
    Json,
    Csv,
    /// Aligned, for a terminal.
    Table,
}

/// The text of `batches` of these `columns`.
pub fn show(columns: &[Column], batches: &[Vec<ArrayRef>], style: Style) -> Result<String> {
    let mut rows = Vec::new();
    for arrays in batches {
        rows.extend(transposed(columns.iter().zip(arrays).map(|(column, array)| values(column, array)))?);
    }
    match style {
        Style::Json => Ok(rows.into_iter().map(|row| json_line(&object(columns, row))).collect()),
        Style::Csv => csv(columns, &rows),
        Style::Table => Ok(table(columns, &rows)),
    }
}

/// Text from a table may hold any character, and none of them may act on a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn transposed(columns: impl Iterator<Item = Result<Vec<Json>>>) -> Result<Vec<Vec<Json>>> {
    let mut rows = Vec::<Vec<Json>>::new();
    for column in columns {
        let column = column?;
        rows.resize_with(column.len(), Vec::new);
        rows.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

fn object(columns: &[Column], values: Vec<Json>) -> Json {
    columns.iter().map(|column| column.name().to_owned()).zip(values).collect::<Map<_, _>>().into()
}

fn values(column: &Column, array: &ArrayRef) -> Result<Vec<Json>> {
    let members = |array: &ArrayRef| {
        transposed(
            column
                .children
                .iter()
                .zip(array.as_struct().columns())
                .map(|(child, array)| values(child, array)),
        )
    };
    let all: Vec<Json> = match (&column.shape, rows::items(array)) {
        (Shape::Leaf(kind), _) => rows::values(array)?
            .into_iter()
            .map(|value| value.map_or(Json::Null, |it| leaf(kind, &it)))
            .collect(),
        (Shape::List, Some((offsets, items))) => {
            let mut items = values(&column.children[0], &items)?.into_iter();
            offsets.lengths().map(|length| items.by_ref().take(length).collect()).collect()
        }
        (Shape::Map, Some((offsets, entries))) => {
            let mut entries =
                members(&entries)?.into_iter().map(|mut pair| (plain(&pair[0]), pair[1].take()));
            offsets
                .lengths()
                .map(|length| entries.by_ref().take(length).collect::<Map<_, _>>().into())
                .collect()
        }
        (Shape::Variant, _) => {
            let [metadata, value] = [0, 1].map(|part| array.as_struct().column(part).as_binary::<i32>());
            let read = |row| {
                rows::guarded(
                    || Ok(Variant::try_new(metadata.value(row), value.value(row))?.to_json_value()?),
                )
            };
            (0..array.len())
                .map(|row| if array.is_valid(row) { read(row) } else { Ok(Json::Null) })
                .collect::<rows::Result<_>>()?
        }
        _ => members(array)?.into_iter().map(|row| object(&column.children, row)).collect(),
    };
    Ok(all
        .into_iter()
        .enumerate()
        .map(|(row, value)| if array.is_valid(row) { value } else { Json::Null })
        .collect())
}

fn leaf(kind: &P, value: &Value) -> Json {
    match (kind, value) {
        // Widened, it would show digits that it never had.
        (P::Float, Value::Float(value)) if value.is_finite() => {
            (*value as f32).to_string().parse::<f64>().ok().into()
        }
        (P::String, Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into(),
        _ => scan::to_json(kind, value).unwrap_or_default(),
    }
}

/// A value without JSON's quotes.
fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// JSON leaves the control characters above ASCII's first 32 as they are.
fn json_line(row: &Json) -> String {
    let escaped = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    row.to_string().chars().map(escaped).chain(["\n".into()]).collect()
}

fn csv(columns: &[Column], rows: &[Vec<Json>]) -> Result<String> {
    // A spreadsheet would run such a cell as a formula.
    let guarded = |text: &str| {
        [if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" }, text].concat()
    };
    let cell = |(column, value): (&Column, &Json)| match (&column.shape, value) {
        (_, Json::Null) => String::new(),
        (Shape::Leaf(P::String), Json::String(text)) => guarded(text),
        (Shape::Leaf(_), _) => plain(value),
        _ => value.to_string(),
    };
    let (mut writer, mut lines) = (csv::Writer::from_writer(Vec::new()), rows.iter());
    let header = writer.write_record(columns.iter().map(|column| guarded(column.name())));
    let written = header
        .and_then(|()| lines.try_for_each(|row| writer.write_record(columns.iter().zip(row).map(cell))));
    written.map_err(|cause| invalid!("{cause}"))?;
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(|cause| invalid!("{cause}"))?).into())
}

fn table(columns: &[Column], rows: &[Vec<Json>]) -> String {
    let cell = |text: &str| match text.char_indices().nth(CELL_WIDTH) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    };
    let shown = |value: &Json| if value.is_null() { "NULL".into() } else { cell(&plain(value)) };
    let header = Vec::from_iter(columns.iter().map(|column| cell(column.name())));
    let lines: Vec<Vec<String>> =
        [header].into_iter().chain(rows.iter().map(|row| row.iter().map(shown).collect())).collect();
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns.len()).map(width));
    let padded = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned() + "\n"
    };
    lines.iter().map(padded).collect()
}
