//! The data directory: its lock, its keys, and the note of where its server listens.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use blob::MasterKey;
use catalog::Catalog;
use catalog::access::AccessKey;
use zeroize::Zeroizing;

pub const ROOT_KEY_VARIABLES: [&str; 2] = ["FLOEBERG_ROOT_ACCESS_KEY", "FLOEBERG_ROOT_SECRET_KEY"];

const MASTER_KEY: &str = "master.key";
/// The access key's id and its secret, a line each.
const ROOT_KEY: &str = "root.key";
/// The server's URL and its region, a line each.
const ADDRESS: &str = "address";
const WEBHOOK_SECRET: &str = "webhook.secret";
/// The identity of a restored database, from the start of the restore until its server first starts.
const RESTORED: &str = "restored";

pub struct DataDir(pub PathBuf);

impl DataDir {
    /// Makes the directory if need be, and keeps other servers out for as long as the file is open.
    pub fn lock(&self) -> Result<File> {
        let shown = self.0.display();
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let lock =
            made.and_then(|()| sync_folder_of(&self.0)).and_then(|()| File::create(self.0.join("lock")));
        let lock = lock.with_context(|| format!("cannot use the data directory {shown}"))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => bail!("the data directory {shown} is in use by another server"),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {shown}")),
        }
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("catalog.db")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    /// The key in `file`, or else the directory's own, which is made while it holds nothing encrypted.
    pub fn master_key(&self, file: Option<&Path>) -> Result<MasterKey> {
        let own = self.0.join(MASTER_KEY);
        if file.is_none() && !own.try_exists()? {
            if self.blobs().try_exists()? {
                bail!("the master key {} is missing: put it back, or give --master-key-file", own.display());
            }
            self.replace_master_key(&MasterKey::generate()?)?;
        }
        self.existing_master_key(file)
    }

    pub fn replace_master_key(&self, key: &MasterKey) -> Result<()> {
        self.write(MASTER_KEY, &key.to_hex())
    }

    /// The key in `file`, or else the directory's own.
    pub fn existing_master_key(&self, file: Option<&Path>) -> Result<MasterKey> {
        read_master_key(file.unwrap_or(&self.0.join(MASTER_KEY)))
    }

