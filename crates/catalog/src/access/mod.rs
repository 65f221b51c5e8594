//! Who is calling, and what they may do: keys, tokens, IAM entities and the one decision point.

mod accounts;
mod authenticate;
mod authorize;
mod bootstrap;
mod cache;
mod caller;
mod directory;
mod grants;
mod iam;
mod issuer;
mod offers;
mod records;
mod sessions;
mod sign_in;
mod tokens;
mod vault;

pub use self::accounts::authorize_operator;
pub(crate) use self::records::account::lock as lock_account;
pub use auth::policy::Action;
pub use authenticate::{AuthFailure, Signed};
pub use authorize::Resource;
pub use caller::{Caller, Origin};
pub use grants::PolicyHolder;
pub use iam::{Described, EntityName, NewEntity, PolicyVersion, Scope};
pub use issuer::OidcSettings;
pub use records::{Account, Entity, EntityKind, KeyRecord, Text};
pub use sessions::{RoleSession, SessionRequest};
pub use tokens::BearerToken;
pub use vault::AccessKey;

use auth::sigv4::SigningKeys;
use auth::token::TokenKey;
use blob::MasterKey;

use crate::{Catalog, Error, Result};

/// The catalog's keys, and what it remembers of principals and policies.
pub(crate) struct Access {
    vault: vault::Vault,
    tokens: TokenKey,
    signing_keys: SigningKeys,
    directory: directory::Directory,
    issuer: Option<issuer::Issuer>,
}

impl Access {
    pub(crate) fn new(
        master_key: &MasterKey,
        retired: &[MasterKey],
        oidc: Option<OidcSettings>,
    ) -> Result<Self> {
        Ok(Self {
            vault: vault::Vault::new(master_key, retired)?,
            tokens: TokenKey::new(&master_key.derive("floeberg tokens v1")),
            signing_keys: SigningKeys::default(),
            directory: directory::Directory::default(),
            issuer: oidc.map(issuer::Issuer::new).transpose()?,
        })
    }
}

impl Catalog {
    /// Writes something that decisions rest on. This node sees the change at once, even if the write's
    /// outcome is unknown.
    pub(crate) async fn write_access<T, F>(&self, body: F) -> Result<T>
    where
        F: FnMut(&mut store::Tx) -> Result<T, Error> + Send + 'static,
        T: Send + 'static,
    {
        let written = self.store.write(body).await;
        self.forget_access();
        written
    }

    /// Encrypts under the current master key each secret that is under a retired one, and counts them.
    pub(crate) async fn reseal_secrets(&self) -> Result<u64> {
        let catalog = self.clone();
        let reseal = move |tx: &mut store::Tx| {
            records::key::change_secrets(tx, |id, principal, sealed| {
                catalog.access.vault.reseal(id, principal, sealed)
            })
        };
        self.write_access(reseal).await
    }

    /// Makes this node read keys, policies and tags anew.
    pub(crate) fn forget_access(&self) {
        self.access.directory.forget();
    }
}
