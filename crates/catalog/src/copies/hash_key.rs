//! The key with which an account's values are hashed. It is stored as an object that no table has, so it is encrypted,
//! backed up and rewrapped like any other.

use aws_lc_rs::hmac;
use bytes::Bytes;
use objects::{Objects, index};
use store::{Store, Tx};
use uuid::Uuid;

use crate::Result;

const HOLDER: Uuid = Uuid::nil();

/// It is made when it is first wanted.
pub(super) async fn of_account(
    store: &Store,
    objects: &Objects,
    account: &str,
    now: i64,
) -> Result<hmac::Key> {
    loop {
        let (name, wanted) = (account.to_owned(), account.to_owned());
        if let Some(stored) = store.read(move |tx| index::get(tx, HOLDER, &wanted)).await? {
            return Ok(hmac::Key::new(hmac::HMAC_SHA256, &objects.read_all(&stored).await?));
        }
        let mut key = vec![0; 32];
        blob::fill_random(&mut key).map_err(objects::Error::from)?;
        let staged = objects.stage_paced(futures_util::stream::iter([Ok(Bytes::from(key))])).await?;
        let create =
            move |tx: &mut Tx| index::create_missing(tx, HOLDER, [(name.as_str(), &staged)], now).map(drop);
        store.write(create).await?;
    }
}
