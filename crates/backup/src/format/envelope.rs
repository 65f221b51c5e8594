//! Encrypts a file of records, and keeps one flipped bit from costing more than one small object.
//!
//! A file is a head, the payload, the head again, the head's length and a checksum. The head holds the records,
//! compressed and encrypted. The payload holds small blobs, which are ciphertext already and authenticate themselves.

use std::io::Read;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use blob::{KeyRing, MasterKey};
use bytes::Bytes;
use zeroize::Zeroizing;

use super::{Block, ChunkId, names};
use crate::{Error, Location, Result};

const MAGIC: &[u8; 6] = b"FLOEBK";
const VERSION: u16 = 2;
const KEY_ID_LEN: usize = 8;
/// The magic, the version, the key's id, the nonce, and the length of what follows.
const PREFIX_LEN: usize = MAGIC.len() + 2 + KEY_ID_LEN + NONCE_LEN + 4;
/// Above any block that is written, so that a file cannot exhaust memory.
const MAX_TEXT_BYTES: u64 = 512 << 20;
const COMPRESSION_LEVEL: i32 = 1;

/// The keys of a backup, which all come from the master key and those that it has replaced.
pub(crate) struct Keys {
    pub(crate) master: MasterKey,
    pub(crate) retired: Vec<MasterKey>,
    pub(crate) blobs: KeyRing,
    current: FileKey,
    earlier: Vec<FileKey>,
    naming: hmac::Key,
}

struct FileKey {
    id: [u8; KEY_ID_LEN],
    cipher: LessSafeKey,
}

/// A file that could be read.
pub(crate) struct Opened {
    pub(crate) block: Block,
    /// False if some of its bytes have changed. The records are authentic all the same.
    pub(crate) intact: bool,
}

enum Unreadable {
    Malformed,
    UnknownKey,
    Newer(u16),
}

impl FileKey {
    fn of(master: &MasterKey) -> Result<Self> {
        let (key, mut id) = (Zeroizing::new(master.derive("floeberg backup files v2")), [0; KEY_ID_LEN]);
        id.copy_from_slice(&master.derive("floeberg backup key id v2")[..KEY_ID_LEN]);
        let key = UnboundKey::new(&AES_256_GCM_SIV, key.as_ref()).map_err(blob::Error::from)?;
        Ok(Self { id, cipher: LessSafeKey::new(key) })
    }
}

impl Keys {
    pub(crate) fn new(master: MasterKey, retired: Vec<MasterKey>) -> Result<Self> {
        Ok(Self {
            blobs: KeyRing::with_retired(&master, &retired)?,
            current: FileKey::of(&master)?,
            earlier: retired.iter().map(FileKey::of).collect::<Result<_>>()?,
            naming: hmac::Key::new(hmac::HMAC_SHA256, &master.derive("floeberg backup names v2")),
            master,
            retired,
        })
    }

    /// The keys that `master` opens at a location. If their file is lost, those of the newest points still work.
    pub(crate) async fn fetch(location: &Location, master: &MasterKey) -> Result<Self> {
        let keys = Self::new(master.clone(), Vec::new())?;
        let name = keys.file_name();
        let retired = match location.get(&name).await?.map(|bytes| keys.open(&name, &bytes)) {
            Some(Ok(mut opened)) => opened.block.take_retired_keys()?,
            None | Some(Err(Error::Damaged { .. })) => None,
            Some(Err(error)) => return Err(error),
        };
        retired.map_or(Ok(keys), |sealed| {
            Self::new(master.clone(), KeyRing::new(master)?.open_masters(&sealed)?)
        })
    }

    /// The name and the bytes of the file that [`Keys::fetch`] reads.
    pub(crate) fn file(&self) -> Result<(String, Bytes)> {
        let (name, block) =
            (self.file_name(), Block::of_retired_keys(self.blobs.seal_masters(&self.retired)?));
        let bytes = self.seal(&name, &block.encode()?)?;
        Ok((name, bytes))
    }

