//! Identity, policies and sessions: who is calling, and what they may do.
//!
//! [`Sessions`] turns a request's credentials into a [`Caller`]. The [`Authorizer`] judges what that caller asks
//! for, and for a table gives a [`Permit`]. [`Iam`] and [`Accounts`] manage the principals.

mod accounts;
mod authorize;
mod bootstrap;
mod cache;
mod caller;
mod directory;
pub mod grant;
mod iam;
mod permit;
mod resource_policy;
mod seen;
mod sessions;
mod stored;
mod vault;

use std::sync::Arc;
use std::time::Duration;

pub use accounts::{Accounts, authorize_operator, authorize_operator_read};
pub use auth::policy::{Action, REPLICATION_SERVICE};
pub use authorize::{Authorizer, Resource, WRITE_ROWS};
use blob::MasterKey;
pub use caller::{Caller, Origin};
pub use iam::{Described, EntityName, Iam, NewEntity, PolicyVersion, Scope};
pub use permit::Permit;
use records::log::ChangeLog;
use records::{Clock, Result};
pub use resource_policy::ResourcePolicy;
pub use seen::Seen;
pub use sessions::{
    BearerToken, Detour, OidcClient, OidcSettings, ReplicationSource, RoleSession, SessionRequest, Sessions,
    Signed,
};
use store::Store;
pub use stored::account::lock as lock_account;
pub use stored::entity::is_principal;
pub use stored::{Account, Entity, EntityKind, KeyRecord, Text};
pub use vault::AccessKey;

use crate::directory::Directory;
use crate::vault::Vault;

/// What access control is opened on.
pub struct Config<'a> {
    pub store: Store,
    pub clock: Clock,
    pub log: Arc<ChangeLog>,
    pub master_key: &'a MasterKey,
    /// Earlier master keys, oldest first. Some secrets may still be encrypted under them.
    pub retired_keys: &'a [MasterKey],
    /// How long bearer tokens and vended credentials last.
    pub credential_lifetime: Duration,
    pub oidc: Vec<OidcSettings>,
}

/// The parts of access control.
pub struct Access {
    pub sessions: Arc<Sessions>,
    pub authorizer: Arc<Authorizer>,
    pub iam: Iam,
    pub accounts: Arc<Accounts>,
}

impl Access {
    /// Opens the parts, and on the first start makes the first account.
    pub async fn open(config: Config<'_>) -> Result<Self> {
        let Config { store, clock, .. } = &config;
        let vault = Arc::new(Vault::new(config.master_key, config.retired_keys)?);
        let directory = Arc::new(Directory::new(&config, vault.clone()));
        let authorizer =
            Arc::new(Authorizer { store: store.clone(), clock: clock.clone(), directory: directory.clone() });
        let sessions = Arc::new(Sessions::new(&config, directory.clone(), authorizer.clone())?);
        let accounts = Arc::new(Accounts {
            store: store.clone(),
            clock: clock.clone(),
            vault: vault.clone(),
            directory: directory.clone(),
        });
        accounts.create_first_account().await?;
        let iam = Iam {
            store: config.store,
            clock: config.clock,
            vault,
            directory,
            authorizer: authorizer.clone(),
        };
        Ok(Self { sessions, authorizer, iam, accounts })
    }
}
