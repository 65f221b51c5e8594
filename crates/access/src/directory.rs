//! What decisions are made from: keys, principals and policies, read from the store through caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use auth::Secret;
use auth::oidc::WebIdentity;
use auth::policy::{Kind, Policy};
use auth::sigv4::sha256;
use quick_cache::Weighter;
use records::log::{Change, ChangeLog};
use records::{AuthFailure, Clock, Error, FIRST_ACCOUNT, Result, attributes};
use store::{Store, Tx};
use uuid::Uuid;

use crate::cache::Cache;
use crate::sessions::Issuer;
use crate::stored::text::{self, Family};
use crate::stored::{Entity, EntityKind, entity, key, link};
use crate::vault::Vault;

const CACHED_PRINCIPALS: usize = 4096;
/// Longer than the ARN of any role.
const MAX_ARN_BYTES: usize = 1024;
const CACHED_RESOURCES: usize = 16 * 1024;
/// The bytes of policy text whose compiled form is kept.
const CACHED_POLICY_BYTES: u64 = 4 << 20;

/// The family of attributes that holds a bucket's or table's policy, in the fields of a [`BoundPolicy`].
pub(crate) const POLICY_FAMILY: &str = "policy";
pub(crate) const DOCUMENT: &str = "document";
pub(crate) const PRINCIPALS: &str = "principals";

/// Tags by their names in lower case, which is how conditions name them.
pub(crate) type Tags = BTreeMap<String, String>;

/// A root, user or role, with all of its identity policies.
#[derive(Debug)]
pub(crate) struct Identity {
    pub entity: Entity,
    pub arn: String,
    pub policies: Vec<Arc<Policy>>,
    pub tags: Tags,
}

/// An active access key.
pub(crate) struct ActiveKey {
    pub principal: String,
    pub secret: Secret,
    pub fingerprint: u64,
}

/// A resource or trust policy, and the ids that the principals in it had when it was put.
pub(crate) struct BoundPolicy {
    pub policy: Arc<Policy>,
    pub principals: Vec<String>,
}

/// The resource's side of a decision.
#[derive(Default)]
pub(crate) struct Protection {
    pub policy: Option<BoundPolicy>,
    pub tags: Tags,
}

/// A role, as one who would assume it meets it.
pub(crate) struct Role {
    pub entity: Entity,
    pub arn: String,
    pub protection: Protection,
}

/// Keys, principals and policies, as they were at most a moment ago.
pub(crate) struct Directory {
    store: Store,
    clock: Clock,
    log: Arc<ChangeLog>,
    vault: Arc<Vault>,
    keys: Cache<String, Arc<ActiveKey>>,
    identities: Cache<String, Arc<Identity>>,
    managed: Cache<String, Arc<Policy>>,
    protections: Cache<Uuid, Arc<Protection>>,
    /// Absence is remembered here, since a token may claim many roles that this server lacks.
    roles: Cache<String, Option<Arc<Role>>>,
    /// The configured issuers, as policies name them.
    issuers: Vec<String>,
    /// By the digest of their token.
    web_identities: Cache<[u8; 32], Arc<WebIdentity>>,
    /// By the digest of their text, so these never go stale.
    compiled: quick_cache::sync::Cache<([u8; 32], u8), Compiled, ByTextSize>,
}

fn unusable(error: auth::policy::Error) -> Error {
    Error::MalformedPolicy(format!("The policy cannot be used. At {error}"))
}

/// A policy, and the length of its text.
type Compiled = (Arc<Policy>, u64);

#[derive(Clone)]
struct ByTextSize;

impl<K> Weighter<K, Compiled> for ByTextSize {
    fn weight(&self, _: &K, (_, size): &Compiled) -> u64 {
        *size
    }
}

impl Directory {
    pub(crate) fn new(config: &crate::Config, vault: Arc<Vault>) -> Self {
        Self {
            store: config.store.clone(),
            clock: config.clock.clone(),
            log: config.log.clone(),
            issuers: config.oidc.iter().filter_map(|oidc| oidc.issuer_name()).map(Into::into).collect(),
            vault,
            keys: Cache::new(CACHED_PRINCIPALS),
            identities: Cache::new(CACHED_PRINCIPALS),
            managed: Cache::new(CACHED_PRINCIPALS),
            protections: Cache::new(CACHED_RESOURCES),
            roles: Cache::new(CACHED_PRINCIPALS),
            web_identities: Cache::new(CACHED_PRINCIPALS),
            // Few, large shards, since an entry must fit in one.
            compiled: quick_cache::sync::Cache::with_weighter(256, CACHED_POLICY_BYTES, ByTextSize),
        }
    }