    fn file_name(&self) -> String {
        format!("{}/{}", names::KEYS, hex::encode(self.current.id))
    }

    /// The same for the same content and `salt`, and meaningless to anyone without the key.
    pub(crate) fn chunk_id(&self, salt: &[u8], (text, payload): &(Vec<u8>, Vec<u8>)) -> ChunkId {
        let mut context = hmac::Context::with_key(&self.naming);
        // A small blob never changes under its id, so the payload's checksum only has to tell a damaged one.
        [salt, text, &checksum(payload)].iter().for_each(|part| context.update(part));
        let mut id = [0; 16];
        id.copy_from_slice(&context.sign().as_ref()[..16]);
        ChunkId::from_bytes(id)
    }

    /// The file for an encoded block. It opens under `name` only.
    pub(crate) fn seal(&self, name: &str, (text, payload): &(Vec<u8>, Vec<u8>)) -> Result<Bytes> {
        let (mut sealed, mut nonce) = (zstd::bulk::compress(text, COMPRESSION_LEVEL)?, [0; NONCE_LEN]);
        blob::fill_random(&mut nonce)?;
        let len = u32::try_from(sealed.len() + AES_256_GCM_SIV.tag_len()).map_err(|_| blob::Error::Cipher)?;
        let mut head =
            [&MAGIC[..], &VERSION.to_be_bytes(), &self.current.id, &nonce, &len.to_be_bytes()].concat();
        let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), associated(&head, name));
        self.current.cipher.seal_in_place_append_tag(nonce, aad, &mut sealed).map_err(blob::Error::from)?;
        head.append(&mut sealed);
        let mut file = Vec::with_capacity(2 * head.len() + payload.len() + 8);
        [&head, payload, &head].iter().for_each(|part| file.extend_from_slice(part));
        file.extend_from_slice(&(len + PREFIX_LEN as u32).to_be_bytes());
        file.extend_from_slice(&checksum(&file));
        Ok(file.into())
    }

    /// Reads a file from whichever of its heads is authentic.
    pub(crate) fn open(&self, name: &str, file: &Bytes) -> Result<Opened> {
        let intact = is_intact(file);
        let opened = self.open_head(name, file).or_else(|first| {
            let second =
                second_head(file).ok_or(Unreadable::Malformed).and_then(|head| self.open_head(name, head));
            second.map_err(|_| first)
        });
        let (compressed, head_len) = opened.map_err(|cause| match cause {
            Unreadable::UnknownKey if intact => Error::WrongKey,
            Unreadable::Newer(version) if intact => Error::Refused(format!(
                "the backup has format version {version}, and this release knows up to {VERSION}: upgrade Floeberg"
            )),
            _ => Error::damaged(name, "is truncated or damaged"),
        })?;
        let mut text = Vec::new();
        zstd::Decoder::with_buffer(compressed.as_slice())?.take(MAX_TEXT_BYTES).read_to_end(&mut text)?;
        Ok(Opened { block: Block::decode(&text, file.get(head_len..).unwrap_or_default())?, intact })
    }

    /// The plaintext of the head at the start of `bytes`, and the head's length.
    fn open_head(&self, name: &str, bytes: &[u8]) -> Result<(Vec<u8>, usize), Unreadable> {
        let (prefix, rest) = bytes.split_at_checked(PREFIX_LEN).ok_or(Unreadable::Malformed)?;
        let fields = || {
            let (version, rest) = prefix.strip_prefix(MAGIC)?.split_first_chunk()?;
            let (id, rest) = rest.split_first_chunk::<KEY_ID_LEN>()?;
            let (nonce, len) = rest.split_first_chunk()?;
            Some((u16::from_be_bytes(*version), id, *nonce, u32::from_be_bytes(*len.first_chunk()?) as usize))
        };
        let (version, id, nonce, len) = fields().ok_or(Unreadable::Malformed)?;
        if version > VERSION {
            return Err(Unreadable::Newer(version));
        }
        let key = self.earlier.iter().chain([&self.current]).find(|key| key.id == *id);
        let cipher = &key.ok_or(Unreadable::UnknownKey)?.cipher;
        let mut sealed = rest.get(..len).ok_or(Unreadable::Malformed)?.to_vec();
        let plain =
            cipher.open_in_place(Nonce::assume_unique_for_key(nonce), associated(prefix, name), &mut sealed);
        let plain_len = plain.map_err(|_| Unreadable::Malformed)?.len();
        sealed.truncate(plain_len);
        Ok((sealed, PREFIX_LEN + len))
    }
}

