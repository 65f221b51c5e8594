//! Making a table of a file, in two steps: the file is sent, and then the person sees its columns and agrees.

use catalog::{BucketName, DEFAULT_BUCKET, Error, Namespace, Result, TableName, dotted};
use formats::MAX_PAYLOAD_BYTES;
use formats::csv::Dialect;
use formats::file::{self, Reading};
use formats::new_table::{parse_type, spelt};
use jobs::{Proposal, Upload};
use maud::{Markup, html};
use metadata::Field;
use uuid::Uuid;

use super::fields::{Fields, button, primary};
use super::layout::Page;
use super::visit::filled;
use super::widgets::{self, rows, section};
use super::{Done, Visit, format, links, no_page, submit};
use crate::form::Form;

/// The namespace of a table whose name has none.
const USUAL_NAMESPACE: &str = "uploads";
/// Before a column's name, in the field that has the type which was chosen for it.
const TYPE: &str = "type.";
const TYPES: [&str; 15] = [
    "string",
    "int",
    "long",
    "float",
    "double",
    "decimal(18, 2)",
    "decimal(38, 9)",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "timestamp_ns",
    "timestamptz_ns",
    "uuid",
];
/// The label, the name and a hint of each option. They are named as in `floeberg load`, whose messages speak of them.
const OPTIONS: [(&str, &str, &str); 7] = [
    ("Encoding", "encoding", "utf-8, windows-1252"),
    ("Delimiter", "delimiter", "; or tab"),
    ("Lines before the header", "skip-lines", "0"),
    ("Names, if there is no header", "header", "id,name"),
    ("Decimal mark", "decimal", ". or ,"),
    ("Date format", "date-format", "%d/%m/%Y"),
    ("Values that are null", "null", "NA,-"),
];

pub(super) fn too_large() -> String {
    format!(
        "The console takes a file of at most {} MiB, also once it is inflated. The command floeberg load takes any.",
        MAX_PAYLOAD_BYTES >> 20
    )
}

pub(super) fn choose(visit: &Visit) -> Result<Page> {
    let (form, namespace) =
        (visit.fields("upload"), filled(&visit.query, "namespace").unwrap_or(USUAL_NAMESPACE));
    let content = html! {
        label { "File" input type="file" name="file" required data-max-bytes=(MAX_PAYLOAD_BYTES) data-too-large=(too_large()); }
        p.hint { "CSV, TSV, JSON lines or Parquet, gzipped or not. " (too_large()) }
        (form.optional("Table", "table", "", &format!("{namespace}.name_of_the_file")))
        (form.text("Table bucket", "bucket", filled(&visit.query, "bucket").unwrap_or(DEFAULT_BUCKET)))
        div.inline { (primary("Show the columns", "upload")) }
    };
    Ok(Page::new("Upload a file", form.form_as("card question", Some("multipart/form-data"), content)))
}

pub(super) async fn receive(visit: &Visit) -> Result<Done> {
    let (file_name, bytes) = visit
        .file
        .clone()
        .filter(|(name, _)| !name.is_empty())
        .ok_or_else(|| Error::Invalid("Choose a file".into()))?;
    let bucket = visit.typed("bucket").unwrap_or(DEFAULT_BUCKET);
    let namespace = dotted::split(filled(&visit.query, "namespace").unwrap_or(USUAL_NAMESPACE))
        .map_err(Error::Invalid)?;
    let usual = TableName {
        bucket: BucketName::parse(bucket),
        namespace: Namespace(namespace),
        name: table_for(&file_name),
    };
    let name = if visit.typed("table").is_some() { visit.typed_table("table", &usual)? } else { usual };
    let id = visit.app.worker.keep_upload(&visit.caller, &name, bytes).await?;
    let url = links::with_query(
        &format!("/console/upload/{id}"),
        [("file", &*file_name), ("bucket", bucket), ("table", &format::name(&name))],
    );
    Ok(Done::Said(format!("Received {file_name}."), Some(url)))
}

/// A name that needs no quotes in any engine.
fn table_for(file_name: &str) -> String {
    let stem = file_name.trim_start_matches('.').split('.').next().unwrap_or_default().to_lowercase();
    let words =
        Vec::from_iter(stem.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())).join("_");
    if words.starts_with(char::is_alphabetic) { words } else { format!("t_{words}") }
}

pub(super) async fn propose(visit: &Visit, id: &str) -> Result<Page> {
    let (query, form) = (&visit.query, visit.fields("propose"));
    let proposal = async { visit.app.worker.examine_upload(&visit.caller, upload(visit, id, query)?).await };
    let proposal = match proposal.await {
        Err(gone @ Error::NotFound(_)) => return Err(gone),
        proposal => proposal,
    };
    let is_ready = proposal.as_ref().is_ok_and(|it| it.rows.is_ok());
    let has_options = OPTIONS.iter().any(|(_, name, _)| filled(query, name).is_some());
    let content = html! {
        @if query.get("again").is_some() { p.notice { "No table was made yet. You changed how the file is read, so check its columns again." } }
        @match &proposal {
            Ok(proposal) => (described(visit, &form, proposal)),
            Err(error) => (widgets::problem(error)),
        }
        details open[!is_ready || has_options] {
            summary { "How the file is written" }
            p.hint { "What is left empty is found out from the file." }
            div.inline { @for (label, name, hint) in OPTIONS {
                (form.optional(&format!("{label} (--{name})"), name, query.get(name).unwrap_or_default(), hint))
            } }
        }
        div.inline {
            (form.text("Table", "table", query.get("table").unwrap_or_default()))
            @if is_ready { (primary("Create table", "create")) }
            (button("Read it again", "read"))
        }
    };
    Ok(Page::new(
        format!("A table from {}", query.get("file").unwrap_or_default()),
        form.form("stacked", content),
    ))
}