    /// Writes something that decisions rest on. This node sees the change at once, even if the write's
    /// outcome is unknown.
    pub(crate) async fn write<T, F>(&self, body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<(T, Option<Change>)> + Send + 'static,
        T: Send + 'static,
    {
        let written = self.log.write(body).await;
        self.forget();
        written
    }

    /// The same for a change that is known beforehand.
    pub(crate) async fn write_one<T, F>(&self, change: Change, mut body: F) -> Result<T>
    where
        F: FnMut(&mut Tx) -> Result<T> + Send + 'static,
        T: Send + 'static,
    {
        self.write(move |tx| Ok((body(tx)?, Some(change.clone())))).await
    }

    /// Makes this node read keys, policies and tags anew.
    pub(crate) fn forget(&self) {
        self.keys.forget();
        self.identities.forget();
        self.managed.forget();
        self.protections.forget();
        self.roles.forget();
    }

    pub(crate) fn compile(&self, text: &str, kind: Kind) -> Result<Arc<Policy>> {
        let compile = || Policy::parse(text, kind).map(|policy| (Arc::new(policy), text.len() as u64));
        Ok(self
            .compiled
            .get_or_insert_with(&(sha256(text.as_bytes()), kind as u8), compile)
            .map_err(unusable)?
            .0)
    }

    /// The text to store for a policy that is being put, and its compiled form. A byte order mark is
    /// dropped, since clients that read the policy back would fail on it.
    pub(crate) fn accept(&self, text: &str, kind: Kind) -> Result<(String, Arc<Policy>)> {
        let policy = self.compile(text, kind)?;
        policy.check_restrictions(&self.issuers).map_err(unusable)?;
        Ok((text.trim_start_matches('\u{feff}').into(), policy))
    }

    /// A stored policy that no longer compiles stops its requests, since it may hold a Deny.
    fn compile_stored(&self, text: &str, kind: Kind) -> Result<Arc<Policy>> {
        self.compile(text, kind)
            .map_err(|error| Error::Internal(format!("A stored policy is damaged: {error}")))
    }

    fn compile_protection(&self, kind: Kind, policy: &Tags, tags: Tags) -> Result<Protection> {
        let ids = policy.get(PRINCIPALS).map_or("", String::as_str).split_whitespace();
        let principals = ids.map(Into::into).collect();
        let compiled = policy.get(DOCUMENT).map(|text| self.compile_stored(text, kind)).transpose()?;
        Ok(Protection { policy: compiled.map(|policy| BoundPolicy { policy, principals }), tags: fold(tags) })
    }
}

impl Directory {
    pub(crate) async fn active_key(&self, id: &str) -> Result<Option<Arc<ActiveKey>>> {
        if !key::is_id(id) {
            return Ok(None);
        }
        let read = |owned: String| async move {
            let Some((principal, sealed)) = self.store.read(move |tx| key::active(tx, &owned)).await? else {
                return Ok(None);
            };
            let secret = self.vault.open(id, &principal, sealed)?;
            let fingerprint = self.vault.fingerprint(&secret);
            Ok(Some(Arc::new(ActiveKey { principal, secret, fingerprint })))
        };
        self.keys.get(id, read).await
    }

    pub(crate) async fn identity(&self, id: &str) -> Result<Option<Arc<Identity>>> {
        let read = |id: String| async move {
            let rows = move |tx: &mut Tx| {
                let Some(entity) = entity::by_id(tx, &id)? else { return Ok(None) };
                Ok::<_, Error>(Some((entity, documents_of(tx, &id)?, texts(tx, &id, Family::Tag)?)))
            };
            let Some((entity, documents, tags)) = self.store.read(rows).await? else { return Ok(None) };
            let policies = documents.iter().map(|text| self.compile_stored(text, Kind::Identity));
            let policies = policies.collect::<Result<_>>()?;
            Ok(Some(Arc::new(Identity { arn: entity.arn(), entity, policies, tags: fold(tags) })))
        };
        self.identities.get(id, read).await
    }

    /// The version in force of the managed policy with this id.
    pub(crate) async fn managed_policy(&self, id: &str) -> Result<Option<Arc<Policy>>> {
        let read = |id: String| async move {
            let document = move |tx: &mut Tx| entity::by_id(tx, &id)?.map(|it| in_force(tx, &it)).transpose();
            let text = self.store.read(document).await?;
            text.map(|text| self.compile_stored(&text, Kind::Identity)).transpose()
        };
        self.managed.get(id, read).await
    }