/// Whether a file has the bytes that were written. This needs no key, and so finds accidents only.
pub(crate) fn is_intact(file: &[u8]) -> bool {
    file.starts_with(MAGIC) && file.split_last_chunk().is_some_and(|(body, sum)| checksum(body) == *sum)
}

/// Whether a file that starts so is of this format. One of format 1 starts with a line of text.
pub(crate) fn is_envelope(start: &[u8]) -> bool {
    !start.starts_with(b"Floeberg")
}

fn second_head(file: &[u8]) -> Option<&[u8]> {
    let (body, len) = file.split_last_chunk::<4>()?.0.split_last_chunk()?;
    body.get(body.len().checked_sub(u32::from_be_bytes(*len) as usize)?..)
}

fn associated(prefix: &[u8], name: &str) -> Aad<Vec<u8>> {
    Aad::from([prefix, names::role(name).as_bytes()].concat())
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) as u32).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use store::Cell;
    use uuid::Uuid;

    use super::*;

    fn keys() -> Keys {
        Keys::new(MasterKey::generate().unwrap(), Vec::new()).unwrap()
    }

    fn sample(keys: &Keys) -> Bytes {
        let mut block = Block::default();
        block.push("meta", vec![Cell::Bytes(b"a secret name".into()), Cell::Int(7)]);
        block.push_small(Uuid::from_u128(1), vec![1; 40]);
        block.push_small(Uuid::from_u128(2), vec![2; 40]);
        keys.seal("chunks/a", &block.encode().unwrap()).unwrap()
    }

    #[test]
    fn a_flipped_bit_is_noticed_and_costs_at_most_one_small_blob() {
        let keys = keys();
        let file = sample(&keys);
        let whole = keys.open("chunks/a", &file).unwrap();
        assert!(whole.intact);
        for at in 0..file.len() {
            let mut flipped = file.to_vec();
            flipped[at] ^= 1 << (at % 8);
            let Opened { block, intact } = keys.open("chunks/a", &flipped.into()).unwrap();
            assert!(!intact, "byte {at}");
            assert_eq!(block.sections, whole.block.sections, "byte {at}");
            assert!(block.small.iter().any(|small| whole.block.small.contains(small)), "byte {at}");
            assert!(
                !keys.open("chunks/a", &file.slice(..at)).is_ok_and(|opened| opened.intact),
                "cut at {at}"
            );
        }
    }

    #[test]
    fn a_file_opens_under_its_own_name_and_key_only() {
        let own = keys();
        let file = sample(&own);
        assert!(matches!(own.open("chunks/b", &file), Err(Error::Damaged { .. })));
        assert!(matches!(keys().open("chunks/a", &file), Err(Error::WrongKey)));
        let rotated = Keys::new(MasterKey::generate().unwrap(), vec![own.master]).unwrap();
        assert!(rotated.open("chunks/a", &file).is_ok());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let keys = keys();
        let mut file = [&MAGIC[..], &(VERSION + 1).to_be_bytes(), &[0; 100]].concat();
        file.extend_from_slice(&checksum(&file));
        let refusal = keys.open("chunks/a", &file.into()).err().unwrap().to_string();
        assert!(refusal.contains("upgrade Floeberg"), "{refusal}");
    }
}