fn described(
    visit: &Visit,
    form: &Fields,
    Proposal { schema, header_line, rows: read }: &Proposal,
) -> Markup {
    let column = |field: &Field| {
        let name = format!("{TYPE}{}", field.name);
        let chosen = filled(&visit.query, &name).unwrap_or_default();
        let found = if chosen.is_empty() {
            format!("{} (found)", spelt(&field.field_type))
        } else {
            "As found".into()
        };
        let options = Vec::from_iter([("", &*found)].into_iter().chain(TYPES.map(|it| (it, it))));
        html! { tr { td { code { (field.name) } } td {
            select name=(name) aria-label={ "Type of " (field.name) } { (form.options(&name, chosen, &options)) }
        } } }
    };
    html! {
        @match read {
            Ok((count, sample)) => (section(&format!("Rows: {}", format::count(*count)), widgets::data(sample, "The file has no rows."))),
            Err(error) => { (widgets::problem(error)) p { "Below, you can say how the file is written, such as its encoding, or choose other types. Then read it again." } },
        }
        @if let Some(line) = header_line { p.hint { "Line " (line) " is taken to be the header, and what is above it is left out." } }
        (section("Columns", rows(&["Name", "Type"], schema.fields.iter().map(column), "")))
    }
}

pub(super) async fn create(visit: &Visit, id: &str) -> Result<Done> {
    let Visit { query, form, .. } = visit;
    // Other options may give other columns, which the person has not seen.
    let is_as_shown = OPTIONS.iter().all(|(_, name, _)| filled(form, name) == filled(query, name));
    if visit.action()? != "create" || !is_as_shown {
        let is_kept =
            |name: &str| name == "table" || OPTIONS.iter().any(|it| it.1 == name) || name.starts_with(TYPE);
        let typed = submit::pairs(form).filter(|(name, value)| is_kept(name) && !value.is_empty());
        let given = ["file", "bucket"].map(|name| (name, query.get(name).unwrap_or_default()));
        return Ok(Done::Look(links::with_query(
            &visit.path,
            given.into_iter().chain(typed).chain((visit.action()? == "create").then_some(("again", ""))),
        )));
    }
    let bucket = BucketName::parse(filled(query, "bucket").unwrap_or(DEFAULT_BUCKET));
    let name = visit.typed_table(
        "table",
        &TableName { bucket, namespace: Namespace(vec![USUAL_NAMESPACE.into()]), name: String::new() },
    )?;
    let count = visit.app.worker.load_upload(&visit.caller, upload(visit, id, form)?, &name).await?;
    let (rows, shown) = (format::count(count), format::name(&name));
    let words = format!("Created {shown}. Rows: {rows}. To let a colleague read it, open its Access tab.");
    Ok(Done::Said(words, Some(links::table(&name).url + "/rows")))
}

/// The file `id`, as the fields of `said` describe it.
fn upload(visit: &Visit, id: &str, said: &Form) -> Result<Upload> {
    fn parsed<T>(said: &Form, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        filled(said, name)
            .map(parse)
            .transpose()
            .map_err(|cause| Error::Invalid(format!("The option --{name}: {cause}")))
    }
    let list = |name| {
        Vec::from_iter(
            filled(said, name).into_iter().flat_map(|it| it.split(',')).map(|it| it.trim().to_owned()),
        )
    };
    let mark = |text: &str| {
        text.parse().ok().filter(|it| ['.', ','].contains(it)).ok_or_else(|| "expected . or ,".into())
    };
    let dialect = Dialect {
        delimiter: parsed(said, "delimiter", file::delimiter)?,
        skip: parsed(said, "skip-lines", |text| text.parse().map_err(|_| "expected a whole number".into()))?,
        names: list("header"),
        decimal: parsed(said, "decimal", mark)?,
        date_format: filled(said, "date-format").map(Into::into),
        nulls: list("null"),
    };
    let chosen = said
        .0
        .iter()
        .filter_map(|(name, kind)| Some((name.strip_prefix(TYPE)?, kind)))
        .filter(|(_, kind)| !kind.is_empty());
    Ok(Upload {
        id: Uuid::try_parse(id).map_err(|_| no_page())?,
        file_name: visit.query.required("file")?.into(),
        reading: Reading { kind: None, encoding: parsed(said, "encoding", file::encoding)?, dialect },
        types: chosen
            .map(|(name, kind)| Ok((name.into(), parse_type(kind).map_err(Error::Invalid)?)))
            .collect::<Result<_>>()?,
    })
}
