//! Access keys.

use catalog::access::{Entity, KeyRecord};
use catalog::{Error, Result};

use super::{done, shapes};
use crate::query::{Call, Xml};

pub(super) async fn create(call: Call<'_>) -> Result<Xml> {
    let (user, key) = call.catalog.iam.create_access_key(call.caller, call.user_or_self()).await?;
    let record = KeyRecord { id: key.id, active: true, created_at: call.catalog.now() };
    Ok(Xml::default().nest("AccessKey", shape(&user, &record).text("SecretAccessKey", key.secret.expose())))
}

pub(super) async fn list(call: Call<'_>) -> Result<Xml> {
    let (user, keys) = call.catalog.iam.list_access_keys(call.caller, call.user_or_self()).await?;
    let by_age = |key: &KeyRecord| format!("{:020}{}", key.created_at, key.id);
    shapes::listing(call.form, "AccessKeyMetadata", keys, by_age, |key| shape(&user, key))
}

pub(super) async fn update(call: Call<'_>) -> Result<Xml> {
    let active = match call.form.required("Status")? {
        "Active" => true,
        "Inactive" => false,
        other => return Err(Error::Invalid(format!("Status must be Active or Inactive, not {other:?}"))),
    };
    let id = call.form.required("AccessKeyId")?;
    call.catalog.iam.set_access_key_active(call.caller, call.user_or_self(), id, active).await.map(done)
}

pub(super) async fn delete(call: Call<'_>) -> Result<Xml> {
    let id = call.form.required("AccessKeyId")?;
    call.catalog.iam.delete_access_key(call.caller, call.user_or_self(), id).await.map(done)
}

fn shape(user: &Entity, key: &KeyRecord) -> Xml {
    Xml::default()
        .text("UserName", &user.name)
        .text("AccessKeyId", &key.id)
        .text("Status", if key.active { "Active" } else { "Inactive" })
        .time("CreateDate", key.created_at)
}
