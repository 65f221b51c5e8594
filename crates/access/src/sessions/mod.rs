//! Credentials of every kind: checking those that a request brings, and issuing new ones.

mod authenticate;
mod delegate;
mod issuer;
mod roles;
mod sign_in;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use auth::sigv4::SigningKeys;
use auth::token::TokenKey;
pub use authenticate::Signed;
pub use delegate::ReplicationSource;
pub(crate) use issuer::Issuer;
pub use issuer::OidcSettings;
use records::{Clock, Result};
pub use roles::{RoleSession, SessionRequest};
use store::Store;
pub use tokens::BearerToken;
pub(crate) use tokens::Claims;

use crate::directory::Directory;
use crate::{Authorizer, Config};

/// Authenticates callers, and issues tokens, role sessions and vended credentials.
pub struct Sessions {
    store: Store,
    clock: Clock,
    directory: Arc<Directory>,
    authorizer: Arc<Authorizer>,
    tokens: TokenKey,
    signing_keys: SigningKeys,
    issuer: Option<Issuer>,
    credential_lifetime: Duration,
}

impl Sessions {
    pub(crate) fn new(
        config: &Config<'_>,
        directory: Arc<Directory>,
        authorizer: Arc<Authorizer>,
    ) -> Result<Self> {
        Ok(Self {
            store: config.store.clone(),
            clock: config.clock.clone(),
            directory,
            authorizer,
            tokens: TokenKey::new(&config.master_key.derive("floeberg tokens v1")),
            signing_keys: SigningKeys::default(),
            issuer: config.oidc.clone().map(Issuer::new).transpose()?,
            credential_lifetime: config.credential_lifetime,
        })
    }
}
