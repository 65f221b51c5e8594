//! What happens once in a database's life.

use store::{Store, Tx, params};

use crate::{Bucket, DEFAULT_BUCKET, DEFAULT_REGION, Error, FIRST_ACCOUNT, Result};
use records::bucket;

const READ_REGION: &str = "SELECT value FROM meta WHERE name = 'region'";

/// The server's region. The first start fixes it and makes the default table bucket there: under
/// another region, every table that is named without one would seem to be gone.
pub(crate) async fn settle_region(store: &Store, wanted: Option<&str>, now: i64) -> Result<String> {
    let first = wanted.unwrap_or(DEFAULT_REGION).to_owned();
    let settle = move |tx: &mut Tx| {
        let mark = "INSERT INTO meta (name, value) VALUES ('region', ?1) ON CONFLICT DO NOTHING";
        if tx.execute(mark, params![first.as_bytes()])? == 1 {
            bucket::insert(
                tx,
                &Bucket::new(FIRST_ACCOUNT.into(), first.clone(), DEFAULT_BUCKET.into()),
                now,
            )?;
        }
        Ok::<_, Error>(tx.value::<String>(READ_REGION, &[])?.unwrap_or_default())
    };
    let region = store.write(settle).await?;
    match wanted {
        Some(wanted) if wanted != region => Err(Error::Invalid(format!(
            "The region cannot become {wanted}: the first start made it {region}"
        ))),
        _ => Ok(region),
    }
}
