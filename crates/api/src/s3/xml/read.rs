//! The two XML bodies that clients send. Text is kept exactly, since a key may start or end in a space.

use catalog::files::{Algorithm, Checksum, Deletion, ListedPart, MAX_ENTRIES, MAX_PARTS};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, Event};

/// The most elements inside one key or part. S3 defines fewer.
const MAX_FIELDS: usize = 16;

/// The keys of a `DeleteObjects` body, and whether it asks to hear of failures only.
pub fn parse_deletions(xml: &[u8]) -> Result<(Vec<Deletion>, bool), String> {
    let (mut deletions, mut quiet) = (Vec::new(), false);
    each_child(xml, "Delete", |child| match child.name.as_str() {
        "Quiet" => {
            quiet = child.text.trim().eq_ignore_ascii_case("true");
            Ok(())
        }
        "Object" if deletions.len() == MAX_ENTRIES => Err(format!("it has over {MAX_ENTRIES} objects")),
        "Object" if child.field("VersionId").is_some_and(|id| !matches!(id, "" | "null")) => {
            Err("it names a version, and files have none".into())
        }
        "Object" if child.field("Size").or(child.field("LastModifiedTime")).is_some() => {
            Err("it has a condition on a size or a time, and only one on an ETag is supported".into())
        }
        "Object" => {
            let key = child.required("Key")?.into();
            deletions.push(Deletion { key, if_match: child.field("ETag").map(String::from) });
            Ok(())
        }
        other => Err(format!("Delete has an element {other}")),
    })?;
    if deletions.is_empty() { Err("it has no objects".into()) } else { Ok((deletions, quiet)) }
}

/// The parts of a `CompleteMultipartUpload` body.
pub fn parse_completion(xml: &[u8]) -> Result<Vec<ListedPart>, String> {
    let mut parts = Vec::new();
    each_child(xml, "CompleteMultipartUpload", |child| match child.name.as_str() {
        "Part" if parts.len() == MAX_PARTS as usize => Err(format!("it has over {MAX_PARTS} parts")),
        "Part" => listed_part(&child).map(|part| parts.push(part)),
        other => Err(format!("CompleteMultipartUpload has an element {other}")),
    })?;
    if parts.is_empty() { Err("it has no parts".into()) } else { Ok(parts) }
}

fn listed_part(part: &Element) -> Result<ListedPart, String> {
    let number = part.required("PartNumber")?.trim().parse().map_err(|_| "a PartNumber is not a number")?;
    let etag = part.required("ETag")?.trim().trim_matches('"').into();
    let given = part.children.iter().filter(|field| !field.text.trim().is_empty());
    let checksums = given.filter_map(|field| {
        let algorithm = Algorithm::named(field.name.strip_prefix("Checksum")?);
        let checksum = algorithm.and_then(|algorithm| Checksum::parse(algorithm, field.text.trim()));
        Some(checksum.ok_or_else(|| format!("{} is not a supported checksum in base64", field.name)))
    });
    Ok(ListedPart { number, etag, checksums: checksums.collect::<Result<_, _>>()? })
}

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    fn field(&self, name: &str) -> Option<&str> {
        self.children.iter().find(|child| child.name == name).map(|child| child.text.as_str())
    }

    fn required(&self, name: &str) -> Result<&str, String> {
        self.field(name).ok_or_else(|| format!("{} lacks its {name}", self.name))
    }
}

/// Hands each child of the root to `visit`, with its own children. Nothing may nest deeper.
fn each_child(
    xml: &[u8],
    root: &str,
    mut visit: impl FnMut(Element) -> Result<(), String>,
) -> Result<(), String> {
    let mut reader = Reader::from_str(str::from_utf8(xml).map_err(|_| "it is not UTF-8")?);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element> = Vec::new();
    loop {
        let text = match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(start) => {
                let name = start.local_name().as_ref().to_owned();
                if open.len() == 3 || open.is_empty() && name != root {
                    return Err(format!("the element {name} is out of place"));
                }
                open.push(Element { name, ..Element::default() });
                continue;
            }
            Event::End(_) => {
                match (open.pop(), open.as_mut_slice()) {
                    (Some(child), [_]) => visit(child)?,
                    (Some(field), [_, child]) if child.children.len() < MAX_FIELDS => {
                        child.children.push(field)
                    }
                    (_, []) => return Ok(()),
                    _ => return Err(format!("an element has over {MAX_FIELDS} fields")),
                }
                continue;
            }
            Event::Text(text) => text.into_inner(),
            Event::CData(text) => text.into_inner(),
            Event::GeneralRef(reference) => resolve(&reference)?.into(),
            Event::DocType(_) => return Err("it has a document type".into()),
            Event::Eof => return Err(format!("it ends before {root} does")),
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => continue,
        };
        if let Some(element) = open.last_mut() {
            element.text.push_str(&text);
        }
    }
}

fn resolve(reference: &BytesRef) -> Result<String, String> {
    match reference.resolve_char_ref().map_err(|error| error.to_string())? {
        Some(character) => Ok(character.into()),
        None => {
            resolve_xml_entity(reference).map(String::from).ok_or_else(|| "it has an unknown entity".into())
        }
    }
}
