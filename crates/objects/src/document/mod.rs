//! Metadata documents: compressed, and mostly stored as what they add to an earlier one.
//!
//! A commit changes a few hundred bytes of a document that may have megabytes. So a document is either whole, or a
//! patch on a whole one, its base, whose blob it shares. A patch never rests on another: reading takes two blobs at
//! most, and each patch repeats the changes of those before it. A new base is stored once the patches on the last
//! one add up to the document's size, which is when that costs least.

pub(crate) mod compression;
mod lineage;
mod patch;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::lineage::{Lineage, Revision};
use self::patch::Patch;
use crate::content::{Content, Extent, Form};
use crate::digests::opaque_etag;
use crate::stage::staged;
use crate::{ByteStream, Error, Objects, Readable, Staged, blocking};

/// The largest compressed document that is kept in the store.
const INLINE_DOCUMENT: usize = 1 << 20;

impl Objects {
    /// Takes in a metadata document, and gives what the next [`Revision`] needs. Its ETag has the form of a multipart
    /// upload's, which tells clients that it is no MD5: hashing would cost a commit more than all the rest.
    pub async fn stage_document(
        &self,
        json: Bytes,
        revision: Option<Revision>,
    ) -> Result<(Staged, Arc<Lineage>), Error> {
        let (objects, size) = (self.clone(), json.len());
        let seal = move || match revision.and_then(|revision| revision.lineage_of(&json)) {
            Some(lineage) => objects.seal_patch(&json, lineage),
            None => objects.seal_whole(&json),
        };
        let (mut document, lineage) = if size <= compression::QUICK { seal() } else { blocking(seal).await }?;
        document.size = size as u64;
        document.etag = opaque_etag(document.version);
        document.headers.0.insert("content-type".into(), "application/json".into());
        Ok((document, Arc::new(lineage)))
    }

    fn seal_whole(&self, json: &[u8]) -> Result<(Staged, Lineage), Error> {
        let packed = compression::compress(json, compression::DOCUMENT_LEVEL)?;
        let blob = if packed.len() <= INLINE_DOCUMENT {
            self.seal_inline(&packed)?
        } else {
            let (mut writer, blob) = self.create_in_storage()?;
            writer.write(&packed)?;
            writer.finish()?;
            blob
        };
        let base = Extent { blob: blob.id, len: packed.len() as u64 };
        let mut document = staged(blob, base.len);
        document.content.form = Form::Compressed;
        Ok((document, Lineage::of_whole(base, json.len())))
    }

    fn seal_patch(&self, json: &[u8], lineage: Lineage) -> Result<(Staged, Lineage), Error> {
        let patch = patch::encode(lineage.base.blob, &lineage.runs, json);
        let packed = compression::compress(&patch, compression::PATCH_LEVEL)?;
        let mut document = staged(self.seal_inline(&packed)?, packed.len() as u64);
        document.content.form = Form::Patched;
        document.content.extents.insert(0, lineage.base);
        Ok((document, lineage))
    }

    /// A range of a document that is stored as a patch. Only the patch is held whole.
    pub(crate) fn read_patched(&self, object: Readable, range: Range<u64>) -> ByteStream {
        let objects = self.clone();
        let opened = async move {
            let &[base, patch] = object.content.extents.as_slice() else { return Err(patch::MISFIT) };
            let part = |extent| {
                let content = Content { form: Form::Plain, extents: vec![extent], link: None };
                Readable { size: extent.len, content, known: object.known.clone() }
            };
            let packed = objects.read_plain(part(patch)).await?;
            let patch = Patch::parse(compression::decompress_small(&packed, patch::MAX_LEN)?, base.blob)?;
            let base = objects.read_stored(part(base), 0..u64::MAX);
            patch.apply(base, object.size, range)
        };
        stream::once(opened).try_flatten().boxed()
    }
}
