//! Credentials of every kind: checking those that a request brings, and issuing new ones.

mod authenticate;
mod delegate;
mod detour;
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
pub use detour::Detour;
pub(crate) use issuer::Issuer;
pub use issuer::{OidcClient, OidcSettings};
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
    issuers: Vec<Issuer>,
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
            issuers: config.oidc.iter().cloned().map(Issuer::new).collect::<Result<_>>()?,
            credential_lifetime: config.credential_lifetime,
        })
    }
}