    /// Whether SQLite's file is here, and has anything in it.
    pub fn has_database(&self) -> bool {
        self.database().metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Where a restore puts the records together.
    pub fn restoring(&self) -> PathBuf {
        self.0.join("restoring.db")
    }

    /// The identity of the database that is being restored here. It is the same for every try.
    pub fn restored_identity(&self) -> Result<String> {
        if let Some((identity, _)) = self.read_pair(RESTORED)? {
            return Ok(identity);
        }
        let identity = uuid::Uuid::new_v4().to_string();
        self.write(RESTORED, &identity).map(|()| identity)
    }

    /// Whether a restore has begun here that no server has yet started on.
    pub fn is_restored(&self) -> bool {
        self.0.join(RESTORED).exists()
    }

    /// Makes the restored records the directory's database in one step, or if they were loaded elsewhere, deletes them.
    pub fn end_restore(&self, keep: bool) -> Result<()> {
        if !keep {
            // Another restore through this directory must not get the same identity.
            self.write(RESTORED, &uuid::Uuid::new_v4().to_string())?;
            return Ok(fs::remove_file(self.restoring())?);
        }
        // SQLite would apply the log of a database that was deleted to this one.
        for name in ["catalog.db-wal", "catalog.db-shm"].map(|name| self.0.join(name)) {
            if name.try_exists()? {
                fs::remove_file(name)?;
            }
        }
        sync_folder_of(&self.restoring())?;
        fs::rename(self.restoring(), self.database())?;
        Ok(sync_folder_of(&self.database())?)
    }

    /// At the first start after a restore, writes the root key down again, unless the variables give one.
    pub async fn recover_root_key(&self, catalog: &Catalog) -> Result<()> {
        if self.is_restored() {
            if let (None, Some(key)) = (root_key_from_variables()?, catalog.accounts.root_key().await?) {
                self.write(ROOT_KEY, &Zeroizing::new(format!("{}\n{}", key.id, key.secret.expose())))?;
            }
            fs::remove_file(self.0.join(RESTORED))?;
        }
        Ok(())
    }

    /// Makes the key in the variables the root key. Without them, the first start makes one and keeps it
    /// here; it is written first, so that the catalog never has a key that nobody knows.
    pub async fn settle_root_key(&self, catalog: &Catalog) -> Result<()> {
        if let Some(key) = root_key_from_variables()? {
            catalog
                .accounts
                .set_root_key(&key)
                .await
                .with_context(|| format!("in {}", ROOT_KEY_VARIABLES.join(" or ")))?;
            let kept = self.read_pair(ROOT_KEY)?;
            if kept.is_some_and(|(id, secret)| id != key.id || !key.secret.matches(&secret)) {
                fs::remove_file(self.0.join(ROOT_KEY))?;
            }
        } else if !catalog.accounts.has_root_key().await? {
            let key = AccessKey::generate()?;
            self.write(ROOT_KEY, &Zeroizing::new(format!("{}\n{}", key.id, key.secret.expose())))?;
            if !catalog.accounts.offer_root_key(&key).await? {
                fs::remove_file(self.0.join(ROOT_KEY))?;
            }
        }
        Ok(())
    }

    /// The root key that the first start made, or else the one in the variables.
    pub fn root_key(&self) -> Result<Option<AccessKey>> {
        match self.read_pair(ROOT_KEY)? {
            Some((id, secret)) => Ok(Some(AccessKey { id, secret: secret.into() })),
            None => root_key_from_variables(),
        }
    }

    pub fn note_address(&self, url: &str, region: &str) -> Result<()> {
        self.write(ADDRESS, &format!("{url}\n{region}"))
    }

    /// Writes only if it differs, since a server on a full disk must still start.
    pub fn note_webhook_secret(&self, secret: &str) -> Result<()> {
        let noted = fs::read_to_string(self.0.join(WEBHOOK_SECRET)).map(Zeroizing::new);
        if noted.is_ok_and(|noted| noted.trim() == secret) {
            Ok(())
        } else {
            self.write(WEBHOOK_SECRET, secret)
        }
    }

    /// The URL and the region of the server that last ran here.
    pub fn address(&self) -> Result<Option<(String, String)>> {
        self.read_pair(ADDRESS)
    }

    fn read_pair(&self, name: &str) -> Result<Option<(String, String)>> {
        let path = self.0.join(name);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => Zeroizing::new(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        let (first, second) =
            text.split_once('\n').with_context(|| format!("{} is damaged", path.display()))?;
        Ok(Some((first.trim().into(), second.trim().into())))
    }

    /// Replaces a file whole and durably, readable by its owner alone.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let (path, draft) = (self.0.join(name), self.0.join(format!("{name}.new")));
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            writeln!(file, "{text}")?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            sync_folder_of(&path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn read_master_key(file: &Path) -> Result<MasterKey> {
    let text = fs::read_to_string(file).map(Zeroizing::new).map_err(anyhow::Error::from);
    let key = text.and_then(|text| Ok(MasterKey::from_hex(&text)?));
    key.with_context(|| format!("cannot read the master key in {}", file.display()))
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    let path = path.canonicalize()?;
    match File::open(path.parent().unwrap_or(&path)) {
        // A folder that this user may not list is not one in which it has just made an entry.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}

fn root_key_from_variables() -> Result<Option<AccessKey>> {
    match ROOT_KEY_VARIABLES.map(|name| std::env::var(name).ok().filter(|value| !value.is_empty())) {
        [Some(id), Some(secret)] => Ok(Some(AccessKey { id, secret: secret.into() })),
        [None, None] => Ok(None),
        _ => bail!("set both of {}, or neither", ROOT_KEY_VARIABLES.join(" and ")),
    }
}