    /// The policy and tags of a bucket or table.
    pub(crate) async fn protection(&self, resource: Uuid) -> Result<Arc<Protection>> {
        let read = |id: Uuid| async move {
            let rows = move |tx: &mut Tx| {
                Ok::<_, Error>((
                    attributes::all(tx, id, POLICY_FAMILY)?,
                    attributes::all(tx, id, attributes::TAGS)?,
                ))
            };
            let (policy, tags) = self.store.read(rows).await?;
            Ok(Some(Arc::new(self.compile_protection(Kind::Resource, &policy, tags)?)))
        };
        Ok(self.protections.get(&resource, read).await?.unwrap_or_default())
    }

    /// The role with this ARN, or with this name in the first account.
    pub(crate) async fn role(&self, name: &str) -> Result<Option<Arc<Role>>> {
        if name.len() > MAX_ARN_BYTES {
            return Ok(None);
        }
        let read = |name: String| async move {
            let find = move |tx: &mut Tx| match entity::by_arn(tx, &name)? {
                None => entity::by_name(tx, FIRST_ACCOUNT, EntityKind::Role, &name),
                found => Ok(found.filter(|it| it.kind == EntityKind::Role)),
            };
            let Some(entity) = self.store.read(find).await? else { return Ok(Some(None)) };
            let protection = self.entity_protection(&entity).await?;
            Ok(Some(Some(Arc::new(Role { arn: entity.arn(), entity, protection }))))
        };
        Ok(self.roles.get(name, read).await?.flatten())
    }

    /// Whom an unexpired token of the issuer speaks for.
    pub(crate) async fn web_identity(&self, issuer: &Issuer, token: &str) -> Result<Arc<WebIdentity>> {
        let verify = |_| async {
            Ok(Some(Arc::new(issuer.verify(token, &issuer.settings.audiences, &self.clock).await?)))
        };
        let identity = self.web_identities.get(&sha256(token.as_bytes()), verify).await?;
        Ok(identity.filter(|it| self.clock.now() < it.expires_at_ms).ok_or(AuthFailure::ExpiredToken)?)
    }

    /// The trust policy and tags of an IAM entity.
    pub(crate) async fn entity_protection(&self, entity: &Entity) -> Result<Protection> {
        let id = entity.id.clone();
        let rows =
            move |tx: &mut Tx| Ok::<_, Error>((texts(tx, &id, Family::Trust)?, texts(tx, &id, Family::Tag)?));
        let (trust, tags) = self.store.read(rows).await?;
        self.compile_protection(Kind::Trust, &trust, tags)
    }
}

/// The [`BoundPolicy::principals`] of a policy that is being put, in their stored form. As on AWS, every
/// user and role that it names must exist.
pub(crate) fn bind(tx: &mut Tx, policy: &Policy) -> Result<String> {
    let mut ids = BTreeSet::new();
    for arn in policy.principals() {
        let session = arn.strip_prefix("arn:aws:sts::").and_then(|rest| rest.split_once(":assumed-role/"));
        let found = match session.and_then(|(account, rest)| Some((account, rest.split_once('/')?.0))) {
            Some((account, role)) => entity::by_name(tx, account, EntityKind::Role, role)?,
            None => entity::by_arn(tx, arn)?,
        };
        let invalid = || Error::MalformedPolicy(format!("The policy's Principal {arn:?} does not exist"));
        ids.insert(found.ok_or_else(invalid)?.id);
    }
    Ok(Vec::from_iter(ids).join(" "))
}

/// The inline and attached policies of a principal and of its groups.
fn documents_of(tx: &mut Tx, principal: &str) -> Result<Vec<String>> {
    let groups = link::targets(tx, principal, EntityKind::Group)?;
    let mut documents = Vec::new();
    for holder in groups.iter().map(|group| group.id.as_str()).chain([principal]) {
        documents.extend(texts(tx, holder, Family::Inline)?.into_values());
        for policy in link::targets(tx, holder, EntityKind::Policy)? {
            documents.push(in_force(tx, &policy)?);
        }
    }
    Ok(documents)
}

fn in_force(tx: &mut Tx, policy: &Entity) -> Result<String> {
    let version = text::get(tx, &policy.id, Family::Version, &text::version_name(policy.default_version))?;
    version.map(|it| it.value).ok_or_else(|| Error::Internal(format!("{} has no document", policy.arn())))
}

fn texts(tx: &mut Tx, entity: &str, family: Family) -> Result<BTreeMap<String, String>> {
    Ok(text::all(tx, entity, family)?.into_iter().map(|text| (text.name, text.value)).collect())
}

fn fold(tags: Tags) -> Tags {
    tags.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}
