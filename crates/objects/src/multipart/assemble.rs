//! Joins the parts that a client lists into one object, without touching their bytes.

use etag::Md5;

use super::{Part, Upload};
use crate::content::{Content, Form};
use crate::{Algorithm, Checksum, Refusal, Staged};

/// The smallest part but the last, as on AWS.
const MIN_PART_SIZE: u64 = 5 << 20;

/// A part, as a request to complete an upload names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedPart {
    pub number: u32,
    /// Without quotes.
    pub etag: String,
    pub checksums: Vec<Checksum>,
}

/// What a request to complete an upload says of the object.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Completion {
    pub parts: Vec<ListedPart>,
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
}

/// The object that `completion` asks for, given the parts that were `uploaded`, in order.
pub fn assemble(upload: &Upload, uploaded: &[Part], completion: &Completion) -> Result<Staged, Refusal> {
    let parts = choose(uploaded, &completion.parts)?;
    let extents = parts.iter().flat_map(|part| part.content.extents.iter().copied()).collect();
    let content = Content { form: Form::Plain, extents, link: None };
    if completion.size.is_some_and(|size| size != content.len()) {
        return Err(Refusal::WrongSize(content.len()));
    }
    if let Some(sent) = &completion.checksum {
        let composite = upload.composite || sent.parts.is_some();
        if checksum(&parts, sent.algorithm, composite).is_none_or(|found| found.digest != sent.digest) {
            return Err(Refusal::BadDigest(sent.algorithm.name()));
        }
    }
    let mut md5 = Md5::default();
    parts.iter().for_each(|part| md5.update(&hex::decode(&part.etag).unwrap_or_default()));
    Ok(Staged {
        version: upload.id,
        size: content.len(),
        etag: format!("{}-{}", hex::encode(md5.finish()), parts.len()),
        checksums: checksum(&parts, upload.kept_algorithm(), upload.composite).into_iter().collect(),
        headers: upload.headers.clone(),
        content,
        new_blob: None,
    })
}

fn choose<'a>(uploaded: &'a [Part], listed: &[ListedPart]) -> Result<Vec<&'a Part>, Refusal> {
    if listed.is_empty() || !listed.is_sorted_by(|a, b| a.number < b.number) {
        return Err(Refusal::InvalidPartOrder);
    }
    let find = |listed: &ListedPart| {
        let at = uploaded.binary_search_by_key(&listed.number, |part| part.number).ok();
        at.and_then(|at| uploaded.get(at))
            .filter(|part| part.etag == listed.etag)
            .filter(|part| listed.checksums.iter().all(|checksum| part.checksums.contains(checksum)))
            .ok_or(Refusal::InvalidPart(listed.number))
    };
    let parts = listed.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    match parts.iter().rev().skip(1).rfind(|part| part.size() < MIN_PART_SIZE) {
        Some(small) => Err(Refusal::PartTooSmall(small.number)),
        None => Ok(parts),
    }
}

/// The object's checksum, if each part has one of `algorithm`.
fn checksum(parts: &[&Part], algorithm: Algorithm, composite: bool) -> Option<Checksum> {
    let each = parts.iter().map(|part| {
        Some((part.checksums.iter().find(|checksum| checksum.algorithm == algorithm)?, part.size()))
    });
    let each = each.collect::<Option<Vec<_>>>()?;
    let whole =
        if composite { Checksum::composite(algorithm, &each) } else { Checksum::combined(algorithm, &each)? };
    Some(whole.with_parts(&each))
}
