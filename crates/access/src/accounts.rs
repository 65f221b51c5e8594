//! Accounts. Only the root of the first account manages them.

use std::sync::Arc;

use auth::policy::is_account_id;
use records::log::{Author, Change, Verb};
use records::{Clock, Error, FIRST_ACCOUNT, Result, audit};
use store::{Store, Tx};
use uuid::Uuid;

use crate::directory::Directory;
use crate::iam::check_name;
use crate::stored::{Account, account, entity, key};
use crate::vault::Vault;
use crate::{AccessKey, Caller, Entity};

const MAX_NAME_CHARS: usize = 64;

/// Accounts, and the keys of their roots.
pub struct Accounts {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) vault: Arc<Vault>,
    pub(crate) directory: Arc<Directory>,
}

impl Accounts {
    /// Makes an account, with a random id unless one is given, and a key for its root.
    pub async fn create_account(
        &self,
        caller: &Caller,
        name: &str,
        id: Option<&str>,
    ) -> Result<(Account, AccessKey)> {
        authorize_operator(caller)?;
        check_name("account", name, MAX_NAME_CHARS)?;
        let random = || format!("{:012}", Uuid::new_v4().as_u64_pair().1 % 1_000_000_000_000);
        let account = Account {
            id: id.map_or_else(random, Into::into),
            name: name.into(),
            created_at: self.clock.now(),
        };
        if !is_account_id(&account.id) || is_account_id(name) {
            return Err(Error::Invalid("An account's id is twelve digits, and its name is not".into()));
        }
        let root = AccessKey::generate()?;
        let (key_id, sealed) = (root.id.clone(), self.vault.seal(&root, &account.id)?);
        let change = account_change(caller.author(), Verb::Create, &account.id)
            .with("name", name)
            .with("key", &key_id);
        let create = move |tx: &mut Tx| {
            let Account { id, name, created_at } = &account;
            if !account::insert(tx, id, name, *created_at)? {
                return Err(Error::Exists(format!("The name {name} or the id {id} is taken")));
            }
            key::insert(tx, &key_id, id, &sealed, *created_at).map(|()| account.clone())
        };
        Ok((self.directory.write_one(change, create).await?, root))
    }

    /// Every account, by id.
    pub async fn list_accounts(&self, caller: &Caller) -> Result<Vec<Account>> {
        authorize_operator_read(caller)?;
        self.store.scan(account::all).await
    }

    /// Replaces every key of an account's root by a new one, for when they are lost or leaked.
    pub async fn reset_account_key(&self, caller: &Caller, id_or_name: &str) -> Result<(Account, AccessKey)> {
        let account = self.other_account(caller, id_or_name).await?;
        let (root, id, now) = (AccessKey::generate()?, account.id.clone(), self.clock.now());
        let (key_id, sealed) = (root.id.clone(), self.vault.seal(&root, &id)?);
        let change = account_change(caller.author(), Verb::ResetKeys, &id).with("key", &key_id);
        let replace = move |tx: &mut Tx| {
            entity::lock(tx, &id)?;
            key::delete_all(tx, &id)?;
            key::insert(tx, &key_id, &id, &sealed, now)
        };
        self.directory.write_one(change, replace).await?;
        Ok((account, root))
    }

    /// Deletes an account that has nothing but its root.
    pub async fn delete_account(&self, caller: &Caller, id_or_name: &str) -> Result<()> {
        let Account { id, name, .. } = self.other_account(caller, id_or_name).await?;
        let change = account_change(caller.author(), Verb::Delete, &id).with("name", &name);
        self.directory
            .write_one(change, move |tx| match account::possession(tx, &id)? {
                Some(what) => Err(Error::NotEmpty(format!("The account {name} still has {what}"))),
                None => {
                    key::delete_all(tx, &id)?;
                    entity::delete(tx, &id)?;
                    account::delete(tx, &id)
                }
            })
            .await
    }

    async fn other_account(&self, caller: &Caller, id_or_name: &str) -> Result<Account> {
        authorize_operator(caller)?;
        let mut accounts = self.store.scan(account::all).await?.into_iter();
        match accounts.find(|it| it.id == id_or_name || it.name == id_or_name) {
            Some(account) if account.id != FIRST_ACCOUNT => Ok(account),
            Some(_) => Err(Error::Invalid("This cannot be done to the first account".into())),
            None => Err(Error::NotFound(format!("Account does not exist: {id_or_name}"))),
        }
    }

    /// Encrypts under the current master key each secret that is under a retired one, and counts them.
    pub async fn reseal_secrets(&self) -> Result<u64> {
        let vault = self.vault.clone();
        let reseal = move |tx: &mut Tx| {
            let count = key::change_secrets(tx, |id, principal, sealed| vault.reseal(id, principal, sealed))?;
            let change = account_change(Author::job("key-rotation"), Verb::ResealKeys, FIRST_ACCOUNT);
            Ok((count, (count > 0).then(|| change.with("keys", count))))
        };
        self.directory.write(reseal).await
    }
}

/// No policy can hand this on: an account's key opens all that the account has.
pub fn authorize_operator(caller: &Caller) -> Result<()> {
    check_operator(caller, false)
}

/// The same for an operation that only reads, and so is audited only if it is refused.
pub fn authorize_operator_read(caller: &Caller) -> Result<()> {
    check_operator(caller, true)
}

fn check_operator(caller: &Caller, is_read: bool) -> Result<()> {
    caller.refuse_vended()?;
    let allowed = caller.is_operator();
    audit::note_right(caller.arn(), "floeberg:Operate", is_read, allowed, || ("*".into(), None));
    if allowed {
        return Ok(());
    }
    Err(Error::Denied(format!("Only the root of account {FIRST_ACCOUNT} may do this")))
}

pub(crate) fn account_change(author: Author, verb: Verb, id: &str) -> Change {
    Change::new(author, "account", verb, id, Entity::root(id, 0).arn())
}
