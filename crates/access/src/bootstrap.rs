//! What the first start makes: an account, its root key, and the built-in managed policies.

use records::log::{Author, Verb};
use records::{Error, FIRST_ACCOUNT, Result};
use store::{Tx, params};

use crate::stored::text::{self, Family};
use crate::stored::{Entity, EntityKind, account, entity, key};
use crate::{AccessKey, Accounts, vault};

/// The account of the built-in policies, which have the ARNs that they have on AWS.
pub(crate) const BUILT_IN: &str = "aws";

const BUILT_IN_POLICIES: [(&str, &[&str]); 5] = [
    ("AdministratorAccess", &["*"]),
    ("AmazonS3TablesFullAccess", &["s3tables:*"]),
    ("AmazonS3TablesReadOnlyAccess", &["s3tables:Get*", "s3tables:List*"]),
    ("IAMFullAccess", &["iam:*"]),
    ("IAMReadOnlyAccess", &["iam:Get*", "iam:List*"]),
];

const READ_ROOT_KEY: &str = "SELECT value FROM meta WHERE name = 'root_key'";
const MAX_SECRET_BYTES: usize = 1024;

impl Accounts {
    /// Does nothing after the first start.
    pub(crate) async fn create_first_account(&self) -> Result<()> {
        let now = self.clock.now();
        let create = move |tx: &mut Tx| {
            if !account::insert(tx, FIRST_ACCOUNT, "default", now)? {
                return Ok(());
            }
            account::insert(tx, BUILT_IN, BUILT_IN, now)?;
            for (name, actions) in BUILT_IN_POLICIES {
                let policy = Entity::new(vault::new_id("ANPA")?, BUILT_IN, EntityKind::Policy, name, now);
                let statement = serde_json::json!({"Effect": "Allow", "Action": actions, "Resource": "*"});
                let document = serde_json::json!({"Version": "2012-10-17", "Statement": [statement]});
                entity::insert(tx, &policy)?;
                text::set(
                    tx,
                    &policy.id,
                    Family::Version,
                    &text::version_name(1),
                    &document.to_string(),
                    now,
                )?;
            }
            Ok(())
        };
        self.store.write(create).await
    }

    /// Whether [`Self::set_root_key`] was ever called on this database.
    pub async fn has_root_key(&self) -> Result<bool> {
        self.store.read(|tx| Ok(tx.exists(READ_ROOT_KEY, &[])?)).await
    }

    /// Gives the first account's root this key, in place of the one that was last set this way. Setting the
    /// same key again changes nothing, so a key that was revoked stays revoked.
    pub async fn set_root_key(&self, root: &AccessKey) -> Result<()> {
        self.put_root_key(root, true).await.map(drop)
    }

    /// The key that was last set so, unless it has been revoked. A restored server has no other record of it.
    pub async fn root_key(&self) -> Result<Option<AccessKey>> {
        let read = |tx: &mut Tx| {
            let mark: String = tx.value(READ_ROOT_KEY, &[])?.unwrap_or_default();
            let id = mark.split(' ').next().unwrap_or_default().to_owned();
            Ok::<_, Error>(
                key::active(tx, &id)?
                    .filter(|(owner, _)| owner == FIRST_ACCOUNT)
                    .map(|(_, sealed)| (id, sealed)),
            )
        };
        let Some((id, sealed)) = self.store.read(read).await? else { return Ok(None) };
        Ok(Some(AccessKey { secret: self.vault.open(&id, FIRST_ACCOUNT, sealed)?, id }))
    }

    /// Sets the root key unless another node was first, and says whether it did.
    pub async fn offer_root_key(&self, root: &AccessKey) -> Result<bool> {
        self.put_root_key(root, false).await
    }

    async fn put_root_key(&self, root: &AccessKey, replaces: bool) -> Result<bool> {
        if !key::is_id(&root.id) {
            let rule = "1 to 128 letters, digits or any of _-.@";
            return Err(Error::Invalid(format!("The root access key id must be {rule}")));
        }
        if !(1..=MAX_SECRET_BYTES).contains(&root.secret.expose().len()) {
            return Err(Error::Invalid(format!(
                "The root secret key must be 1 to {MAX_SECRET_BYTES} bytes long"
            )));
        }
        let mark = format!("{} {}", root.id, self.vault.fingerprint(&root.secret));
        // Every start comes here, also on a disk that takes no write.
        if self.store.read(|tx| tx.value::<String>(READ_ROOT_KEY, &[])).await?.as_ref() == Some(&mark) {
            return Ok(false);
        }
        let (id, sealed, now) = (root.id.clone(), self.vault.seal(root, FIRST_ACCOUNT)?, self.clock.now());
        self.directory
            .write(move |tx| {
                // Nodes that start together take turns.
                entity::lock(tx, FIRST_ACCOUNT)?;
                let earlier: String = tx.value(READ_ROOT_KEY, &[])?.unwrap_or_default();
                if earlier == mark || !(replaces || earlier.is_empty()) {
                    return Ok((false, None));
                }
                key::delete(tx, earlier.split(' ').next().unwrap_or_default(), FIRST_ACCOUNT)?;
                key::delete(tx, &id, FIRST_ACCOUNT)?;
                key::insert(tx, &id, FIRST_ACCOUNT, &sealed, now)?;
                let sql = "INSERT INTO meta (name, value) VALUES ('root_key', ?1) \
                       ON CONFLICT (name) DO UPDATE SET value = excluded.value";
                tx.execute(sql, params![mark.as_bytes()])?;
                let change = Entity::root(FIRST_ACCOUNT, 0).change(Author::job("start"), Verb::CreateKey);
                Ok((true, Some(change.with("key", &id))))
            })
            .await
    }
}
