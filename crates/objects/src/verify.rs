use futures_util::TryStreamExt;

use crate::checksum::Hasher;
use crate::{Error, Object, Objects, blobs};

impl Objects {
    /// Checks that each blob of `object` is there, has its length, and has a key that opens. With
    /// `deep`, also reads every byte and compares the object's checksum.
    pub async fn verify(&self, object: &Object, deep: bool) -> Result<(), Error> {
        if let Some(link) = &object.content.link {
            self.verify_link(link).await?;
        }
        for extent in object.content.extents.iter().copied() {
            let located = self.store.read(move |tx| blobs::locate(tx, extent.blob)).await?;
            self.keys.open(extent.blob, &located.wrapped_key)?;
            let len = match located.inline {
                Some(stored) => stored.len() as u64,
                None => self.on_storage(move |storage| storage.len(extent.blob)).await?,
            };
            if len != blob::stored_len(extent.len) {
                return Err(
                    blob::Error::Damaged { id: extent.blob, reason: "it has the wrong length" }.into()
                );
            }
        }
        if deep { self.verify_bytes(object).await } else { Ok(()) }
    }

    async fn verify_bytes(&self, object: &Object) -> Result<(), Error> {
        let whole = object.checksum.as_ref().filter(|checksum| checksum.parts.is_none());
        let mut hasher = whole.map(|checksum| Hasher::new(checksum.algorithm));
        let mut chunks = Self { repairs: false, ..self.clone() }.read(object, 0..object.size);
        while let Some(chunk) = chunks.try_next().await? {
            hasher.iter_mut().for_each(|hasher| hasher.update(&chunk));
        }
        if hasher.map(|hasher| hasher.finish().digest).as_ref() != whole.map(|checksum| &checksum.digest) {
            return Err(Error::Damaged("it does not match its checksum"));
        }
        Ok(())
    }
}
